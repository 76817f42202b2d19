//! Finds the nested repositories that git's index lists, which `git status` enters.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tellin_base::disk::read_resolved;
use tellin_base::path::resolve;

const MAX_INDEX: u64 = 1 << 30;
const GITLINK: u32 = 0o160000;

/// An index grows with the tree, so it is read again only once git has rewritten it.
#[derive(Default)]
pub(super) struct Gitlinks(HashMap<PathBuf, (Stamp, Vec<PathBuf>)>);

type Stamp = (u64, u64, i64, i64, usize);

impl Gitlinks {
    /// Paths from the top of the working tree. `hash` is the length of an object's id.
    pub fn of(&mut self, git_folder: &Path, hash: usize) -> Vec<PathBuf> {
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
                collect(&bytes, hash, &mut links);
            }
        }
        self.0.insert(index, (stamp, links.clone()));
        links
    }
}

/// Reads versions 2 to 4 of the format, as far as the bytes make sense.
fn collect(index: &[u8], hash: usize, links: &mut Vec<PathBuf>) -> Option<()> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let (is_compressed, mut at, mut name) = (number(4)? == 4, 12, Vec::new());
    for _ in 0..number(8)? {
        let (start, mode) = (at, number(at + 24)?);
        let is_extended = index.get(at + 40 + hash)? & 0x40 != 0;
        at += 42 + hash + if is_extended { 2 } else { 0 };
        // A compressed name says how much of the previous name's end to drop.
        let dropped = if is_compressed { varint(index, &mut at)? } else { name.len() };
        name.truncate(name.len().saturating_sub(dropped));
        let length = memchr::memchr(0, index.get(at..)?)?;
        name.extend(&index[at..at + length]);
        at += length + 1;
        if !is_compressed {
            at = start + (at - start).next_multiple_of(8);
        }
        if mode & 0o170000 == GITLINK && !name.is_empty() {
            links.push(OsStr::from_bytes(&name).into());
        }
    }
    Some(())
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
