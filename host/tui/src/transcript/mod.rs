//! The human's view of a session: a fold from events to cells, the same live and on replay.

mod cell;
mod cells;
mod chapters;
mod digest;
mod folding;
mod handed;
mod header;
mod ledger;
mod past;
mod search;
mod selection;
mod summary;
mod thought;
mod tool;
mod viewport;

use std::collections::HashMap;
use std::sync::Arc;

use tellin_events::{
    AssistantChunk, AssistantMessage, Body, Card, ChunkKind, CommandDone, CommandRun, Event, Level,
    LlmRetry, Outcome, Progress, SessionResume, Source, ToolCall, ToolResult, TurnChanges, TurnEnd,
    UiNotice,
};
use tellin_session::Pages;

use cell::Speech;
pub(crate) use cell::{Cell, margin, plugin_bar};
pub(crate) use cells::{CellId, Cells, Point, Presentation};
use chapters::Chapters;
pub(crate) use handed::child_row;
use header::Header;
pub(crate) use ledger::{Ledger, Page};
pub(crate) use search::{Found, Hunt};
pub(crate) use selection::Selection;
use summary::Summary;
use tool::{Call, State};
pub(crate) use viewport::Viewport;

use crate::text::first_line;

/// The step that has started and not ended.
struct Step {
    header: CellId,
    /// Its speech cells, and the kind of block that is streaming.
    speech: Vec<CellId>,
    streaming: Option<ChunkKind>,
    /// Some deltas never came, so later ones would show with a hole before them.
    has_gap: bool,
}

pub(crate) struct Transcript {
    pub cells: Cells,
    step: Option<Step>,
    reply: Option<Arc<AssistantMessage>>,
    /// For each running call, the first of its two cells.
    calls: HashMap<String, CellId>,
    /// For each running inner call or child, the cell of the call that it is shown on.
    hosts: HashMap<String, CellId>,
    commands: HashMap<u64, Arc<CommandRun>>,
    /// For each `!` command that has said something and still runs, the first of its two cells.
    shells: HashMap<u64, CellId>,
    /// What the turn that is about to end has changed.
    changes: Option<Arc<TurnChanges>>,
}

impl Transcript {
    pub(crate) fn new(shown: Presentation) -> Self {
        Self {
            cells: Cells::new(shown),
            step: None,
            reply: None,
            calls: HashMap::new(),
            hosts: HashMap::new(),
            commands: HashMap::new(),
            shells: HashMap::new(),
            changes: None,
        }
    }

    /// The transcript of a session whose log holds its past before `seq`. Only the end is read now.
    pub(crate) fn resume(shown: Presentation, pages: &Pages, seq: u64) -> Self {
        let mut transcript = Self::new(shown);
        let last = past::back_to_beginning(pages, 0..seq);
        let live = last.as_ref().map_or(seq, |(start, _)| *start);
        transcript.cells.chapters = Some(Chapters::new(pages.clone(), live));
        transcript.cells.advance(live);
        if let Err(error) = last.and_then(|(_, events)| transcript.recall(pages, &events)) {
            transcript.show(Cell::unreadable(&error));
        }
        transcript.stop();
        transcript
    }

    /// The session's log.
    pub(crate) fn pages(&self) -> Pages {
        self.cells.chapters.as_ref().map(Chapters::pages).cloned().unwrap_or_default()
    }

