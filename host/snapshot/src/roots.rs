//! The folders that checkpoints cover. A checkpoint knows each only by its number, so it applies
//! to a copy of the workspace as it does to the original.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The working tree, then any git folder that lies outside it.
pub(crate) struct Roots(pub Vec<PathBuf>);

impl Roots {
    /// The number of the root that holds `path`, the root, and the way from there.
    pub(crate) fn split<'a>(&self, path: &'a Path) -> Option<(usize, &Path, &'a Path)> {
        let mut roots = self.0.iter().enumerate();
        roots.find_map(|(number, root)| Some((number, &**root, path.strip_prefix(root).ok()?)))
    }

    /// A path as checkpoints have it, such as `0/src/main.rs`.
    pub(crate) fn stored(&self, path: &Path) -> Option<PathBuf> {
        let (number, _, inner) = self.split(path)?;
        Some(PathBuf::from(number.to_string()).iter().chain(inner).collect())
    }

    /// The root that a checkpoint has under this name, if this workspace has it too.
    pub(crate) fn named(&self, name: &OsStr) -> Option<&Path> {
        self.0.get(name.to_str()?.parse::<usize>().ok()?).map(PathBuf::as_path)
    }

    /// The `.git` that a path is or lies in.
    pub(crate) fn git_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (number, _, inner) = self.split(path)?;
        let depth =
            if number > 0 { 0 } else { 1 + inner.iter().position(|name| name == ".git")? };
        path.ancestors().nth(inner.iter().count() - depth)
    }
}
