//! Which entries of `/tmp` and `/dev/shm` a project's commands have made. All else there is some
//! other program's. Each entry has an empty file here, named for its path and identity, so that a
//! later run knows it, and so that a file which takes its place is not taken for it.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;

pub(crate) const SHARED: [&str; 2] = ["/tmp", "/dev/shm"];

/// How the names begin from which the user's own tools would later take code, or a server.
const RESERVED: [&str; 9] = [
    ".X11-unix",
    ".cargo",
    ".git",
    "jest_",
    "node-compile-cache",
    "node_modules",
    "tmux-",
    "tsx-",
    "v8-compile-cache",
];

pub(crate) struct Ledger {
    pub folder: PathBuf,
    /// Held from a check to the change that it allows.
    pub changing: Mutex<()>,
}

pub(crate) fn is_shared(folder: &Path) -> bool {
    SHARED.iter().any(|shared| folder == Path::new(shared))
}

pub(crate) fn is_entry(place: &Path) -> bool {
    place.parent().is_some_and(is_shared)
}

pub(crate) fn is_free(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    !RESERVED.iter().any(|start| name.starts_with(start))
        && entry.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

impl Ledger {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { folder, changing: Mutex::default() }
    }

    /// Whether a resolved path is one of our entries, or inside one.
    pub(crate) fn owns(&self, place: &Path) -> bool {
        let entry = place.ancestors().find(|step| is_entry(step));
        entry.and_then(|entry| self.record(entry)).is_some_and(|record| record.exists())
    }

    /// The file that stands for what is now at `place`, if that is an entry.
    pub(crate) fn record(&self, place: &Path) -> Option<PathBuf> {
        let metadata = is_entry(place).then(|| place.symlink_metadata().ok())??;
        Some(self.folder.join(record_name(place, &metadata)))
    }

    /// Notes that a command has just made `place`.
    pub(crate) fn claim(&self, place: &Path) -> io::Result<()> {
        self.record(place).map_or(Ok(()), |record| File::create(record).map(drop))
    }

    /// Drops the records of entries that something else has removed.
    pub(crate) fn prune(&self) {
        let _changing = self.changing.lock();
        let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let mut stale: Vec<_> = list(&self.folder).map(|record| record.path()).collect();
        if !stale.is_empty() {
            let entries = SHARED.iter().flat_map(|shared| list(shared.as_ref()));
            for record in entries.filter_map(|entry| self.record(&entry.path())) {
                stale.retain(|other| *other != record);
            }
        }
        for record in stale {
            fs::remove_file(record).ok();
        }
    }
}

/// Inode numbers are used again at once, so the time of birth is part of it.
fn record_name(entry: &Path, metadata: &Metadata) -> String {
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let identity =
        format!("{} {} {} ", metadata.dev(), metadata.ino(), born.unwrap_or_default().as_nanos());
    crate::caches::short_hash(&[identity.as_bytes(), entry.as_os_str().as_encoded_bytes()].concat())
}
