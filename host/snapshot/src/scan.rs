//! Takes a checkpoint: the last one, with what has changed among the suspects.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::FileType;

use crate::coverage::{Coverage, IGNORE_FILE};
use crate::folder::{Folder, Status};
use crate::listing::{self, Entry, Inside, NO_STAMP, Node, Omission, Totals};
use crate::restore::TEMPORARY_NAME;
use crate::store::Store;
use crate::watcher::{self, Suspects, Watcher};

/// Each level holds a descriptor and a part of the stack.
const MAX_DEPTH: usize = 100;
/// A larger file may not take the last quarter of the workspace's room.
const SMALL_FILE: u64 = 1 << 20;

pub(crate) struct Scan<'a> {
    pub store: &'a mut Store,
    pub watcher: &'a mut Watcher,
    pub coverage: &'a mut Coverage,
    pub excluded: &'a [PathBuf],
    /// Whether what is covered may cease to be. Within a turn it may not, so that a turn's end
    /// has all that its start had, whatever it does to `.gitignore`.
    pub rejudges: bool,
    /// Whether a listing is stored again for its stamps alone. A turn's start would have to wait
    /// for that to reach the disk.
    pub restamps: bool,
    /// What the next scan that rejudges must look at.
    pub to_rejudge: &'a mut Suspects,
    /// What the workspace's limits have been spent on.
    pub used: Totals,
    pub started: SystemTime,
    /// A file with several names has changed, and events tell of one name only.
    pub found_hard_link: bool,
}

/// An open folder, and what its entries inherit.
struct Parent<'a> {
    folder: &'a Folder,
    depth: usize,
    device: u64,
    is_local: bool,
    is_ignored: bool,
    in_git: bool,
    in_turn: bool,
    deep: bool,
}

/// One entry to look at.
struct Sight<'a> {
    name: &'a OsStr,
    path: &'a Path,
    status: Status,
    old: Option<&'a Entry>,
    suspect: &'a Suspects,
}

impl Sight<'_> {
    fn was_covered(&self) -> bool {
        self.old.is_some_and(|old| old.node.omission().is_none())
    }

    fn omitted(&self, why: Omission) -> Entry {
        let kind = self.status.kind();
        let is_stamped = kind == FileType::RegularFile && why != Omission::Excluded;
        let stamp = if is_stamped { self.status.stamp() } else { NO_STAMP };
        Entry::new(self.name, Node::Omitted { why, is_folder: kind == FileType::Directory, stamp })
    }

    /// For what could not be opened. If it has just gone, the next checkpoint hears of that.
    fn failed(&self, error: &io::Error) -> Option<Entry> {
        (error.kind() != ErrorKind::NotFound).then(|| self.omitted(Omission::Unreadable))
    }

    /// Does `work` with the owner's `rights`, where a command has taken them from something that
    /// was covered or that it made. Otherwise `chmod 0` would hide whatever else the command did to it.
    fn with_rights<T>(&self, parent: &Parent, rights: u32, work: impl FnOnce() -> T) -> T {
        let mode = self.status.mode();
        let is_opened = self.status.shuts_out_owner(rights)
            && (self.was_covered() || self.suspect.wanted || self.old.is_none() && parent.in_turn)
            && parent.folder.set_mode(self.name, mode | rights).is_ok();
        let done = work();
        if is_opened {
            parent.folder.set_mode(self.name, mode).ok();
        }
        done
    }
}

