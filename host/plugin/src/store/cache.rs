//! What is slow to work out again, on disk: native code for components, bytecode for scripts,
//! JavaScript for TypeScript files, and the digest and parts of packs.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use tellin_base::private::{self, Survives};
use tellin_base::stored;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::contract::limits::MB;

/// The parts of a compiled script or file, by name.
pub(crate) type Compiled = BTreeMap<String, Vec<u8>>;

const MOST_BYTES: u64 = 1024 * MB as u64;

/// A failure to read or write it only costs time.
#[derive(Clone, Debug)]
pub(crate) struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// What is in `folder` runs as native code, so nothing confined may be able to write there.
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.join("plugins") }
    }

    fn component_path(&self, engine: &Engine, digest: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        self.folder.join(format!("{digest}-{:016x}.cwasm", hasher.finish()))
    }

    #[allow(unsafe_code)]
    pub(crate) fn component(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let path = self.component_path(engine, digest);
        // SAFETY: only `compile` writes these files, whole and by rename, in a folder that no
        // plugin or sandboxed command can write to.
        unsafe { Component::deserialize_file(engine, path) }.ok()
    }

    /// Blocks. Of several processes that need one component, one compiles it.
    #[allow(unsafe_code)]
    pub(crate) fn compile(
        &self,
        engine: &Engine,
        digest: &str,
        wasm: &[u8],
    ) -> wasmtime::Result<Component> {
        let path = self.component_path(engine, digest);
        let _lock = stored::lock(&path);
        if let Some(component) = self.component(engine, digest) {
            return Ok(component);
        }
        // An engine keeps its compiler's buffers for life, so this one is thrown away.
        let native = Engine::new(engine.config())?.precompile_component(wasm);
        if let Ok(native) = &native {
            private::replace(&path, native, Survives::PowerCut).ok();
        }
        fs::remove_file(path.with_extension("lock")).ok();
        self.evict();
        let native = native?;
        // Mapped from its file, the code takes memory only where it runs.
        match self.component(engine, digest) {
            Some(component) => Ok(component),
            // SAFETY: these are the bytes that wasmtime has just made.
            None => unsafe { Component::deserialize(engine, native) },
        }
    }

    fn script_path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{}.script", blake3::hash(key.as_bytes())))
    }

    pub(crate) fn script(&self, key: &str) -> Compiled {
        let file = fs::read(self.script_path(key)).ok();
        file.and_then(|bytes| decode(&bytes)).unwrap_or_default()
    }

    pub(crate) fn store_script(&self, key: &str, modules: &Compiled) {
        // Its checksum finds whatever a power cut does to it.
        private::replace(&self.script_path(key), &encode(modules), Survives::Crash).ok();
    }

    /// Removes the oldest files beyond the cache's size.
    pub(crate) fn evict(&self) {
        let Ok(entries) = fs::read_dir(&self.folder) else { return };
        let aged = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = entries.flatten().filter_map(aged).collect();
        files.sort();
        let mut kept = 0;
        for (_, bytes, path) in files.iter().rev() {
            kept += bytes;
            if kept > MOST_BYTES {
                fs::remove_file(path).ok();
            }
        }
    }
}

/// A checksum, then names and modules, each after its length. The engine trusts its bytecode.
fn encode(modules: &Compiled) -> Vec<u8> {
    let mut body = Vec::new();
    for part in modules.iter().flat_map(|(name, code)| [name.as_bytes(), code]) {
        body.extend((part.len() as u32).to_le_bytes());
        body.extend(part);
    }
    [blake3::hash(&body).as_bytes(), &body[..]].concat()
}

fn decode(bytes: &[u8]) -> Option<Compiled> {
    let (checksum, mut rest) = bytes.split_first_chunk::<32>()?;
    if blake3::hash(rest) != *checksum {
        return None;
    }
    let mut part = || {
        let (length, after) = rest.split_first_chunk()?;
        let (part, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        rest = after;
        Some(part.to_vec())
    };
    Some(std::iter::from_fn(|| Some((String::from_utf8(part()?).ok()?, part()?))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_bytecode_is_never_handed_out() {
        let modules = Compiled::from([("a.ts".into(), vec![1, 2]), ("b.ts".into(), vec![])]);
        let bytes = encode(&modules);
        assert_eq!(decode(&bytes), Some(modules));
        assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_none()));
    }
}
