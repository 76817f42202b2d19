//! Finds the nested repositories that git's index lists, which `git status` enters.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tellin_base::disk::read_resolved;
use tellin_base::git::read_index;
use tellin_base::path::resolve;

const MAX_INDEX: u64 = 1 << 30;
/// About 2,500 files.
const SMALL_INDEX: u64 = 256 << 10;
const GITLINK: u32 = 0o160000;

/// An index grows with the tree, so it is read again only once git has rewritten it.
#[derive(Default)]
pub(super) struct Gitlinks(HashMap<PathBuf, (Stamp, Vec<PathBuf>)>);

type Stamp = (u64, u64, i64, i64, usize);

impl Gitlinks {
    /// Whether all of them could be read again in a moment.
    pub(super) fn are_small(&self) -> bool {
        self.0.values().map(|((_, size, ..), _)| size).sum::<u64>() < SMALL_INDEX
    }

    /// Paths from the top of the working tree. `hash` is the length of an object's id.
    pub(super) fn of(&mut self, git_folder: &Path, hash: usize) -> Vec<PathBuf> {
        let index = git_folder.join("index");
        let Ok(file) = index.metadata() else { return Vec::new() };
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec(), hash);
        if let Some((_, links)) = self.0.get(&index).filter(|known| known.0 == stamp) {
            return links.clone();
        }
        // A split index keeps most of its entries in a second file.
        let shared = super::children(git_folder)
            .filter(|path| path.file_stem() == Some("sharedindex".as_ref()));
        let mut links = Vec::new();
        for path in shared.chain([index.clone()]) {
            if let Ok(bytes) = resolve(&path).and_then(|path| read_resolved(&path, MAX_INDEX)) {
                read_index(&bytes, hash, |entry| {
                    if entry.mode & 0o170000 == GITLINK && !entry.name.is_empty() {
                        links.push(OsStr::from_bytes(entry.name).into());
                    }
                });
            }
        }
        self.0.insert(index, (stamp, links.clone()));
        links
    }
}
