//! One undo or redo: its plan, what the user is shown of it, and carrying it out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use tellin_agent::Session;
use tellin_events::{Card, UndoEnd, UndoStart};
use tellin_snapshot::{
    Change, Conflict, Moment, Omission, Options, Plan, Span, Workspace, is_out_of_space,
};

use super::ledger::{Entry, Stretch};
use super::loose::{self, LooseStep};
use super::preview::{Comparison, as_change, by_reason, name_of, notable, reason, some_of};
use crate::Toolbox;

/// A preview shows the diffs of this many files.
const DIFFS: usize = 30;

/// Something that can go back only at the cost of what is newer.
pub(super) struct Dispute {
    /// A file, or a repository.
    pub path: PathBuf,
    /// Such as `a.rs has changed since`.
    pub problem: String,
    pub card: Option<Card>,
    /// Whether what it would replace has a copy.
    pub has_copy: bool,
}

pub(super) struct Reversal {
    tools: Toolbox,
    options: Options,
    plan: Option<Plan>,
    loose: Vec<LooseStep>,
    /// What it would restore may hold a git hook that the guard has not passed.
    pub is_unvetted: bool,
    pub disputes: Vec<Dispute>,
    /// What stays as it is, and why.
    pub warnings: Vec<String>,
    /// What checkpoints leave out, whether or not it changed.
    pub limits: Vec<String>,
    pub outcome: Outcome,
    pub diffs: Vec<Card>,
}

/// What happens to which files.
#[derive(Default)]
pub(super) struct Outcome {
    restored: Vec<String>,
    merged: Vec<String>,
    removed: Vec<String>,
    repository: bool,
}

impl Outcome {
    pub(super) fn files(&self) -> usize {
        self.restored.len() + self.merged.len() + self.removed.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files() == 0 && !self.repository
    }

    fn add(&mut self, name: String, is_removed: bool, is_merged: bool) {
        match (is_removed, is_merged) {
            (true, _) => self.removed.push(name),
            (_, true) => self.merged.push(name),
            _ => self.restored.push(name),
        }
    }

    /// `ending` makes the verbs' tense: `s` or `d`.
    pub(super) fn lines(&self, ending: char) -> Vec<String> {
        let lists = [
            ("Restore", &self.restored, ""),
            ("Restore", &self.merged, ", keeping later edits"),
            ("Remove", &self.removed, ""),
        ];
        let lists = lists.into_iter().filter(|(_, names, _)| !names.is_empty());
        let mut lines: Vec<_> = lists
            .map(|(verb, names, rest)| {
                format!("{verb}{ending} {}{rest}.", some_of(names.iter().cloned()))
            })
            .collect();
        if self.repository {
            lines.push(format!(
                "Restore{ending} the git repository: its index, refs, stash and history."
            ));
        }
        lines
    }
}

/// Gives each stretch an end, which for some is now.
pub(super) fn spans(workspace: &mut Workspace, stretches: &[Stretch]) -> io::Result<Vec<Span>> {
    let ended = stretches.iter().map(|stretch| {
        // A power cut can take a turn's last checkpoint, though never its first.
        let after = stretch
            .after
            .filter(|after| workspace.has(*after))
            .map_or_else(|| workspace.checkpoint_since(stretch.before, Moment::Restore), Ok)?;
        Ok(Span { before: stretch.before, after })
    });
    ended.collect()
}

