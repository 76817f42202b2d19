//! Runs the plugins: one task for each, and what they offer to the agent.

mod calls;
mod commands;
mod consent;
mod extension;
mod faults;
pub(crate) mod host;
mod isolate;
mod loading;
pub(crate) mod report;
mod task;
mod watch;
