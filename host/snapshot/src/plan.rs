//! Works out how to take spans back, and keep what has changed since.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use similar::TextMerge;

use crate::listing::{Node, Omission};
use crate::store::Content;
use crate::tree::{Change, Checkpoint, Span};
use crate::workspace::{Moment, Workspace};

/// A larger file is not merged.
const MAX_MERGED: u64 = 8 << 20;

/// Why a path cannot go back without the loss of something newer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conflict {
    /// It has changed since, and the changes do not merge.
    Changed,
    /// It, or its folder, has been removed since.
    Removed,
    /// It is part of a repository that has moved on. Half a repository would be a broken one.
    Repository,
    /// There is no copy of it as it is now, so replacing it could not be taken back.
    NoCopy(Omission),
}

/// What happens to one path.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub path: PathBuf,
    pub now: Option<Node>,
    /// As far back as it goes with nothing lost.
    pub safe: Option<Node>,
    /// Where it goes if the conflict is overruled.
    pub forced: Option<Node>,
    pub conflict: Option<Conflict>,
    /// Later changes to its text are kept.
    pub is_merged: bool,
}

#[derive(Debug)]
pub struct Plan {
    /// The workspace as the plan found it.
    pub now: Checkpoint,
    /// Sorted by path.
    pub steps: Vec<Step>,
    /// Changes that cannot be taken back, for want of a copy.
    pub uncovered: Vec<Change>,
}

impl Plan {
    /// What a restore has to do, given which conflicts are overruled.
    pub fn changes(&self, overrules: impl Fn(&Step) -> bool) -> Vec<Change> {
        let changes = self.steps.iter().map(|step| {
            let is_forced = step.conflict.is_some() && overrules(step);
            let after = if is_forced { step.forced } else { step.safe };
            Change { path: step.path.clone(), before: step.now, after }
        });
        changes.filter(|change| change.before != change.after).collect()
    }
}

/// One path, taken back over one change.
enum Reverted {
    To(Option<Node>),
    Merged(Node),
    Stuck(Conflict),
}

impl Workspace {
    /// Plans to take back `spans`, which are newest first. It changes nothing in the workspace.
    pub fn plan(&mut self, spans: &[Span]) -> io::Result<Plan> {
        let mut changes = Vec::new();
        for span in spans {
            changes.extend(self.changes(*span)?);
        }
        let (changes, mut uncovered): (Vec<_>, Vec<_>) = changes.into_iter().partition(has_copy);
        let wanted = changes.iter().filter(|change| change.omission().is_none());
        let now = self.checkpoint_with(Moment::Restore, wanted.map(|change| &*change.path))?;

        let mut steps = BTreeMap::new();
        for change in &changes {
            if !steps.contains_key(&change.path) {
                let node = self.node(now, &change.path)?;
                let path = change.path.clone();
                let step = Step {
                    path,
                    now: node,
                    safe: node,
                    forced: node,
                    conflict: None,
                    is_merged: false,
                };
                steps.insert(change.path.clone(), step);
            }
            if let Some(step) = steps.get_mut(&change.path) {
                self.step_back(step, change)?;
            }
        }
        self.require_folders(now, &mut steps)?;
        self.keep_repositories_whole(now, spans, &mut steps)?;
        let steps =
            steps.into_values().filter(|step| step.now != step.safe || step.now != step.forced);
        uncovered.sort_by(|a, b| a.path.cmp(&b.path));
        uncovered.dedup_by(|a, b| a.path == b.path);
        Ok(Plan { now, steps: steps.collect(), uncovered })
    }

    fn step_back(&mut self, step: &mut Step, change: &Change) -> io::Result<()> {
        step.forced = match self.revert(step.forced, change)? {
            Reverted::To(node) => node,
            Reverted::Merged(node) => {
                step.is_merged = true;
                Some(node)
            }
            Reverted::Stuck(conflict) => {
                step.conflict.get_or_insert(conflict);
                change.before
            }
        };
        if step.conflict.is_none() {
            step.safe = step.forced;
        }
        Ok(())
    }

