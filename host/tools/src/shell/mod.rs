//! Running commands: the model's `bash` and `job`, the user's `!`, and plugins' `exec`.

mod bash;
mod denial;
mod exec;
mod jobs;
mod live;
mod running;
mod start;
mod user;

use std::sync::Arc;

pub(crate) use bash::Bash;
pub use exec::{Exec, ExecOutput};
pub(crate) use jobs::JobTool;
use parking_lot::Mutex;
pub(crate) use user::UserShell;

use crate::sandbox::Confinement;

#[derive(Default)]
pub(crate) struct State {
    /// For `read-only` and for `workspace` mode.
    confinements: Mutex<[Option<Arc<Confinement>>; 2]>,
    /// A job's id is its position, from 1.
    jobs: Mutex<Vec<Arc<jobs::Job>>>,
}
