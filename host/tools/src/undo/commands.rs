//! `/undo`, `/redo`, and the files' part in `/rewind`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use async_trait::async_trait;
use tellin_agent::{CancellationToken, Command, CommandContext, CommandResult, Session};
use tellin_base::text::counted;
use tellin_base::{Error, Result, error};
use tellin_events::{
    Answer, Card, Choice, CommandSpec, Delivery, FileRestore, Level, Question, Source, UndoStart,
    UserMessage,
};

use super::Ledger;
use super::ledger::{Entry, named};
use super::preview::some_of;
use super::reversal::{Dispute, Outcome, Reversal};
use crate::Toolbox;
use crate::builtin::blocking;

/// More conflicts than this are settled by one question.
const ASKED_SINGLY: usize = 5;

/// One run of a command that takes something back.
struct Run<'a> {
    tools: &'a Toolbox,
    session: &'a Session,
    cancel: &'a CancellationToken,
    is_redo: bool,
    /// The user said `yes`, so there is no preview.
    is_confirmed: bool,
}

struct Report {
    done: String,
    /// What the user can do about it, in this session.
    next: String,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}\n{}", self.done, self.next)
    }
}

fn name_of(entries: &[Entry]) -> String {
    match entries {
        [first, .., last] => format!("turns {} to {}", first.turn, last.turn),
        _ => entries.iter().map(Entry::name).collect(),
    }
}

