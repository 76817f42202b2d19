//! Write tellin plugins in Rust.
//!
//! ```no_run
//! use tellin_sdk::{Command, Plugin};
//!
//! tellin_sdk::plugin!(init);
//!
//! fn init(plugin: &mut Plugin) {
//!     plugin.command(Command::new("hello", "Greet someone"), |args| Ok(format!("Hello, {args}")));
//! }
//! ```
//!
//! The modules are the WIT's imports. A component imports only those that it calls.

mod error;
mod exports;
pub mod hooks;
pub mod later;
pub mod offers;
mod plugin;
pub mod session;
pub mod state;
pub mod steps;
pub mod task;
mod values;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({ path: "../../wit", world: "plugin", pub_export_macro: true });
}

pub use bindings::exports::tellin::plugin::guard::Verdict;
pub use bindings::tellin::plugin::environment;
pub use bindings::tellin::plugin::register::ToolKind;
pub use bindings::tellin::plugin::types::{
    Card, Choice, Content, Diff, Error as HostError, Event, Image, Level, Message, Role, Table,
    ToolCall, ToolOutput, Usage,
};
pub use bindings::tellin::plugin::{
    agent, children, clock, exec, files, host, http, model, permissions, results, turn, ui,
};
pub use bindings::tellin::plugin::{dialogs, providers, sessions};
pub use error::{Error, Result};
#[doc(hidden)]
pub use exports::{Exports, Init};
pub use plugin::{Command, Plugin, Tool};
/// The types of events' data.
pub use tellin_events as events;
pub use values::Output;

/// Makes this crate a plugin. The argument is a `fn(&mut Plugin)` that registers what it offers
/// and asks for its [`permissions`].
#[macro_export]
macro_rules! plugin {
    ($init:path) => {
        const _: () = {
            struct ThisPlugin;
            impl $crate::Init for ThisPlugin {
                const INIT: fn(&mut $crate::Plugin) = $init;
            }
            type Component = $crate::Exports<ThisPlugin>;
    $crate::bindings::export!(Component with_types_in $crate::bindings);
        };
    };
}

/// The `[plugins.NAME.settings]` table of config.toml.
pub fn settings<T: serde::de::DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&host::settings()).map_err(|error| {
        format!("Correct [plugins.{}.settings] in config.toml: {error}", host::name()).into()
    })
}
