//! The session's steps, timed by the same fold as the transcript's headers.

use serde::Deserialize;

use crate::events::{
    self, AssistantChunk, AssistantMessage, Body, Phase, Progress, SessionResume, StepEnd,
    StepStart, StepTiming, ToolCall, ToolResult,
};
use crate::{Event, Result, session};

/// The events that decide a step's timing.
pub const PATTERNS: &[&str] = &[
    "step/*",
    "assistant/*",
    "tool/call",
    "tool/result",
    "llm/retry",
    "turn/end",
    "session/resume",
];

/// One model request and the tools that it called.
pub struct Step {
    /// The `seq` of its `step/start`.
    pub seq: u64,
    pub start: StepStart,
    pub timing: StepTiming,
    /// Absent where the provider did not say.
    pub output_tokens: Option<u64>,
}

/// Every step so far, without the attempts that were retried. It needs no permission.
///
/// For memory that stays level, [`apply`](Self::apply) each event and take the steps that finish.
#[derive(Default)]
pub struct Steps {
    pub all: Vec<Step>,
    next_seq: u64,
}

/// All that is needed of an `assistant/message`.
#[derive(Deserialize)]
struct Reply {
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Tokens {
    output: u64,
}

impl Steps {
    /// Takes in what was logged since the last call.
    pub fn catch_up(&mut self) -> Result {
        session::replay(PATTERNS, self.next_seq, |event| {
            self.next_seq = event.seq + 1;
            self.apply(event)
        })?;
        Ok(())
    }

    /// Removes the steps that no later event can change.
    pub fn take_finished(&mut self) -> impl Iterator<Item = Step> {
        self.all.extract_if(.., |step| step.timing.progress() != Progress::Running)
    }

    /// Takes in the log's next event. It needs all that match [`PATTERNS`], and ignores others.
    pub fn apply(&mut self, event: &Event) -> Result {
        let running =
            self.all.last_mut().filter(|step| step.timing.progress() == Progress::Running);
        if let Some(step) = running {
            // Timing reads no content, so content is not parsed: that keeps a component small.
            let body: Body = match &*event.kind {
                "assistant/chunk" => event.data::<AssistantChunk>()?.into(),
                "step/end" => event.data::<StepEnd>()?.into(),
                "assistant/message" => {
                    step.output_tokens = event.data::<Reply>()?.usage.map(|usage| usage.output);
                    AssistantMessage::default().into()
                }
                "tool/call" => ToolCall::default().into(),
                "tool/result" => ToolResult::default().into(),
                "llm/retry" => {
                    self.all.pop();
                    return Ok(());
                }
                // Each of these finds the step without its end, as a resume does.
                "step/start" | "turn/end" | "session/resume" => SessionResume {}.into(),
                _ => return Ok(()),
            };
            step.timing.apply(&events::Event { seq: event.seq, time: event.time, body });
        }
        if event.kind == "step/start" {
            let (start, timing) = (event.data()?, StepTiming::start(event.time));
            self.all.push(Step { seq: event.seq, start, timing, output_tokens: None });
        }
        Ok(())
    }
}

impl Step {
    /// Milliseconds in each of [`Phase::ALL`]. `now` matters only while the step runs.
    pub fn spent(&self, now: i64) -> [u64; 4] {
        let mut spent = [0; 4];
        for (phase, ms) in self.timing.buckets(now) {
            spent[phase as usize] = ms;
        }
        spent
    }

    /// Output tokens, and the milliseconds in which they streamed; absent if either is unknown.
    pub fn throughput(&self, now: i64) -> Option<(u64, u64)> {
        let spent = self.spent(now);
        let ms = spent[Phase::Thinking as usize] + spent[Phase::Responding as usize];
        self.output_tokens.filter(|_| ms > 0).map(|tokens| (tokens, ms))
    }
}
