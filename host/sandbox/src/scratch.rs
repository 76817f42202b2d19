//! The private temporary folder: commands' `TMPDIR`, and long output that was saved.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use tempfile::TempDir;

/// Older files of saved output are deleted, which bounds the disk that they take.
const OUTPUTS_KEPT: u64 = 16;

pub(crate) struct Scratch {
    /// The only part that commands can write to.
    pub tmp: PathBuf,
    root: PathBuf,
    outputs: AtomicU64,
    _removed_on_drop: TempDir,
}

impl Scratch {
    pub fn create() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("tellin-").permissions(private).tempdir()?;
        let root = folder.path().canonicalize()?;
        let tmp = root.join("tmp");
        fs::create_dir(&tmp)?;
        Ok(Self { tmp, root, outputs: AtomicU64::new(1), _removed_on_drop: folder })
    }

    pub fn output_file(&self) -> io::Result<(File, PathBuf)> {
        let path = |number| self.root.join(format!("output-{number}.txt"));
        let number = self.outputs.fetch_add(1, Ordering::Relaxed);
        fs::remove_file(path(number.saturating_sub(OUTPUTS_KEPT))).ok();
        Ok((File::create_new(path(number))?, path(number)))
    }
}
