//! The list of changed files with which a turn ends.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use tellin_events::{ChangeKind, ChangedFile, TurnChanges};
use tellin_snapshot::{Span, Workspace};

use super::ledger::LooseChange;
use super::preview::{name_of, notable};
use crate::Toolbox;

const LISTED_FILES: usize = 200;

pub(super) struct Summary {
    files: BTreeMap<PathBuf, ChangedFile>,
    repository: bool,
}

impl Summary {
    pub(super) fn of_loose(tools: &Toolbox, changes: &[LooseChange]) -> Self {
        let mut files = BTreeMap::new();
        for LooseChange { change, .. } in changes {
            let path = PathBuf::from(&change.path);
            if !tools.sandbox.is_temporary(&path) {
                let change = kind_of(change.before.is_some(), change.after.is_some());
                let name = tools.sandbox.policy().show(&path);
                files.entry(path).or_insert(ChangedFile { path: name, change });
            }
        }
        Self { files, repository: false }
    }

    pub(super) fn add(
        &mut self,
        tools: &Toolbox,
        workspace: &mut Workspace,
        turn: Span,
    ) -> io::Result<()> {
        // What a file tool made may be gone again, which the checkpoints know.
        self.files.retain(|path, _| !workspace.covers(turn, path).unwrap_or(false));
        let changes = workspace.changes(turn)?;
        let (changes, repository) = notable(workspace, changes);
        self.repository = repository;
        for change in changes {
            let kind = kind_of(change.before.is_some(), change.after.is_some());
            let path = name_of(tools, &change);
            self.files.insert(change.path, ChangedFile { path, change: kind });
        }
        Ok(())
    }

    /// `None` where nothing changed.
    pub(super) fn into_event(self, turn: u32) -> Option<TurnChanges> {
        let Self { files, repository } = self;
        (repository || !files.is_empty()).then(|| TurnChanges {
            turn,
            more: files.len().saturating_sub(LISTED_FILES) as u64,
            files: files.into_values().take(LISTED_FILES).collect(),
            repository,
        })
    }
}

fn kind_of(was_there: bool, is_there: bool) -> ChangeKind {
    match (was_there, is_there) {
        (false, _) => ChangeKind::Added,
        (_, false) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}
