//! `/diff`: each file that the session's turns changed, from what it held before to what it holds.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Session};
use tellin_base::error;
use tellin_events::{Card, CommandSpec, UiCard};
use tellin_snapshot::{Change, Moment, Workspace};

use super::Ledger;
use super::ledger::Stretch;
use super::loose;
use super::preview::{Comparison, name_of, notable};
use super::reversal::spans;
use crate::Toolbox;
use crate::builtin::blocking;
use crate::files::contents;

const MAX_CARDS: usize = 100;
const MAX_ROWS: usize = 1000;

pub(crate) struct Diff(pub Toolbox);

#[async_trait]
impl Command for Diff {
    fn spec(&self) -> CommandSpec {
        let description = "Show what this session has changed in the workspace".into();
        CommandSpec { name: "diff".into(), description, ..CommandSpec::default() }
    }

    async fn run(&self, _: &str, context: &CommandContext) -> CommandResult {
        let tools = self.0.clone();
        let session = context.session.clone();
        let comparing = blocking(move || Ok(Table::of(&tools, &session)));
        let Some(table) = context.cancel.run_until_cancelled(comparing).await else {
            return Ok(None);
        };
        let Table { files, unlisted, repository } = table?.map_err(|cause| {
            error!("/diff cannot use the checkpoints: {cause}."; "Check the data folder, and its free space.")
        })?;
        let mut rows = Vec::new();
        for (name, Comparison { size, card }) in files.into_values() {
            if let Some(card) = card {
                // A diff names its own file.
                context.session.emit(UiCard { plugin: None, title: String::new(), card });
            }
            rows.push(vec![name, size]);
        }
        rows.extend(
            (unlisted > 0).then(|| vec![format!("{unlisted} more"), "not compared".into()]),
        );
        rows.extend(repository.then(|| vec!["the git repository".into(), "changed".into()]));
        Ok(Some(match rows.is_empty() {
            true => Card::Text("This session has no changes.".into()),
            false => Card::Table { header: vec!["File".into(), "Lines".into()], rows },
        }))
    }
}

#[derive(Default)]
struct Table {
    files: BTreeMap<PathBuf, (String, Comparison)>,
    unlisted: usize,
    repository: bool,
}

impl Table {
    fn of(tools: &Toolbox, session: &Session) -> io::Result<Self> {
        let mut entries = session.fold(|ledger: &Ledger| {
            let turns = ledger.done.iter().filter(|entry| !entry.is_aftermath);
            turns.chain(ledger.running()).cloned().collect::<Vec<_>>()
        });
        entries.sort_by_key(|entry| entry.id);
        let stretches: Vec<_> = entries.iter().filter_map(|entry| entry.own).collect();
        let mut table = Self::default();
        if !stretches.is_empty() {
            let options = tools.checkpoint_options(session);
            tools
                .checkpoints
                .with(&options, |workspace| table.add_covered(tools, workspace, &stretches))?;
        }
        let policy = tools.sandbox.policy();
        let loose = entries.iter().flat_map(|entry| &entry.loose);
        for (path, history) in loose::by_file(loose, &policy.workspace).0 {
            let name = policy.show(&path);
            let versions = loose::version(session.blobs(), &history[0].before)
                .and_then(|then| Ok((then, contents(&path)?)));
            let compared = match versions {
                Ok((then, now)) if then == now => continue,
                Ok((then, now)) => {
                    Comparison::of_bytes(name.clone(), then.as_deref(), now.as_deref())
                }
                Err(error) => Comparison { size: format!("cannot compare: {error}"), card: None },
            };
            if table.files.get(&path).is_none_or(|(_, covered)| covered.card.is_none()) {
                table.files.insert(path, (name, compared));
            }
        }
        Ok(table)
    }

    fn add_covered(
        &mut self,
        tools: &Toolbox,
        workspace: &mut Workspace,
        stretches: &[Stretch],
    ) -> io::Result<()> {
        let mut first = BTreeMap::new();
        for span in spans(workspace, stretches)? {
            for change in workspace.changes(span)? {
                first.entry(change.path).or_insert(change.before);
            }
        }
        let now = workspace.checkpoint(Moment::Restore)?;
        let mut changes = Vec::new();
        for (path, before) in first {
            let after = workspace.node(now, &path)?;
            changes.extend((before != after).then_some(Change { path, before, after }));
        }
        let (changes, repository) = notable(workspace, changes);
        self.repository = repository;
        self.unlisted = changes.len().saturating_sub(MAX_ROWS);
        for change in changes.into_iter().take(MAX_ROWS) {
            let name = name_of(tools, &change);
            let mut compared = Comparison::of(tools, workspace, &change)?;
            if self.files.len() >= MAX_CARDS && compared.card.take().is_some() {
                compared.size += ", not shown";
            }
            self.files.insert(change.path, (name, compared));
        }
        Ok(())
    }
}
