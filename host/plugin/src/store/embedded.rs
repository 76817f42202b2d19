//! The bundled plugins, the JavaScript runtime and the TypeScript compiler, which are part of the binary.

use std::io::Read;

use flate2::read::DeflateDecoder;

#[derive(Debug)]
pub(crate) struct Embedded {
    pub name: &'static str,
    /// Changes with the bytes. It is a cache key, and cannot be mistaken for a digest.
    pub fingerprint: &'static str,
    pub bytes: &'static [u8],
}

impl Embedded {
    /// For the large ones, which the build script deflates.
    pub(crate) fn inflated(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let inflated = DeflateDecoder::new(self.bytes).read_to_end(&mut bytes);
        inflated.expect("the build script deflated it");
        bytes
    }
}

/// One of the runtime's own modules, by its name after `tellin:`.
pub(crate) fn runtime_module(name: &str) -> Option<&'static str> {
    RUNTIME_MODULES.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
