//! Events that make up the conversation: what the user, the model and the tools said.

use std::sync::Arc;

use serde_json::Value;

use crate::{Card, Content, ToolKind, ToolSpec, Usage, is_default};

data! {
    /// The system prompt and tools of every request from here on. Logged when they change.
    #[derive(Default)]
    pub struct RequestPrefix {
        pub system: String,
        pub tools: Vec<ToolSpec>,
    }

    /// A prompt was accepted. It waits until a `user/message` or `user/withdrawn` names it.
    pub struct UserQueued {
        /// Unique within the session.
        pub id: u64,
        pub delivery: Delivery,
        pub message: UserMessage,
    }

    /// When a prompt reaches the model.
    #[derive(Copy, Default, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Delivery {
        /// With the next step, starting a turn if none runs.
        #[default]
        Steer,
        /// In a turn of its own, after the running one.
        FollowUp,
        /// With the next request, without causing one.
        #[serde(other)]
        Context,
    }

    /// Prompts will not reach the model: they were taken back, a plugin handled them, or there was no room.
    pub struct UserWithdrawn {
        pub ids: Vec<u64>,
    }

    /// A message joined the model's history, in the user's role.
    #[derive(Default)]
    pub struct UserMessage {
        /// Exactly what the model sees.
        pub content: Vec<Content>,
        /// What the transcript shows, where that differs: the line as it was typed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub display: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub source: Source,
        /// The `user/queued` that this delivers.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub queued: Option<u64>,
    }

    /// Who wrote a `user/message`.
    #[derive(Default, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Source {
        #[default]
        User,
        /// The output of the user's `!command`.
        Shell,
        /// The named plugin.
        Plugin(String),
        /// The instruction file at this path. It survives compaction verbatim.
        Instructions(String),
        /// tellin itself, telling the model of something such as an undo.
        Host,
        /// A case that a later release added.
        #[serde(untagged)]
        #[cfg_attr(feature = "schema", schemars(skip))]
        Other(Value),
    }

    /// The model's stream moved on. Without `delta` it is a block start, and only those are logged.
    pub struct AssistantChunk {
        pub kind: ChunkKind,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub delta: Option<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ChunkKind {
        Reasoning,
        Text,
        #[serde(other)]
        ToolCall,
    }

    /// The model's whole reply. It replaces the deltas that came before it.
    #[derive(Default)]
    pub struct AssistantMessage {
        /// `provider/id`. Reasoning and opaque data are only ever sent back to this model.
        pub model: String,
        pub blocks: Vec<Block>,
        pub stop: Stop,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<Usage>,
    }

    /// A part of a reply. `opaque` is what the provider wants back: signatures, encrypted items.
    #[serde(rename_all = "snake_case")]
    pub enum Block {
        Reasoning {
            text: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            opaque: Option<Value>,
        },
        Text {
            text: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            opaque: Option<Value>,
        },
        ToolCall {
            id: String,
            name: String,
            /// The JSON text as the model wrote it, which may be malformed.
            arguments: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            opaque: Option<Value>,
        },
        /// A case that a later release added.
        #[serde(untagged)]
        #[cfg_attr(feature = "schema", schemars(skip))]
        Other(Value),
    }

    /// Why a reply ended.
    #[derive(Copy, Default, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Stop {
        #[default]
        Done,
        /// The output limit cut it off. Its tool calls are never run.
        Length,
        /// The model or the provider's filter declined.
        Refusal,
        /// The user cancelled. The model is shown the text so far.
        Cancelled,
        /// The stream broke for good. The transcript keeps the text; the model never sees it.
        #[serde(other)]
        Failed,
    }

    /// A tool call is about to be guarded, approved and run, if it is valid.
    #[derive(Default)]
    pub struct ToolCall {
        pub id: String,
        pub name: String,
        /// The parsed arguments, or their text where they are not JSON.
        pub input: Value,
        /// As in the tool's spec.
        #[serde(default, skip_serializing_if = "is_default")]
        pub kind: ToolKind,
        /// The parameter that says what the call is about, then any that says where.
        #[serde(default, skip_serializing_if = "is_default")]
        pub subject: Vec<String>,
        /// The plugins that changed `input`, which is what runs. The reply has what the model wrote.
        #[serde(default, skip_serializing_if = "is_default")]
        pub changed_by: Vec<String>,
    }

    /// More output from a running call, for its card.
    pub struct ToolOutput {
        pub id: String,
        pub text: String,
        /// A result transform has yet to see it, so only the user's screen may: it is neither
        /// printed nor given to a plugin.
        #[serde(skip)]
        pub screen_only: bool,
    }

    /// The one result of a call.
    #[derive(Default)]
    pub struct ToolResult {
        pub id: String,
        pub content: Vec<Content>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_error: bool,
        /// Drawn in place of `content`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub card: Option<Card>,
        /// A few words to show beside the call, such as `exit 101`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub status: Option<String>,
        /// It ran a command with no sandbox.
        #[serde(default, skip_serializing_if = "is_default")]
        pub unconfined: bool,
    }

    /// The model's history was shortened. The transcript never is.
    #[derive(Default)]
    pub struct CompactSummary {
        /// Stands in for the messages before `keep_from`. Absent when output was only pruned.
        pub summary: Option<String>,
        /// The `seq` from which messages stay verbatim.
        pub keep_from: u64,
        /// Earlier messages that stay verbatim too: instructions and the current request.
        #[serde(default, skip_serializing_if = "is_default")]
        pub keep: Vec<u64>,
        /// Long tool results before this `seq` are cut down to their ends.
        #[serde(default, skip_serializing_if = "is_default")]
        pub prune_before: u64,
        /// The bytes that each of those keeps, if not 400.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub prune_to: Option<u64>,
        /// Estimates of the context's size.
        pub tokens_before: u64,
        pub tokens_after: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<Usage>,
    }

    /// A plugin replaced old results in the model's history. The transcript keeps them.
    pub struct ContextRewrite {
        pub plugin: String,
        pub results: Vec<RewrittenResult>,
    }

    pub struct RewrittenResult {
        /// Of the `tool/result`.
        pub seq: u64,
        /// Of its call.
        pub id: String,
        /// All that the model sees of it from here on.
        pub text: String,
    }

    /// The `read` call `id` showed the byte `ranges` of a file's text, which has `size` bytes.
    pub struct FileRead {
        pub id: String,
        pub path: String,
        /// Of the whole file, as in `file/change`. No blob is kept.
        pub hash: String,
        pub ranges: Vec<[u64; 2]>,
        pub size: u64,
    }

    /// A file tool is about to change a file. `null` means no file. Where it replaces one that
    /// is not `covered` by a checkpoint, the hashes name blobs.
    pub struct FileChange {
        pub path: String,
        pub before: Option<String>,
        pub after: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub covered: bool,
        /// A child agent makes the change, so this session's model has not seen it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub by_child: bool,
    }

    /// The `file/change` events with these `seq`s were undone.
    pub struct FileRestore {
        pub changes: Vec<u64>,
    }
}

