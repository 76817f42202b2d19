//! What the agent's work may touch, and the processes that do it. It knows no agent.
//!
//! [`Sandbox`] is the entry point. One path policy says which paths the agent may use: the file
//! tools check it themselves, and the kernel holds commands to it.

mod allowed;
mod caches;
mod confine;
mod environment;
mod gate;
mod git;
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod ledger;
mod policy;
mod process;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod reach;
mod restrictions;
mod sandbox;
mod scratch;
mod secrets;
mod settings;
mod shell;
mod start;
mod variables;

pub use allowed::{Allowed, Grant, Right, Span, plain_words, suggest_rule};
pub use confine::SandboxState;
pub use gate::{Allowance, Connection, Denial, Gate};
pub use git::{GitGuard, Reverted};
pub use policy::{HOME_SECRETS, Policy};
pub use process::{
    Capture, Ended, Environment, Exit, Keyboard, Process, Supervisor, input_pipe, output_pipe,
};
pub use restrictions::{Restriction, Restrictions};
pub use sandbox::Sandbox;
pub use secrets::{MaskedStream, Secrets, first_mask, is_secret_file_name, is_secret_name};
pub use settings::{Protected, SandboxSettings, checked_hosts};
pub use shell::{LAST_OUTPUT, Running, ShellLine};
pub use start::Trust;
