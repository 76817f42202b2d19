//! tellin's built-in tools: files and the shell, and undoing what they do. [`Toolbox`] is the entry point.

mod builtin;
mod files;
mod git_review;
mod git_vigil;
mod mode;
mod rights;
mod secrets;
mod shell;
mod toolbox;
mod undo;

pub use files::result_path_prefix;
pub use rights::WebRequest;
pub use shell::{
    ConfinedServer, Exec, ExecOutput, ExitStatus, Pipes, Program, tells_of_refused_path,
};
pub use toolbox::Toolbox;
pub use undo::Collector;
