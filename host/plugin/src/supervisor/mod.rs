//! Runs the plugins: one task for each, and what they offer to the agent.

mod awaited;
mod calls;
mod commands;
mod configured;
mod consent;
mod dormant;
mod extension;
mod faults;
pub(crate) mod host;
mod isolate;
mod loading;
mod providers;
pub(crate) mod report;
mod task;
mod watch;
