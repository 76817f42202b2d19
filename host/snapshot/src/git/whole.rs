//! Takes a repository back whole or not at all, and never from under the user's later commits.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use tellin_base::git::read_index;

use crate::listing::Node;
use crate::plan::{Conflict, Step};
use crate::store::Content;
use crate::tree::{Change, Checkpoint, Span};
use crate::workspace::Workspace;

/// Notes of the last command, on which nothing else in a repository depends.
const SCRATCH_FILES: [&str; 4] = ["COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "gc.log"];

fn is_object(git: &Path, path: &Path) -> bool {
    let names = path.strip_prefix(git).unwrap_or(path).iter();
    names.take_while(|name| *name != "refs").any(|name| name == "objects")
}

fn is_scratch(path: &Path) -> bool {
    SCRATCH_FILES.iter().any(|name| path.ends_with(name)) || is_lock(path)
}

/// A checkpoint may have caught another program's lock, which would stop git if it came back.
fn is_lock(path: &Path) -> bool {
    path.extension() == Some("lock".as_ref())
}

impl Workspace {
    /// Whether a change is only git's own housekeeping, such as `git status` does.
    pub fn is_housekeeping(&mut self, change: &Change) -> bool {
        self.is_git_data(&change.path)
            && (is_scratch(&change.path)
                || self.is_refreshed(&change.path, change.before, change.after))
    }

    pub(crate) fn is_refreshed(
        &mut self,
        path: &Path,
        old: Option<Node>,
        new: Option<Node>,
    ) -> bool {
        let contents = old.and_then(|old| old.content()).zip(new.and_then(|new| new.content()));
        contents.is_some_and(|(old, new)| self.is_same_index(path, old, new))
    }

    /// Whether these are versions of git's index that stage the same things.
    pub(crate) fn is_same_index(&mut self, path: &Path, left: Content, right: Content) -> bool {
        if !path.ends_with("index") || !self.is_git_data(path) {
            return false;
        }
        let (Ok(left), Ok(right)) = (self.read(left), self.read(right)) else { return false };
        [20, 32].into_iter().any(|id_length| {
            let left = staged(&left, id_length);
            left.is_some() && left == staged(&right, id_length)
        })
    }

    pub(crate) fn keep_repositories_whole(
        &mut self,
        now: Checkpoint,
        spans: &[Span],
        steps: &mut BTreeMap<PathBuf, Step>,
    ) -> io::Result<()> {
        let folders = steps.keys().filter_map(|path| self.roots.git_folder(path));
        let folders: BTreeSet<PathBuf> = folders.map(Path::to_owned).collect();
        for git in folders {
            let has_moved_on = self.has_moved_on(&git, now, spans)?;
            let is_vital = |path: &Path| !is_object(&git, path) && !is_scratch(path);
            let inside =
                steps.range_mut(git.clone()..).take_while(|(path, _)| path.starts_with(&git));
            let mut inside: Vec<_> = inside.map(|(_, step)| step).collect();
            let is_stuck = inside.iter().any(|step| {
                step.conflict.is_some() && is_vital(&step.path)
                    || has_moved_on && step.path == git && step.forced.is_none()
            });
            for step in &mut inside {
                let is_object = is_object(&git, &step.path);
                if is_object && step.now.is_none() && step.conflict.is_none() {
                    // An object that comes back can do no harm.
                } else if is_stuck {
                    step.safe = step.now;
                    step.conflict = Some(Conflict::Repository);
                } else if step.conflict.take().is_some() {
                    step.safe = step.now;
                    step.forced = step.now;
                }
                // A later commit may use an object that is being taken back.
                let may_be_used = is_object && has_moved_on && step.forced.is_none();
                if may_be_used || is_lock(&step.path) && step.forced.is_some() {
                    step.safe = step.now;
                    step.forced = step.now;
                }
            }
        }
        Ok(())
    }

    /// Whether a repository holds anything that these spans did not put there.
    fn has_moved_on(&mut self, git: &Path, now: Checkpoint, spans: &[Span]) -> io::Result<bool> {
        let mut later = now;
        for span in spans {
            let changes = self.changes(Span { before: span.after, after: later })?;
            let inside = changes.iter().filter(|change| change.path.starts_with(git));
            for change in inside {
                let is_back = change.after == self.node(span.before, &change.path)?;
                if !is_back && !self.is_housekeeping(change) {
                    return Ok(true);
                }
            }
            later = span.before;
        }
        Ok(false)
    }
}

/// A digest of an index's entries, without the times and sizes that it caches.
fn staged(index: &[u8], id_length: usize) -> Option<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    let mut is_sound = true;
    read_index(index, id_length, |entry| {
        // The flags repeat the name's length, which shows whether `id_length` is the right one.
        let length = usize::from(entry.flags[0] & 0xf) << 8 | usize::from(entry.flags[1]);
        is_sound &= length == entry.name.len().min(0xfff) && length > 0;
        for part in [&entry.mode.to_le_bytes(), entry.id, entry.flags, entry.name] {
            hasher.update(part);
        }
    })?;
    is_sound.then(|| hasher.finalize())
}
