//! The agent: turns and steps, the prompt queue, compaction, approvals, and the registries of
//! commands and tools.
//!
//! Input goes in through [`Agent`]'s methods, and everything that happens comes out as events.
//! This crate knows neither the terminal nor WebAssembly: it defines the traits they implement.

mod agent;
mod ask;
mod calls;
mod commands;
mod compaction;
mod extension;
mod input;
mod journal;
mod loading;
mod models;
mod queue;
mod registry;
mod request;
mod room;
mod turn;

pub use agent::{Agent, Busy, Config, Snapshot};
pub use compaction::CompactRefusal;
pub use extension::*;
pub use input::{MAX_IMAGE_BYTES, image_type};
pub use loading::{Loading, PluginWaiting};
pub use models::OpenModel;
pub use registry::{Owner, ToolInfo};
pub use tokio_util::sync::CancellationToken;
