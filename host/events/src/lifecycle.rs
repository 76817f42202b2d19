//! Events that open and close things: sessions, turns, steps, compactions and commands.

use crate::{Card, Mode, Usage, is_default};

data! {
    /// The first record of every log.
    #[derive(Default)]
    pub struct SessionStart {
        /// The log's format version.
        pub version: u32,
        pub id: String,
        /// The workspace.
        pub cwd: String,
        /// The session that this one was forked from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub parent: Option<String>,
        /// The mode that it began in.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(deserialize_with = "Mode::or_narrowest")]
        pub mode: Option<Mode>,
        /// What tells the workspace from every other folder, even once it is renamed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub folder: Option<String>,
    }

    /// A process opened the session again. Whatever was open before this record is over.
    pub struct SessionResume {}

    /// The session's mode changed. A resume has no wider one, unless a flag gives it.
    pub struct SessionMode {
        #[serde(deserialize_with = "Mode::or_narrowest")]
        pub mode: Mode,
    }

    pub struct SessionName {
        pub name: String,
    }

    /// Writing the log failed, or works again.
    pub struct SessionSaving {
        pub error: Option<String>,
    }

    /// The session's totals changed.
    #[derive(Default)]
    pub struct SessionUsage {
        pub total: Usage,
        /// The estimated size of the next request, in tokens.
        pub context: u64,
    }

    /// The model in use, or what is known of it, changed.
    #[derive(Default)]
    pub struct ModelSelect {
        /// `provider/id`.
        pub model: String,
        pub effort: Option<String>,
        /// The context window in tokens, where known.
        pub window: Option<u64>,
        /// The replies come from a script, not from a model.
        #[serde(default, skip_serializing_if = "is_default")]
        pub scripted: bool,
    }

    pub struct ModeSelect {
        pub mode: Mode,
        /// Whether commands can really be confined here. Where not, each one asks.
        pub sandboxed: bool,
    }

    /// A prompt set the agent to work. Turns count from 1.
    pub struct TurnStart {
        pub turn: u32,
    }

    /// The user cancelled, and the turn is winding down.
    pub struct TurnCancel {}

    pub struct TurnEnd {
        pub turn: u32,
        pub outcome: Outcome,
        /// What went wrong and what to do next.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
        /// Absent where the process died.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub totals: Option<TurnTotals>,
    }

    /// A turn's steps, added up.
    #[derive(Copy, Default)]
    #[serde(default)]
    pub struct TurnTotals {
        /// Without attempts that were made again.
        pub steps: u32,
        /// Milliseconds of model wait, thinking, response and tools.
        pub buckets: [u64; 4],
        /// US dollars; absent where a price is unknown.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cost: Option<f64>,
    }

    /// How a turn or a step ended.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Outcome {
        Completed,
        Cancelled,
        /// `--max-steps` was reached.
        MaxSteps,
        /// The process died. Written on resume.
        Interrupted,
        #[serde(other)]
        Failed,
    }

    /// A model request begins. Steps count from 1 within a turn; each attempt has its own start.
    pub struct StepStart {
        pub turn: u32,
        pub step: u32,
        /// `provider/id`.
        pub model: String,
    }

    /// The request and the tools that it called are done.
    pub struct StepEnd {
        pub turn: u32,
        pub step: u32,
        pub outcome: Outcome,
    }

    /// A request failed and will be made again. If a step is open, this discards it and its
    /// output, and it gets no `step/end`.
    pub struct LlmRetry {
        /// The coming retry, from 1 to `max`.
        pub attempt: u32,
        pub max: u32,
        pub delay_ms: u64,
        /// A few words, such as `rate limited`.
        pub reason: String,
        /// The whole message, in the provider's words.
        pub error: String,
    }

    /// What a request cost whose reply was not kept: it failed, was cancelled, or was a summary
    /// that could not be used.
    pub struct LlmUsage {
        pub usage: Usage,
    }

    /// Compaction begins. `turn` is `null` when the agent was idle.
    pub struct CompactStart {
        pub turn: Option<u32>,
    }

    pub struct CompactEnd {
        pub turn: Option<u32>,
        /// Why nothing changed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
    }

    /// A slash command begins.
    pub struct CommandRun {
        /// Unique within the session.
        pub id: u64,
        /// Without the slash. `!` is the user's shell command.
        pub name: String,
        pub args: String,
        /// The plugin that runs it; absent for the host's own commands.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plugin: Option<String>,
    }

    pub struct CommandDone {
        pub id: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub output: Option<Card>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
    }

    /// The set of commands changed.
    pub struct CommandList {
        pub commands: Vec<CommandSpec>,
    }

    /// A slash command as help and completion show it.
    #[derive(Default)]
    pub struct CommandSpec {
        /// Without the slash.
        pub name: String,
        pub description: String,
        /// How to write the arguments, such as `[what to keep]`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub hint: Option<String>,
        /// A chord that runs it, such as `ctrl+alt+p`. It counts only where it is otherwise unbound.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub key: Option<String>,
        /// It also completes the words of a prompt that begin with this, such as `#`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub sign: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plugin: Option<String>,
    }

    /// The number of background jobs changed.
    pub struct JobCount {
        pub running: u32,
    }

    /// The session began, or stopped, waiting for a plugin.
    pub struct PluginWait {
        pub plugin: String,
        pub waiting: bool,
    }

    /// A plugin's word to other plugins.
    pub struct PluginMessage {
        pub plugin: String,
        pub topic: String,
        pub data: serde_json::Value,
    }

    /// A request as it goes to the provider. There are `wire/*` events only while a plugin asks for them.
    pub struct WireRequest {
        pub body: String,
    }

    /// The start of the provider's response. A refusal comes without its headers.
    pub struct WireResponse {
        pub status: u16,
        pub headers: std::collections::BTreeMap<String, String>,
    }

    /// One event of the provider's stream, as it came.
    pub struct WireEvent {
        pub data: String,
    }

    /// A plugin set a key of its per-session state; `null` removes it.
    pub struct PluginState {
        pub plugin: String,
        pub key: String,
        pub value: Option<String>,
    }

    /// A plugin made a model request of its own.
    pub struct PluginUsage {
        pub plugin: String,
        pub usage: Usage,
    }
}
