//! The traits through which tools, commands, plugins and front ends plug in.

use async_trait::async_trait;
use serde_json::Value;
use tellin_events::{
    Approval, Card, CommandSpec, Event, Message, ToolCall, ToolOutput, ToolResult, ToolSpec,
};
use tokio_util::sync::CancellationToken;

use crate::Agent;

/// Receives the event stream. Both methods run under the journal's lock, so they may only hand
/// the events on: they must not wait, and must not call the agent.
pub trait Subscriber: Send + Sync {
    /// A session was opened or switched to, and this is its log. Forget the previous session.
    fn replay(&self, events: &[Event]);
    fn live(&self, event: &Event);
}

/// A judgement on a call that is about to run.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    /// The agent fills in `call`, and remembers a yes for the session by its `scope`.
    Ask(Approval),
    /// The reason is what the model is told.
    Deny(String),
}

#[derive(Clone)]
pub struct CallContext {
    pub agent: Agent,
    /// The call's id.
    pub id: String,
    pub cancel: CancellationToken,
    /// What the tool says of itself in [`Tool::read_only`].
    pub read_only: bool,
    /// The tool's own `check` asked, and the user allowed it.
    pub approved: bool,
    /// The most bytes of text that the result should hold, for the room in the context window.
    pub room: usize,
}

impl CallContext {
    /// Streams text to the call's card.
    pub fn output(&self, text: impl Into<String>) {
        self.agent.emit(ToolOutput { id: self.id.clone(), text: text.into() });
    }
}

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// It changes nothing, so neighbouring calls of this kind run in parallel.
    fn read_only(&self) -> bool {
        false
    }

    /// Judges a call whose input fits the schema, before any of it is done.
    async fn check(&self, _input: &Value, _context: &CallContext) -> Verdict {
        Verdict::Pass
    }

    /// Always awaited to its end, so it must return soon after a cancel.
    async fn run(&self, input: Value, context: &CallContext) -> ToolResult;
}

#[derive(Clone)]
pub struct CommandContext {
    pub agent: Agent,
    /// The `id` of its `command/run`.
    pub id: u64,
    pub cancel: CancellationToken,
}

/// What a command shows, or why it failed and what to do next.
pub type CommandResult = Result<Option<Card>, String>;

#[async_trait]
pub trait Command: Send + Sync {
    fn spec(&self) -> CommandSpec;

    /// Always awaited to its end, so it must return soon after a cancel.
    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult;

    /// Candidates for the whole argument text, given what has been typed of it.
    async fn complete(&self, _args: &str) -> Vec<String> {
        Vec::new()
    }
}

/// Ways to take part in a turn. Hooks run in their owners' order, and a cancel drops their futures.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Can only restrict: a pass does not spare the call any other check.
    async fn guard(&self, _call: &ToolCall, _context: &CallContext) -> Verdict {
        Verdict::Pass
    }

    /// Replaces the text of the user's prompt. The result is never parsed as a command. The hook
    /// may be there to redact, so an error ends the turn and hands the prompt back unsent.
    async fn transform_input(&self, _text: &str) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Replaces the result of a call that ran, before it is logged.
    async fn transform_result(&self, _call: &ToolCall, _result: &ToolResult) -> Option<ToolResult> {
        None
    }

    /// A section for the system prompt, asked for once a turn. Changing it misses the prompt cache.
    async fn prompt_section(&self) -> Option<String> {
        None
    }

    /// Replaces compaction's summary request. The first hook to answer is used.
    async fn summarize(
        &self,
        _messages: &[Message],
        _keep: &str,
    ) -> Option<Result<String, String>> {
        None
    }
}
