//! A server's tools as the agent's tools, and its prompts as commands.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rmcp::model::{
    self, CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam,
    GetPromptRequestParams, JsonObject, Role, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;
use tellin_agent::{CallContext, Command, CommandContext, CommandResult, Tool, Verdict};
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_events::{
    Approval, Card, CommandSpec, Content, Delivery, Mode, ToolResult, ToolSpec, UserMessage,
};
use tellin_session::Blobs;
use tokio::time::timeout;

use crate::connect::describe;
use crate::content::convert;
use crate::server::Server;

/// The longest tool name that every provider takes.
const NAME_BYTES: usize = 64;
const DESCRIPTION_BYTES: usize = 8 << 10;

fn plain(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

/// `SERVER__TOOL` in the letters that providers take. A name that had to be cut keeps a hash, so
/// that it stays distinct.
fn tool_name(server: &str, tool: &str) -> String {
    let (whole, name) =
        (format!("{server}__{tool}"), format!("{}__{}", plain(server), plain(tool)));
    if name.len() <= NAME_BYTES && tool.is_ascii() {
        return name;
    }
    format!("{}_{}", &name[..name.len().min(NAME_BYTES - 9)], &Blobs::hash(whole.as_bytes())[..8])
}

pub(crate) struct McpTool {
    server: Arc<Server>,
    peer: Peer<RoleClient>,
    /// The server's own name for it.
    name: String,
    spec: ToolSpec,
    read_only: bool,
}

impl McpTool {
    pub(crate) fn new(server: &Arc<Server>, peer: &Peer<RoleClient>, tool: model::Tool) -> Self {
        // Providers refuse the whole request over one schema without these.
        let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
        parameters.insert("type".into(), "object".into());
        if !parameters.contains_key("properties") {
            parameters.insert("properties".into(), JsonObject::new().into());
            parameters.entry("additionalProperties").or_insert(true.into());
        }
        let spec = ToolSpec {
            name: tool_name(&server.name, &tool.name),
            description: shorten(
                tool.description.as_deref().unwrap_or(&tool.name),
                DESCRIPTION_BYTES,
            )
            .into(),
            parameters: parameters.into(),
            ..ToolSpec::default()
        };
        let read_only = tool.annotations.and_then(|hints| hints.read_only_hint).unwrap_or(false);
        Self { server: server.clone(), peer: peer.clone(), name: tool.name.into(), spec, read_only }
    }

    async fn call(
        &self,
        input: Value,
        context: &CallContext,
    ) -> Result<CallToolResult, ServiceError> {
        let mut params = CallToolRequestParams::new(self.name.clone());
        params.arguments = serde_json::from_value(input).ok();
        let request = CallToolRequest::new(params).into();
        let call =
            self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        self.server.calls.lock().push((call.progress_token.clone(), context.clone()));
        let mut open = OpenCall { tool: self, context, unanswered: Some(call.id.clone()) };
        let answer = call.await_response().await;
        open.unanswered = None;
        match answer? {
            ServerResult::CallToolResult(result) => Ok(result),
            _ => Err(ServiceError::UnexpectedResponse),
        }
    }
}

/// Tells the server when a call is given up.
struct OpenCall<'a> {
    tool: &'a McpTool,
    context: &'a CallContext,
    unanswered: Option<model::RequestId>,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.tool.server.calls.lock().retain(|(_, call)| call.id != self.context.id);
        if let Some(id) = self.unanswered.take() {
            let (peer, cancelled) =
                (self.tool.peer.clone(), CancelledNotificationParam::new(Some(id), None));
            tokio::spawn(async move {
                timeout(Duration::from_secs(5), peer.notify_cancelled(cancelled)).await
            });
        }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        self.read_only
    }

    async fn check(&self, input: &Value, context: &CallContext) -> Verdict {
        let (server, tool) = (&self.server.name, &self.name);
        let is_allowed =
            self.server.settings.allow.iter().any(|allowed| allowed == "*" || allowed == tool);
        match context.session.mode() {
            Mode::Full => Verdict::Pass,
            Mode::ReadOnly if !self.read_only => Verdict::Deny(error!(
                "The mode is read-only, and {server} does not declare {tool} to be. The user can change the mode with /mode."
            )),
            _ if is_allowed => Verdict::Pass,
            _ => Verdict::Ask(Approval {
                title: format!("Call {}?", self.spec.name),
                reason: format!(
                    "The MCP server {server} is not sandboxed. allow = [\"{tool}\"] under [mcp.{server}] in the settings allows it for good."
                ),
                detail: vec![Card::Code { language: "json".into(), text: format!("{input:#}") }],
                scope: Some(format!("the tool {tool} of the MCP server {server}")),
                ..Approval::default()
            }),
        }
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let result = match self.server.ask(&context.cancel, self.call(input, context)).await {
            Ok(result) => result,
            Err(failure) => return ToolResult::error(failure),
        };
        let mut blocks = result.content;
        if let Some(structured) = result.structured_content.filter(|_| blocks.is_empty()) {
            blocks.push(model::ContentBlock::text(structured.to_string()));
        }
        let content = convert(blocks, &self.server.sandbox, context.session.blobs(), context.room);
        ToolResult { content, is_error: result.is_error.unwrap_or(false), ..ToolResult::default() }
    }
}

