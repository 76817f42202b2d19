//! Where a step's time went: a fold over events, the same live, on resume and in plugins.

use crate::{Body, ChunkKind, Event, TurnTotals};

/// What a step is doing. It is derived from events, and never one itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Waiting,
    Thinking,
    Responding,
    Executing,
}

impl Phase {
    pub const ALL: [Phase; 4] =
        [Phase::Waiting, Phase::Thinking, Phase::Responding, Phase::Executing];

    /// The phase that an event enters, if any.
    pub fn entered_by(body: &Body) -> Option<Phase> {
        match body {
            Body::TurnStart(_) | Body::StepStart(_) | Body::LlmRetry(_) => Some(Phase::Waiting),
            Body::AssistantChunk(chunk) if chunk.kind == ChunkKind::Reasoning => {
                Some(Phase::Thinking)
            }
            Body::AssistantChunk(_) => Some(Phase::Responding),
            Body::ToolCall(_) => Some(Phase::Executing),
            _ => None,
        }
    }

    /// The name of the phase's bucket in a step's header.
    pub fn bucket(self) -> &'static str {
        match self {
            Phase::Waiting => "Model wait",
            Phase::Thinking => "Thinking",
            Phase::Responding => "Response",
            Phase::Executing => "Tools",
        }
    }
}

/// How far a step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Running,
    /// `step/end` came at this time.
    Ended(i64),
    /// The process died during the step.
    Interrupted,
    /// The request failed and is made again.
    Discarded,
}

/// One step's four exclusive buckets, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepTiming {
    spent: [Option<u64>; 4],
    phase: Phase,
    counted_until: i64,
    progress: Progress,
}

impl StepTiming {
    /// A step whose `step/start` came at `time`.
    pub fn start(time: i64) -> Self {
        Self {
            spent: [Some(0), None, None, None],
            phase: Phase::Waiting,
            counted_until: time,
            progress: Progress::Running,
        }
    }

    /// Takes in an event that followed the start. A finished step ignores it.
    pub fn apply(&mut self, event: &Event) {
        if self.progress != Progress::Running {
            return;
        }
        match &event.body {
            Body::SessionResume(_) | Body::StepStart(_) | Body::TurnEnd(_) => {
                self.progress = Progress::Interrupted;
            }
            Body::LlmRetry(_) => self.progress = Progress::Discarded,
            Body::StepEnd(_) => {
                self.count_until(event.time);
                self.progress = Progress::Ended(event.time);
            }
            // Deltas are not logged, so counting by them would make a resume differ.
            Body::AssistantChunk(chunk) if chunk.delta.is_some() => {}
            Body::AssistantMessage(_) | Body::ToolResult(_) => self.count_until(event.time),
            body => {
                if let Some(phase) = Phase::entered_by(body) {
                    self.count_until(event.time);
                    self.phase = phase;
                    self.spent[phase as usize].get_or_insert(0);
                }
            }
        }
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The buckets entered so far, in header order. `now` matters only while the step runs.
    pub fn buckets(mut self, now: i64) -> impl Iterator<Item = (Phase, u64)> {
        if self.progress == Progress::Running {
            self.count_until(now);
        }
        Phase::ALL.into_iter().zip(self.spent).filter_map(|(phase, ms)| Some((phase, ms?)))
    }

    fn count_until(&mut self, time: i64) {
        // A wall clock that stepped backwards counts as no time.
        let elapsed = u64::try_from(time.saturating_sub(self.counted_until)).unwrap_or(0);
        let spent = self.spent[self.phase as usize].get_or_insert(0);
        *spent = spent.saturating_add(elapsed);
        self.counted_until = time;
    }
}

/// The sum of the latest turn's finished steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct TurnTiming {
    totals: TurnTotals,
    step: Option<StepTiming>,
}

impl TurnTiming {
    pub fn apply(&mut self, event: &Event) {
        if let Some(step) = &mut self.step {
            step.apply(event);
        }
        if let Some(step) = self.step.take_if(|step| matches!(step.progress, Progress::Ended(_))) {
            self.totals.steps = self.totals.steps.saturating_add(1);
            for (phase, ms) in step.buckets(event.time) {
                let total = &mut self.totals.buckets[phase as usize];
                *total = total.saturating_add(ms);
            }
        }
        match &event.body {
            Body::TurnStart(_) => *self = Self::default(),
            Body::StepStart(_) => self.step = Some(StepTiming::start(event.time)),
            _ => {}
        }
    }

    pub fn totals(&self, cost: Option<f64>) -> TurnTotals {
        TurnTotals { cost, ..self.totals }
    }
}

/// `1.5s` or `2m03.4s`, rounded down.
pub fn tenths(ms: u64) -> String {
    let (minutes, seconds, tenth) = (ms / 60_000, ms / 1000 % 60, ms / 100 % 10);
    match minutes {
        0 => format!("{seconds}.{tenth}s"),
        _ => format!("{minutes}m{seconds:02}.{tenth}s"),
    }
}
