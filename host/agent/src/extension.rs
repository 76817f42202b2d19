//! The traits through which tools, commands, plugins and front ends plug in.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tellin_base::{Error, Result};
use tellin_events::{
    Answer, Approval, AssistantMessage, Card, CommandRun, CommandSpec, Delivery, Event, Message,
    Mode, ToolCall, ToolResult, ToolSpec, UserMessage,
};
use tokio_util::sync::CancellationToken;

use crate::inner::Handed;
use crate::{Seat, Session};

/// Receives events, each with its session. All but `ready` run under that session's journal's
/// lock, so they may only hand the events on: they must not wait, and may ask the session only for
/// what never changes, such as its id and its pages.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// Events of this session follow. `so_far` is what it has logged since this process opened it,
    /// beginning with its `session/start` or `session/resume`. Earlier events are in its pages.
    fn opened(&self, _session: &Session, _so_far: &[Event]) {}

    fn event(&self, session: &Session, event: &Event);

    fn closed(&self, _session: &Session) {}

    /// Awaited before each step. A front end whose reader has stalled holds the turn up here,
    /// so that its queue stays bounded.
    async fn ready(&self) {}
}

/// What someone keeps of a session's past. It gets each logged event once, in order, the same on a
/// resume as live. It should not grow with the log.
pub trait Fold: Any + Send {
    fn apply(&mut self, event: &Event);
}

/// A judgement on a call that is about to run.
#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    /// The session fills in `call`, and remembers a yes by its `scope`.
    Ask(Approval),
    /// As `Ask`, with the very change that the user is shown. After a yes, `run` finds it in
    /// [`CallContext::prepared`].
    Propose(Approval, Prepared),
    /// What the model is told.
    Deny(Error),
    /// From a guard: as `Deny`, unless the tool can run the call as in `read-only` mode.
    OnlyReading(Error),
}

pub type Prepared = Arc<dyn Any + Send + Sync>;

/// All that a tool or a guard has for one call.
#[derive(Clone)]
pub struct CallContext {
    pub session: Session,
    /// The call's id.
    pub id: String,
    pub cancel: CancellationToken,
    /// What the tool says of itself in [`Tool::read_only`].
    pub read_only: bool,
    /// The tool's own `check` asked, and the user allowed it.
    pub approved: bool,
    /// The yes with which they allowed it.
    pub answer: Option<Answer>,
    /// Why a guard holds this call to `read-only` mode, if one does.
    pub only_reading: Option<Error>,
    /// The most bytes of text that the result should hold, for the room in the context window.
    pub room: usize,
    pub(crate) widest_mode: Mode,
    pub(crate) prepared: Option<Prepared>,
    pub(crate) handed: Arc<Handed>,
}

impl CallContext {
    /// The session's mode, as far as its caller and the guards leave it to this call.
    pub fn mode(&self) -> Mode {
        if self.only_reading.is_some() {
            Mode::ReadOnly
        } else {
            self.session.mode().min(self.widest_mode)
        }
    }

    /// Streams text to the call's card.
    pub fn output(&self, text: impl Into<String>) {
        self.session.stream_output(&self.id, text.into());
    }

    /// What the tool's `check` proposed, and the user approved.
    pub fn prepared<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.prepared.clone()?.downcast().ok()
    }
}

/// How calls of a tool that hands its work on follow each other.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Delegation {
    InOrder,
    SideBySide,
}

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// It changes nothing, so neighbouring calls of this kind run in parallel.
    fn read_only(&self) -> bool {
        false
    }

    /// It is read-only itself, but the calls and children that it starts, each cleared by itself,
    /// need not be.
    fn delegation(&self) -> Option<Delegation> {
        None
    }

    /// It can hold a call to [`CallContext::mode`], so a guard that wants only reading lets it run.
    fn can_only_read(&self) -> bool {
        self.read_only()
    }

    /// It is of use only where the user can answer, so no other session is offered it.
    fn needs_user(&self) -> bool {
        false
    }

    /// Where tools of this kind are many, the model finds them by a search instead.
    fn may_wait(&self) -> bool {
        false
    }

    /// The input as the tool will take it, where that is not how it is written. Guards judge both.
    fn as_meant(&self, _input: &Value) -> Option<Value> {
        None
    }

    /// Judges a call whose input fits the schema, before any of it is done.
    async fn check(&self, _input: &Value, _context: &CallContext) -> Verdict {
        Verdict::Pass
    }

    /// Always awaited to its end, so it must return soon after a cancel.
    async fn run(&self, input: Value, context: &CallContext) -> ToolResult;
}

/// All that a command has for one run.
#[derive(Clone)]
pub struct CommandContext {
    pub session: Session,
    /// Where it was entered, for a command that goes to another session.
    pub seat: Seat,
    pub run: CommandRun,
    pub cancel: CancellationToken,
}

