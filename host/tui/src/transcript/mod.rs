//! The human's view of a session: a fold from events to cells, the same live and on replay.

mod cell;
mod cells;
mod header;
mod ledger;
mod search;
mod selection;
mod tool;
mod viewport;

use std::collections::HashMap;
use std::sync::Arc;

use tellin_events::{
    AssistantChunk, AssistantMessage, Body, ChunkKind, CommandDone, CommandRun, Event, Level,
    LlmRetry, Outcome, Progress, SessionResume, Source, StepTiming, ToolCall, ToolResult, TurnEnd,
    UiNotice,
};

use cell::Speech;
pub use cell::{Cell, plugin_bar};
pub use cells::{Cells, Point, Presentation};
use header::Header;
pub use ledger::{Ledger, Page};
pub use search::find;
pub use selection::Selection;
use tool::{Call, State};
pub use viewport::Viewport;

use crate::text::first_line;

/// The step that has started and not ended.
struct Step {
    header: usize,
    /// Its speech cells, and the kind of block that is streaming.
    speech: Vec<usize>,
    streaming: Option<ChunkKind>,
}

pub struct Transcript {
    pub cells: Cells,
    step: Option<Step>,
    reply: Option<Arc<AssistantMessage>>,
    /// For each running call, the first of its two cells.
    calls: HashMap<String, usize>,
    commands: HashMap<u64, Arc<CommandRun>>,
    /// For each `!` command that has said something and still runs, the first of its two cells.
    shells: HashMap<u64, usize>,
}

impl Transcript {
    pub fn new(shown: Presentation) -> Self {
        let (calls, commands, shells) = Default::default();
        Self { cells: Cells::new(shown), step: None, reply: None, calls, commands, shells }
    }

    /// Ends the running step, if any, as interrupted. What it has streamed stays.
    pub fn stop(&mut self) {
        let streamed = self.step.as_mut().map(|step| std::mem::take(&mut step.speech));
        for index in streamed.into_iter().flatten() {
            if let Cell::Speech { text, .. } = self.cells.change(index)
                && let Speech::Streaming(said) = text
            {
                *text = Speech::Stopped(std::mem::take(said));
            }
        }
        for first in std::mem::take(&mut self.shells).into_values() {
            self.set_state(first, &State::Abandoned);
        }
        self.apply(&Event { seq: 0, time: 0, body: SessionResume {}.into() });
    }

    pub fn apply(&mut self, event: &Event) {
        let was_written = self.time_step(event);
        match &event.body {
            // The command's own card has shown it.
            Body::UserMessage(message) if message.source == Source::Shell => {}
            Body::UserMessage(message) => self.push(Cell::User(message.clone())),
            Body::StepStart(_) => {
                let header = Header { timing: StepTiming::start(event.time), brief: false };
                let header = self.cells.push(Cell::Header(header), Some(self.cells.len()));
                self.step = Some(Step { header, speech: Vec::new(), streaming: None });
            }
            Body::AssistantChunk(chunk) => self.chunk(chunk),
            Body::AssistantMessage(message) => self.message(message),
            Body::ToolCall(call) => self.call(call.clone()),
            Body::ToolOutput(output) => {
                if let Some(first) =
                    self.calls.get(&output.id).copied().or_else(|| self.shell(&output.id))
                    && let Cell::Output(call) = self.cells.change(first + 1)
                {
                    call.add_output(&output.text);
                }
            }
            Body::ToolResult(result) => self.result(result),
            Body::LlmRetry(retry) => self.push(retry_notice(retry, was_written)),
            Body::TurnEnd(end) => ending(end).into_iter().for_each(|cell| self.push(cell)),
            Body::CompactSummary(_) => {
                self.push(Cell::Aside("… earlier context was compacted …".into()));
            }
            Body::CompactEnd(end) => {
                if let Some(error) = &end.error {
                    self.push(Cell::notice(Level::Warning, format!("Compaction failed: {error}")));
                }
            }
            Body::CommandRun(run) => drop(self.commands.insert(run.id, run.clone())),
            Body::CommandDone(done) => self.command(done),
            Body::UiNotice(notice) => self.push(Cell::Notice(notice.clone())),
            Body::UiCard(card) => {
                let tellin_events::UiCard { plugin, title, card } = (**card).clone();
                self.push(Cell::Card { plugin, title, card });
            }
            _ => {}
        }
    }

    pub fn push(&mut self, cell: Cell) {
        self.cells.push(cell, self.running_header());
    }

    /// Moves the running header's clock.
    pub fn tick(&mut self, now: i64) {
        let then = self.cells.shown().now;
        self.cells.set_now(now);
        let Some((index, header)) = self.running() else { return };
        let figures = |time| header.timing.buckets(time).map(|(_, ms)| ms / 100);
        if !figures(then).eq(figures(now)) {
            self.cells.change(index);
        }
    }

    pub fn running_header(&self) -> Option<usize> {
        self.step.as_ref().map(|step| step.header)
    }

    fn running(&self) -> Option<(usize, Header)> {
        let index = self.running_header()?;
        let Cell::Header(header) = self.cells.get(index) else { return None };
        Some((index, *header))
    }

