//! What a running turn is doing, and what holds it up: the words of the status line.

use std::sync::Arc;

use tellin_events::{Body, Event, LlmRetry, Phase, Question};

const SILENCE_MS: i64 = 10_000;
const PLUGIN_PATIENCE_MS: i64 = 500;

pub(super) struct Turn {
    phase: Phase,
    phase_since: i64,
    step_since: i64,
    heard_at: i64,
    /// The retry, and when it is due.
    retry: Option<(Arc<LlmRetry>, i64)>,
    questions: Vec<u64>,
    plugins: Vec<(String, i64)>,
    compacting: bool,
    awaits_checkpoint: bool,
    cancelling: bool,
}

impl Turn {
    pub(super) fn start(time: i64) -> Self {
        Self {
            phase: Phase::Waiting,
            phase_since: time,
            step_since: time,
            heard_at: time,
            retry: None,
            questions: Vec::new(),
            plugins: Vec::new(),
            compacting: false,
            awaits_checkpoint: false,
            cancelling: false,
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        let time = event.time;
        if let Some(phase) = Phase::entered_by(&event.body) {
            if phase != self.phase {
                (self.phase, self.phase_since) = (phase, time);
            }
            self.heard_at = time;
        }
        match &event.body {
            Body::StepStart(_) => {
                (self.phase_since, self.step_since, self.retry) = (time, time, None)
            }
            Body::LlmRetry(retry) => {
                let due = time.saturating_add_unsigned(retry.delay_ms);
                (self.retry, self.heard_at) = (Some((retry.clone(), due)), due);
            }
            Body::TurnCancel(_) => self.cancelling = true,
            Body::CompactStart(start) if start.turn.is_some() => self.compacting = true,
            Body::CompactEnd(end) if end.turn.is_some() => {
                (self.compacting, self.heard_at) = (false, time);
            }
            Body::AskOpen(ask) => {
                // A picker that the user opened holds nothing up.
                let from_awaited_plugin = ask.plugin.is_some()
                    && (self.phase == Phase::Executing || !self.plugins.is_empty());
                if from_awaited_plugin
                    || ask.child.is_some() && self.phase == Phase::Executing
                    || matches!(ask.question, Question::Approval(_))
                {
                    self.questions.push(ask.id);
                }
            }
            Body::AskClose(close) if self.questions.contains(&close.id) => {
                self.questions.retain(|id| *id != close.id);
                self.heard_at = time;
            }
            Body::CheckpointWait(wait) => {
                self.awaits_checkpoint = wait.waiting;
                self.heard_at = time;
            }
            Body::PluginWait(wait) if wait.waiting => {
                self.plugins.push((wait.plugin.clone(), time))
            }
            Body::PluginWait(wait) => {
                if let Some(index) = self.plugins.iter().position(|(name, _)| *name == wait.plugin)
                {
                    self.plugins.remove(index);
                    self.heard_at = time;
                }
            }
            Body::ToolOutput(_)
            | Body::ToolResult(_)
            | Body::InnerCall(_)
            | Body::InnerResult(_) => self.heard_at = time,
            Body::ChildEvent(_) if self.phase == Phase::Executing => self.heard_at = time,
            _ => {}
        }
    }

    pub(super) fn await_answer(&mut self, question: u64) {
        self.questions.push(question);
    }

    pub(super) fn glyph(&self) -> char {
        match self.phase {
            Phase::Waiting => '◍',
            Phase::Thinking => '✻',
            Phase::Responding => '●',
            Phase::Executing => '⚙',
        }
    }

    /// The label, and the clocks that follow it. `asker` is a child that waits for the user.
    pub(super) fn describe(&self, now: i64, asker: Option<&str>) -> (String, String) {
        let total = seconds(now - self.step_since);
        if let Some(hold) = self.hold(now, asker) {
            return (hold, format!(" · total {total}"));
        }
        let label = match self.phase {
            Phase::Waiting => "Waiting for the first token",
            Phase::Thinking => "Thinking",
            Phase::Responding => "Responding",
            Phase::Executing => "Executing tools",
        };
        let mut clocks = match self.phase {
            Phase::Waiting => format!(" {total}"),
            _ => format!(" {} · total {total}", seconds(now - self.phase_since)),
        };
        if now - self.heard_at >= SILENCE_MS {
            clocks += &format!(" · no data for {}", seconds(now - self.heard_at));
        }
        (label.into(), clocks)
    }

    fn hold(&self, now: i64, asker: Option<&str>) -> Option<String> {
        if self.cancelling {
            return Some("Cancelling".into());
        }
        if let Some(child) = asker {
            return Some(format!("Waiting for you (subagent {child})"));
        }
        if !self.questions.is_empty() {
            return Some("Waiting for you".into());
        }
        if let Some((retry, due)) = self.retry.as_ref().filter(|(_, due)| now < *due) {
            let LlmRetry { attempt, max, reason, .. } = &**retry;
            let left = seconds((due - now).saturating_add(999));
            return Some(format!("Retry {attempt}/{max} in {left}: {reason}"));
        }
        if self.compacting {
            return Some("Compacting context".into());
        }
        if self.awaits_checkpoint {
            return Some("Saving a checkpoint".into());
        }
        let slow = self.plugins.iter().find(|(_, since)| now - since >= PLUGIN_PATIENCE_MS);
        slow.map(|(name, _)| format!("Waiting for plugin {name}"))
    }
}

/// `8s` or `1m05s`, rounded down.
fn seconds(ms: i64) -> String {
    match ms.max(0) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}