    /// Ends the running step, if any, as interrupted. What it has streamed stays.
    pub(crate) fn stop(&mut self) {
        let streamed = self.step.as_mut().map(|step| std::mem::take(&mut step.speech));
        for index in streamed.into_iter().flatten() {
            stop_speech(&mut self.cells, index);
        }
        for first in std::mem::take(&mut self.shells).into_values() {
            self.set_state(first, &State::Abandoned);
        }
        self.apply(&Event { seq: 0, time: 0, body: SessionResume {}.into() });
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        let was_written = self.time_step(event);
        self.cells.advance(event.seq);
        if let Some(chapters) = &mut self.cells.chapters
            && past::begins_chapter(&event.body)
        {
            chapters.begin(event.seq);
        }
        match &event.body {
            // The command's own card has shown it.
            Body::UserMessage(message) if message.source == Source::Shell => {}
            Body::UserMessage(message) => self.push(Cell::User(message.clone())),
            Body::StepStart(_) => {
                let header = Header::start(event.time);
                let header = self.cells.push(Cell::Header(header), Some(self.cells.end()));
                self.step =
                    Some(Step { header, speech: Vec::new(), streaming: None, has_gap: false });
            }
            Body::AssistantChunk(chunk) => self.chunk(chunk),
            Body::AssistantMessage(message) => self.message(message),
            Body::ToolCall(call) => self.call(call.clone()),
            Body::ToolOutput(output) => {
                if let Some(first) =
                    self.calls.get(&output.id).copied().or_else(|| self.shell(&output.id))
                    && let Some(Cell::Output(call)) = self.cells.change(first.next())
                {
                    call.add_output(&output.text);
                }
            }
            Body::ToolResult(result) => self.result(result),
            Body::LlmRetry(retry) => self.push(retry_notice(retry, was_written)),
            Body::TurnStart(_) => self.cells.begin_turn(),
            Body::TurnEnd(end) => self.end_turn(end),
            Body::SessionResume(_) => self.cells.end_turn(),
            Body::CompactSummary(_) => {
                self.push(Cell::Aside("… earlier context was compacted …".into()));
            }
            Body::ContextRewrite(rewrite) => self.push(Cell::Aside(rewrite.summary())),
            Body::CompactEnd(end) => {
                if let Some(error) = &end.error {
                    self.push(Cell::notice(Level::Warning, format!("Compaction failed: {error}")));
                }
            }
            Body::CommandRun(run) => drop(self.commands.insert(run.id, run.clone())),
            Body::CommandDone(done) => self.command(done),
            Body::TurnChanges(changes) => self.changes = Some(changes.clone()),
            Body::UiNotice(notice) => self.push(Cell::Notice(notice.clone())),
            Body::UiCard(card) => {
                let tellin_events::UiCard { plugin, title, card } = (**card).clone();
                self.push(Cell::Card { plugin, title, card });
            }
            _ => self.hand_on(event),
        }
    }

    /// Adds a cell that is the screen's own, and no event's.
    pub(crate) fn show(&mut self, cell: Cell) -> CellId {
        self.cells.push_unlogged(cell, self.running_header())
    }

    fn push(&mut self, cell: Cell) {
        self.cells.push(cell, self.running_header());
    }

    fn end_turn(&mut self, end: &TurnEnd) {
        let totals = end.totals.filter(|totals| totals.steps > 0);
        let changes = self.changes.take();
        let has_summary = totals.is_some() || changes.is_some();
        let summary = has_summary.then_some(Cell::Summary(Summary { totals, changes }));
        for cell in ending(end).into_iter().chain(summary) {
            self.push(cell);
        }
        self.cells.end_turn();
    }

    /// Shows all of a card again at the end, for inline mode, which cannot change what it has written.
    pub(crate) fn repeat_in_full(&mut self, id: CellId) {
        let copies = match self.cells.get(id) {
            Some(Cell::Call(call)) if !call.is_running() => {
                vec![Cell::Call(call.clone()), Cell::Output(call.clone())]
            }
            Some(cell @ Cell::Speech { .. }) if !cell.is_open() => {
                vec![Cell::Speech { reasoning: true, text: Speech::Stopped(cell.text().into()) }]
            }
            _ => return self.cells.expand(id, true),
        };
        self.show(Cell::Aside("In full:".into()));
        for copy in copies {
            let id = self.show(copy);
            self.cells.expand(id, true);
        }
    }

    /// Notes that the running step has something to say.
    fn speak(&mut self) {
        if let Some((id, header)) = self.running().filter(|(_, header)| !header.speaks) {
            self.set_header(id, Header { speaks: true, ..header });
        }
    }

    /// Shows no more of the running step's reply until all of it has come.
    pub(crate) fn await_whole_reply(&mut self) {
        if let Some(step) = &mut self.step {
            step.has_gap = true;
        }
    }

    /// Moves the running header's clock.
    pub(crate) fn tick(&mut self, now: i64) {
        let then = self.cells.shown().now;
        self.cells.set_now(now);
        let Some((index, header)) = self.running() else { return };
        let figures = |time| header.timing.buckets(time).map(|(_, ms)| ms / 100);
        if !figures(then).eq(figures(now)) {
            self.cells.change(index);
        }
    }

    pub(crate) fn running_header(&self) -> Option<CellId> {
        self.step.as_ref().map(|step| step.header)
    }

