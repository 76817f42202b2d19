//! Claude Code's settings files: their permission rules, and their hooks.

mod call;
mod command_line;
mod condition;
mod guard;
mod hooks;
mod matches;
mod rule;
mod scripts;
mod settings;
mod source;
mod terms;

pub use call::Call;
pub(crate) use hooks::make_time_for_hooks;
pub use rule::{Anchors, Rule};
pub use settings::{Findings, Settings};
