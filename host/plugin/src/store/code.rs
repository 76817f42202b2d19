//! A plugin's code, read once: what is hashed, shown and granted is exactly what then runs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::{Result, error};

use crate::contract::limits::{COMPONENT_BYTES, SCRIPT_BYTES, SCRIPT_FILES, size};
use crate::store::embedded::Embedded;

const SCRIPT_ENDINGS: [&str; 4] = ["ts", "js", "mts", "mjs"];

#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub digest: String,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Embedded(&'static Embedded),
    Component(Arc<Vec<u8>>),
    Script(Arc<Script>),
}

#[derive(Debug)]
pub(crate) struct Script {
    pub entry: String,
    /// By path within the plugin.
    pub modules: BTreeMap<String, Vec<u8>>,
}

/// The file's ending, in lower case.
pub(crate) fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn is_script(path: &Path) -> bool {
    SCRIPT_ENDINGS.contains(&&*ending(path))
}

/// The `index` module that makes a folder a plugin.
pub(crate) fn index_of(folder: &Path) -> Option<String> {
    let names = SCRIPT_ENDINGS.map(|ending| format!("index.{ending}"));
    names.into_iter().find(|name| folder.join(name).is_file())
}

impl Code {
    pub(crate) fn embedded(embedded: &'static Embedded) -> Self {
        Self { digest: embedded.fingerprint.into(), form: Form::Embedded(embedded) }
    }

    /// What runs a script that nobody has approved.
    pub(crate) fn isolate() -> Self {
        let script = Script { entry: "tellin:isolate".into(), modules: BTreeMap::new() };
        Self { digest: "isolate".into(), form: Form::Script(Arc::new(script)) }
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::try_read(path).map_err(|error| error!("{} cannot be read: {error}", path.display()))
    }

    fn try_read(path: &Path) -> io::Result<Self> {
        let is_folder = path.is_dir();
        let script = if is_folder {
            read_folder(path)?
        } else if is_script(path) {
            let entry = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Script { modules: [(entry.clone(), read_file(path, SCRIPT_BYTES)?)].into(), entry }
        } else {
            let bytes = read_file(path, COMPONENT_BYTES)?;
            let digest = blake3::hash(&bytes).to_string();
            return Ok(Self { digest, form: Form::Component(Arc::new(bytes)) });
        };
        let mut hasher = blake3::Hasher::new_derive_key("tellin script plugin 1");
        for (name, text) in &script.modules {
            // A file keeps its digest when it is installed under another name.
            let name = if is_folder { name.clone() } else { ending(path) };
            for part in [name.as_bytes(), text] {
                hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
            }
        }
        Ok(Self { digest: hasher.finalize().to_string(), form: Form::Script(Arc::new(script)) })
    }
}

fn read_file(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(most.min(metadata.len() as usize));
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > most {
        return Err(io::Error::other(format!("it is over the limit of {}", size(most))));
    }
    Ok(bytes)
}

/// Links are left out, since one could bring in a file that the plugin may not read.
fn read_folder(root: &Path) -> io::Result<Script> {
    let entry = index_of(root)
        .ok_or_else(|| io::Error::other("a plugin's folder needs an index.ts or an index.js; for a compiled plugin, give its .wasm file"))?;
    let (mut modules, mut bytes) = (BTreeMap::new(), 0);
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for child in fs::read_dir(root.join(&folder))? {
            let child = child?;
            let name = child.file_name().to_string_lossy().into_owned();
            let (path, kind) = (folder.join(&name), child.file_type()?);
            if name.starts_with('.') || name == "node_modules" {
                continue;
            } else if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() && (is_script(&path) || ending(&path) == "json") {
                let text = read_file(&child.path(), SCRIPT_BYTES)?;
                bytes += text.len();
                modules.insert(path.to_string_lossy().into_owned(), text);
            }
            if bytes > SCRIPT_BYTES || modules.len() > SCRIPT_FILES {
                let most = size(SCRIPT_BYTES);
                let limit = format!("it is over the limit of {SCRIPT_FILES} modules or {most}");
                return Err(io::Error::other(limit));
            }
        }
    }
    Ok(Script { entry, modules })
}
