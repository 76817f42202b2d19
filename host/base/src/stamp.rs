//! Tells whether a file or a folder may have changed, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A file system's clock is coarse, so a stamp as new as this could hide a second change.
const SETTLING: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    /// The last change of status, which no program can set.
    changed: Duration,
}

impl Stamp {
    /// The stamp, and whether it can be relied on to change with the next change.
    pub fn of(path: &Path) -> Option<(Self, bool)> {
        let metadata = path.metadata().ok()?;
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let age = SystemTime::now().duration_since(UNIX_EPOCH + changed).ok();
        let stamp = Self { inode: metadata.ino(), size: metadata.len(), changed };
        Some((stamp, age.is_none_or(|age| age > SETTLING)))
    }
}