    fn revert(&mut self, now: Option<Node>, change: &Change) -> io::Result<Reverted> {
        let Change { path, before, after } = change;
        let is_folder = |node: &Option<Node>| node.is_some_and(|node| node.is_folder());
        Ok(match (now, *after, *before) {
            _ if now == *before => Reverted::To(now),
            (Some(Node::Omitted { why, .. }), ..) => Reverted::Stuck(Conflict::NoCopy(why)),
            _ if now == *after => Reverted::To(*before),
            // A folder's mode is the user's, and its entries have steps of their own.
            _ if is_folder(&now) && (is_folder(before) || is_folder(after)) => Reverted::To(now),
            (None, Some(_), Some(_)) if is_folder(before) && is_folder(after) => Reverted::To(None),
            // A restore that was cut short had removed the one, and not yet made the other.
            (None, Some(_), Some(_)) if is_folder(before) != is_folder(after) => {
                Reverted::To(*before)
            }
            (None, ..) => Reverted::Stuck(Conflict::Removed),
            (
                Some(Node::File { mode, content }),
                Some(Node::File { mode: mode_after, content: after }),
                Some(Node::File { mode: mode_before, content: before }),
            ) => {
                let mode = if mode == mode_after { mode_before } else { mode };
                let file = |content| Node::File { mode, content };
                if content == after || content == before || self.is_same_index(path, content, after)
                {
                    Reverted::To(Some(file(before)))
                } else if before == after || self.is_same_index(path, before, after) {
                    Reverted::To(Some(file(content)))
                } else if !self.is_git_data(path)
                    && let Some(merged) = self.merge(after, content, before)?
                {
                    Reverted::Merged(file(merged))
                } else {
                    Reverted::Stuck(Conflict::Changed)
                }
            }
            (Some(Node::File { content, .. }), Some(Node::File { content: after, .. }), None)
                if self.is_same_index(path, content, after) =>
            {
                Reverted::To(None)
            }
            _ => Reverted::Stuck(Conflict::Changed),
        })
    }

    /// Stores the merged text, if there is one.
    fn merge(
        &mut self,
        base: Content,
        ours: Content,
        theirs: Content,
    ) -> io::Result<Option<Content>> {
        if [base, ours, theirs].iter().any(|content| content.size > MAX_MERGED) {
            return Ok(None);
        }
        let merged = merge(&self.read(base)?, &self.read(ours)?, &self.read(theirs)?);
        merged.map(|merged| self.store.write(|store| store.put(&merged))).transpose()
    }

    /// Nothing comes back unasked into a folder that has been removed since.
    fn require_folders(
        &mut self,
        now: Checkpoint,
        steps: &mut BTreeMap<PathBuf, Step>,
    ) -> io::Result<()> {
        let appearing = steps.values().filter(|step| step.now.is_none() && step.safe.is_some());
        for path in appearing.map(|step| step.path.clone()).collect::<Vec<_>>() {
            let Some(folder) = self.covered_parent(&path) else { continue };
            let node = match steps.get(folder) {
                Some(step) => step.safe,
                None => self.node(now, folder)?,
            };
            if !node.is_some_and(|node| node.is_folder())
                && let Some(step) = steps.get_mut(&path)
            {
                step.safe = None;
                step.conflict = Some(Conflict::Removed);
            }
        }
        Ok(())
    }

    fn covered_parent<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.parent().filter(|folder| self.roots.split(folder).is_some())
    }
}

/// The text that has both sides' changes to `base`, unless they touch the same lines.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let versions = [base, ours, theirs];
    if versions.iter().any(|bytes| bytes.len() as u64 > MAX_MERGED || bytes.contains(&0)) {
        return None;
    }
    // A character for each byte, so that text in any encoding comes out as it went in.
    let [base, ours, theirs] =
        versions.map(|bytes| String::from_iter(bytes.iter().map(|byte| char::from(*byte))));
    let merge = TextMerge::from_lines(&*base, &*ours, &*theirs);
    (!merge.is_conflicted()).then(|| merge.to_string().chars().map(|byte| byte as u8).collect())
}

/// Whether the way back is known. What was made with no copy is never removed, since that could
/// not be taken back.
fn has_copy(change: &Change) -> bool {
    match (change.before, change.after) {
        (Some(Node::Omitted { .. }), _) | (None, Some(Node::Omitted { .. })) => false,
        (Some(before), Some(Node::Omitted { is_folder, .. })) => !is_folder && !before.is_folder(),
        _ => true,
    }
}
