//! A server's resources. They are one more of its tools, so limits, rules and approvals cover them.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{ContentBlock, ReadResourceRequest, ReadResourceRequestParams, ServerResult};
use serde_json::{Value, json};
use tellin_agent::{CallContext, CancellationToken, Session, Tool, Verdict};
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_events::{ToolResult, ToolSpec};

use crate::link::Link;
use crate::server::{MAX_PAGES, Server};
use crate::tools::{Terms, tool_name};

pub(crate) struct ReadResource {
    link: Link,
    spec: ToolSpec,
    terms: Terms,
}

impl ReadResource {
    /// Its name gives way to those of the server's own `tools`.
    pub(crate) fn beside(tools: &[Arc<dyn Tool>], link: &Link) -> Self {
        let server = &link.server.name;
        let mut name = "read_resource".to_owned();
        while tools.iter().any(|tool| tool.spec().name == tool_name(server, &name)) {
            name.insert_str(0, "mcp_");
        }
        let spec = ToolSpec {
            name: tool_name(server, &name),
            description: format!(
                "Reads a resource of the MCP server {server}. Without a uri, lists its resources and their URI templates."
            ),
            parameters: json!({ "type": "object", "properties": { "uri": { "type": "string" } } }),
            subject: vec!["uri".into()],
            ..ToolSpec::default()
        };
        Self {
            link: link.clone(),
            spec,
            terms: Terms { name, read_only: true, wants_consent: false },
        }
    }
}

fn uri(input: &Value) -> Option<&str> {
    input["uri"].as_str().filter(|uri| !uri.trim().is_empty())
}

#[async_trait]
impl Tool for ReadResource {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        true
    }

    fn may_wait(&self) -> bool {
        !self.link.server.settings.always_load
    }

    /// A listing sends the server nothing of the model's.
    async fn check(&self, input: &Value, context: &CallContext) -> Verdict {
        uri(input).map_or(Verdict::Pass, |_| self.link.judge(&self.terms, input, context))
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let CallContext { session, cancel, room, .. } = context;
        let call = async {
            let blocks = match uri(&input) {
                Some(uri) => self.link.read_resource(uri, session, cancel).await?,
                None => vec![ContentBlock::text(self.link.list_resources(cancel).await?)],
            };
            Ok(ToolResult { content: self.link.convert(blocks, session, *room), ..<_>::default() })
        };
        self.link.carry_out(context, call).await
    }
}

impl Server {
    pub(crate) fn with_resources(&self) -> Result<Link> {
        let name = &self.name;
        let offered = self.offered();
        let link =
            &offered.as_ref().ok_or_else(|| error!("{name} is not ready."; "See /mcp."))?.link;
        let has_some = link.peer.peer_info().is_some_and(|it| it.capabilities.resources.is_some());
        has_some.then(|| link.clone()).ok_or_else(|| error!("{name} has no resources."))
    }
}

impl Link {
    pub(crate) async fn list_resources(&self, cancel: &CancellationToken) -> Result<String> {
        let listing = async {
            let resources = self.peer.list_all_resources_with_max_pages(MAX_PAGES).await?.items;
            let mut lines: Vec<_> =
                resources.iter().map(|it| entry(&it.uri, &it.name, &it.description)).collect();
            let templates =
                match self.peer.list_all_resource_templates_with_max_pages(MAX_PAGES).await {
                    // Many servers with resources do not know this request.
                    Err(ServiceError::McpError(_)) => Vec::new(),
                    listed => listed?.items,
                };
            lines.extend((!templates.is_empty()).then(|| "Templates:".into()));
            lines.extend(
                templates.iter().map(|it| entry(&it.uri_template, &it.name, &it.description)),
            );
            Ok(lines.join("\n"))
        };
        let list = self.in_time(cancel, listing).await?;
        Ok(if list.is_empty() { "It lists no resources.".into() } else { list })
    }

    pub(crate) async fn read_resource(
        &self,
        uri: &str,
        session: &Session,
        cancel: &CancellationToken,
    ) -> Result<Vec<ContentBlock>> {
        let request = ReadResourceRequest::new(ReadResourceRequestParams::new(uri)).into();
        match self.request(request, session, None, cancel).await? {
            ServerResult::ReadResourceResult(read) => {
                Ok(read.contents.into_iter().map(ContentBlock::resource).collect())
            }
            _ => Err(self.failed(ServiceError::UnexpectedResponse)),
        }
    }
}

/// One line for a resource, a template or a link.
pub(crate) fn entry(uri: &str, name: &str, description: &Option<String>) -> String {
    match description.as_deref().and_then(|text| text.lines().next()) {
        Some(description) => format!("{name}: {uri} ({})", shorten(description, 200)),
        None => format!("{name}: {uri}"),
    }
}
