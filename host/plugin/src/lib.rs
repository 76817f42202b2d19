//! The plugin host, and the only crate that knows wasmtime.
//!
//! [`PluginHost`] finds plugins and gives each a supervisor: one task that loads it, checks its
//! grant, makes every call into it and rebuilds it after a fault. The agent reaches that task
//! through `extension` and `roster`; the guest reaches the world through `imports`.

mod code;
mod commands;
mod convert;
mod delivery;
mod discovery;
mod display;
mod embedded;
mod extension;
mod grants;
mod host;
mod imports;
mod install;
mod limits;
mod log;
mod mailbox;
mod manage;
mod manifest;
mod permission;
mod plugin;
mod report;
mod roster;
mod runtime;
mod settings;
mod supervisor;
mod watch;

pub use discovery::{Found, Origin};
pub use grants::Grant;
pub use host::PluginHost;
pub use install::{Candidate, inspect_source};
pub use manage::{Decision, Inspection, Listing, awaiting_approval, decide, inspect, list, remove};
pub use manifest::{Hook, Manifest, PluginTool};
pub use permission::{Permission, Permissions, SecretHeader};
pub use plugin::State;
pub use report::{Report, summary};
pub use runtime::API_VERSION;
pub use settings::{Folders, Options, PluginSettings};
