//! What the user and the host program tell the tools.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// What commands and file tools may do without asking.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Confine commands. When false, each command asks instead, except in `full` mode.
    pub enabled: bool,
    /// Folders that are writable besides the workspace, such as `~/.cargo/registry`.
    pub writable: Vec<PathBuf>,
    /// Let confined commands use the network, loopback included.
    pub network: bool,
    /// Files and folders to keep unreadable besides the well-known secrets.
    pub secrets: Vec<PathBuf>,
    /// Variables that confined commands keep although their names look like credentials.
    pub keep_env: Vec<String>,
    /// Names of secrets that are never masked, such as `TEST_KEY` or `jwt`.
    pub reveal: Vec<String>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            writable: Vec::new(),
            network: false,
            secrets: Vec::new(),
            keep_env: Vec::new(),
            reveal: Vec::new(),
        }
    }
}

/// What tellin keeps from its own tools.
#[derive(Clone, Debug, Default)]
pub struct Protected {
    /// Settings, grants, plugins, sessions and caches: never writable without asking.
    pub folders: Vec<PathBuf>,
    /// Files and folders that hold keys: never readable without asking.
    pub secrets: Vec<PathBuf>,
    /// Variables that hold provider keys: removed from every child's environment.
    pub key_variables: Vec<String>,
    /// The one of `folders` in which each project's tool caches are kept. Without it they last for
    /// one run, and commands get no `/tmp`.
    pub cache: Option<PathBuf>,
}