    /// The text of the latest step in which the model said something.
    pub fn last_answer(&self) -> Option<String> {
        let said = (0..self.cells.len()).rev().filter(|&index| {
            let cell = self.cells.get(index);
            matches!(cell, Cell::Speech { reasoning: false, .. }) && !cell.text().trim().is_empty()
        });
        let last = said.clone().next()?;
        let step = self.cells.step_of(last).unwrap_or(last);
        let mut parts: Vec<_> = said.take_while(|&index| index >= step).collect();
        parts.reverse();
        Some(parts.into_iter().map(|index| self.cells.get(index).text()).collect())
    }

    /// Counts the event towards the running step, and closes the step if it ends there.
    /// Tells whether that step's header had already left for the terminal's history.
    fn time_step(&mut self, event: &Event) -> bool {
        let Some((index, before)) = self.running() else { return false };
        let mut header = before;
        header.timing.apply(event);
        if header.timing != before.timing {
            *self.cells.change(index) = Cell::Header(header);
        }
        let progress = header.timing.progress();
        let Some(step) = self.step.take_if(|_| progress != Progress::Running) else { return false };
        // What no `assistant/message` confirmed is not in the log, so a resume could not show it.
        for cell in
            step.speech.into_iter().chain((progress == Progress::Discarded).then_some(index))
        {
            *self.cells.change(cell) = Cell::Gone;
        }
        if header.brief && progress != Progress::Discarded {
            self.cells.push(Cell::Header(Header { brief: false, ..header }), Some(index));
        }
        for first in self.calls.values().copied().collect::<Vec<_>>() {
            self.set_state(first, &State::Abandoned);
        }
        header.brief
    }

    fn chunk(&mut self, chunk: &AssistantChunk) {
        let Some(step) = &mut self.step else { return };
        let is_new = step.streaming.replace(chunk.kind) != Some(chunk.kind);
        if chunk.kind == ChunkKind::ToolCall {
            return;
        }
        if is_new {
            let reasoning = chunk.kind == ChunkKind::Reasoning;
            let cell = Cell::Speech { reasoning, text: Speech::Streaming(String::new()) };
            step.speech.push(self.cells.push(cell, Some(step.header)));
        }
        if let (Some(delta), Some(&index)) = (&chunk.delta, step.speech.last()) {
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
            let text = Speech::Logged(message.clone(), end - run.len()..end);
            let cell = Cell::Speech { reasoning, text };
            let alike = streamed.iter().position(|&index| {
                matches!(self.cells.get(index), Cell::Speech { reasoning: r, .. } if *r == reasoning)
            });
            match alike {
                Some(position) => self.cells.settle(streamed.remove(position), cell),
                None => self.push(cell),
            }
        }
        streamed.into_iter().for_each(|index| *self.cells.change(index) = Cell::Gone);
        self.reply = Some(message.clone());
    }

    fn call(&mut self, call: Arc<ToolCall>) {
        if let Some(earlier) = self.calls.insert(call.id.clone(), self.cells.len()) {
            self.set_state(earlier, &State::Abandoned);
        }
        self.push_call(call);
    }

    /// The output of a `!` command streams as a call's does.
    fn shell(&mut self, id: &str) -> Option<usize> {
        let run =
            self.commands.values().find(|run| run.is_shell() && run.output_id() == id)?.clone();
        if !self.shells.contains_key(&run.id) {
            self.shells.insert(run.id, self.cells.len());
            let input = run.args.as_str().into();
            self.push_call(Arc::new(ToolCall {
                id: id.into(),
                name: run.name.clone(),
                input,
                ..<_>::default()
            }));
        }
        self.shells.get(&run.id).copied()
    }

    fn push_call(&mut self, call: Arc<ToolCall>) {
        let call = Call { call, state: State::Running(String::new()) };
        self.push(Cell::Call(call.clone()));
        self.push(Cell::Output(call));
    }

    fn result(&mut self, result: &Arc<ToolResult>) {
        // A call that a cancel or a crash kept from starting gets a result all the same.
        if !self.calls.contains_key(&result.id) {
            let mut asked = self.reply.iter().flat_map(|reply| reply.calls());
            let Some((id, name, arguments)) = asked.find(|call| call.0 == result.id) else {
                return;
            };
            let input = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
            let call = ToolCall { id: id.into(), name: name.into(), input, ..<_>::default() };
            drop(asked);
            self.call(Arc::new(call));
        }
        if let Some(first) = self.calls.remove(&result.id) {
            self.set_state(first, &State::Done(result.clone()));
        }
    }

    fn set_state(&mut self, first: usize, state: &State) {
        for index in [first, first + 1] {
            if let Cell::Call(call) | Cell::Output(call) = self.cells.change(index) {
                call.state = state.clone();
            }
        }
    }

    /// A command leaves a trace only if it has something to say.
    fn command(&mut self, done: &CommandDone) {
        let Some(run) = self.commands.remove(&done.id) else { return };
        for index in self.shells.remove(&done.id).into_iter().flat_map(|first| [first, first + 1]) {
            *self.cells.change(index) = Cell::Gone;
        }
        if let Some(card) = done.output.clone() {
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
