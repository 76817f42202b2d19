//! Reads all of a plugin's folder that it could use: its own files, and the packages that it
//! depends on. Links are left out, since one could bring in a file that the plugin may not read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::contract::limits::{SCRIPT_BYTES, SCRIPT_FILES, size};
use crate::store::code::{Files, MANIFEST};
use crate::store::resolve::{join, package_folders, parse_manifest};

const DEPENDENCY_FIELDS: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];

pub(crate) fn read_file(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is over the limit of {}", size(most)));
    // Opening a pipe would block.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > most as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > most { Err(too_large()) } else { Ok(bytes) }
}

pub(super) fn read_folder(root: &Path) -> io::Result<Files> {
    let mut snapshot = Snapshot { root, files: Files::new(), bytes: 0 };
    let mut seen = BTreeSet::new();
    let mut packages = vec![String::new()];
    while let Some(package) = packages.pop() {
        snapshot.add_package(&package)?;
        for dependency in snapshot.dependencies(&package)? {
            if seen.insert(dependency.clone()) {
                packages.push(dependency);
            }
        }
    }
    Ok(snapshot.files)
}

/// Types and source maps are half of a typical package. TypeScript's compiler reads its `lib.*`.
fn is_editor_only(name: &str) -> bool {
    let is_types = [".d.ts", ".d.mts", ".d.cts"].iter().any(|ending| name.ends_with(ending));
    name.ends_with(".map") || (is_types && !name.starts_with("lib."))
}

struct Snapshot<'a> {
    root: &'a Path,
    files: Files,
    bytes: usize,
}

impl Snapshot<'_> {
    fn add_package(&mut self, package: &str) -> io::Result<()> {
        let mut folders = vec![package.to_owned()];
        while let Some(folder) = folders.pop() {
            for child in fs::read_dir(self.root.join(&folder))? {
                let child = child?;
                let name = child.file_name().to_string_lossy().into_owned();
                let is_dependency = !package.is_empty();
                // Some packages are published with a `node_modules` deep in their own files.
                let holds_packages =
                    name == "node_modules" && (!is_dependency || folder == package);
                let is_unused = is_dependency && is_editor_only(&name);
                if name.starts_with('.') || holds_packages || is_unused {
                    continue;
                }
                let kind = child.file_type()?;
                if kind.is_dir() {
                    folders.push(join(&folder, &name));
                } else if kind.is_file() {
                    self.add_file(join(&folder, &name), &child.path())?;
                }
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: String, path: &Path) -> io::Result<()> {
        let content = read_file(path, SCRIPT_BYTES)
            .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
        self.bytes += content.len();
        self.files.insert(name, content);
        if self.bytes > SCRIPT_BYTES || self.files.len() > SCRIPT_FILES {
            let most = size(SCRIPT_BYTES);
            return Err(io::Error::other(format!(
                "with its dependencies it is over the limit of {SCRIPT_FILES} files or {most}"
            )));
        }
        Ok(())
    }

    /// The folders of those that are installed. `devDependencies` are no part of a plugin.
    fn dependencies(&self, package: &str) -> io::Result<Vec<String>> {
        let name = join(package, MANIFEST);
        let Some(text) = self.files.get(&name) else { return Ok(Vec::new()) };
        let manifest = parse_manifest(&name, text).map_err(io::Error::other)?;
        let fields = DEPENDENCY_FIELDS.iter().filter_map(|field| manifest[field].as_object());
        let installed = |name: &String| {
            package_folders(package, name).into_iter().find(|folder| self.is_real_folder(folder))
        };
        Ok(fields.flat_map(|field| field.keys()).filter_map(installed).collect())
    }

    /// Whether it is reached from the root by plain names, and through no link.
    fn is_real_folder(&self, folder: &str) -> bool {
        let mut path = self.root.to_owned();
        folder.split('/').all(|name| {
            path.push(name);
            !name.is_empty()
                && !name.starts_with('.')
                && path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_has_what_the_plugin_depends_on_and_nothing_from_outside() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("plugin");
        let manifest = r#"{"dependencies": {"a": "1", "linked": "1", "../../outside": "1",
            "absent": "1"}, "devDependencies": {"tool": "1"}}"#;
        let kept = [
            ("assets/logo.svg", ""),
            ("node_modules/@s/b/package.json", r#"{"peerDependencies": {"a": "1"}}"#),
            ("node_modules/a/node_modules/c/index.js", ""),
            ("node_modules/a/package.json", r#"{"dependencies": {"@s/b": "1", "c": "2"}}"#),
            ("package.json", manifest),
        ];
        let left = [
            ".env",
            "../outside/index.js",
            "node_modules/a/index.d.ts",
            "node_modules/c/index.js",
            "node_modules/tool/index.js",
        ];
        for (name, text) in kept.into_iter().chain(left.map(|name| (name, ""))) {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        std::os::unix::fs::symlink("../../outside", root.join("node_modules/linked")).unwrap();
        std::os::unix::fs::symlink("../outside/index.js", root.join("link.js")).unwrap();

        let names: Vec<_> = read_folder(&root).unwrap().into_keys().collect();
        assert_eq!(names, kept.map(|(name, _)| name));
    }
}
