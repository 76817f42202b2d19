//! Says where a workspace may have changed since the last checkpoint.
//!
//! Linux queues a change's event before the call that made it returns, so reading the queue until
//! it is empty leaves none in flight. It is read only for a checkpoint: there is no thread and no
//! wake-up. Whatever cannot be watched is listed again each time.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::folder::Folder;

/// A smaller workspace is sooner walked than a watch is set up and closed, for the first few
/// checkpoints.
const WATCH_FROM_ENTRIES: u64 = 200;
const WATCH_FROM_CHECKPOINTS: u64 = 20;

/// The places that a checkpoint must look at, as a tree of names.
#[derive(Default)]
pub(crate) struct Suspects {
    /// Look at everything below.
    pub deep: bool,
    /// Look at each of this folder's entries.
    pub list: bool,
    /// Read it whatever its stamp, which a write through a memory map may not change.
    pub written: bool,
    /// Cover it whatever git ignores.
    pub wanted: bool,
    pub children: BTreeMap<OsString, Suspects>,
}

impl Suspects {
    pub(crate) fn at(&mut self, path: &Path) -> &mut Self {
        path.iter().fold(self, |node, name| node.children.entry(name.into()).or_default())
    }

    pub(crate) fn want(&mut self, path: &Path) {
        let mut node = self;
        for name in path {
            node = node.children.entry(name.into()).or_default();
            node.wanted = true;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.deep && self.children.is_empty()
    }

    pub(crate) fn find(&self, path: &Path) -> Option<&Self> {
        path.iter().try_fold(self, |node, name| node.children.get(name))
    }
}

#[derive(Default)]
pub(crate) struct Watcher {
    kernel: Option<kernel::Watches>,
    has_started: bool,
    checkpoints: u64,
    unwatched: BTreeSet<PathBuf>,
}

impl Watcher {
    /// Call it before listing the folder. `entries` is the workspace's size so far.
    pub(crate) fn watch(&mut self, path: &Path, is_local: bool, entries: u64) {
        let is_worth_it =
            entries >= WATCH_FROM_ENTRIES || self.checkpoints >= WATCH_FROM_CHECKPOINTS;
        if is_worth_it && !self.has_started {
            self.has_started = true;
            self.kernel = kernel::Watches::start();
        }
        if is_local && self.kernel.as_mut().is_some_and(|kernel| kernel.add(path)) {
            self.unwatched.remove(path);
        } else {
            self.distrust(path);
        }
    }

    /// Notes a folder whose files can change with no event.
    pub(crate) fn distrust(&mut self, folder: &Path) {
        if !self.unwatched.contains(folder) {
            self.unwatched.insert(folder.into());
        }
    }

    /// Whether the kernel says that nothing has changed.
    pub(crate) fn is_quiet(&self) -> bool {
        self.unwatched.is_empty() && self.kernel.as_ref().is_some_and(kernel::Watches::is_quiet)
    }

    /// Leaves the unwatched folders for later if there are more than `most_unwatched`.
    pub(crate) fn add_suspects(&mut self, suspects: &mut Suspects, most_unwatched: usize) {
        self.checkpoints += 1;
        if let Some(kernel) = &mut self.kernel {
            kernel.read(suspects);
        }
        if self.unwatched.len() <= most_unwatched {
            for folder in std::mem::take(&mut self.unwatched) {
                suspects.at(&folder).list = true;
            }
        }
    }
}

/// Whether the folder is on a disk or in memory, where every change passes through this kernel.
pub(crate) fn is_local(folder: &Folder) -> bool {
    kernel::is_local(folder)
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::{Folder, Suspects};

    /// The magic numbers of ext2 to ext4, Btrfs, XFS, tmpfs, overlayfs, F2FS, ZFS and bcachefs.
    const LOCAL: [u32; 8] = [
        0xef53,
        0x9123_683e,
        0x5846_5342,
        0x0102_1994,
        0x794c_7630,
        0xf2f5_2010,
        0x2fc1_2fc1,
        0xca45_1a4e,
    ];
    const EVENTS: WatchFlags = WatchFlags::ATTRIB
        .union(WatchFlags::CLOSE_WRITE)
        .union(WatchFlags::CREATE)
        .union(WatchFlags::DELETE)
        .union(WatchFlags::MODIFY)
        .union(WatchFlags::MOVE)
        .union(WatchFlags::DONT_FOLLOW)
        .union(WatchFlags::EXCL_UNLINK)
        .union(WatchFlags::ONLYDIR);
    /// A program that never stops writing must not keep a checkpoint from starting.
    const MAX_EVENTS: usize = 100_000;

    pub(super) fn is_local(folder: &Folder) -> bool {
        rustix::fs::fstatfs(&folder.0).is_ok_and(|disk| LOCAL.contains(&(disk.f_type as u32)))
    }

    pub(super) struct Watches {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
        /// Half of what the user may have, since editors and build tools need theirs.
        limit: usize,
    }

    impl Watches {
        pub(super) fn start() -> Option<Self> {
            let allowed = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
            let limit = allowed.trim().parse::<usize>().ok()? / 2;
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, folders: HashMap::new(), limit })
        }

        pub(super) fn add(&mut self, path: &Path) -> bool {
            let Ok(watch) = inotify::add_watch(&self.queue, path, EVENTS) else { return false };
            if self.folders.len() >= self.limit && !self.folders.contains_key(&watch) {
                inotify::remove_watch(&self.queue, watch).ok();
                return false;
            }
            self.folders.insert(watch, path.into());
            true
        }

        pub(super) fn is_quiet(&self) -> bool {
            rustix::io::ioctl_fionread(&self.queue) == Ok(0)
        }

        pub(super) fn read(&mut self, suspects: &mut Suspects) {
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            for count in 0.. {
                if count >= MAX_EVENTS && reader.is_buffer_empty() {
                    break;
                }
                let event = match reader.next() {
                    Ok(event) => event,
                    Err(Errno::AGAIN) => return,
                    Err(_) => break,
                };
                let kind = event.events();
                suspects.deep |= kind.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
                if kind.contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                } else if let Some(folder) = self.folders.get(&event.wd())
                    && let Some(name) = event.file_name()
                {
                    let name = Path::new(OsStr::from_bytes(name.to_bytes()));
                    let suspect = suspects.at(folder).at(name);
                    // A folder that has just appeared holds things that no watch saw coming.
                    suspect.deep |= kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
                    suspect.written |= kind.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE);
                }
            }
            suspects.deep = true;
        }
    }
}

/// Other systems tell of a change only after a delay, so nothing is watched there.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::{Folder, Path, Suspects};

    pub(super) fn is_local(_: &Folder) -> bool {
        false
    }

    pub(super) enum Watches {}

    impl Watches {
        pub(super) fn start() -> Option<Self> {
            None
        }

        pub(super) fn add(&mut self, _: &Path) -> bool {
            match *self {}
        }

        pub(super) fn is_quiet(&self) -> bool {
            match *self {}
        }

        pub(super) fn read(&mut self, _: &mut Suspects) {
            match *self {}
        }
    }
}
