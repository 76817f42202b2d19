//! The flags. Parsing, help and shell completions all derive from these definitions.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tellin_events::Mode;
use tellin_model::Api;

/// A terminal coding agent whose extensions are sandboxed WebAssembly components.
#[derive(Debug, clap::Parser)]
#[command(
    name = "tellin",
    version,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
pub struct Args {
    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,

    /// What to do first: a request, or a command such as "/hello you"
    pub prompt: Vec<String>,

    /// Run PROMPT without the terminal interface and print the answer. Piped stdin is appended
    #[arg(short, long)]
    pub print: bool,

    /// With -p, print every event as a line of JSON
    #[arg(long, requires = "print")]
    pub json: bool,

    /// Continue this folder's latest session
    #[arg(short, long = "continue", group = "session")]
    pub continue_latest: bool,

    /// Resume a session by the start of its id, or pick one from a list
    #[arg(short, long, value_name = "ID", group = "session")]
    pub resume: Option<Option<String>>,

    /// With -c or -r, work on a copy and leave the session as it is
    #[arg(long, requires = "session")]
    pub fork: bool,

    /// Draw in the terminal's own scrollback, not full screen
    #[arg(long, conflicts_with = "print")]
    pub inline: bool,

    #[command(flatten)]
    pub agent: AgentOptions,
}

/// The flags of everything that runs an agent.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct AgentOptions {
    /// The model; with --base-url, its id alone
    #[arg(short, long, value_name = "PROVIDER/ID")]
    pub model: Option<String>,

    /// Use the server at this address. Its key, if any, is read from TELLIN_API_KEY
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,

    /// The protocol of --base-url [default: chat]
    #[arg(long, requires = "base_url", ignore_case = true,
        value_parser = PossibleValuesParser::new(Api::ALL.map(Api::name)).try_map(|name| name.parse::<Api>()))]
    pub api: Option<Api>,

    /// Use a built-in scripted model, which needs no key and only reads
    #[arg(long, conflicts_with_all = ["model", "base_url"])]
    pub demo: bool,

    /// What tools may do without asking [default: workspace]
    #[arg(long, ignore_case = true,
        value_parser = PossibleValuesParser::new(Mode::ALL.map(Mode::name)).try_map(|name| name.parse::<Mode>()))]
    pub mode: Option<Mode>,

    /// Stop a turn after this many model requests
    #[arg(long, value_name = "N")]
    pub max_steps: Option<NonZeroU32>,

    /// Load this plugin too, for this run
    #[arg(long, value_name = "PATH", value_parser = existing_path)]
    pub plugin: Vec<PathBuf>,

    /// Give this plugin the permissions that it asks for, for this run
    #[arg(long, value_name = "PLUGIN")]
    pub grant: Vec<String>,

    /// Trust this project's settings, plugins and MCP servers, for this run
    #[arg(long)]
    pub trust_project: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    /// Write, install and manage plugins
    #[command(subcommand, alias = "plugins")]
    Plugin(crate::plugin::Command),
    /// List, show or delete sessions
    #[command(subcommand, alias = "session")]
    Sessions(crate::sessions::Command),
    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    Acp(AgentOptions),
    /// Check the settings, provider, sandbox, terminal and plugins
    Doctor(AgentOptions),
    /// Print a shell's completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// A mistyped path must not start a run without the guard that it was meant to name.
fn existing_path(text: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(text).map(|_| text.into())
}
