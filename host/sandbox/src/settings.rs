//! What the user and the host program tell the tools.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use tellin_base::Result;

use crate::{Restrictions, Right};

/// What commands and file tools may do without asking.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Confine commands. When false, each command asks instead, except in `full` mode.
    pub enabled: bool,
    /// Folders that are writable besides the workspace, such as `~/.cargo/registry`.
    pub writable: Vec<PathBuf>,
    /// Hosts that confined commands may reach, such as `*.example.org` or `localhost:5432`.
    #[serde(deserialize_with = "checked_hosts")]
    pub hosts: Vec<String>,
    /// Commands, such as `cargo test`, that run without asking wherever they would ask.
    #[serde(deserialize_with = "commands")]
    pub commands: Vec<String>,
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
            hosts: Vec::new(),
            commands: Vec::new(),
            network: false,
            secrets: Vec::new(),
            keep_env: Vec::new(),
            reveal: Vec::new(),
        }
    }
}

/// Reads a list of host patterns, and refuses a faulty one.
pub fn checked_hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    each_checked(input, Right::host)
}

fn commands<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    each_checked(input, Right::command)
}

fn each_checked<'de, D: Deserializer<'de>>(
    input: D,
    check: fn(&str) -> Result<Right>,
) -> Result<Vec<String>, D::Error> {
    let texts = Vec::<String>::deserialize(input)?;
    for text in &texts {
        check(text).map_err(serde::de::Error::custom)?;
    }
    Ok(texts)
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
    pub restrictions: Option<Arc<dyn Restrictions>>,
}
