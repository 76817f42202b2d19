//! What a session can undo and redo, as a fold over its log.

use std::collections::HashSet;
use std::sync::Arc;

use tellin_agent::Fold;
use tellin_base::text::shorten;
use tellin_events::{
    Body, CheckpointMoment, CheckpointPlace, CheckpointSave, Event, FileChange, Source, UndoStart,
};
use tellin_snapshot::Checkpoint;

const PROMPT_BYTES: usize = 50;

/// What the workspace went through between two checkpoints.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub before: Checkpoint,
    /// `None` where nothing marks its end, so that it lasts until now.
    pub after: Option<Checkpoint>,
    /// The git guard had yet to see what `before` holds.
    pub is_unvetted: bool,
}

/// A change to a file that no checkpoint may have.
#[derive(Clone)]
pub(super) struct LooseChange {
    pub seq: u64,
    pub change: Arc<FileChange>,
    /// The workspace at the time.
    pub cwd: Arc<str>,
}

/// What one `/undo` or `/redo` takes back.
#[derive(Clone, Default)]
pub(super) struct Entry {
    /// The `seq` of the event with which it began.
    pub id: u64,
    pub turn: u32,
    pub prompt: Option<String>,
    /// It is not the turn, but the time after it while a job ran. The changes may be the user's.
    pub is_aftermath: bool,
    /// Its end was never recorded, so it may take in later changes.
    pub was_cut_short: bool,
    /// The turn itself.
    pub own: Option<Stretch>,
    /// What comes before `own` in an undo, or all that there is to a redo. Newest first.
    pub reversals: Vec<Stretch>,
    /// Oldest first.
    pub loose: Vec<LooseChange>,
    /// The `seq`s of its `file/change` events.
    pub tool_changes: Vec<u64>,
}

impl Entry {
    /// Such as `turn 3 ("fix the parser")`.
    pub(super) fn name(&self) -> String {
        let prompt = self.prompt.as_ref().map(|prompt| format!(" (\"{prompt}\")"));
        let lead = if self.is_aftermath { "the changes after " } else { "" };
        format!("{lead}turn {}{}", self.turn, prompt.unwrap_or_default())
    }
}

/// The turn that is running.
#[derive(Default)]
struct OpenTurn {
    entry: Entry,
    has_changes: bool,
    /// Its latest checkpoint after the first, with the event's `seq`.
    latest: Option<(u64, Arc<CheckpointSave>)>,
    is_ended: bool,
    /// As of its latest checkpoint.
    has_jobs: bool,
    calls: HashSet<String>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) place: Option<CheckpointPlace>,
    /// In effect, with the next to undo last.
    pub(super) done: Vec<Entry>,
    /// Each is what one undo took back, and the entry that takes that undo back.
    pub(super) undone: Vec<(Vec<Entry>, Entry)>,
    open: Option<OpenTurn>,
    /// Undos that began, and did not finish.
    started: Vec<(u64, Arc<UndoStart>)>,
    cwd: Arc<str>,
}

impl Fold for Ledger {
    fn apply(&mut self, Event { seq, body, .. }: &Event) {
        match body {
            Body::SessionStart(start) => self.cwd = start.cwd.as_str().into(),
            Body::SessionResume(_) => self.close_turn(true),
            Body::TurnEnd(_) => self.close_turn(false),
            Body::TurnStart(start) => {
                let entry = Entry { id: *seq, turn: start.turn, ..Entry::default() };
                self.open = Some(OpenTurn { entry, ..OpenTurn::default() });
            }
            Body::CheckpointSave(save) => self.checkpoint(*seq, save),
            Body::FileRestore(restore) => self.forget(&restore.changes),
            Body::UndoStart(start) => {
                self.end_stretches(start.checkpoints.as_ref().map(|[now, _]| &**now));
                self.started.retain(|(_, other)| other.redo == start.redo && other.of == start.of);
                self.started.push((*seq, start.clone()));
            }
            Body::UndoEnd(_) => self.finish_undo(),
            _ => {
                if let Some(open) = &mut self.open {
                    open.apply(*seq, body, &self.cwd);
                }
            }
        }
    }
}

impl OpenTurn {
    fn apply(&mut self, seq: u64, body: &Body, cwd: &Arc<str>) {
        match body {
            Body::UserMessage(message) if message.source == Source::User => {
                self.entry.prompt.get_or_insert_with(|| {
                    let shown = message.shown();
                    shorten(shown.trim().lines().next().unwrap_or_default(), PROMPT_BYTES).into()
                });
            }
            Body::ToolCall(call) => {
                self.calls.insert(call.id.clone());
            }
            Body::ToolResult(result) => {
                self.calls.remove(&result.id);
            }
            Body::FileChange(change) => {
                self.entry.tool_changes.push(seq);
                if !change.covered {
                    self.entry.loose.push(LooseChange {
                        seq,
                        change: change.clone(),
                        cwd: cwd.clone(),
                    });
                }
            }
            Body::TurnChanges(_) => self.has_changes = true,
            _ => {}
        }
    }
}

