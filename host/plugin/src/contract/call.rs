//! What can be asked of a guest, and what it can answer.

use super::manifest::Hook;
use super::{Verdict, hooks, wit};

/// An export and its arguments.
#[derive(Debug)]
pub(crate) enum Call {
    Start,
    Command { name: String, args: String },
    Complete { name: String, args: String },
    Tool(wit::ToolCall),
    Events { batch: Vec<wit::Event>, missed: u64 },
    Timer(u32),
    Guard { call: wit::ToolCall, read_only: bool },
    TransformInput(String),
    TransformResult(wit::ToolCall, Box<wit::ToolOutput>),
    PromptSection,
    Summarize { messages: Vec<wit::Message>, keep: Option<String> },
    Headers { provider: String, rejected: bool },
    BeforePrompt(hooks::Prompt),
    BeforeStop { answer: String, rounds: u32 },
    BeforeSwitch(hooks::Switch),
    BeforeClose { exit: bool },
    TransformArguments(wit::ToolCall),
    BeforeStep,
    Ready(u32),
    Cancel(u64),
}

#[derive(Debug)]
pub(crate) enum Reply {
    Nothing,
    Card(wit::Card),
    Choices(Vec<wit::Choice>),
    Output(wit::ToolOutput),
    Verdict(Verdict),
    Text(String),
    Headers(Vec<(String, String)>),
    Handled,
}

impl Call {
    pub(crate) fn hook(&self) -> Option<Hook> {
        Some(match self {
            Call::Guard { .. } => Hook::Guard,
            Call::TransformInput(_) => Hook::InputTransform,
            Call::TransformResult(..) => Hook::ResultTransform,
            Call::PromptSection => Hook::PromptSection,
            Call::Summarize { .. } => Hook::Summarizer,
            Call::BeforePrompt(_) => Hook::BeforePrompt,
            Call::BeforeStop { .. } => Hook::BeforeStop,
            Call::BeforeSwitch(_) => Hook::BeforeSwitch,
            Call::BeforeClose { .. } => Hook::BeforeClose,
            Call::TransformArguments(_) => Hook::CallTransform,
            Call::BeforeStep => Hook::BeforeStep,
            _ => return None,
        })
    }

    /// Completes "failed in …".
    pub(crate) fn place(&self) -> &'static str {
        match self {
            Call::Start => "start",
            Call::Command { .. } => "command",
            Call::Complete { .. } => "completion",
            Call::Tool(_) => "tool",
            Call::Events { .. } => "subscriber",
            Call::Timer(_) => "timer",
            Call::Headers { .. } => "provider",
            Call::Ready(_) | Call::Cancel(_) => "background work",
            hook => hook.hook().map_or("", Hook::name),
        }
    }

    /// The user sees it running and can cancel it, so it needs no deadline.
    pub(crate) fn is_attended(&self) -> bool {
        matches!(self, Call::Command { .. } | Call::Tool(_) | Call::Summarize { .. })
    }
}
