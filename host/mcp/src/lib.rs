//! The MCP client. Each server has one task, which connects, offers the server's tools and prompts
//! to the agent, and takes them back when the connection ends.

mod connect;
mod content;
mod offers;
mod server;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use server::Server;
pub use settings::{McpJson, McpServer, parse_mcp_json};
use tellin_agent::{Command, CommandContext, CommandResult, Registrar, Session};
use tellin_base::{Result, error};
use tellin_events::{Card, CommandSpec};
use tellin_sandbox::Sandbox;

/// A cheap handle to one host's MCP servers. They end with [`Sandbox::shutdown`].
#[derive(Clone)]
pub struct Mcp {
    registrar: Registrar,
    sandbox: Sandbox,
    servers: Arc<Mutex<BTreeMap<String, Arc<Server>>>>,
}

impl Mcp {
    /// Registers `/mcp` and starts the servers in the background.
    pub fn start(
        registrar: &Registrar,
        sandbox: &Sandbox,
        servers: BTreeMap<String, McpServer>,
    ) -> Self {
        let mcp = Self {
            registrar: registrar.clone(),
            sandbox: sandbox.clone(),
            servers: Arc::default(),
        };
        registrar.set_commands(vec![Arc::new(mcp.clone())]);
        mcp.add(servers);
        mcp
    }

    /// Starts more servers, as once a project is trusted. A name that is taken keeps its server.
    pub fn add(&self, servers: BTreeMap<String, McpServer>) {
        let mut running = self.servers.lock();
        for (name, settings) in servers {
            running
                .entry(name.clone())
                .or_insert_with(|| Server::start(name, settings, &self.sandbox, &self.registrar));
        }
    }

    /// How many servers are ready for calls.
    pub fn connected(&self) -> usize {
        self.servers.lock().values().filter(|server| server.is_ready()).count()
    }

    fn server(&self, name: &str) -> Result<Arc<Server>> {
        let server = self.servers.lock().get(name).cloned();
        server.ok_or_else(|| error!("There is no MCP server \"{name}\". /mcp lists them."))
    }
}

#[async_trait]
impl Command for Mcp {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "mcp".into(),
            description: "Show the MCP servers, or restart one".into(),
            hint: Some("[NAME | restart NAME]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let mut shown: Vec<_> = self.servers.lock().values().cloned().collect();
        if let Some(name) = args.strip_prefix("restart ") {
            shown = vec![self.server(name.trim())?];
            shown[0].restart();
        } else if !args.is_empty() {
            shown = vec![self.server(args)?];
        }
        let mut reports = Vec::new();
        for server in shown {
            context.cancel.run_until_cancelled(server.awaited()).await;
            reports.push(server.report(!args.is_empty()));
        }
        if reports.is_empty() {
            reports.push("There are no MCP servers. Add [mcp.NAME] to config.toml, or a .mcp.json to a trusted project.".into());
        }
        Ok(Some(Card::Text(reports.join("\n"))))
    }

    async fn complete(&self, args: &str, _: &Session) -> Vec<String> {
        let servers = self.servers.lock();
        let all =
            servers.keys().cloned().chain(servers.keys().map(|name| format!("restart {name}")));
        all.filter(|candidate| candidate.starts_with(args)).collect()
    }
}