impl Ledger {
    /// The turn that is running, so far.
    pub(super) fn running(&self) -> Option<&Entry> {
        self.open.as_ref().map(|open| &open.entry)
    }

    /// Where the time after a turn began, if a job has run in it and nothing has ended it.
    pub(super) fn open_aftermath(&self) -> Option<Checkpoint> {
        let own = self.done.last().filter(|entry| entry.is_aftermath)?.own?;
        (own.after.is_none() && self.open.is_none()).then_some(own.before)
    }

    fn checkpoint(&mut self, seq: u64, save: &Arc<CheckpointSave>) {
        if let Some(place) = &save.place {
            self.cwd = place.cwd.as_str().into();
            self.place = Some(place.clone());
        }
        if save.moment == CheckpointMoment::Start || self.open.is_none() {
            self.end_stretches(Some(&save.id));
        }
        let Some(open) = &mut self.open else { return };
        open.has_jobs = save.beside_jobs;
        match save.moment {
            CheckpointMoment::Start => open.entry.own = stretch_from(save),
            moment => {
                open.is_ended = moment == CheckpointMoment::End;
                open.latest = Some((seq, save.clone()));
            }
        }
    }

    /// Whatever had no end lasts until the next checkpoint.
    fn end_stretches(&mut self, checkpoint: Option<&str>) {
        let Some(checkpoint) = checkpoint.and_then(|id| id.parse().ok()) else { return };
        for own in self.done.iter_mut().rev().take(2).filter_map(|entry| entry.own.as_mut()) {
            own.after.get_or_insert(checkpoint);
        }
        let is_empty = |own: Stretch| own.after == Some(own.before);
        self.done.pop_if(|entry| entry.is_aftermath && entry.own.is_some_and(is_empty));
    }

    fn close_turn(&mut self, has_crashed: bool) {
        let Some(OpenTurn { mut entry, mut has_changes, latest, is_ended, has_jobs, calls }) =
            self.open.take()
        else {
            return;
        };
        if let Some(own) = &mut entry.own {
            // After a crash between two calls, the last one's checkpoint is as good as an end.
            let last = latest.as_ref().and_then(|(_, save)| stretch_from(save)).unwrap_or(*own);
            if is_ended || has_crashed && calls.is_empty() && !has_jobs {
                own.after = Some(last.before);
            }
            entry.was_cut_short = own.after.is_none();
            has_changes |= !is_ended && own.after != Some(own.before);
        }
        let aftermath = latest.filter(|_| is_ended && has_jobs).map(|(id, save)| Entry {
            id,
            turn: entry.turn,
            prompt: entry.prompt.clone(),
            is_aftermath: true,
            own: stretch_from(&save),
            ..Entry::default()
        });
        if has_changes || !entry.loose.is_empty() {
            self.done.push(entry);
        }
        self.done.extend(aftermath);
    }

    /// Drops changes that failed, or that 0.1 has undone.
    fn forget(&mut self, changes: &[u64]) {
        for entry in self.done.iter_mut().chain(self.open.as_mut().map(|open| &mut open.entry)) {
            entry.loose.retain(|loose| !changes.contains(&loose.seq));
        }
        self.done.retain(|entry| entry.own.is_some() || !entry.loose.is_empty());
    }

    fn finish_undo(&mut self) {
        let started = std::mem::take(&mut self.started);
        let Some((_, last)) = started.last() else { return };
        let mut reversal = Entry::default();
        for (seq, start) in &started {
            let stretch = start.checkpoints.as_ref().and_then(|[before, after]| {
                let after = Some(after.parse().ok()?);
                Some(Stretch { before: before.parse().ok()?, after, is_unvetted: start.unvetted })
            });
            reversal.reversals.splice(..0, stretch);
            reversal.loose.extend(start.files.iter().map(|change| LooseChange {
                seq: *seq,
                change: Arc::new(change.clone()),
                cwd: self.cwd.clone(),
            }));
        }
        if !last.redo {
            let entries = self.done.extract_if(.., |entry| last.of.contains(&entry.id)).collect();
            self.undone.push((entries, reversal));
        } else if let Some((mut entries, _)) = self.undone.pop() {
            let named = named(&entries).len().max(1);
            // What the redo replaced comes back with the next undo.
            if let Some(newest) = entries.get_mut(named - 1).filter(|_| last.forced) {
                newest.reversals = reversal.reversals;
                newest.loose.extend(reversal.loose);
            }
            self.done.extend(entries);
        }
    }
}

/// What an undo took back. That leaves out the times after a turn whose changes were the user's.
pub(super) fn named(entries: &[Entry]) -> &[Entry] {
    let turns = entries.iter().rposition(|entry| !entry.is_aftermath);
    &entries[..entries.len().min(turns.unwrap_or(0) + 1)]
}

fn stretch_from(save: &CheckpointSave) -> Option<Stretch> {
    Some(Stretch { before: save.id.parse().ok()?, after: None, is_unvetted: save.unvetted })
}