impl Run<'_> {
    fn command(&self) -> &'static str {
        if self.is_redo { "/redo" } else { "/undo" }
    }

    fn failure(&self, cause: io::Error) -> Error {
        error!(
            "{} cannot use the checkpoints: {cause}.", self.command();
            "Nothing was restored. Check the data folder, and its free space."
        )
    }

    async fn plan(&self, entries: &[Entry]) -> Result<Reversal> {
        let tools = self.tools.clone();
        let session = self.session.clone();
        let entries = entries.to_vec();
        let planning = blocking(move || Ok(Reversal::plan(&tools, &session, &entries)));
        let planned =
            self.cancel.run_until_cancelled(planning).await.ok_or("Nothing was restored.")??;
        planned.map_err(|cause| self.failure(cause))
    }

    async fn ask(&self, question: Question) -> Result<Answer> {
        let answer = self.cancel.run_until_cancelled(self.session.ask(None, question)).await;
        Ok(answer.ok_or("Nothing was restored.")?)
    }

    /// Previews, asks and restores. `reversal` is the plan for the `named` among `entries`.
    async fn carry_out(&self, entries: &[Entry], reversal: Reversal) -> Result<Report> {
        let named = named(entries);
        let name = name_of(named);
        let is_previewed =
            !self.is_confirmed && (!reversal.outcome.is_empty() || !reversal.disputes.is_empty());
        if is_previewed {
            self.confirm(named, &reversal).await?;
        }
        let overruled = self.settle(&reversal.disputes).await?;
        let kept = reversal.disputes.iter().filter(|dispute| !overruled.contains(&dispute.path));
        let mut notes: Vec<_> =
            kept.map(|dispute| format!("{}, so it is left alone.", dispute.problem)).collect();
        if notes.len() > ASKED_SINGLY {
            let kept = reversal.disputes.iter().filter(|it| !overruled.contains(&it.path));
            notes = vec![format!("Left alone, as they have changed since: {}.", self.names(kept))];
        }
        notes.extend(reversal.warnings.iter().cloned());
        if !is_previewed {
            notes.extend(self.caution(named).into_iter().chain(reversal.limits.iter().cloned()));
        }

        let record = UndoStart {
            redo: self.is_redo,
            of: entries.iter().map(|entry| entry.id).collect(),
            checkpoints: None,
            files: Vec::new(),
            unvetted: false,
            forced: !overruled.is_empty(),
        };
        let (done, failed) = self.make(reversal, record, overruled).await?;

        let (verb, way_back) = if self.is_redo { ("Redid", "/undo") } else { ("Undid", "/redo") };
        let mut lines = vec![format!("{verb} {name}.")];
        lines.extend(done.lines('d'));
        if done.is_empty() {
            lines[0] = format!("No file was restored for {name}.");
        }
        lines.extend(failed.into_iter().chain(notes));
        let report = lines.join("\n");
        let changes: Vec<_> = named.iter().flat_map(|entry| entry.tool_changes.clone()).collect();
        if done.is_empty() {
            return Ok(Report {
                done: report,
                next: format!("The next {} goes further.", self.command()),
            });
        } else if !self.is_redo && !changes.is_empty() {
            self.session.emit(FileRestore { changes });
        }
        let text = format!("The user ran {}, which changed files.\n{report}", self.command());
        let message = UserMessage { source: Source::Host, ..UserMessage::text(text) };
        self.session.send(message, Delivery::Context);
        Ok(Report { done: report, next: format!("{way_back} takes this back.") })
    }

    /// A checkpoint that was taken beside a confined process may hold a hook that it had planted.
    async fn make(
        &self,
        reversal: Reversal,
        mut record: UndoStart,
        overruled: BTreeSet<PathBuf>,
    ) -> Result<(Outcome, Vec<String>)> {
        let sandbox = self.tools.sandbox.clone();
        let session = self.session.clone();
        let make = blocking(move || {
            record.unvetted = sandbox.is_guarding_git();
            let is_unvetted = reversal.is_unvetted;
            let make = || reversal.make(&session, record, &overruled);
            Ok(if is_unvetted { sandbox.guarding_git(make) } else { (make(), Vec::new()) })
        });
        let (made, reverted) = self.tools.beside_jobs(self.session, self.cancel, make).await?;
        self.tools.review_reverted(self.session, reverted, self.cancel).await;
        made.map_err(|cause| self.failure(cause))
    }

    fn caution(&self, named: &[Entry]) -> Option<String> {
        let is_cut_short = !self.is_redo && named.iter().any(|entry| entry.was_cut_short);
        is_cut_short
            .then(|| "The turn was cut short, so this takes in what changed after it too.".into())
    }

    async fn confirm(&self, named: &[Entry], reversal: &Reversal) -> Result<()> {
        let name = name_of(named);
        let mut lines = reversal.outcome.lines('s');
        lines.extend(self.caution(named));
        let place = self.session.fold(|ledger: &Ledger| ledger.place.clone());
        if let Some(place) = place.filter(|place| Path::new(&place.cwd) != self.session.cwd()) {
            lines.push(format!("The session ran in {}. Only this folder changes.", place.cwd));
        }
        if !reversal.disputes.is_empty() {
            let names = self.names(reversal.disputes.iter());
            lines.push(format!("In conflict with later changes, and asked about next: {names}."));
        }
        lines.extend(reversal.warnings.iter().chain(&reversal.limits).cloned());
        let summary = lines.join("\n");
        if !self.session.can_ask() {
            return Err(error!(
                "Nothing was restored, because nobody can confirm in a headless run.";
                "\"{} yes\" does this for {name}:\n{summary}", self.command()
            ));
        }
        let verb = if self.is_redo { "Redo" } else { "Undo" };
        let title = match reversal.outcome.files() {
            0 => format!("{verb} {name}?"),
            files => format!("{verb} {name}, in {}?", counted(files, "file")),
        };
        let detail = [Card::Text(summary)].into_iter().chain(reversal.diffs.clone()).collect();
        match self.ask(Question::Confirm { title, detail }).await? {
            Answer::Yes => Ok(()),
            _ => Err("Nothing was restored.".into()),
        }
    }

    /// The conflicts that the user overrules. Where nobody can be asked, there are none.
    async fn settle(&self, disputes: &[Dispute]) -> Result<BTreeSet<PathBuf>> {
        let mut overruled = BTreeSet::new();
        let together = if disputes.len() > ASKED_SINGLY { disputes.len() } else { 1 };
        for group in disputes.chunks(together) {
            let title = match group {
                [one] => format!("{}. Restore it all the same?", one.problem),
                _ => format!(
                    "{} have changed since. Restore them all the same?",
                    counted(group.len(), "file")
                ),
            };
            let uncopied = self.names(group.iter().filter(|dispute| !dispute.has_copy));
            let way_back = if self.is_redo { "/undo" } else { "/redo" };
            let consequence = match uncopied.is_empty() {
                true => format!(
                    "Yes replaces {}; {way_back} brings that back.",
                    self.names(group.iter())
                ),
                false => format!("There is no copy of {uncopied}, so yes replaces that for good."),
            };
            let mut detail = vec![Card::Text(format!("{consequence} No keeps it as it is."))];
            detail.extend(group.iter().filter_map(|dispute| dispute.card.clone()));
            if self.ask(Question::Confirm { title, detail }).await? == Answer::Yes {
                overruled.extend(group.iter().map(|dispute| dispute.path.clone()));
            }
        }
        Ok(overruled)
    }

    fn names<'d>(&self, disputes: impl Iterator<Item = &'d Dispute>) -> String {
        some_of(disputes.map(|dispute| self.tools.sandbox.policy().show(&dispute.path)))
    }

    async fn undo(&self) -> Result<String> {
        // The last turn that changed anything, and each time since in which a job ran.
        let entries = self.session.fold(|ledger: &Ledger| {
            let from = ledger.done.iter().rposition(|entry| !entry.is_aftermath);
            ledger.done[from.unwrap_or(0)..].to_vec()
        });
        for (index, entry) in entries.iter().enumerate().rev() {
            let single = std::slice::from_ref(entry);
            let reversal = self.plan(single).await?;
            if !entry.is_aftermath {
                let passed =
                    if self.session.can_ask() && !self.is_confirmed { &entries } else { single };
                return Ok(self.carry_out(passed, reversal).await?.to_string());
            } else if reversal.outcome.is_empty() {
                continue;
            }
            // Even with `yes`, a turn that only started a job is not passed over unasked.
            let has_own_changes = entries[0].turn == entry.turn && !entries[0].is_aftermath;
            if self.is_confirmed && has_own_changes || !self.session.can_ask() {
                let text = format!(
                    "What changed after turn {} while a job ran may be yours, so it stays. /undo, in the terminal, asks about it.",
                    entry.turn
                );
                self.session.notice(Level::Info, text);
            } else if self.is_a_jobs(entry, &reversal).await? {
                return Ok(self.carry_out(&entries[index..], reversal).await?.to_string());
            }
        }
        Ok("There is no change to undo.".into())
    }

    /// Only the user knows who changed a file between turns while a job ran.
    async fn is_a_jobs(&self, aftermath: &Entry, reversal: &Reversal) -> Result<bool> {
        let choice = |label: &str, detail: String| Choice { label: label.into(), detail };
        let choices = vec![
            choice("They are mine", "keep them, and go on to the turn before them".into()),
            choice("They are the job's", reversal.outcome.lines('s').join(" ")),
        ];
        let title = format!(
            "Files changed after turn {} while a job ran. Whose are the changes?",
            aftermath.turn
        );
        match self.ask(Question::Select { title, choices, current: None }).await? {
            Answer::Choice(index) => Ok(index == 1),
            _ => Err("Nothing was restored.".into()),
        }
    }

    async fn redo(&self) -> Result<String> {
        match self.session.fold(|ledger: &Ledger| ledger.undone.last().cloned()) {
            Some((turns, undo)) => {
                Ok(self.carry_out(&turns, self.plan(&[undo]).await?).await?.to_string())
            }
            None => Ok("There is no undo to take back.".into()),
        }
    }
}