impl Reversal {
    /// Plans to take back `entries`, which are oldest first. It blocks, and changes no file.
    pub(super) fn plan(tools: &Toolbox, session: &Session, entries: &[Entry]) -> io::Result<Self> {
        let stretches =
            entries.iter().rev().flat_map(|entry| entry.reversals.iter().chain(&entry.own));
        let stretches: Vec<_> = stretches.copied().collect();
        let options = tools.checkpoint_options(session);
        let mut reversal = Self {
            tools: tools.clone(),
            options: options.clone(),
            plan: None,
            loose: Vec::new(),
            is_unvetted: stretches.iter().any(|stretch| stretch.is_unvetted),
            disputes: Vec::new(),
            warnings: Vec::new(),
            limits: Vec::new(),
            outcome: Outcome::default(),
            diffs: Vec::new(),
        };
        let policy = tools.sandbox.policy();
        let loose = entries.iter().flat_map(|entry| &entry.loose);
        let (mut files, foreign) = loose::by_file(loose, &policy.workspace);
        if !stretches.is_empty() {
            tools.checkpoints.with(&options, |workspace| {
                let spans = spans(workspace, &stretches)?;
                let plan = workspace.plan(&spans)?;
                for path in files.keys().cloned().collect::<Vec<_>>() {
                    let is_planned = plan.steps.iter().any(|step| step.path == path);
                    let is_covered = entries.iter().all(|entry| entry.own.is_some())
                        && spans.iter().all(|span| workspace.covers(*span, &path).unwrap_or(false));
                    if is_planned || is_covered {
                        files.remove(&path);
                    }
                }
                let is_loose = |change: &Change| files.contains_key(&change.path);
                reversal.describe(workspace, &plan, &spans, is_loose)?;
                reversal.plan = Some(plan);
                Ok(())
            })?;
        }
        for (path, history) in files {
            match LooseStep::plan(&path, &history, session.blobs()) {
                Ok(step) => reversal.add_loose(step),
                Err(error) => {
                    reversal
                        .warnings
                        .push(format!("{} is left alone: {error}.", policy.show(&path)));
                }
            }
        }
        if !foreign.is_empty() {
            let names: BTreeSet<_> =
                foreign.iter().map(|path| path.display().to_string()).collect();
            reversal
                .warnings
                .push(format!("Left alone, as not in this workspace: {}.", some_of(names)));
        }
        Ok(reversal)
    }

    fn describe(
        &mut self,
        workspace: &mut Workspace,
        plan: &Plan,
        spans: &[Span],
        is_loose: impl Fn(&Change) -> bool,
    ) -> io::Result<()> {
        let tools = &self.tools;
        let limits = workspace.limits();
        let (changes, repository) = notable(workspace, plan.changes(|_| false));
        self.outcome = outcome(tools, plan, &changes, repository);
        for change in changes.iter().take(DIFFS) {
            let compared = Comparison::of(tools, workspace, change);
            self.diffs.extend(compared.ok().and_then(|compared| compared.card));
        }

        for step in &plan.steps {
            let Some(conflict) = step.conflict else { continue };
            if self.disputes.last().is_some_and(|last| step.path.starts_with(&last.path)) {
                continue;
            }
            let git = workspace.git_folder(&step.path).filter(|_| conflict == Conflict::Repository);
            let path = git.unwrap_or(&step.path).to_owned();
            let name = tools.sandbox.policy().show(&path);
            let change = Change { path: path.clone(), before: step.now, after: step.forced };
            let is_shown = git.is_none() && self.disputes.len() < DIFFS;
            let compared = is_shown.then(|| Comparison::of(tools, workspace, &change));
            let problem = match conflict {
                Conflict::Changed => {
                    format!("{name} has changed since, in a way that does not merge")
                }
                Conflict::Removed => format!("{name} or its folder has been removed since"),
                Conflict::Repository => format!("The repository in {name} has changed since"),
                Conflict::NoCopy(why) => format!("{name} is now {}", reason(why, limits)),
            };
            let card = compared.and_then(|compared| compared.ok()?.card);
            let has_copy = !matches!(conflict, Conflict::NoCopy(_));
            self.disputes.push(Dispute { path, problem, card, has_copy });
        }

        let is_plain = |change: &Change| {
            !matches!(change.omission(), Some(Omission::Special | Omission::Excluded))
        };
        let lost = plan.uncovered.iter().filter(|change| !is_loose(change));
        let lost = lost.filter(|change| is_plain(change) || change.after.is_none()).cloned();
        self.warnings = by_reason(tools, "Changed, but cannot be taken back", lost, limits);
        let mut omitted = BTreeMap::new();
        for span in spans {
            omitted.extend(workspace.omitted(span.before)?);
        }
        for change in &plan.uncovered {
            omitted.remove(&change.path);
        }
        let omitted = omitted.into_iter().map(as_change);
        let omitted = omitted.filter(|change| change.omission() != Some(Omission::Special));
        self.limits = by_reason(tools, "No copy is kept", omitted, limits);
        Ok(())
    }

