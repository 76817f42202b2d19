//! The bundled plugins, the JavaScript runtime and the TypeScript compiler, which are part of the binary.

#[derive(Debug)]
pub(crate) struct Embedded {
    pub name: &'static str,
    /// Changes with the bytes. It is a cache key, and cannot be mistaken for a digest.
    pub fingerprint: &'static str,
    pub bytes: &'static [u8],
}

impl Embedded {
    pub(crate) fn unpacked(&self) -> Vec<u8> {
        zstd::decode_all(self.bytes).expect("the build script compressed it")
    }
}

/// One of the runtime's own modules, by its name after `tellin:`.
pub(crate) fn runtime_module(name: &str) -> Option<&'static Embedded> {
    RUNTIME_MODULES.iter().find(|(own, _)| *own == name).map(|(_, module)| module)
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
