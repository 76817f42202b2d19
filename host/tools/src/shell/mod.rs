//! Running commands: the model's `bash` and `job`, the user's `!`, and plugins' `exec`.

mod bash;
mod denial;
mod exec;
mod gate;
mod job_life;
mod job_tool;
mod jobs;
mod judge;
mod live;
mod program;
mod report;
mod request;
mod seconds;
mod server;
mod user;

pub(crate) use bash::Bash;
pub use denial::tells_of_refused_path;
pub use exec::{Exec, ExecOutput};
pub(crate) use job_tool::JobTool;
pub(crate) use jobs::Jobs;
pub use program::{ExitStatus, Pipes, Program};
pub use server::ConfinedServer;
pub(crate) use user::UserShell;
