//! One workspace and its store.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::coverage::{Coverage, Limits};
use crate::folder::{Folder, Status};
use crate::listing::{self, Entry, Omission, Totals};
use crate::roots::Roots;
use crate::scan::Scan;
use crate::store::{Content, Id, Store, is_out_of_space};
use crate::tree::{Checkpoint, Span};
use crate::watcher::{Suspects, Watcher};

/// A workspace this small is walked at each end of a turn, which takes a few milliseconds and
/// also sees the rare change that makes no event.
const ALWAYS_WALKED: u64 = 1000;
/// A gap does not wait for more unwatched folders than this to be listed.
const UNWATCHED_IN_A_GAP: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The store's folder, which no confined command may reach.
    pub store: PathBuf,
    /// The working tree, then any git folder that lies outside it. All are resolved.
    pub roots: Vec<PathBuf>,
    /// Resolved paths that are never read.
    pub excluded: Vec<PathBuf>,
    pub limits: Limits,
}

impl Options {
    /// A name for the store of a working tree.
    pub fn store_name(tree: &Path) -> String {
        let id = Id::of(tree.as_os_str().as_encoded_bytes());
        tellin_base::git::hexadecimal(&id.0[..8])
    }
}

/// When a checkpoint is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// Before work that may have to be taken back. Only now can something cease to be covered,
    /// and the checkpoint is on the disk when it is returned.
    Start,
    /// Between the work's steps. Where many folders cannot be watched, it may lag behind.
    Gap,
    Step,
    End,
    /// For a restore, which may use the last of the disk.
    Restore,
}

pub struct Workspace {
    pub(crate) store: Store,
    pub(crate) roots: Roots,
    excluded: Vec<PathBuf>,
    coverage: Coverage,
    watcher: Watcher,
    /// The latest checkpoint. Without one, the watcher's word is not enough.
    head: Option<Content>,
    totals: Totals,
    to_rejudge: Suspects,
    /// The identity and mode of each root when it was last seen, of which no event tells.
    seen: Vec<Option<((u64, u64), u32)>>,
    /// The working tree, to tell a rename from a removal.
    tree: Option<Folder>,
}

impl Workspace {
    /// Opens the store, and reads nothing of the workspace yet.
    pub fn open(options: Options) -> io::Result<Self> {
        let Options { store, roots, mut excluded, limits } = options;
        let top = roots.first().ok_or(io::ErrorKind::InvalidInput)?;
        excluded.retain(|path| roots.iter().any(|root| path.starts_with(root)));
        Ok(Self {
            store: Store::open(&store)?,
            coverage: Coverage::new(top, limits),
            roots: Roots(roots),
            excluded,
            watcher: Watcher::default(),
            head: None,
            totals: Totals::default(),
            to_rejudge: Suspects::default(),
            seen: Vec::new(),
            tree: None,
        })
    }

    pub fn limits(&self) -> Limits {
        self.coverage.limits
    }

