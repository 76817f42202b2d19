//! From the path that the model wrote to the file that it means.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tellin_base::{Result, error};
use tellin_sandbox::Sandbox;

use super::look_alike::fold;
use crate::Toolbox;

pub(crate) struct Located {
    /// Resolved. It need not exist.
    pub path: PathBuf,
    /// Nothing has the name that was given, and this one looks the same.
    pub is_look_alike: bool,
}

fn locate(sandbox: &Sandbox, path: &str) -> io::Result<Located> {
    let resolved = sandbox.resolve(path)?;
    if resolved.symlink_metadata().is_ok() {
        return Ok(Located { path: resolved, is_look_alike: false });
    }
    sandbox.check_present(&resolved)?;
    through_look_alikes(sandbox, &resolved)
}

fn through_look_alikes(sandbox: &Sandbox, missing: &Path) -> io::Result<Located> {
    let mut located = Located { path: PathBuf::new(), is_look_alike: false };
    for name in missing {
        let folder = &located.path;
        let given = folder.join(name);
        if given.symlink_metadata().is_ok() || sandbox.is_secret(folder) {
            located.path = given;
            continue;
        }
        match &look_alikes(folder, &name.to_string_lossy())[..] {
            [] => located.path = given,
            // A plain name can be typed, and a guard that looks for it must get to see it.
            [real] if !real.is_ascii() => {
                let path = tellin_base::path::resolve(&folder.join(real))?;
                located = Located { path, is_look_alike: true };
            }
            names => {
                let message = format!(
                    "nothing is called {name:?}, but it looks like {names:?}. Give the real name"
                );
                return Err(io::Error::other(message));
            }
        }
    }
    Ok(located)
}

impl Toolbox {
    pub(crate) fn locate(&self, path: &str) -> Result<Located> {
        locate(&self.sandbox, path).map_err(|error| error!("Cannot use the path {path}: {error}."))
    }

    /// A file tool's input with the real name for its `path`, if that only looks like one.
    pub(super) fn with_real_path(&self, input: &Value) -> Option<Value> {
        let located = self.locate(input["path"].as_str()?).ok().filter(|it| it.is_look_alike)?;
        let mut meant = input.clone();
        meant["path"] = self.sandbox.policy().show(&located.path).into();
        Some(meant)
    }

    /// Says that a file is missing, and which of its folders if it is one of those.
    pub(super) fn missing(&self, path: &Path) -> String {
        let show = |path| self.sandbox.policy().show(path);
        match missing_folder(path) {
            Some(folder) => {
                format!("{} does not exist, nor does the folder {}.", show(path), show(folder))
            }
            None => format!("{} does not exist.", show(path)),
        }
    }
}

/// The outermost folder of `path` that does not exist.
pub(super) fn missing_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).take_while(|folder| !folder.exists()).last()
}

fn look_alikes(folder: &Path, name: &str) -> Vec<OsString> {
    let wanted = fold(name);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name())
        .filter(|own| {
            if own.is_ascii() { *own == *wanted } else { fold(&own.to_string_lossy()) == wanted }
        })
        .collect();
    names.sort();
    names
}