    fn running(&self) -> Option<(CellId, Header)> {
        let id = self.running_header()?;
        let Cell::Header(header) = self.cells.slots.get(&id)?.cell else { return None };
        Some((id, header))
    }

    fn set_header(&mut self, id: CellId, header: Header) {
        if let Some(cell) = self.cells.change(id) {
            *cell = Cell::Header(header);
        }
    }

    /// The text of the latest step in which the model said something.
    pub(crate) fn last_answer(&mut self) -> Option<String> {
        let cells = &mut self.cells;
        let mut parts = Vec::new();
        let mut at = cells.end();
        let mut floor = CellId::default();
        while let Some(id) = cells.before(at).filter(|id| *id >= floor) {
            if let Some(cell @ Cell::Speech { reasoning: false, .. }) = cells.get(id)
                && !cell.text().trim().is_empty()
            {
                parts.push(cell.text().into_owned());
                floor = cells.step_of(id).unwrap_or(id);
            }
            cells.trim();
            at = id;
        }
        parts.into_iter().rev().reduce(|all, part| all + &part)
    }

    /// Counts the event towards the running step, and closes the step if it ends there.
    /// Tells whether that step's header had already left for the terminal's history.
    fn time_step(&mut self, event: &Event) -> bool {
        let Some((index, before)) = self.running() else { return false };
        let mut header = before;
        header.timing.apply(event);
        if header.timing != before.timing {
            self.set_header(index, header);
        }
        let progress = header.timing.progress();
        let Some(step) = self.step.take_if(|_| progress != Progress::Running) else { return false };
        // What no `assistant/message` confirmed is not in the log, so a resume could not show it.
        for cell in
            step.speech.into_iter().chain((progress == Progress::Discarded).then_some(index))
        {
            self.cells.remove(cell);
        }
        if header.brief && progress != Progress::Discarded {
            self.cells
                .push(Cell::Header(Header { brief: false, speaks: true, ..header }), Some(index));
        }
        for first in self.calls.values().copied().collect::<Vec<_>>() {
            self.set_state(first, &State::Abandoned);
        }
        header.brief
    }

    fn chunk(&mut self, chunk: &AssistantChunk) {
        if chunk.kind == ChunkKind::Text {
            self.speak();
        }
        let Some(step) = &mut self.step else { return };
        let before = step.streaming.replace(chunk.kind);
        let is_new = before != Some(chunk.kind);
        if is_new
            && before == Some(ChunkKind::Reasoning)
            && let Some(&thought) = step.speech.last()
        {
            stop_speech(&mut self.cells, thought);
        }
        if chunk.kind == ChunkKind::ToolCall {
            return;
        }
        if is_new {
            let reasoning = chunk.kind == ChunkKind::Reasoning;
            let cell = Cell::Speech { reasoning, text: Speech::Streaming(String::new()) };
            step.speech.push(self.cells.push(cell, Some(step.header)));
        }
        if let (Some(delta), Some(&index)) = (&chunk.delta, step.speech.last())
            && !step.has_gap
        {
            self.cells.stream(index, delta);
        }
    }

    /// Puts each run of the reply's blocks in the cell that streamed it.
    fn message(&mut self, message: &Arc<AssistantMessage>) {
        let mut streamed = self.step.as_mut().map_or(Vec::new(), |step| {
            step.streaming = None;
            std::mem::take(&mut step.speech)
        });
        let mut end = 0;
        for run in message.blocks.chunk_by(|a, b| speech_kind(a) == speech_kind(b)) {
            end += run.len();
            let Some(reasoning) = speech_kind(&run[0]) else { continue };
            if !reasoning {
                self.speak();
            }
            let text = Speech::Logged(message.clone(), end - run.len()..end);
            let cell = Cell::Speech { reasoning, text };
            let alike = streamed.iter().position(|&index| {
                matches!(self.cells.get(index), Some(Cell::Speech { reasoning: r, .. }) if *r == reasoning)
            });
            match alike {
                Some(position) => self.cells.settle(streamed.remove(position), cell),
                None => self.push(cell),
            }
        }
        for id in streamed {
            self.cells.remove(id);
        }
        self.reply = Some(message.clone());
    }

