//! `/undo` and `/diff`, from the log's `file/change` events and the session's before-images.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Session};
use tellin_base::disk::remove_resolved;
use tellin_base::disk::write_resolved;
use tellin_base::text::counted;
use tellin_events::{
    Answer, Body, Card, CommandSpec, Delivery, Event, FileChange, FileRestore, Question, Source,
    UiCard, UserMessage,
};
use tellin_session::Blobs;

use super::change::contents;
use super::diff::Unified;
use crate::Toolbox;
use crate::builtin::blocking;

const NOT_COVERED: &str = "The effects of commands are not covered.";

/// A `file/change` event.
#[derive(Clone)]
struct Logged {
    seq: u64,
    /// The `seq` of its turn's start.
    turn: u64,
    undone: bool,
    change: Arc<FileChange>,
}

fn logged_changes(session: &Session) -> Result<Vec<Logged>, String> {
    let (mut changes, mut undone, mut turn) = (Vec::new(), HashSet::<u64>::new(), 0);
    let read = session.pages().scan(|Event { seq, body, .. }| match body {
        Body::TurnStart(_) => turn = *seq,
        Body::FileChange(change) => {
            changes.push(Logged { seq: *seq, turn, undone: false, change: change.clone() })
        }
        Body::FileRestore(restore) => undone.extend(&restore.changes),
        _ => {}
    });
    read.map_err(|error| format!("Cannot read the session's log: {error}."))?;
    changes.iter_mut().for_each(|logged| logged.undone = undone.contains(&logged.seq));
    Ok(changes)
}

/// The changes still in effect, oldest first for each file.
fn by_path(changes: &[Logged]) -> BTreeMap<&str, Vec<&Logged>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for logged in changes.iter().filter(|logged| !logged.undone) {
        files.entry(logged.change.path.as_str()).or_default().push(logged);
    }
    files
}

fn image(blobs: &Blobs, hash: &Option<String>) -> io::Result<Option<Vec<u8>>> {
    hash.as_deref().map(|hash| blobs.get(hash)).transpose()
}

fn current_hash(path: &str) -> io::Result<Option<String>> {
    Ok(contents(path.as_ref())?.as_deref().map(Blobs::hash))
}

/// Taking one file from the hash `from` back to `to`.
struct Restore {
    path: String,
    from: Option<String>,
    to: Option<String>,
    changes: Vec<u64>,
}

#[derive(Default)]
struct Plan {
    restores: Vec<Restore>,
    diffs: Vec<Card>,
    /// A sentence for each file that cannot be taken all the way back.
    conflicts: Vec<String>,
}

impl Toolbox {
    /// Previews, asks about and restores every change that the file tools made from event `seq`
    /// on. It returns what was done, and an error if the user declines.
    pub async fn restore_since(&self, session: &Session, seq: u64) -> Result<String, String> {
        let _idle = session.claim().map_err(|busy| busy.to_string())?;
        let (tools, reader) = (self.clone(), session.clone());
        let plan = blocking(move || {
            let mut changes = logged_changes(&reader)?;
            changes.retain(|logged| logged.seq >= seq);
            Ok(tools.plan_undo(&changes, reader.blobs()))
        });
        let plan = plan.await?;
        if !plan.restores.is_empty() {
            confirm(session, &plan).await?;
        }
        Ok(self.carry_out(session, plan).await?.0)
    }

    fn plan_undo(&self, changes: &[Logged], blobs: &Blobs) -> Plan {
        let mut plan = Plan::default();
        for (path, history) in by_path(changes) {
            let name = self.sandbox.policy().show(Path::new(path));
            if let Err(error) = plan.add(path, &name, &history, blobs) {
                plan.conflicts.push(format!("{name} is left alone: {error}."));
            }
        }
        plan
    }

    /// Returns a report, and whether any file was restored.
    async fn carry_out(&self, session: &Session, plan: Plan) -> Result<(String, bool), String> {
        let (tools, session) = (self.clone(), session.clone());
        blocking(move || {
            let (mut lines, mut undone, mut conflicts) = (Vec::new(), Vec::new(), plan.conflicts);
            for restore in plan.restores {
                let name = tools.sandbox.policy().show(restore.path.as_ref());
                match restore.make(session.blobs()) {
                    Ok(()) => {
                        lines.push(format!(
                            "{} {name}.",
                            if restore.to.is_some() { "Restored" } else { "Removed" }
                        ));
                        undone.extend(restore.changes);
                    }
                    Err(error) => conflicts.push(format!("{name} is left alone: {error}.")),
                }
            }
            let restored = !undone.is_empty();
            if restored {
                // Written afterwards: if we die first, the next undo finds the files already back.
                session.emit(FileRestore { changes: undone });
            } else {
                lines.push("No file was restored.".into());
            }
            lines.extend(conflicts);
            lines.push(NOT_COVERED.into());
            Ok((lines.join("\n"), restored))
        })
        .await
    }
}

