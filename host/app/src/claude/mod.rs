//! Claude Code's settings files: their permission rules, and their hooks.

mod call;
mod command_line;
mod rule;

pub use call::Call;
pub use rule::{Anchors, Rule};