impl CommandContext {
    /// Sends a prompt for this command, with the images that its arguments mention.
    pub fn send(&self, mut message: UserMessage, delivery: Delivery) -> Result<()> {
        if delivery != Delivery::Context {
            message.content.extend(self.session.attachments(&self.run.args)?);
        }
        self.session.send(message, delivery);
        Ok(())
    }
}

/// What a command shows, or why it failed and what to do next.
pub type CommandResult = Result<Option<Card>>;

#[async_trait]
pub trait Command: Send + Sync {
    fn spec(&self) -> CommandSpec;

    /// The file that defines it, if there is one to name.
    fn file(&self) -> Option<String> {
        None
    }

    /// Always awaited to its end, so it must return soon after a cancel.
    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult;

    /// Candidates for the whole argument text, given what has been typed of it.
    async fn complete(&self, _args: &str, _session: &Session) -> Vec<String> {
        Vec::new()
    }
}

/// What a hook makes of a prompt.
#[derive(Clone, Debug, PartialEq)]
pub enum Reception {
    Pass,
    /// Words to send along with it, for what changes too often to be in the system prompt.
    Context(String),
    /// The hook has dealt with it, so no later hook and no model gets it.
    Handled,
}

/// How the user is about to go to another session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Switch {
    New,
    Resume,
    Fork,
    /// To before the `turn/start` with this `seq`.
    Rewind(u64),
}

/// Ways to take part in a session. Hooks run in their owners' order, and a cancel drops their futures.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// A turn has begun. It must return at once.
    fn turn_started(&self, _turn: u32, _session: &Session) {}

    /// A call that is not read-only has been cleared, and runs once this returns.
    async fn before_change(&self, _session: &Session) {}

    /// Such a call has run. A cancel drops this only if it is slow.
    async fn after_change(&self, _session: &Session) {}

    /// A turn is over, however it went, and `turn/end` comes next. A cancel is as for `after_change`.
    async fn turn_ending(&self, _session: &Session) {}

    /// A child of this session that ran in the background has ended.
    async fn background_ended(&self, _session: &Session) {}

    /// Can only restrict: a pass does not spare the call any other check.
    async fn guard(&self, _call: &ToolCall, _context: &CallContext) -> Verdict {
        Verdict::Pass
    }

    /// An error keeps this image, which a prompt mentions, from being attached.
    fn check_attachment(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// Replaces a text that the user typed, or that a plugin sends as a prompt. The result is never parsed as a command. The hook
    /// may be there to redact, so an error ends the turn and hands the prompt back unsent.
    async fn transform_input(&self, _text: &str, _session: &Session) -> Result<Option<String>> {
        Ok(None)
    }

    /// A prompt has passed the input transforms, and is about to join the history. `is_steering`
    /// says that its turn has had a step already.
    async fn before_prompt(
        &self,
        _prompt: &UserMessage,
        _is_steering: bool,
        _session: &Session,
    ) -> Reception {
        Reception::Pass
    }

    /// Replaces a valid call's input, before any guard sees it. The hook may be there to confine
    /// the call, so after an error it does not run.
    async fn transform_call(&self, _call: &ToolCall, _session: &Session) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Replaces the result of a call that ran, before it is logged.
    async fn transform_result(
        &self,
        _call: &ToolCall,
        _result: &ToolResult,
        _session: &Session,
    ) -> Option<ToolResult> {
        None
    }

    /// Whether `transform_result` may take something out. If so, output that streams before there
    /// is a result reaches only the user's screen.
    fn may_redact(&self) -> bool {
        false
    }

    /// A section for the system prompt, asked for once a turn, and again if the window proves too
    /// small for it. Changing it misses the prompt cache.
    async fn prompt_section(&self, _session: &Session) -> Option<String> {
        None
    }

    /// Gives what the model must hear before its next step. That joins the history, so the prompt
    /// cache holds. It is asked again after a compaction, which may have removed what it had said.
    async fn before_step(&self, _session: &Session) -> Vec<UserMessage> {
        Vec::new()
    }

    /// Whether requests are to be published as `wire/*` events.
    fn taps_wire(&self) -> bool {
        false
    }

    /// The model has given its answer. A prompt sends it on, as has happened `rounds` times in
    /// this turn already.
    async fn before_stop(
        &self,
        _answer: &AssistantMessage,
        _rounds: u32,
        _session: &Session,
    ) -> Option<UserMessage> {
        None
    }

    /// An error keeps the user in this session.
    async fn before_switch(&self, _switch: Switch, _session: &Session) -> Result<()> {
        Ok(())
    }

    /// The session's work has ended, and its log is still open. All owners' hooks run at once,
    /// and nothing cancels them, so each needs a deadline of its own.
    async fn before_close(&self, _is_exit: bool, _session: &Session) {}

    /// Replaces compaction's summary request. The first hook to answer is used.
    async fn summarize(
        &self,
        _messages: &[Message],
        _keep: &str,
        _session: &Session,
    ) -> Option<Result<String>> {
        None
    }
}
