//! Running commands: the model's `bash` and `job`, the user's `!`, and plugins' `exec`.

mod bash;
mod denial;
mod exec;
mod jobs;
mod judge;
mod live;
mod user;

use std::sync::Arc;

pub(crate) use bash::Bash;
pub use exec::{Exec, ExecOutput};
pub(crate) use jobs::JobTool;
use parking_lot::Mutex;
pub(crate) use user::UserShell;

/// A job's id is its position, from 1.
pub(crate) type Jobs = Mutex<Vec<Arc<jobs::Job>>>;
