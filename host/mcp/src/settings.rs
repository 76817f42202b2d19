//! How an MCP server is described: `[mcp.NAME]` in the settings.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use tellin_base::{Result, error};
use tellin_sandbox::Sandbox;

/// An MCP server: a `command` to start, or a `url` to reach. In these, and in `args`, `env` and
/// `headers`, `${NAME}` and `${NAME:-default}` stand for environment variables.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// The program of a server that speaks on standard input and output.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Variables to add to the program's environment.
    pub env: BTreeMap<String, String>,
    /// The program's folder, if not the workspace.
    pub cwd: Option<String>,
    /// Run the program in the sandbox, where its tools need not ask. A pack's always runs there.
    pub sandbox: bool,
    /// Hosts that it may reach from the sandbox, besides those of commands.
    #[serde(deserialize_with = "tellin_sandbox::checked_hosts")]
    pub hosts: Vec<String>,
    /// Folders that it may write to from the sandbox, besides those of commands.
    pub writable: Vec<PathBuf>,
    /// The address of a streamable HTTP server.
    pub url: Option<String>,
    /// Headers for each HTTP request, such as `Authorization`.
    pub headers: BTreeMap<String, String>,
    pub oauth: OAuthSettings,
    /// The folders that the server is told to work in, if not the workspace.
    pub roots: Option<Vec<PathBuf>>,
    /// Tools that run without asking, by the server's own names, or `["*"]` for all.
    pub allow: Vec<String>,
    /// Keep its tools in every request, however many there are.
    pub always_load: bool,
    /// Seconds that starting, or one call, may take.
    pub timeout: u32,
    /// Start this server.
    pub enabled: bool,
    #[serde(skip)]
    pub pack: Option<PackFolders>,
}

/// For a sign-in to a server that needs more than its address.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthSettings {
    /// A client that you have registered, where the server does not register one by itself.
    pub client_id: Option<String>,
    /// That client's secret, if it has one. Write `${NAME}` for a variable.
    pub client_secret: Option<String>,
    /// Ends the sign-in at `http://localhost:PORT/callback`, where a client is registered so.
    pub callback_port: Option<u16>,
    /// The scopes to ask for, if not those that the server names.
    pub scopes: Vec<String>,
}

/// Of the installed pack that brings a server.
#[derive(Clone, Debug, PartialEq)]
pub struct PackFolders {
    pub root: PathBuf,
    pub data: PathBuf,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            sandbox: false,
            hosts: Vec::new(),
            writable: Vec::new(),
            url: None,
            headers: BTreeMap::new(),
            oauth: OAuthSettings::default(),
            roots: None,
            allow: Vec::new(),
            always_load: false,
            timeout: 120,
            enabled: true,
            pack: None,
        }
    }
}

pub(crate) enum Address<'a> {
    Command(&'a str),
    Url(&'a str),
}

impl McpServer {
    /// Whether this only says how to treat a server that a `.mcp.json` or a pack defines.
    pub fn is_only_a_decision(&self) -> bool {
        let defines = self.command.is_some() || self.url.is_some();
        !defines && self.args.is_empty() && self.cwd.is_none() && *self != Self::default()
    }

    /// Takes on what the settings say under this server's name. Those of a whole server keep their
    /// variables, headers and client to themselves.
    pub fn apply(&mut self, decided: &Self) {
        self.allow.clone_from(&decided.allow);
        self.enabled &= decided.enabled;
        self.sandbox |= decided.sandbox;
        self.hosts.clone_from(&decided.hosts);
        self.writable.clone_from(&decided.writable);
        if !decided.is_only_a_decision() {
            return;
        }
        self.env.extend(decided.env.clone());
        let is_replaced =
            |name: &str| decided.headers.keys().any(|new| new.eq_ignore_ascii_case(name));
        self.headers.retain(|name, _| !is_replaced(name));
        self.headers.extend(decided.headers.clone());
        self.roots.clone_from(&decided.roots);
        self.always_load |= decided.always_load;
        if decided.oauth != OAuthSettings::default() {
            self.oauth = decided.oauth.clone();
        }
        if decided.timeout != Self::default().timeout {
            self.timeout = decided.timeout;
        }
    }

    pub fn is_confined(&self) -> bool {
        self.command.is_some() && (self.sandbox || self.pack.is_some())
    }

    /// Fails too where the user would take a server for confined that is not.
    pub(crate) fn address(&self) -> Result<Address<'_>, &'static str> {
        let expects_sandbox = self.sandbox || !self.hosts.is_empty() || !self.writable.is_empty();
        match (&self.command, &self.url) {
            (Some(_), None) if expects_sandbox && !self.is_confined() => {
                Err("hosts and writable hold only in the sandbox. Add sandbox = true")
            }
            (None, Some(_)) if expects_sandbox => {
                Err("a server at a url cannot be sandboxed. Remove sandbox, hosts and writable")
            }
            (Some(command), None) => Ok(Address::Command(command.trim())),
            (None, Some(url)) => Ok(Address::Url(url.trim())),
            _ => Err("give it either a command or a url"),
        }
    }

    /// The variables that Claude Code gives a server.
    pub(crate) fn places(&self, sandbox: &Sandbox) -> Vec<(String, String)> {
        let mut places = vec![("CLAUDE_PROJECT_DIR", &sandbox.policy().workspace)];
        if let Some(PackFolders { root, data }) = &self.pack {
            places.extend([("CLAUDE_PLUGIN_ROOT", root), ("CLAUDE_PLUGIN_DATA", data)]);
        }
        places.into_iter().map(|(name, path)| (name.into(), path.display().to_string())).collect()
    }

    pub(crate) fn expand(&self, text: &str, sandbox: &Sandbox) -> Result<String> {
        tellin_base::variables::expand(text, |name| {
            let place = self.places(sandbox).into_iter().find(|(own, _)| own == name);
            let inherited = || Some(sandbox.inherited().get(OsStr::new(name))?.to_str()?.into());
            place.map(|(_, path)| path).or_else(inherited)
        })
        .map_err(|unset| match text.contains("${user_config.") {
            true => {
                unset.with_hint("Give that entry of env or headers under the server's [mcp.NAME]")
            }
            false => unset,
        })
    }

    pub(crate) fn parse_url(&self, url: &str, sandbox: &Sandbox) -> Result<Url> {
        let parsed = Url::parse(&self.expand(url, sandbox)?).ok();
        let parsed = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
        parsed.ok_or_else(|| error!("{url} is not an http or https address"))
    }

    /// Whether its headers carry a token, so that a sign-in's has no place.
    pub(crate) fn has_own_token(&self, sandbox: &Sandbox) -> bool {
        self.headers.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case("authorization")
                && self.expand(value, sandbox).is_ok_and(|value| !value.trim().is_empty())
        })
    }
}

/// `[mcp.NAME]`, as the settings spell it.
pub(crate) fn table_of(name: &str) -> String {
    if crate::plain(name) == name { format!("[mcp.{name}]") } else { format!("[mcp.{name:?}]") }
}
