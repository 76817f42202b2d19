//! The flags. Parsing, help and shell completions all derive from these definitions.

use std::path::PathBuf;

use anyhow::bail;
use tellin_app::{AgentOptions, Folders};
use tellin_session::Place;

/// A terminal coding agent whose extensions are sandboxed WebAssembly components.
#[derive(Debug, clap::Parser)]
#[command(
    name = "tellin",
    version,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
pub(crate) struct Args {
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

    /// With -p, print an answer that is valid against this JSON Schema, or fail
    #[arg(long, value_name = "FILE", requires = "print")]
    pub schema: Option<PathBuf>,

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

impl Args {
    /// The id of the session that `-c` or `-r ID` names.
    pub(crate) fn session_id(&self, folders: &Folders) -> anyhow::Result<Option<String>> {
        let store = folders.sessions();
        if let Some(Some(prefix)) = &self.resume {
            return Ok(Some(store.resolve(prefix)?));
        }
        if !self.continue_latest {
            return Ok(None);
        }
        let here = Place::of(&folders.workspace);
        match store.list()?.find(|listing| listing.place.is(&here)) {
            Some(latest) => Ok(Some(latest.id)),
            None => bail!(
                "There is no session in {} to continue. Start one without -c, or see `tellin sessions list --all`.",
                here.path
            ),
        }
    }
}

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Subcommand {
    /// Write, install and manage plugins
    #[command(subcommand, alias = "plugins")]
    Plugin(crate::plugin::Command),
    /// List, show or delete sessions
    #[command(subcommand, alias = "session")]
    Sessions(crate::sessions::Command),
    /// Sign in with ChatGPT or to an MCP server, or store a provider's key
    Login(crate::login::Login),
    /// Sign out of ChatGPT or an MCP server, or delete a stored key
    Logout(crate::login::Logout),
    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    Acp {
        /// Run `tellin login` instead. Editors add this when they must have a model
        #[arg(long)]
        login: bool,
        #[command(flatten)]
        options: AgentOptions,
    },
    /// Check the settings, provider, sandbox, terminal and plugins
    Doctor(AgentOptions),
    /// Print a shell's completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}