/// An entry of the model's history.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(Arc<UserMessage>),
    Assistant(Arc<AssistantMessage>),
    Tool(Arc<ToolResult>),
}

impl UserMessage {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Content::Text(text.into())], ..Self::default() }
    }

    /// The text to show a person.
    pub fn shown(&self) -> String {
        self.display.clone().unwrap_or_else(|| Content::text_of(&self.content))
    }
}

impl AssistantMessage {
    /// The answer, without reasoning or calls.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Each call's id, name and argument text, in order.
    pub fn calls(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolCall { id, name, arguments, .. } => Some((&**id, &**name, &**arguments)),
            _ => None,
        })
    }
}

impl ToolCall {
    /// The text of each parameter in `subject` that the call gives, in that order. Nothing, unless
    /// it gives the first.
    pub fn subject(&self) -> Vec<&str> {
        let text = |name: &String| self.input.get(name)?.as_str().filter(|text| !text.is_empty());
        match self.subject.first().and_then(text) {
            Some(_) => self.subject.iter().filter_map(text).collect(),
            None => Vec::new(),
        }
    }
}

impl ContextRewrite {
    /// The transcript's line.
    pub fn summary(&self) -> String {
        let count = self.results.len();
        let noun = if count == 1 { "result" } else { "results" };
        format!("… the plugin {} replaced {count} old {noun} in the model's context …", self.plugin)
    }
}

/// The constructors leave `id` empty: the agent fills it in.
impl ToolResult {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Content::Text(text.into())], ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}
