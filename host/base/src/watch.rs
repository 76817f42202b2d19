//! Watches files and folders. The kernel reports changes; nothing polls.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// An editor saves in several steps, and the file may be missing or empty between them.
const SETTLING: Duration = Duration::from_millis(60);

/// Tells when any of a set of files and folders has changed.
pub struct Watch {
    changed: Arc<Notify>,
    watcher: RecommendedWatcher,
    /// The files and folders whose changes matter, existing or not.
    targets: Arc<Mutex<Vec<PathBuf>>>,
    watched: Vec<PathBuf>,
}

impl Watch {
    pub fn new() -> io::Result<Self> {
        let changed = Arc::new(Notify::new());
        let signal = changed.clone();
        let targets = Arc::<Mutex<Vec<PathBuf>>>::default();
        let of_interest = targets.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            let targets = of_interest.lock();
            let matters = |path: &PathBuf| {
                targets.iter().any(|target| path.starts_with(target) || target.starts_with(path))
            };
            if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(matters)) {
                signal.notify_one();
            }
        };
        let config =
            Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        Ok(Self {
            changed,
            watcher: RecommendedWatcher::new(on_event, config).map_err(io::Error::other)?,
            targets,
            watched: Vec::new(),
        })
    }

    /// Makes the next [`Watch::changed`] return, for a change that may have come before `aim`.
    pub fn assume_changed(&self) {
        self.changed.notify_one();
    }

    pub async fn first_change(&self) {
        self.changed.notified().await;
    }

    /// Returns once a target has changed and the changes have stopped.
    pub async fn changed(&self) {
        self.first_change().await;
        while tokio::time::timeout(SETTLING, self.changed.notified()).await.is_ok() {}
    }

    /// A file is watched through its folder, since editors replace it, and a missing folder
    /// through its nearest ancestor.
    pub fn aim(&mut self, targets: BTreeMap<PathBuf, bool>) -> io::Result<()> {
        let mut folders = BTreeMap::<&Path, bool>::new();
        for (target, deep) in &targets {
            if let Some(folder) = target.ancestors().find(|path| path.is_dir()) {
                *folders.entry(folder).or_default() |= *deep && folder == target;
            }
        }
        *self.targets.lock() = targets.keys().cloned().collect();
        for stale in self.watched.iter().filter(|old| !folders.contains_key(old.as_path())) {
            self.watcher.unwatch(stale).ok();
        }
        self.watched = folders.keys().map(PathBuf::from).collect();
        for (folder, deep) in folders {
            let mode = if deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
            match self.watcher.watch(folder, mode) {
                Err(error) if folder.is_dir() => return Err(io::Error::other(error)),
                _ => {}
            }
        }
        Ok(())
    }
}
