//! tellin's own files and folders, which only the user can read.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// What a finished write has to survive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Survives {
    /// The end of this process. It spares the wait for the disk.
    Crash,
    PowerCut,
}

/// Creates a folder, and its parents, that only the user can enter.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a file, with its folders, in one step: a reader sees the old bytes or the new.
pub fn replace(path: &Path, bytes: &[u8], survives: Survives) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    if survives == Survives::PowerCut {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    Ok(())
}