    fn call(&mut self, call: Arc<ToolCall>) {
        if let Some(earlier) = self.calls.insert(call.id.clone(), self.cells.end()) {
            self.set_state(earlier, &State::Abandoned);
        }
        for cell in call_cells(call) {
            self.push(cell);
        }
    }

    /// The output of a `!` command streams as a call's does.
    fn shell(&mut self, id: &str) -> Option<CellId> {
        let run =
            self.commands.values().find(|run| run.is_shell() && run.output_id() == id)?.clone();
        if !self.shells.contains_key(&run.id) {
            let input = run.args.as_str().into();
            let call = ToolCall { id: id.into(), name: run.name.clone(), input, ..<_>::default() };
            let [first, _] = call_cells(Arc::new(call)).map(|cell| self.show(cell));
            self.shells.insert(run.id, first);
        }
        self.shells.get(&run.id).copied()
    }

    fn result(&mut self, result: &Arc<ToolResult>) {
        // A call that a cancel or a crash kept from starting gets a result all the same.
        if !self.calls.contains_key(&result.id) {
            let mut asked = self.reply.iter().flat_map(|reply| reply.calls());
            let Some((id, name, arguments)) = asked.find(|call| call.0 == result.id) else {
                return;
            };
            let input = tellin_session::call_input(arguments);
            let call = ToolCall { id: id.into(), name: name.into(), input, ..<_>::default() };
            drop(asked);
            self.call(Arc::new(call));
        }
        if let Some(first) = self.calls.remove(&result.id) {
            self.set_state(first, &State::Done(result.clone()));
        }
    }

    fn set_state(&mut self, first: CellId, state: &State) {
        for index in [first, first.next()] {
            if let Some(Cell::Call(call) | Cell::Output(call)) = self.cells.change(index) {
                call.state = state.clone();
            }
        }
    }

    /// A command leaves a trace only if it has something to say.
    fn command(&mut self, done: &CommandDone) {
        let Some(run) = self.commands.remove(&done.id) else { return };
        if let Some(first) = self.shells.remove(&done.id) {
            self.cells.remove(first);
            self.cells.remove(first.next());
        }
        if let Some(mut card) = done.output.clone() {
            if run.is_shell()
                && let Card::Text(output) = &mut card
            {
                *output = digest::plain(output.as_str().into()).into_owned();
            }
            let sign = if run.is_shell() { "" } else { "/" };
            let title = format!("{sign}{} {}", run.name, first_line(&run.args)).trim().into();
            self.push(Cell::Card { plugin: run.plugin.clone(), title, card });
        }
        if let Some(text) = done.error.clone() {
            let notice = UiNotice { plugin: run.plugin.clone(), level: Level::Error, text };
            self.push(Cell::Notice(Arc::new(notice)));
        }
    }
}

fn stop_speech(cells: &mut Cells, id: CellId) {
    if let Some(Cell::Speech { text, .. }) = cells.change(id)
        && let Speech::Streaming(said) = text
    {
        *text = Speech::Stopped(std::mem::take(said));
    }
}

fn call_cells(call: Arc<ToolCall>) -> [Cell; 2] {
    let call = Call::running(call);
    [Cell::Call(call.clone()), Cell::Output(call)]
}

fn speech_kind(block: &tellin_events::Block) -> Option<bool> {
    cell::speech_of(block).map(|(reasoning, _)| reasoning)
}

fn retry_notice(retry: &LlmRetry, was_written: bool) -> Cell {
    let LlmRetry { attempt, max, error, .. } = retry;
    let discarded = if was_written { "\nThe text above was discarded." } else { "" };
    Cell::notice(Level::Warning, format!("Retrying ({attempt}/{max}): {error}{discarded}"))
}

fn ending(end: &TurnEnd) -> Option<Cell> {
    let level = if end.outcome == Outcome::Failed { Level::Error } else { Level::Warning };
    match (&end.error, end.outcome) {
        (Some(error), _) => Some(Cell::notice(level, error.clone())),
        (None, Outcome::Cancelled) => Some(Cell::Aside("Cancelled.".into())),
        (None, Outcome::MaxSteps) => {
            Some(Cell::notice(level, "Stopped at the step limit. Send a prompt to go on.".into()))
        }
        (None, Outcome::Failed) => Some(Cell::notice(level, "The turn failed.".into())),
        (None, Outcome::Completed | Outcome::Interrupted) => None,
    }
}
