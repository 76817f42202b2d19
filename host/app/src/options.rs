//! The flags that every front end takes.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tellin_agent::ToolNames;
use tellin_events::Mode;
use tellin_model::Api;
use tellin_sandbox::Right;

use crate::dollars::Dollars;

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

    /// The reasoning effort, such as low or high
    #[arg(long, value_name = "LEVEL", value_parser = |level: &str| Ok::<_, Infallible>(level.trim().to_lowercase()))]
    pub effort: Option<String>,

    /// Offer the model only these tools, such as read,grep or mcp_*; "" for none
    #[arg(long, value_name = "NAMES")]
    pub tools: Option<ToolNames>,

    /// Add this to the system prompt; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub append_system_prompt: Vec<String>,

    /// What tools may do without asking [default: workspace]
    #[arg(long, ignore_case = true,
        value_parser = PossibleValuesParser::new(Mode::ALL.map(Mode::name)).try_map(|name| name.parse::<Mode>()))]
    pub mode: Option<Mode>,

    /// Let commands reach this host, such as example.com or localhost:5432, for this run
    #[arg(long, value_name = "HOST[:PORT]", value_parser = Right::host)]
    pub allow_host: Vec<Right>,

    /// Let commands and the file tools write in this folder too, for this run
    #[arg(long, value_name = "DIR", value_parser = existing_folder)]
    pub add_dir: Vec<PathBuf>,

    /// Stop a turn after this many model requests
    #[arg(long, value_name = "N")]
    pub max_steps: Option<NonZeroU32>,

    /// Stop a turn once its prompt has cost this many US dollars
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<Dollars>,

    /// Load this plugin too, for this run
    #[arg(long, value_name = "PATH", value_parser = existing_path)]
    pub plugin: Vec<PathBuf>,

    /// Give this plugin the permissions that it asks for, for this run
    #[arg(long, value_name = "PLUGIN")]
    pub grant: Vec<String>,

    /// Trust this project's settings, hooks, plugins and MCP servers, for this run
    #[arg(long)]
    pub trust_project: bool,
}

/// A mistyped path must not start a run without the guard that it was meant to name.
fn existing_path(text: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(text).map(|_| text.into())
}

fn existing_folder(text: &str) -> std::io::Result<PathBuf> {
    let folder = std::fs::canonicalize(text)?;
    if folder.is_dir() { Ok(folder) } else { Err(std::io::ErrorKind::NotADirectory.into()) }
}
