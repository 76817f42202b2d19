//! No link is ever installed. A script with one that leads out of its folder is refused, since it
//! either depends on a file that would be missing, or means to get at one.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use tellin_base::{Result, error};

use crate::store::walk::tree_without;

/// `link` is its path within the plugin, and `target` what it holds.
pub(super) fn check(link: &Path, target: &Path) -> Result<()> {
    let depth = link.components().count().saturating_sub(1);
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    let is_used = !link.iter().any(is_left_out);
    if is_used && target.components().try_fold(depth, step).is_none() {
        return Err(error!(
            "It is refused: {} is a link to {}, outside the plugin's folder.",
            link.display(), target.display();
            "Put a copy in its place, or remove it."
        ));
    }
    Ok(())
}

pub(super) fn check_folder(root: &Path) -> Result<()> {
    let links =
        links_in(root).map_err(|error| error!("{} cannot be read: {error}", root.display()));
    links?.iter().try_for_each(|(link, target)| check(link, target))
}

/// Linked dependencies, as pnpm makes them, are fetched afresh.
fn is_left_out(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "node_modules"
}

fn links_in(root: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    // With the slash, a link to the folder is followed.
    let entries = tree_without(&root.join(""), is_left_out)?;
    let links = entries.iter().filter(|(_, metadata)| metadata.is_symlink());
    let read =
        |link: &Path| Ok((link.strip_prefix(root).unwrap_or(link).into(), fs::read_link(link)?));
    links.map(|(link, _)| read(link)).collect()
}
