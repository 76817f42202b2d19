//! Warns at once when a command has thrown work away.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use tellin_agent::Session;
use tellin_snapshot::{Checkpoint, Content, Discarded, Node, Span, Workspace, merge};

use super::preview::some_of;
use crate::Toolbox;

/// More changes than this between two calls are no person's edits, but a checkout's or a build's.
const MAX_EDITS: usize = 100;

/// What is known of one turn.
#[derive(Default)]
pub(super) struct Watchful {
    /// Edits that were made between the turn's calls. Its first checkpoint is too early for them,
    /// and its last may be too late.
    edits: HashMap<PathBuf, Edit>,
    /// The step is a file tool's, whose card shows what it did.
    is_file_tool: bool,
}

struct Edit {
    before: Option<Content>,
    after: Content,
}

impl Watchful {
    pub(super) fn note_file_tool(&mut self) {
        self.is_file_tool = true;
    }

    /// Tells whether the step was a file tool's.
    pub(super) fn end_step(&mut self) -> bool {
        std::mem::take(&mut self.is_file_tool)
    }

    /// Takes in a span in which nothing of the agent's ran.
    pub(super) fn note_users(&mut self, workspace: &mut Workspace, span: Span) -> io::Result<()> {
        let mut changes = workspace.changes(span)?;
        changes.retain(|change| !workspace.is_git_data(&change.path));
        for change in changes.iter().take(MAX_EDITS) {
            let earlier = self.edits.remove(&change.path);
            if let Some(Node::File { content: after, .. }) = change.after {
                let before = change.before.and_then(|before| before.content());
                let before = earlier.map_or(before, |earlier| earlier.before);
                self.edits.insert(change.path.clone(), Edit { before, after });
            }
        }
        if changes.is_empty() { Ok(()) } else { workspace.sync() }
    }

    pub(super) fn warnings(
        &mut self,
        tools: &Toolbox,
        session: &Session,
        workspace: &mut Workspace,
        start: Checkpoint,
        step: Span,
    ) -> io::Result<Vec<String>> {
        let is_file_tool = self.end_step();
        let mut warnings = Vec::new();
        if step.before == step.after {
            return Ok(warnings);
        }
        if !is_file_tool {
            warnings.extend(describe(tools, workspace.discarded(start, step)?));
        }
        for path in self.edits.keys().cloned().collect::<Vec<_>>() {
            let node = workspace.node(step.after, &path)?;
            if node == workspace.node(step.before, &path)?
                || self.edits[&path].survives_in(workspace, node.and_then(|node| node.content()))?
            {
                continue;
            }
            let Some(edit) = self.edits.remove(&path) else { continue };
            let blobs = session.blobs();
            let copy = blobs.path(&blobs.put(&workspace.read(edit.after)?)?);
            warnings.push(format!(
                "{} was edited while this turn ran, and the turn has now replaced that edit. It is kept in {}",
                tools.sandbox.policy().show(&path),
                copy.display()
            ));
        }
        Ok(warnings)
    }
}

impl Edit {
    fn survives_in(&self, workspace: &mut Workspace, now: Option<Content>) -> io::Result<bool> {
        let (Some(before), Some(now)) = (self.before, now) else {
            return Ok(now == Some(self.after));
        };
        if self.after == now || self.after == before {
            return Ok(true);
        }
        let now = workspace.read(now)?;
        Ok(merge(&workspace.read(before)?, &now, &workspace.read(self.after)?) == Some(now))
    }
}

fn describe(tools: &Toolbox, discarded: Discarded) -> Option<String> {
    let Discarded { files, is_partial, repositories, stash } = discarded;
    let names =
        |paths: &[PathBuf]| some_of(paths.iter().map(|path| tools.sandbox.policy().show(path)));
    let mut losses = Vec::new();
    if !repositories.is_empty() {
        losses.push(format!(
            "deleted {}, with its history and all uncommitted work there",
            names(&repositories)
        ));
    }
    if !files.is_empty() {
        let beyond = if is_partial { " at least" } else { "" };
        losses.push(format!("discarded uncommitted work in {}{beyond}", names(&files)));
    }
    losses.extend(stash.then(|| "dropped uncommitted work from the stash".into()));
    (!losses.is_empty())
        .then(|| format!("A command {}. /undo brings it back.", losses.join(", and ")))
}
