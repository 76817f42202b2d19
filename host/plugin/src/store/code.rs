//! A plugin's code, read once: what is hashed, shown and granted is exactly what then runs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::{Result, error};

use crate::contract::limits::{COMPONENT_BYTES, SCRIPT_BYTES};
use crate::contract::manifest::Manifest;
use crate::store::cache::Cache;
use crate::store::embedded::Embedded;
use crate::store::pack::{self, parts::Parts};
use crate::store::package::{has_only_prompts, is_dependency};
use crate::store::resolve::Resolver;
use crate::store::snapshot::{read_file, read_folder};

pub(crate) const MANIFEST: &str = "package.json";
/// The main module of a package that has only commands and skills.
const NO_CODE: &[u8] = b"export default () => {};\n";
const SCRIPT_ENDINGS: [&str; 6] = ["ts", "js", "mts", "mjs", "cts", "cjs"];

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
    Pack(Arc<Parts>),
}

#[derive(Debug)]
pub(crate) struct Script {
    pub entry: String,
    /// Where the files were read from.
    pub folder: PathBuf,
    /// Every file, assets and dependencies too, by its path within `folder`.
    pub modules: Files,
}

pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// The file's ending, in lower case.
pub(crate) fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn is_script(path: &Path) -> bool {
    SCRIPT_ENDINGS.contains(&&*ending(path))
}

/// The file that makes a folder a plugin: an `index` module, or else its `package.json`.
pub(crate) fn index_of(folder: &Path) -> Option<String> {
    let names = SCRIPT_ENDINGS.map(|ending| format!("index.{ending}"));
    names.into_iter().chain([MANIFEST.into()]).find(|name| folder.join(name).is_file())
}

fn read_package(folder: &Path) -> io::Result<Script> {
    let index = index_of(folder).ok_or_else(|| {
        io::Error::other(
            "a plugin's folder needs an index.ts, an index.js, a package.json or the parts of a \
             Claude Code plugin; for a compiled plugin, give its .wasm file",
        )
    })?;
    let mut modules = read_folder(folder)?;
    let entry = match &*index {
        // Commands and skills are approved, pinned and switched off as any plugin is.
        MANIFEST if has_only_prompts(&modules) => {
            modules.insert("index.js".into(), NO_CODE.into());
            "index.js".into()
        }
        MANIFEST => Resolver::default().entry(&modules).map_err(io::Error::other)?,
        _ => index,
    };
    Ok(Script { entry, folder: folder.into(), modules })
}

impl Code {
    pub(crate) fn embedded(embedded: &'static Embedded) -> Self {
        Self { digest: embedded.fingerprint.into(), form: Form::Embedded(embedded) }
    }

    /// What runs a script that nobody has approved.
    pub(crate) fn isolate() -> Self {
        let script =
            Script { entry: "tellin:isolate".into(), folder: "/".into(), modules: BTreeMap::new() };
        Self { digest: "isolate".into(), form: Form::Script(Arc::new(script)) }
    }

    /// `cache` spares reading a pack that has not changed.
    pub(crate) fn read(path: &Path, cache: Option<&Cache>) -> Result<Self> {
        let code = Self::try_read(path, cache);
        code.map_err(|error| error!("{} cannot be read: {error}", path.display()))
    }

    /// What it offers and asks for, if it has nothing to run that could say so.
    pub(crate) fn manifest_without_code(&self) -> Option<Manifest> {
        match &self.form {
            Form::Pack(parts) => {
                Some(Manifest { permissions: parts.permissions.clone(), ..Manifest::default() })
            }
            Form::Script(script) => {
                (script.modules.get(&script.entry)? == NO_CODE).then(Manifest::default)
            }
            _ => None,
        }
    }

    fn try_read(path: &Path, cache: Option<&Cache>) -> io::Result<Self> {
        let is_folder = path.is_dir();
        if is_folder && pack::is_pack(path) {
            let (digest, parts) = pack::read(path, cache)?;
            return Ok(Self { digest, form: Form::Pack(Arc::new(parts)) });
        }
        let script = if is_folder {
            read_package(path)?
        } else if is_script(path) {
            let entry = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let modules = [(entry.clone(), read_file(path, SCRIPT_BYTES)?)].into();
            Script { entry, folder: path.parent().unwrap_or(path).into(), modules }
        } else {
            let bytes = read_file(path, COMPONENT_BYTES)?;
            let digest = blake3::hash(&bytes).to_string();
            return Ok(Self { digest, form: Form::Component(Arc::new(bytes)) });
        };
        // A file keeps its digest when it is installed under another name.
        Ok(Self::of_script(script, (!is_folder).then(|| ending(path)).as_deref()))
    }

    fn of_script(script: Script, alias: Option<&str>) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("tellin script plugin 1");
        for (name, text) in &script.modules {
            for part in [alias.unwrap_or(name).as_bytes(), text] {
                hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
            }
        }
        Self { digest: hasher.finalize().to_string(), form: Form::Script(Arc::new(script)) }
    }

    /// A folder without its assets and dependencies.
    pub(crate) fn scripts_alone(&self) -> Option<Self> {
        let Form::Script(script) = &self.form else { return None };
        let modules = script.modules.iter().filter(|(name, _)| {
            let path = Path::new(name);
            !is_dependency(name) && (is_script(path) || ending(path) == "json")
        });
        let modules = modules.map(|(name, text)| (name.clone(), text.clone())).collect();
        let script = Script { entry: script.entry.clone(), folder: script.folder.clone(), modules };
        Some(Self::of_script(script, None))
    }
}
