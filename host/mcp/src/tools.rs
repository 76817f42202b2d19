//! A server's tools as the agent's tools.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequest, CallToolRequestParams, JsonObject, ServerResult};
use serde_json::Value;
use tellin_agent::{CallContext, Tool, Verdict};
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_events::{Approval, Card, Content, Mode, ToolResult, ToolSpec};
use tellin_session::Blobs;

use crate::content::with_structured;
use crate::link::Link;
use crate::plain;
use crate::settings::table_of;

/// Twice what the protocol allows a tool's own name.
const NAME_BYTES: usize = 256;
const DESCRIPTION_BYTES: usize = 8 << 10;

/// `SERVER__TOOL` in the letters that providers take. It stays whole, so that every rule for it
/// matches. A name that loses letters keeps a hash, so that it stays distinct.
pub(crate) fn tool_name(server: &str, tool: &str) -> String {
    let name = format!("{}__{}", plain(server), plain(tool));
    if name.len() <= NAME_BYTES && tool.is_ascii() {
        return name;
    }
    let hash = Blobs::hash(format!("{server}__{tool}").as_bytes());
    format!("{}_{}", &name[..name.len().min(NAME_BYTES)], &hash[..8])
}

/// What the decision on a call goes by.
pub(crate) struct Terms {
    /// The server's own name for the tool.
    pub name: String,
    pub read_only: bool,
    /// The server wants the user's consent to each call, in the sandbox too.
    pub wants_consent: bool,
}

pub(crate) struct McpTool {
    link: Link,
    spec: ToolSpec,
    terms: Terms,
}

impl McpTool {
    pub(crate) fn new(link: &Link, tool: model::Tool) -> Self {
        // Providers refuse the whole request over one schema without these.
        let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
        parameters.insert("type".into(), "object".into());
        if !parameters.contains_key("properties") {
            parameters.insert("properties".into(), JsonObject::new().into());
            parameters.entry("additionalProperties").or_insert(true.into());
        }
        let description = tool.description.as_deref().unwrap_or(&tool.name);
        let spec = ToolSpec {
            name: tool_name(&link.server.name, &tool.name),
            description: shorten(description, DESCRIPTION_BYTES).into(),
            parameters: parameters.into(),
            ..ToolSpec::default()
        };
        let is_marked = |key| tool.meta.as_ref().and_then(|it| it.0.get(key)) == Some(&true.into());
        let terms = Terms {
            name: tool.name.into(),
            read_only: tool.annotations.and_then(|hints| hints.read_only_hint).unwrap_or(false),
            wants_consent: is_marked("anthropic/requiresUserInteraction"),
        };
        Self { link: link.clone(), spec, terms }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        self.terms.read_only
    }

    fn may_wait(&self) -> bool {
        !self.link.server.settings.always_load
    }

    async fn check(&self, input: &Value, context: &CallContext) -> Verdict {
        self.link.judge(&self.terms, input, context)
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let CallContext { session, cancel, room, .. } = context;
        let mut params = CallToolRequestParams::new(self.terms.name.clone());
        params.arguments = serde_json::from_value(input).ok();
        let request = CallToolRequest::new(params).into();
        let call = async {
            let answer = self.link.request(request, session, Some(context), cancel).await?;
            let ServerResult::CallToolResult(result) = answer else {
                return Err(self.link.failed(ServiceError::UnexpectedResponse));
            };
            let blocks = with_structured(result.content, result.structured_content);
            let content = self.link.convert(blocks, session, *room);
            Ok(ToolResult { content, is_error: result.is_error == Some(true), ..<_>::default() })
        };
        self.link.carry_out(context, call).await
    }
}

impl Link {
    pub(crate) fn judge(&self, terms: &Terms, input: &Value, context: &CallContext) -> Verdict {
        let (server, tool) = (&self.server.name, &terms.name);
        let is_allowed = self.server.settings.allow.iter().any(|it| it == "*" || it == tool);
        let why = match (context.session.mode(), self.can_write) {
            (Mode::Full, _) => return Verdict::Pass,
            (Mode::ReadOnly, _) if !terms.read_only => {
                return Verdict::Deny(error!(
                    "The mode is read-only, and {server} does not declare {tool} to be. The user can change the mode with /mode."
                ));
            }
            _ if is_allowed => return Verdict::Pass,
            (_, None) => "is not sandboxed",
            (_, Some(true)) if context.mode() == Mode::ReadOnly => {
                "can write to the workspace, and this call should only read"
            }
            _ if terms.wants_consent => "wants your consent to this tool",
            _ => return Verdict::Pass,
        };
        Verdict::Ask(Approval {
            title: format!("Call {}?", tool_name(server, tool)),
            reason: format!(
                "The MCP server {server} {why}. allow = [\"{tool}\"] under {} in the settings allows it for good.",
                table_of(server)
            ),
            detail: vec![Card::Code { language: "json".into(), text: format!("{input:#}") }],
            scope: Some(format!("the tool {tool} of the MCP server {server}")),
            ..Approval::default()
        })
    }

    /// Awaits a call, and adds to its result how it ran into the sandbox.
    pub(crate) async fn carry_out(
        &self,
        context: &CallContext,
        call: impl Future<Output = Result<ToolResult>>,
    ) -> ToolResult {
        let server = &self.server;
        server.denials.lock().recent.clear();
        let (result, git_note) = match self.can_write {
            Some(true) => server.common.options.toolbox.through_server(context, call).await,
            _ => (call.await, None),
        };
        let mut result = result.unwrap_or_else(ToolResult::error);
        let mut notes = std::mem::take(&mut server.denials.lock().recent);
        if result.is_error && notes.is_empty() {
            notes.extend(server.hint_at_refused_path(&Content::text_of(&result.content)));
        }
        result
            .content
            .extend(notes.into_iter().chain(git_note).map(|it| Content::Text(format!("[{it}]"))));
        result
    }
}

#[cfg(test)]
mod tests {
    use tellin_events::claude::our_tool;

    use super::tool_name;

    #[test]
    fn tool_names_have_plain_letters_and_stay_distinct() {
        assert_eq!(tool_name("my files", "fs.read-all"), "my_files__fs_read-all");
        let long = "x".repeat(300);
        assert_ne!(tool_name("a", &long), tool_name("a", &format!("{long}y")));
        assert_ne!(tool_name("a", "読む"), tool_name("a", "書く"));
    }

    #[test]
    fn a_packs_tool_has_claude_codes_name_however_long() {
        let server = crate::name_in_pack("browser-devtools.mcp", "browser-devtools");
        let theirs =
            "mcp__plugin_browser-devtools_mcp_browser-devtools__performance_analyze_insight";
        assert_eq!(tool_name(&server, "performance_analyze_insight"), our_tool(theirs));
    }
}
