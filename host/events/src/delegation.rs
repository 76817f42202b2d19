//! Work that a plugin hands on: calls of tools, and child agents. The model sees none of it.

use crate::{Event, Outcome, ToolCall, ToolResult, Usage, is_default};

data! {
    /// A plugin calls a tool. The call is validated, guarded and approved as the model's are.
    pub struct InnerCall {
        pub plugin: String,
        /// The call of the plugin's own tool, if one is running.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub within: Option<String>,
        pub call: ToolCall,
    }

    /// The one result of an `inner/call`. Long text is cut here, but not for the plugin.
    pub struct InnerResult {
        pub result: ToolResult,
    }

    /// A child agent begins. Its log is `ID.jsonl` among this session's blobs.
    #[derive(Default)]
    pub struct ChildStart {
        pub id: String,
        pub plugin: String,
        /// The tool call that started it, if one did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub within: Option<String>,
        /// What the user is shown, such as `explorer`.
        pub name: String,
        /// The start of its prompt.
        pub task: String,
        /// `provider/id`.
        pub model: String,
        /// It may outlast the call and the turn.
        #[serde(default, skip_serializing_if = "is_default")]
        pub background: bool,
    }

    pub struct ChildEnd {
        pub id: String,
        pub outcome: Outcome,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
        pub steps: u32,
        /// Already in this session's totals, as `plugin/usage`.
        pub usage: Usage,
    }

    /// Something happened in a running child. Of its deltas one a second comes, without its text.
    pub struct ChildEvent {
        pub id: String,
        #[cfg_attr(feature = "schema", schemars(with = "serde_json::Value"))]
        pub event: Event,
    }

    /// The user is to be shown a child's transcript.
    pub struct ChildShow {
        pub id: String,
    }
}
