//! What every front end shares: settings, trust, instructions, the library of commands and skills,
//! the built-in commands, and the wiring that joins them to a host.

mod choices;
pub mod claude;
pub mod commands;
mod consent;
mod dollars;
mod folders;
mod instructions;
mod launch;
pub mod library;
mod markdown;
mod mcp;
mod options;
mod overview;
pub mod packs;
mod settings;
pub mod setup;
pub mod sign_in;
mod situation;
mod survey;
mod text_file;
mod threads;
mod trust;
mod unused;

pub use consent::Consent;
pub use folders::Folders;
pub use launch::{App, Launch};
pub use mcp::McpServers;
pub use options::AgentOptions;
pub use overview::Surveyor;
pub use settings::{Settings, forget_key};
pub use survey::Survey;
pub use text_file::read_given;
pub use threads::with_runtime;
pub use trust::{Project, Trust};
pub use unused::Unused;