    /// The `.git` that a path is, or lies in.
    pub fn git_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.roots.git_folder(path)
    }

    pub fn is_git_data(&self, path: &Path) -> bool {
        self.roots.git_folder(path).is_some()
    }

    /// Whether a checkpoint within a turn would now be `latest` again, with nothing to read.
    pub fn is_still_at(&self, latest: Checkpoint) -> bool {
        self.head == Some(latest.0) && self.watcher.is_quiet() && self.look_at_roots() == self.seen
    }

    pub fn checkpoint(&mut self, moment: Moment) -> io::Result<Checkpoint> {
        self.checkpoint_with(moment, std::iter::empty())
    }

    /// The end of work that began at `start`. It covers all that `start` does, even a folder that
    /// was removed, and then made again under other ignore rules.
    pub fn checkpoint_since(
        &mut self,
        start: Checkpoint,
        moment: Moment,
    ) -> io::Result<Checkpoint> {
        let mut end = self.checkpoint(moment)?;
        let mut tried = BTreeSet::new();
        loop {
            let mut dropped = self.changes(Span { before: start, after: end })?;
            dropped.retain(|change| {
                change.before.is_some_and(|before| before.omission().is_none())
                    && matches!(
                        change.omission(),
                        Some(Omission::Generated | Omission::LargeAndIgnored)
                    )
                    && tried.insert(change.path.clone())
            });
            if dropped.is_empty() {
                return Ok(end);
            }
            end = self.checkpoint_with(moment, dropped.iter().map(|change| &*change.path))?;
        }
    }

    pub fn has(&mut self, checkpoint: Checkpoint) -> bool {
        // Another process may have stored it since this one last looked.
        self.store.has(checkpoint.0)
            || self.store.write(|store| Ok(store.has(checkpoint.0))).unwrap_or(false)
    }

    /// Returns once every checkpoint so far would survive a power cut.
    pub fn sync(&mut self) -> io::Result<()> {
        self.store.sync()
    }

    /// A checkpoint that looks at the `wanted` paths, and covers them whatever git now ignores.
    pub(crate) fn checkpoint_with<'a>(
        &mut self,
        moment: Moment,
        wanted: impl Iterator<Item = &'a Path>,
    ) -> io::Result<Checkpoint> {
        let most_unwatched = if moment == Moment::Gap { UNWATCHED_IN_A_GAP } else { usize::MAX };
        let mut suspects = match moment {
            Moment::Start => std::mem::take(&mut self.to_rejudge),
            _ => Suspects::default(),
        };
        self.watcher.add_suspects(&mut suspects, most_unwatched);
        for path in wanted {
            suspects.want(path);
        }
        let is_within = matches!(moment, Moment::Gap | Moment::Step);
        suspects.deep |= !is_within && self.totals.entries < ALWAYS_WALKED;
        // If this checkpoint fails, the events are lost, and the next must look at everything.
        let last = self.head.take();
        suspects.deep |= self.roots_have_changed()?;
        let head = match last {
            Some(last) if is_within && suspects.is_empty() => last,
            _ => match self.scan(moment, last, &mut suspects) {
                Err(error) if moment == Moment::Restore && is_out_of_space(&error) => {
                    // An undo can do without copies of the new files that it will not touch.
                    let bytes = std::mem::take(&mut self.coverage.limits.bytes);
                    let scanned = self.scan(moment, last, &mut suspects);
                    self.coverage.limits.bytes = bytes;
                    return scanned.map(Checkpoint);
                }
                scanned => scanned?,
            },
        };
        self.head = Some(head);
        if moment == Moment::Start {
            self.store.sync()?;
        }
        Ok(Checkpoint(head))
    }

    fn look_at_roots(&self) -> Vec<Option<((u64, u64), u32)>> {
        let status = |root: &PathBuf| rustix::fs::lstat(root).ok().map(Status);
        self.roots.0.iter().map(|root| status(root).map(|it| (it.identity(), it.mode()))).collect()
    }

    fn roots_have_changed(&mut self) -> io::Result<bool> {
        let seen = self.look_at_roots();
        if seen == self.seen {
            return Ok(false);
        }
        let top = &self.roots.0[0];
        let is_elsewhere = |tree: &Folder| tree.own_status().is_ok_and(|it| it.0.st_nlink > 0);
        if seen[0].is_none() && self.tree.as_ref().is_none_or(is_elsewhere) {
            return Err(io::Error::other(format!("{} is no longer there", top.display())));
        }
        if let Ok(tree) = Folder::above(top).and_then(|(above, name)| above.enter(name)) {
            self.tree = Some(tree);
        }
        self.seen = seen;
        Ok(true)
    }

    fn scan(
        &mut self,
        moment: Moment,
        last: Option<Content>,
        suspects: &mut Suspects,
    ) -> io::Result<Content> {
        let Self { store, roots, excluded, coverage, watcher, to_rejudge, totals, .. } = self;
        coverage.look_again();
        store.write(|store| {
            if moment != Moment::Restore {
                store.keep_reserve();
            }
            let last = last.filter(|last| store.has(*last));
            suspects.deep |= last.is_none();
            let base = last.or_else(|| store.head());
            let old = store.listing(base.unwrap_or_default())?;
            let mut scan = Scan {
                store,
                watcher,
                coverage,
                excluded,
                rejudges: moment == Moment::Start,
                restamps: moment != Moment::Start || last.is_none(),
                to_rejudge,
                used: Totals::of(&old),
                started: SystemTime::now(),
                found_hard_link: false,
            };
            let mut entries = scan_roots(&mut scan, roots, &old, suspects)?;
            if scan.found_hard_link {
                suspects.deep = true;
                scan.used = Totals::of(&old);
                entries = scan_roots(&mut scan, roots, &old, suspects)?;
            }
            *totals = Totals::of(&entries);
            let head = store.put_listing(entries)?;
            if last != Some(head) {
                store.pin(head)?;
                store.set_head(head)?;
            }
            Ok(head)
        })
    }
}

fn scan_roots(
    scan: &mut Scan,
    roots: &Roots,
    old: &[Entry],
    suspects: &Suspects,
) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (number, root) in roots.0.iter().enumerate() {
        let name = OsString::from(number.to_string());
        let old = listing::find(old, &name);
        let scanned = scan.root(root, number > 0, old, suspects)?;
        entries.extend(scanned.map(|entry| Entry { name, ..entry }));
    }
    Ok(entries)
}
