//! tellin's built-in tools: files and the shell. [`Toolbox`] is the entry point.

mod builtin;
mod files;
mod git_review;
mod mode;
mod shell;
mod toolbox;

pub use shell::{Exec, ExecOutput};
pub use toolbox::Toolbox;