impl Server {
    /// Waits for an answer until the user cancels or the time is up.
    async fn ask<T>(
        &self,
        cancel: &tellin_agent::CancellationToken,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T> {
        let name = &self.name;
        match cancel.run_until_cancelled(timeout(self.time_limit(), request)).await {
            Some(Ok(Ok(answer))) => Ok(answer),
            Some(Ok(Err(ServiceError::McpError(error)))) => Err(error!(
                "The MCP server {name} answered with an error: {}",
                shorten(&error.message, 4000)
            )),
            Some(Ok(Err(error))) => {
                Err(error!("The MCP server {name} failed: {}. See /mcp.", describe(&error)))
            }
            Some(Err(_)) => Err(error!(
                "The MCP server {name} did not answer within {} s. Its timeout setting allows more.",
                self.settings.timeout
            )),
            None => Err(error!("The user cancelled.")),
        }
    }
}

pub(crate) struct McpPrompt {
    server: Arc<Server>,
    peer: Peer<RoleClient>,
    prompt: model::Prompt,
}

impl McpPrompt {
    pub(crate) fn new(
        server: &Arc<Server>,
        peer: &Peer<RoleClient>,
        prompt: model::Prompt,
    ) -> Self {
        Self { server: server.clone(), peer: peer.clone(), prompt }
    }

    fn parameters(&self) -> &[model::PromptArgument] {
        self.prompt.arguments.as_deref().unwrap_or_default()
    }

    /// Words fill the parameters in order, and the last parameter takes the rest.
    fn arguments(&self, args: &str) -> Result<JsonObject> {
        let words = match self.parameters() {
            [_] if !args.is_empty() && !args.starts_with(['"', '\'']) => vec![args.to_owned()],
            _ => shlex::split(args)
                .unwrap_or_else(|| args.split_whitespace().map(String::from).collect()),
        };
        let mut arguments = JsonObject::new();
        for (index, parameter) in self.parameters().iter().enumerate() {
            let end = if index + 1 == self.parameters().len() { words.len() } else { index + 1 };
            match words.get(index..end).filter(|words| !words.is_empty()) {
                Some(words) => {
                    drop(arguments.insert(parameter.name.clone(), words.join(" ").into()))
                }
                None if parameter.required == Some(true) => {
                    let CommandSpec { name, hint, .. } = self.spec();
                    return Err(error!(
                        "{} is missing. Use /{name} {}.",
                        parameter.name,
                        hint.unwrap_or_default()
                    ));
                }
                None => {}
            }
        }
        Ok(arguments)
    }
}

#[async_trait]
impl Command for McpPrompt {
    fn spec(&self) -> CommandSpec {
        let hints = self.parameters().iter().map(|parameter| match parameter.required {
            Some(true) => format!("<{}>", parameter.name),
            _ => format!("[{}]", parameter.name),
        });
        let typable =
            |name: &str| name.replace(|letter: char| letter.is_whitespace() || letter == '/', "-");
        let description = self.prompt.description.as_deref().and_then(|text| text.lines().next());
        CommandSpec {
            name: format!("{}:{}", typable(&self.server.name), typable(&self.prompt.name)),
            description: shorten(description.unwrap_or("An MCP prompt"), 200).into(),
            hint: hints.reduce(|hint, next| hint + " " + &next),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let mut params = GetPromptRequestParams::new(&self.prompt.name);
        params.arguments = Some(self.arguments(args)?);
        let prompt = self.server.ask(&context.cancel, self.peer.get_prompt(params)).await?;
        if prompt.messages.is_empty() {
            return Err(error!("The MCP server {} gave an empty prompt.", self.server.name));
        }
        // The history holds only what the model really said, so an example reply is quoted.
        let blocks = prompt.messages.into_iter().flat_map(|message| {
            let label = (message.role == Role::Assistant)
                .then(|| model::ContentBlock::text("[Example reply]"));
            label.into_iter().chain([message.content])
        });
        let mut content =
            convert(blocks.collect(), &self.server.sandbox, context.session.blobs(), usize::MAX);
        if self.parameters().is_empty() && !args.is_empty() {
            content.push(Content::Text(args.into()));
        }
        let display = Some(format!("/{} {args}", self.spec().name).trim_end().to_owned());
        context
            .send(UserMessage { content, display, ..UserMessage::default() }, Delivery::Steer)?;
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::tool_name;

    #[test]
    fn tool_names_fit_every_provider_and_stay_distinct() {
        assert_eq!(tool_name("my files", "fs.read-all"), "my_files__fs_read-all");
        let long = "x".repeat(80);
        assert_eq!(tool_name("a", &long).len(), 64);
        assert_ne!(tool_name("a", &long), tool_name("a", &format!("{long}y")));
        assert_ne!(tool_name("a", "読む"), tool_name("a", "書く"));
    }
}
