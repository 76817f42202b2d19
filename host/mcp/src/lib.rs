//! The MCP client. Each server has one task, which connects, offers the server's tools, resources
//! and prompts to the agent, and takes them back when the connection ends.

mod command;
mod connect;
mod content;
mod elicit;
mod form;
mod instructions;
mod json;
mod link;
mod listener;
mod modes;
mod program;
mod prompts;
mod resources;
mod server;
mod settings;
mod sign_in;
mod tokens;
mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Once};

pub use json::{McpJson, parse_mcp_json, parse_mcp_servers};
use parking_lot::Mutex;
use server::Server;
pub use settings::{McpServer, OAuthSettings, PackFolders};
pub use sign_in::{Browser, SignIn, SignIns};
use tellin_agent::{CancellationToken, Registrar};
use tellin_tools::Toolbox;
use tokio::runtime::Handle;
use tokio::sync::watch;

/// What the servers need of the program around them.
pub struct Options {
    pub toolbox: Toolbox,
    pub sign_ins: SignIns,
    pub browser: Arc<dyn Browser>,
    /// Resolved folders that the user has added to the workspace.
    pub added_folders: Vec<PathBuf>,
}

/// A cheap handle to one host's MCP servers. They end with [`Toolbox::shutdown`].
#[derive(Clone)]
pub struct Mcp(Arc<Roster>);

struct Roster {
    common: Arc<Common>,
    /// A session's events take this lock, so nothing that emits one may hold it.
    servers: Mutex<BTreeMap<String, Arc<Server>>>,
    /// For each server that was taken out, the moment when its name is free.
    leaving: Mutex<BTreeMap<String, CancellationToken>>,
    follows_modes: Once,
}

/// What all of a host's servers share.
struct Common {
    options: Options,
    registrar: Registrar,
    runtime: Handle,
    /// Whether any of the user's sessions may write. `None` until one has opened.
    may_write: watch::Sender<Option<bool>>,
}

impl Mcp {
    /// Registers `/mcp`. Call it within a runtime.
    pub fn new(registrar: &Registrar, options: Options) -> Self {
        let common = Common {
            options,
            registrar: registrar.clone(),
            runtime: Handle::current(),
            may_write: watch::Sender::default(),
        };
        let mcp = Self(Arc::new(Roster {
            common: Arc::new(common),
            servers: Mutex::default(),
            leaving: Mutex::default(),
            follows_modes: Once::new(),
        }));
        registrar.set_commands(vec![Arc::new(mcp.clone())]);
        mcp
    }

    /// Makes these the servers: new ones start in the background, and those that are gone or have
    /// changed are stopped.
    pub fn set(&self, wanted: BTreeMap<String, McpServer>) {
        let Roster { common, servers, leaving, follows_modes } = &*self.0;
        if wanted.values().any(McpServer::is_confined) {
            follows_modes.call_once(|| modes::follow(&self.0));
        }
        common.registrar.set_hooks((!wanted.is_empty()).then(|| Arc::new(self.clone()) as _));
        let is_gone =
            |name: &String, server: &mut Arc<Server>| wanted.get(name) != Some(&server.settings);
        let gone: Vec<_> = servers.lock().extract_if(.., is_gone).collect();
        for (name, server) in gone {
            let ended = server.retire();
            leaving.lock().insert(name, ended);
        }
        let mut servers = servers.lock();
        for (name, settings) in wanted {
            servers.entry(name).or_insert_with_key(|name| {
                let name_is_free = leaving.lock().remove(name);
                Server::start(name.clone(), settings, common, name_is_free)
            });
        }
    }

    /// How many servers are ready for calls.
    pub fn connected(&self) -> usize {
        self.0.list().iter().filter(|server| server.offered().is_some()).count()
    }
}

impl Roster {
    fn list(&self) -> Vec<Arc<Server>> {
        self.servers.lock().values().cloned().collect()
    }
}

/// The name of a pack's server, with which its tools' names begin as they do in Claude Code.
pub fn name_in_pack(pack: &str, server: &str) -> String {
    plain(&format!("plugin_{pack}_{server}"))
}

/// In the letters that providers take.
fn plain(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}
