//! The bundled plugins and the JavaScript runtime, which are part of the binary.

#[derive(Debug)]
pub(crate) struct Embedded {
    pub name: &'static str,
    /// Changes with the bytes. It is a cache key, and cannot be mistaken for a digest.
    pub fingerprint: &'static str,
    pub bytes: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The text of one of the JavaScript runtime's own modules.
pub(crate) fn runtime_module(name: &str) -> Option<&'static str> {
    RUNTIME_MODULES.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}