impl Toolbox {
    fn turns_since(&self, session: &Session, seq: u64) -> Vec<Entry> {
        session.fold(|ledger: &Ledger| {
            ledger
                .done
                .iter()
                .filter(|entry| entry.id >= seq && !entry.is_aftermath)
                .cloned()
                .collect()
        })
    }

    /// Whether turns from event `seq` on have changes that are still in effect.
    pub fn has_changes_since(&self, session: &Session, seq: u64) -> bool {
        !self.turns_since(session, seq).is_empty()
    }

    /// Previews, asks about and undoes the turns from event `seq` on. It returns what was done,
    /// and an error if the user declines.
    pub async fn restore_since(
        &self,
        session: &Session,
        seq: u64,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let _idle = session.claim()?;
        let run = Run { tools: self, session, cancel, is_redo: false, is_confirmed: false };
        let turns = self.turns_since(session, seq);
        Ok(run.carry_out(&turns, run.plan(&turns).await?).await?.done)
    }

    async fn run_reversal(
        &self,
        is_redo: bool,
        args: &str,
        context: &CommandContext,
    ) -> CommandResult {
        let CommandContext { session, cancel, .. } = context;
        let run = Run { tools: self, session, cancel, is_redo, is_confirmed: args == "yes" };
        if !matches!(args, "" | "yes") {
            return Err(error!("Use {0}, or {0} yes to skip the preview.", run.command()));
        }
        let _idle = session.claim()?;
        let report = if is_redo { run.redo().await } else { run.undo().await };
        Ok(Some(Card::Text(report?)))
    }
}

fn spec(name: &str, description: &str) -> CommandSpec {
    let hint = Some("[yes]".into());
    CommandSpec {
        name: name.into(),
        description: description.into(),
        hint,
        ..CommandSpec::default()
    }
}

pub(crate) struct Undo(pub Toolbox);

#[async_trait]
impl Command for Undo {
    fn spec(&self) -> CommandSpec {
        spec("undo", "Take back what the last turn did to the workspace")
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        self.0.run_reversal(false, args, context).await
    }
}

pub(crate) struct Redo(pub Toolbox);

#[async_trait]
impl Command for Redo {
    fn spec(&self) -> CommandSpec {
        spec("redo", "Take back the last undo")
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        self.0.run_reversal(true, args, context).await
    }
}
