//! Tells the work of a repository's other working trees from ours. It goes on during our turns, in
//! the git folder that all share, and is no part of them.

use std::io;
use std::path::{Path, PathBuf};

use tellin_base::path::resolve;

use crate::tree::{Change, Checkpoint, Span};
use crate::workspace::Workspace;

/// What is in a git folder, and is not the main working tree's own.
const SHARED: [&str; 9] =
    ["config", "hooks", "info", "lfs", "logs/refs", "objects", "packed-refs", "refs", "worktrees"];

impl Workspace {
    pub(crate) fn drop_others_work(
        &mut self,
        span: Span,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        let is_linked = self.roots.0.len() > 1;
        let git = if is_linked { self.roots.0[1].clone() } else { self.roots.0[0].join(".git") };
        let head = git.join("HEAD");
        if !changes.iter().any(|change| change.path.starts_with(&git))
            || self.node(span.before, &head)?.is_none()
            || self.node(span.after, &head)?.is_none()
        {
            return Ok(());
        }
        let mut folders = Vec::new();
        let mut is_main_ours = true;
        for folder in self.children(span.after, &git.join("worktrees"))? {
            let Some(dot_git) = self.text(span.after, &folder.join("gitdir")) else { continue };
            let dot_git = resolve(&folder.join(dot_git.trim_end()))?;
            is_main_ours &= dot_git != self.roots.0[0].join(".git");
            folders.extend((!dot_git.starts_with(&self.roots.0[0])).then_some(folder));
        }
        if folders.is_empty() && is_main_ours {
            return Ok(());
        }
        // Anyone's commits may use a new object.
        let mut kept = vec![git.join("objects")];
        for folder in folders.iter().chain((!is_main_ours).then_some(&git)) {
            for branch in
                [span.before, span.after].map(|then| self.branch(then, folder)).iter().flatten()
            {
                kept.extend([git.join(branch), git.join("logs").join(branch)]);
            }
        }
        changes.retain(|Change { path, after, .. }| {
            let Ok(inner) = path.strip_prefix(&git) else { return true };
            let is_mains = !SHARED.iter().any(|shared| inner.starts_with(shared));
            let is_others = is_mains && !is_main_ours
                || folders.iter().any(|folder| path.starts_with(folder))
                || after.is_some()
                    && kept
                        .iter()
                        .chain(&folders)
                        .any(|it| it.starts_with(path) || path.starts_with(it));
            !is_others
        });
        Ok(())
    }

    /// The ref that a working tree had checked out.
    fn branch(&mut self, then: Checkpoint, git: &Path) -> Option<PathBuf> {
        Some(self.text(then, &git.join("HEAD"))?.trim_end().strip_prefix("ref: ")?.into())
    }

    pub(super) fn text(&mut self, then: Checkpoint, file: &Path) -> Option<String> {
        let content = self.node(then, file).ok()??.content()?;
        String::from_utf8(self.read(content).ok()?).ok()
    }
}
