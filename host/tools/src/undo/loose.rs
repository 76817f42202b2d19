//! Takes back what the file tools changed where no checkpoint reaches: outside the project, in
//! build output, while undo was off, and in sessions of 0.1. The copies are the session's blobs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use tellin_agent::Session;
use tellin_base::disk::{remove_resolved, write_resolved};
use tellin_events::FileChange;
use tellin_session::Blobs;
use tellin_snapshot::merge;

use super::ledger::LooseChange;
use crate::Toolbox;
use crate::files::contents;

/// A file's bytes, or `None` for no file.
pub(super) type Version = Option<Vec<u8>>;

pub(super) struct LooseStep {
    pub path: PathBuf,
    pub now: Version,
    /// As far back as it goes with nothing lost.
    pub safe: Version,
    /// Where it goes if a conflict is overruled. It differs from `safe` only if there is one.
    pub forced: Version,
    pub is_merged: bool,
}

impl Toolbox {
    /// The record of a file tool's coming change, with the copies that its undo will need. Where
    /// the disk cannot take them, the change is made all the same.
    pub(crate) fn record_change(
        &self,
        session: &Session,
        path: &Path,
        before: Option<&[u8]>,
        after: &[u8],
    ) -> FileChange {
        let covered = self.is_checkpointed(session, path);
        if let Some(before) = before.filter(|_| !covered)
            && let Err(error) = session.blobs().put(before).and_then(|_| session.blobs().put(after))
        {
            let name = self.sandbox.policy().show(path);
            let text =
                format!("The change to {name} cannot be undone: no copy was saved ({error}).");
            session.notice(tellin_events::Level::Warning, text);
        }
        FileChange {
            path: path.to_string_lossy().into(),
            before: before.map(Blobs::hash),
            after: Some(Blobs::hash(after)),
            covered,
            by_child: false,
        }
    }
}

impl LooseChange {
    /// Where the file is in the present workspace. What lay outside another one is not ours.
    pub(super) fn locate(&self, workspace: &Path) -> Option<PathBuf> {
        let path = Path::new(&self.change.path);
        if Path::new(&*self.cwd) == workspace || path.starts_with(workspace) {
            return Some(path.into());
        }
        path.strip_prefix(&*self.cwd).ok().map(|inner| workspace.join(inner))
    }
}

/// Each file's changes, oldest first, and the paths that belong to another workspace.
pub(super) fn by_file<'a>(
    changes: impl Iterator<Item = &'a LooseChange>,
    workspace: &Path,
) -> (BTreeMap<PathBuf, Vec<&'a FileChange>>, Vec<PathBuf>) {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    let mut foreign = Vec::new();
    for loose in changes {
        match loose.locate(workspace) {
            Some(path) => files.entry(path).or_default().push(&*loose.change),
            None => foreign.push(PathBuf::from(&loose.change.path)),
        }
    }
    (files, foreign)
}

pub(super) fn version(blobs: &Blobs, hash: &Option<String>) -> io::Result<Version> {
    let missing = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("there is no copy of it"),
        _ => error,
    };
    hash.as_deref().map(|hash| blobs.get(hash).map_err(missing)).transpose()
}

impl LooseStep {
    pub(super) fn plan(path: &Path, history: &[&FileChange], blobs: &Blobs) -> io::Result<Self> {
        let now = contents(path)?;
        let hash = |version: &Version| version.as_deref().map(Blobs::hash);
        let is_back = history.first().is_none_or(|first| first.before == hash(&now));
        let mut step = Self {
            path: path.into(),
            safe: now.clone(),
            forced: now.clone(),
            now,
            is_merged: false,
        };
        let mut is_stuck = false;
        for change in history.iter().rev().filter(|_| !is_back) {
            let state = hash(&step.forced);
            if state == change.before {
                continue;
            }
            let mut before = version(blobs, &change.before)?;
            if state != change.after {
                let after = version(blobs, &change.after).ok().flatten();
                let sides = after.as_deref().zip(step.forced.as_deref()).zip(before.as_deref());
                match sides.and_then(|((after, now), before)| merge(after, now, before)) {
                    Some(merged) => {
                        before = Some(merged);
                        step.is_merged = true;
                    }
                    None => is_stuck = true,
                }
            }
            step.forced = before;
            if !is_stuck {
                step.safe.clone_from(&step.forced);
            }
        }
        Ok(step)
    }

    pub(super) fn has_conflict(&self) -> bool {
        self.safe != self.forced
    }

    /// Keeps both versions, so that the step can itself be taken back.
    pub(super) fn record(&self, to: &Version, blobs: &Blobs) -> io::Result<FileChange> {
        let keep = |version: &Version| version.as_deref().map(|bytes| blobs.put(bytes)).transpose();
        let path = self.path.to_string_lossy().into();
        Ok(FileChange {
            path,
            before: keep(&self.now)?,
            after: keep(to)?,
            covered: false,
            by_child: false,
        })
    }

    pub(super) fn make(&self, to: &Version) -> io::Result<()> {
        if contents(&self.path)? != self.now {
            return Err(io::Error::other("it has changed since the preview"));
        }
        match to {
            Some(bytes) => write_resolved(&self.path, bytes),
            None => remove_resolved(&self.path),
        }
    }
}
