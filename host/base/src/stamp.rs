//! Tells whether a file or a folder may have changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The clock that stamps files is coarse, and lags behind the real one by up to this much.
pub const CLOCK_LAG: Duration = Duration::from_millis(20);

/// The time of the last change of status, which no program can set, from the epoch.
pub fn last_change(file: &Metadata) -> Duration {
    Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: Duration,
}

impl Stamp {
    /// The stamp, and whether it can be relied on to change with the next change.
    pub fn of(path: &Path) -> Option<(Self, bool)> {
        let metadata = path.metadata().ok()?;
        let changed = last_change(&metadata);
        let age = SystemTime::now().duration_since(UNIX_EPOCH + changed).ok();
        let stamp = Self { inode: metadata.ino(), size: metadata.len(), changed };
        Some((stamp, age.is_none_or(|age| age > CLOCK_LAG)))
    }
}