    fn add_loose(&mut self, step: LooseStep) {
        let name = self.tools.sandbox.policy().show(&step.path);
        let card = |to: &loose::Version| {
            Comparison::of_bytes(name.clone(), step.now.as_deref(), to.as_deref()).card
        };
        if step.safe != step.now {
            self.outcome.add(name.clone(), step.safe.is_none(), step.is_merged);
            self.diffs.extend((self.diffs.len() < DIFFS).then(|| card(&step.safe)).flatten());
        }
        if step.has_conflict() {
            self.disputes.push(Dispute {
                path: step.path.clone(),
                problem: format!("{name} has changed since, in a way that does not merge"),
                card: card(&step.forced),
                has_copy: true,
            });
        }
        self.loose.push(step);
    }

    /// Logs the reversal, makes it, and returns what was done and what was not. It blocks.
    pub(super) fn make(
        self,
        session: &Session,
        mut record: UndoStart,
        overruled: &BTreeSet<PathBuf>,
    ) -> io::Result<(Outcome, Vec<String>)> {
        let Self { tools, options, plan, loose, .. } = self;
        let policy = tools.sandbox.policy();
        let is_overruled = |path: &PathBuf| path.ancestors().any(|path| overruled.contains(path));
        let loose = loose
            .iter()
            .map(|step| (step, if is_overruled(&step.path) { &step.forced } else { &step.safe }));
        let loose: Vec<_> = loose.filter(|(step, to)| step.now != **to).collect();
        for (step, to) in &loose {
            record.files.push(step.record(to, session.blobs())?);
        }

        let mut failures = BTreeMap::new();
        let mut done = Outcome::default();
        if let Some(plan) = &plan {
            let mut changes = plan.changes(|step| is_overruled(&step.path));
            tools.checkpoints.with(&options, |workspace| {
                let after = workspace.foresee(plan.now, &changes)?;
                record.checkpoints = Some([plan.now, after].map(|it| it.to_string()));
                session.emit(record);
                failures = workspace.restore(&changes)?;
                changes.retain(|change| !failures.contains_key(&change.path));
                let (changes, repository) = notable(workspace, changes);
                done = outcome(&tools, plan, &changes, repository);
                Ok(())
            })?;
        } else {
            session.emit(record);
        }
        for (step, to) in loose {
            match step.make(to) {
                Ok(()) => done.add(policy.show(&step.path), to.is_none(), step.is_merged),
                Err(error) => {
                    failures.insert(step.path.clone(), error);
                }
            }
        }

        let mut by_error = BTreeMap::<_, Vec<_>>::new();
        for (path, error) in &failures {
            by_error.entry(error.to_string()).or_default().push(policy.show(path));
        }
        let failed = by_error
            .into_iter()
            .map(|(error, names)| format!("Left alone ({error}): {}.", some_of(names)));
        let mut failed: Vec<_> = failed.collect();
        // What a full disk has cut short stays the next thing to take back.
        if failures.values().any(is_out_of_space) {
            failed.push("Make room on the disk, and give the command again.".into());
        } else {
            session.emit(UndoEnd {});
        }
        Ok((done, failed))
    }
}

fn outcome(tools: &Toolbox, plan: &Plan, changes: &[Change], repository: bool) -> Outcome {
    let mut outcome = Outcome { repository, ..Outcome::default() };
    for change in changes {
        let step = plan.steps.binary_search_by(|step| step.path.cmp(&change.path));
        let is_merged = step.is_ok_and(|at| plan.steps[at].is_merged);
        outcome.add(name_of(tools, change), change.after.is_none(), is_merged);
    }
    outcome
}
