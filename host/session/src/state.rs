//! Everything that the agent derives from a session's events.

use std::sync::Arc;

use tellin_events::{Body, Event, Mode, TurnTiming, TurnTotals, Usage, UserQueued};

use crate::History;

#[derive(Clone, Default)]
pub struct State {
    pub history: History,
    /// Accepted prompts that have not reached the model, oldest first.
    pub queue: Vec<Arc<UserQueued>>,
    /// All requests: steps, summaries and plugins' own.
    pub usage: Usage,
    /// The number of the latest turn, and whether it still lacks its `turn/end`.
    pub turn: u32,
    pub turn_is_open: bool,
    /// The `seq` of the latest `turn/start`.
    pub turn_seq: u64,
    turn_timing: TurnTiming,
    turn_usage: Usage,
    /// The model of the latest step.
    pub model: Option<String>,
    pub name: Option<String>,
    pub last_seq: u64,
    /// The mode that the session last had, if its log says.
    pub mode: Option<Mode>,
    /// The ids of the latest reply's calls that have begun.
    pub begun: Vec<String>,
    /// The ids of the inner calls and of the children that have yet to end.
    pub inner_calls: Vec<String>,
    pub children: Vec<String>,
}

impl State {
    pub fn apply(&mut self, event: &Event) {
        self.last_seq = self.last_seq.max(event.seq);
        self.history.apply(event);
        self.turn_timing.apply(event);
        match &event.body {
            Body::UserQueued(queued) => self.queue.push(queued.clone()),
            Body::UserMessage(message) => self.queue.retain(|q| Some(q.id) != message.queued),
            Body::UserWithdrawn(taken) => self.queue.retain(|q| !taken.ids.contains(&q.id)),
            Body::TurnStart(start) => {
                self.turn = start.turn;
                self.turn_seq = event.seq;
                self.turn_is_open = true;
                self.turn_usage = Usage::default();
            }
            Body::TurnEnd(_) => self.turn_is_open = false,
            Body::StepStart(start) => self.model = Some(start.model.clone()),
            Body::SessionName(named) => self.name = Some(named.name.clone()),
            Body::SessionStart(start) => self.mode = start.mode,
            Body::SessionMode(changed) => self.mode = Some(changed.mode),
            Body::AssistantMessage(reply) => {
                self.begun.clear();
                self.spend(reply.usage);
            }
            Body::ToolCall(call) => self.begun.push(call.id.clone()),
            Body::InnerCall(inner) => self.inner_calls.push(inner.call.id.clone()),
            Body::InnerResult(inner) => self.inner_calls.retain(|id| *id != inner.result.id),
            Body::ChildStart(child) => self.children.push(child.id.clone()),
            Body::ChildEnd(child) => self.children.retain(|id| *id != child.id),
            Body::LlmUsage(spent) => self.spend(Some(spent.usage)),
            Body::CompactSummary(summary) => self.spend(summary.usage),
            Body::PluginUsage(spent) => self.spend(Some(spent.usage)),
            _ => {}
        }
    }

    pub fn turn_totals(&self) -> TurnTotals {
        self.turn_timing.totals(self.turn_usage.cost)
    }

    fn spend(&mut self, usage: Option<Usage>) {
        if let Some(usage) = usage {
            self.usage = self.usage.plus(usage);
            self.turn_usage = self.turn_usage.plus(usage);
        }
    }
}