impl Scan<'_> {
    pub(crate) fn root(
        &mut self,
        path: &Path,
        in_git: bool,
        old: Option<&Entry>,
        suspects: &Suspects,
    ) -> io::Result<Option<Entry>> {
        let (above, name) = Folder::above(path)?;
        let Ok(status) = above.status(name) else { return Ok(None) };
        let parent = Parent {
            folder: &above,
            depth: 0,
            device: status.identity().0,
            is_local: above.enter(name).is_ok_and(|root| watcher::is_local(&root)),
            is_ignored: false,
            in_git,
            in_turn: !self.rejudges,
            deep: suspects.deep,
        };
        let unsuspected = Suspects::default();
        let suspect = suspects.find(path).unwrap_or(&unsuspected);
        self.entry(&parent, &Sight { name, path, status, old, suspect })
    }

    fn entry(&mut self, parent: &Parent, sight: &Sight) -> io::Result<Option<Entry>> {
        if self.excluded.iter().any(|excluded| excluded.as_os_str() == sight.path.as_os_str()) {
            return Ok(Some(sight.omitted(Omission::Excluded)));
        }
        self.used.entries += u64::from(sight.old.is_none());
        match sight.status.kind() {
            FileType::RegularFile => self.file(parent, sight),
            FileType::Directory => sight.with_rights(parent, 0o500, || self.folder(parent, sight)),
            FileType::Symlink => match parent.folder.read_link(sight.name) {
                Ok(target) => {
                    Ok(Some(Entry::new(sight.name, Node::Link(self.store.put(&target)?))))
                }
                Err(error) => Ok(sight.failed(&error)),
            },
            _ => Ok(Some(sight.omitted(Omission::Special))),
        }
    }

    fn file(&mut self, parent: &Parent, sight: &Sight) -> io::Result<Option<Entry>> {
        let Sight { name, path, status, old, suspect } = sight;
        if let Some(why) = self.omits_file(parent, sight) {
            return Ok(Some(sight.omitted(why)));
        }
        // Git never rewrites an object, however many clones share it.
        let is_shared = status.0.st_nlink > 1 && !parent.in_git;
        if is_shared && let Some(folder) = path.parent() {
            self.watcher.distrust(folder);
        }
        if let Some(old) = old.filter(|old| old.stamp == status.stamp() && !suspect.written) {
            return Ok(Some(old.clone()));
        }
        self.found_hard_link |= is_shared && !parent.deep && (suspect.deep || suspect.written);
        let file = match sight.with_rights(parent, 0o400, || parent.folder.open(name)) {
            Ok(file) => file,
            Err(error) => return Ok(sight.failed(&error)),
        };
        let Some(content) = self.store.put_file(file, status.size())? else {
            return Ok(Some(sight.omitted(Omission::Unreadable)));
        };
        let old_size = old.and_then(|old| old.node.content()).map_or(0, |old| old.size);
        self.used.bytes += content.size.saturating_sub(old_size);
        let entry = Entry::new(name, Node::File { mode: status.mode(), content });
        Ok(Some(Entry { stamp: status.settled_stamp(self.started), ..entry }))
    }

    fn omits_file(&mut self, parent: &Parent, sight: &Sight) -> Option<Omission> {
        let limits = self.coverage.limits;
        let size = sight.status.size();
        if size > if parent.in_git { limits.git_file } else { limits.file } {
            return Some(Omission::TooLarge);
        }
        if sight.suspect.wanted {
            return None;
        }
        if !parent.in_git
            && let Some(why) = self.coverage.omits_file(sight.path, size, parent.is_ignored)
        {
            if self.rejudges || !sight.was_covered() {
                return Some(why);
            }
            self.to_rejudge.at(sight.path);
        }
        let room = if size > SMALL_FILE { limits.bytes / 4 * 3 } else { limits.bytes };
        (!sight.was_covered() && self.used.bytes + size > room).then_some(Omission::NoRoom)
    }

    fn folder(&mut self, parent: &Parent, sight: &Sight) -> io::Result<Option<Entry>> {
        let Sight { name, path, status, old, suspect } = sight;
        let folder = match parent.folder.enter(name) {
            Ok(folder) => folder,
            Err(error) => return Ok(sight.failed(&error)),
        };
        let device = status.identity().0;
        let is_mounted = device != parent.device;
        let is_local = if is_mounted { watcher::is_local(&folder) } else { parent.is_local };
        if is_mounted && !is_local {
            return Ok(Some(sight.omitted(Omission::Special)));
        }
        let old = old.filter(|old| old.node.is_folder()).map(|old| old.inside);
        let has_new_rules = self.rejudges && suspect.children.contains_key(OsStr::new(IGNORE_FILE));
        let mut this = Parent {
            folder: &folder,
            depth: parent.depth + 1,
            device,
            is_local,
            is_ignored: old.is_some_and(|old| old.is_ignored),
            in_git: parent.in_git || *name == ".git",
            in_turn: parent.in_turn,
            deep: parent.deep || suspect.deep || old.is_none() || has_new_rules,
        };
        if parent.depth > 0
            && !this.in_git
            && let Some(why) = self.omits_folder(parent, &mut this, sight, old)
        {
            return Ok(Some(sight.omitted(why)));
        }
        let is_full = self.used.entries >= self.coverage.limits.entries && !suspect.wanted;
        if parent.depth == MAX_DEPTH || old.is_none() && is_full {
            return Ok(Some(sight.omitted(Omission::NoRoom)));
        }
        let mut names = None;
        if this.deep || suspect.list {
            self.watcher.watch(path, is_local, self.used.entries);
            names = match folder.names(self.coverage.limits.entries) {
                Ok(None) => return Ok(Some(sight.omitted(Omission::NoRoom))),
                Ok(listed) => listed,
                Err(error) => return Ok(sight.failed(&error)),
            };
        }
        let inside = self.inside(&this, sight, old, names)?;
        Ok(Some(Entry { inside, ..Entry::new(name, Node::Folder { mode: status.mode() }) }))
    }

    fn omits_folder(
        &mut self,
        parent: &Parent,
        this: &mut Parent,
        sight: &Sight,
        old: Option<Inside>,
    ) -> Option<Omission> {
        if !self.rejudges {
            // What a new folder is for may show only once it has been filled.
            if old.is_none_or(|old| old.is_ignored) {
                self.to_rejudge.at(sight.path);
            }
            match sight.old.map(|old| old.node) {
                Some(Node::Folder { .. }) => return None,
                Some(Node::Omitted { why, is_folder: true, .. })
                    if why != Omission::Unreadable && !sight.suspect.wanted =>
                {
                    return Some(why);
                }
                _ => {}
            }
        }
        this.is_ignored = parent.is_ignored || self.coverage.ignores(sight.path, true);
        if sight.suspect.wanted {
            return None;
        }
        let known = old.filter(|_| !this.deep).map(|old| old.totals);
        self.coverage.omits_folder(this.folder, sight.path, this.is_ignored, known)
    }

    /// Looks at every one of `names` or, without those, at the suspects alone.
    fn inside(
        &mut self,
        this: &Parent,
        sight: &Sight,
        old: Option<Inside>,
        names: Option<Vec<OsString>>,
    ) -> io::Result<Inside> {
        let suspects = &sight.suspect.children;
        if let Some(old) = old.filter(|_| names.is_none() && suspects.is_empty()) {
            return Ok(Inside { is_ignored: this.is_ignored, ..old });
        }
        let old_entries = self.store.listing(old.unwrap_or_default().listing)?;
        let mut entries = Vec::with_capacity(old_entries.len() + 1);
        let mut names = names.unwrap_or_else(|| {
            let unsuspected = old_entries.iter().filter(|old| !suspects.contains_key(&old.name));
            entries.extend(unsuspected.cloned());
            suspects.keys().cloned().collect()
        });
        // If the workspace has too little room, the working tree comes before its history.
        names.sort_unstable_by(|a, b| (a == ".git", a).cmp(&(b == ".git", b)));

        let unsuspected = Suspects::default();
        let mut path = sight.path.to_owned();
        for name in names.iter().filter(|name| *name != TEMPORARY_NAME) {
            let old = listing::find(&old_entries, name);
            let status = match this.folder.status(name) {
                Ok(status) => status,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(_) => {
                    let why = Omission::Unreadable;
                    let node = Node::Omitted { why, is_folder: false, stamp: NO_STAMP };
                    entries.push(Entry::new(name, node));
                    continue;
                }
            };
            path.push(name);
            let suspect = suspects.get(name).unwrap_or(&unsuspected);
            entries.extend(self.entry(this, &Sight { name, path: &path, status, old, suspect })?);
            path.pop();
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));

        let rules = |entries| listing::find(entries, IGNORE_FILE.as_ref()).map(|file| file.node);
        if !(this.deep && self.rejudges) && old.is_some() && rules(&entries) != rules(&old_entries)
        {
            self.to_rejudge.at(sight.path).deep = true;
        }
        let totals = Totals::of(&entries);
        let is_same = |(new, old): (&Entry, &Entry)| {
            (&new.name, new.node, new.inside) == (&old.name, old.node, old.inside)
                && (new.stamp == old.stamp || !self.restamps)
        };
        let is_unchanged =
            entries.len() == old_entries.len() && entries.iter().zip(&*old_entries).all(is_same);
        let listing = match old {
            Some(old) if is_unchanged => old.listing,
            _ => self.store.put_listing(entries)?,
        };
        Ok(Inside { listing, totals, is_ignored: this.is_ignored })
    }
}
