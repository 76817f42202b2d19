//! Lists all that is below a folder. No link is followed.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::contract::limits::FOLDER_ENTRIES;

pub(crate) type Tree = Vec<(PathBuf, Metadata)>;

/// `root` and all below it, each folder before what it holds.
pub(crate) fn tree(root: &Path) -> io::Result<Tree> {
    tree_without(root, |_| false)
}

/// The same, but for the entries of these names and what they hold.
pub(crate) fn tree_without(root: &Path, is_left_out: fn(&OsStr) -> bool) -> io::Result<Tree> {
    let mut entries = vec![(root.to_owned(), root.symlink_metadata()?)];
    let mut next = 0;
    while let Some((path, metadata)) = entries.get(next) {
        next += 1;
        if metadata.is_dir() {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                // Another process may have removed it meanwhile.
                if !is_left_out(&entry.file_name())
                    && let Ok(metadata) = entry.metadata()
                {
                    entries.push((entry.path(), metadata));
                    check_count(entries.len())?;
                }
            }
        }
    }
    Ok(entries)
}

pub(crate) fn check_count(entries: usize) -> io::Result<()> {
    if entries > FOLDER_ENTRIES {
        let limit = format!("it has more than {FOLDER_ENTRIES} entries");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
    }
    Ok(())
}
