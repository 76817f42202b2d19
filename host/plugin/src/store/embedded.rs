//! The bundled plugins and the JavaScript runtime, which are part of the binary.

#[derive(Debug)]
pub(crate) struct Embedded {
    pub name: &'static str,
    /// Changes with the bytes. It is a cache key, and cannot be mistaken for a digest.
    pub fingerprint: &'static str,
    pub bytes: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