impl Plan {
    /// Steps back through a file's changes for as long as nobody else's lies between.
    fn add(
        &mut self,
        path: &str,
        name: &str,
        history: &[&Logged],
        blobs: &Blobs,
    ) -> io::Result<()> {
        let from = current_hash(path)?;
        let (mut to, mut changes) = (from.clone(), Vec::new());
        let is_back = from == history[0].change.before;
        for Logged { seq, change, .. } in history.iter().rev() {
            if !is_back {
                if to != change.after && to != change.before {
                    break;
                }
                to.clone_from(&change.before);
            }
            changes.push(*seq);
        }
        if changes.is_empty() {
            return Err(io::Error::other("it has changed since the agent wrote it"));
        }
        let (now, then) = (contents(path.as_ref())?, image(blobs, &to)?);
        if changes.len() < history.len() {
            self.conflicts.push(format!(
                "{name} goes back only part of the way: something else changed it between the agent's edits."
            ));
        }
        let diff = Unified::of(&now.unwrap_or_default(), &then.unwrap_or_default());
        self.diffs.push(diff.into_card(name.into()));
        self.restores.push(Restore { path: path.into(), from, to, changes });
        Ok(())
    }
}

impl Restore {
    fn make(&self, blobs: &Blobs) -> io::Result<()> {
        let bytes = image(blobs, &self.to)?;
        if current_hash(&self.path)? != self.from {
            return Err(io::Error::other("it has changed since the preview"));
        }
        match bytes {
            _ if self.from == self.to => Ok(()),
            Some(bytes) => write_resolved(self.path.as_ref(), &bytes),
            None => remove_resolved(self.path.as_ref()),
        }
    }
}

async fn confirm(session: &Session, plan: &Plan) -> Result<(), String> {
    let notes = plan.conflicts.iter().map(String::as_str).chain([NOT_COVERED]);
    let mut detail = vec![Card::Text(notes.collect::<Vec<_>>().join("\n"))];
    detail.extend(plan.diffs.iter().cloned());
    let title = format!("Restore {}?", counted(plan.restores.len(), "file"));
    match session.ask(None, Question::Confirm { title, detail }).await {
        Answer::Yes => Ok(()),
        _ if session.can_ask() => Err("Nothing was restored.".into()),
        _ => Err(format!(
            "Nothing was restored, because nobody can confirm in a headless run. \"/undo yes\" restores {}.",
            plan.restores
                .iter()
                .map(|restore| restore.path.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        )),
    }
}

pub(crate) struct Undo(pub Toolbox);

#[async_trait]
impl Command for Undo {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "undo".into(),
            description: "Restore the files that the last turn changed".into(),
            hint: Some("[yes]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let session = &context.session;
        if !matches!(args, "" | "yes") {
            return Err("Use /undo, or /undo yes to skip the preview.".into());
        }
        let _idle = session.claim()?;
        let (tools, reader) = (self.0.clone(), session.clone());
        let latest = blocking(move || {
            let changes = logged_changes(&reader)?;
            // A turn that was undone as far as it can be does not stand in the way of earlier ones.
            Ok(changes.chunk_by(|a, b| a.turn == b.turn).rev().find_map(|turn| {
                let plan = tools.plan_undo(turn, reader.blobs());
                (!plan.restores.is_empty() || turn.iter().all(|logged| !logged.undone))
                    .then_some(plan)
            }))
        });
        let Some(plan) = latest.await? else {
            return Ok(Some(Card::Text(format!("There is no change to undo. {NOT_COVERED}"))));
        };
        if args.is_empty() && !plan.restores.is_empty() {
            context
                .cancel
                .run_until_cancelled(confirm(session, &plan))
                .await
                .ok_or("Nothing was restored.")??;
        }
        let (report, restored) = self.0.carry_out(session, plan).await?;
        if restored {
            let text = format!("The user undid your latest file changes.\n{report}");
            session.send(
                UserMessage { source: Source::Host, ..UserMessage::text(text) },
                Delivery::Context,
            );
        }
        Ok(Some(Card::Text(report)))
    }
}

pub(crate) struct Diff(pub Toolbox);

#[async_trait]
impl Command for Diff {
    fn spec(&self) -> CommandSpec {
        let description = "Show what changed in the files that this session edited".into();
        CommandSpec { name: "diff".into(), description, ..CommandSpec::default() }
    }

    async fn run(&self, _: &str, context: &CommandContext) -> CommandResult {
        let (tools, session) = (self.0.clone(), context.session.clone());
        blocking(move || {
            let (changes, blobs) = (logged_changes(&session)?, session.blobs());
            let mut rows = Vec::new();
            for (path, history) in by_path(&changes) {
                let name = tools.sandbox.policy().show(path.as_ref());
                let versions = image(blobs, &history[0].change.before)
                    .and_then(|then| Ok((then, contents(path.as_ref())?)));
                match versions {
                    Ok((then, now)) if then == now => {}
                    Ok((then, now)) => {
                        let diff = Unified::of(&then.unwrap_or_default(), &now.unwrap_or_default());
                        rows.push(vec![name.clone(), diff.size()]);
                        session.emit(UiCard {
                            plugin: None,
                            title: name.clone(),
                            card: diff.into_card(name),
                        });
                    }
                    Err(error) => rows.push(vec![name, format!("cannot compare: {error}")]),
                }
            }
            Ok(Some(match rows.is_empty() {
                true => Card::Text(format!(
                    "The file tools have changed nothing in this session. {NOT_COVERED}"
                )),
                false => Card::Table { header: vec!["File".into(), "Lines".into()], rows },
            }))
        })
        .await
        .map_err(Into::into)
    }
}
