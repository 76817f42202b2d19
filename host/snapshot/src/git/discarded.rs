//! Tells when a step has thrown away work of which git has no copy.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::Repository;
use super::objects::Objects;
use crate::listing::Node;
use crate::store::Content;
use crate::tree::{Change, Checkpoint, Span};
use crate::workspace::Workspace;

/// The search ends once it has found this many files.
const ENOUGH: usize = 100;
/// A larger file is taken to be as it was committed, if it was committed at all.
const MAX_COMPARED: u64 = 16 << 20;
const STASH: &str = "refs/stash";

#[derive(Debug, Default, PartialEq)]
pub struct Discarded {
    /// Files whose uncommitted contents were deleted, emptied or reset.
    pub files: Vec<PathBuf>,
    /// There may be more of them.
    pub is_partial: bool,
    /// Git folders that were deleted, with their history.
    pub repositories: Vec<PathBuf>,
    /// A stash was dropped without being applied.
    pub stash: bool,
}

/// One repository, and the commits in which work counts as kept.
struct History {
    objects: Objects,
    /// `HEAD` at the start of the turn.
    first: Vec<String>,
    /// `HEAD` on either side of the step, and whatever the step pointed a ref at.
    commits: Vec<String>,
}

impl Workspace {
    /// What `step` discarded of the uncommitted work that `start` has.
    pub fn discarded(&mut self, start: Checkpoint, step: Span) -> io::Result<Discarded> {
        let (in_git, in_tree): (Vec<_>, Vec<_>) = self
            .anyones_changes(step)?
            .into_iter()
            .partition(|change| self.is_git_data(&change.path));
        let mut discarded = Discarded::default();
        let moved: HashSet<_> =
            in_tree.iter().chain(&in_git).filter_map(|change| change.after?.content()).collect();
        for Change { path, before, after } in &in_git {
            let was_there = self.node(start, path)?.is_some();
            let Some(git) = self.roots.git_folder(path).filter(|_| was_there) else { continue };
            let is_lost = before.and_then(|it| it.content()).is_some_and(|it| !moved.contains(&it));
            if *path == git.join("HEAD") && after.is_none() && is_lost {
                discarded.repositories.push(git.into());
            }
            let size = |node: &Option<Node>| node.and_then(|it| it.content()).map(|it| it.size);
            let is_dropped = path.ends_with("logs/refs/stash") && size(after) < size(before);
            discarded.stash |=
                is_dropped && in_tree.is_empty() && discarded.repositories.is_empty();
        }

        let mut histories = HashMap::new();
        for Change { path, before, after } in &in_tree {
            let Some(Node::File { content: lost, .. }) = *before else { continue };
            let Some(Node::File { content: first, .. }) = self.node(start, path)? else { continue };
            if lost.size == 0
                || moved.contains(&lost)
                || after.is_some_and(|it| it.omission().is_some())
            {
                continue;
            }
            let new = after.and_then(|after| after.content()).filter(|new| new.size > 0);
            let is_discarded = match self.top_of(step.before, path)? {
                // The whole repository is gone, which is told already.
                Some(top) if discarded.repositories.contains(&top.join(".git")) => false,
                Some(top) => {
                    if !histories.contains_key(top) {
                        histories.insert(top, self.history(top, start, step, &in_git));
                    }
                    let inner = path.strip_prefix(top).unwrap_or(path);
                    match histories.get_mut(top).and_then(Option::as_mut) {
                        Some(History { objects, first: first_commits, commits }) => {
                            new.is_none_or(|new| self.is_old_object(objects, new, &in_git))
                                && !self.is_committed(objects, commits, inner, lost)
                                && !self.is_committed(objects, first_commits, inner, first)
                        }
                        None => false,
                    }
                }
                None => new.is_none(),
            };
            if is_discarded && discarded.files.len() == ENOUGH {
                discarded.is_partial = true;
                break;
            }
            discarded.files.extend(is_discarded.then(|| path.clone()));
        }
        Ok(discarded)
    }

    /// The top of the working tree that held a path.
    fn top_of<'a>(&mut self, then: Checkpoint, path: &'a Path) -> io::Result<Option<&'a Path>> {
        for folder in path.ancestors().skip(1) {
            if self.roots.split(folder).is_none() {
                break;
            } else if self.node(then, &folder.join(".git"))?.is_some() {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    }

    /// `None` where the repository cannot be read, so that nothing is claimed of it.
    fn history(
        &mut self,
        top: &Path,
        start: Checkpoint,
        step: Span,
        in_git: &[Change],
    ) -> Option<History> {
        let repository = Repository::at(top)?;
        if repository.common.join("reftable").exists() {
            return None;
        }
        let mut objects = Objects::of(&repository);
        let head = repository.own.join("HEAD");
        let refs = repository.common.join("refs");
        let mut commits = Vec::from_iter(self.follow(&repository, step.before, &head));
        let moved = in_git.iter().map(|change| &change.path).filter(|path| path.starts_with(&refs));
        for path in moved.chain([&head]) {
            let Some(commit) = self.follow(&repository, step.after, path) else { continue };
            if path.ends_with(STASH) {
                // Its parents have the index and the untracked files.
                commits.extend(objects.fields(&commit, "parent "));
            }
            commits.push(commit);
        }
        commits.dedup();
        let first = Vec::from_iter(self.follow(&repository, start, &head));
        Some(History { objects, first, commits })
    }

    /// The commit that a ref's file led to at a checkpoint.
    fn follow(&mut self, repository: &Repository, then: Checkpoint, file: &Path) -> Option<String> {
        let mut text = |file: &Path| self.text(then, file);
        let target = text(file)?;
        let Some(name) = target.trim().strip_prefix("ref: ") else {
            return Some(target.trim().into());
        };
        if let Some(loose) = text(&repository.common.join(name)) {
            return Some(loose.trim().into());
        }
        let packed = text(&repository.common.join("packed-refs"))?;
        let mut refs = packed.lines().filter_map(|line| line.split_once(' '));
        refs.find(|(_, listed)| *listed == name).map(|(commit, _)| commit.into())
    }

    /// The ids that git could have for a file: as it is, and with the line endings of a commit.
    fn blob_ids(&mut self, objects: &Objects, content: Content) -> Vec<String> {
        let Ok(bytes) = self.read(content) else { return Vec::new() };
        let mut ids = vec![objects.blob_id(&bytes)];
        if let Some(text) = str::from_utf8(&bytes).ok().filter(|text| text.contains("\r\n")) {
            ids.push(objects.blob_id(text.replace("\r\n", "\n").as_bytes()));
        }
        ids
    }

    /// Whether git had this content before the step, so that the file was reset and not edited.
    fn is_old_object(&mut self, objects: &Objects, content: Content, in_git: &[Change]) -> bool {
        let is_new = |id: &str| {
            let path = objects.loose_path(id).unwrap_or_default();
            in_git.binary_search_by(|change| change.path.cmp(&path)).is_ok()
        };
        content.size <= MAX_COMPARED
            && self.blob_ids(objects, content).iter().any(|id| objects.has(id) && !is_new(id))
    }

    fn is_committed(
        &mut self,
        objects: &mut Objects,
        commits: &[String],
        path: &Path,
        content: Content,
    ) -> bool {
        let kept: Vec<_> =
            commits.iter().filter_map(|commit| objects.id_at(commit, path)).collect();
        !kept.is_empty()
            && (content.size > MAX_COMPARED
                || self.blob_ids(objects, content).iter().any(|id| kept.contains(id)))
    }
}
