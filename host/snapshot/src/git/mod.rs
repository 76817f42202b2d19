//! What checkpoints know of git. Its files are read, and it is never run.

mod discarded;
mod objects;
mod others;
mod whole;

use std::path::{Path, PathBuf};

pub use discarded::Discarded;
use tellin_base::disk::read_resolved;
use tellin_base::git::pointer;

const MAX_SMALL_FILE: u64 = 1 << 20;

/// Where a working tree's git data lies.
pub(crate) struct Repository {
    /// Has `HEAD` and the index.
    own: PathBuf,
    /// Has the objects and the refs, which linked working trees share.
    common: PathBuf,
}

impl Repository {
    /// The repository whose working tree begins at `top`.
    pub(crate) fn at(top: &Path) -> Option<Self> {
        let dot_git = top.join(".git");
        let is_folder = dot_git.symlink_metadata().ok()?.is_dir();
        let own = if is_folder { dot_git } else { pointer(&dot_git, "gitdir: ")? };
        let common = pointer(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        Some(Self { own, common })
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.own.join("index")
    }

    pub(crate) fn excludes(&self) -> PathBuf {
        self.common.join("info/exclude")
    }

    pub(crate) fn id_length(&self) -> usize {
        let config = read_resolved(&self.common.join("config"), MAX_SMALL_FILE).unwrap_or_default();
        let config = String::from_utf8_lossy(&config).to_ascii_lowercase();
        let is_long = |line: &str| line.contains("objectformat") && line.contains("sha256");
        if config.lines().any(is_long) { 32 } else { 20 }
    }
}
