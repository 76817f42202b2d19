//! The agent: one [`Host`], with the tools, commands and hooks, and any number of [`Session`]s,
//! each with its log, its prompt queue and its turns.
//!
//! Input goes in through a [`Seat`], and everything that happens comes out as events. This crate
//! knows neither the terminal nor WebAssembly: it defines the traits they implement.

mod arguments;
mod aside;
mod ask;
mod attach;
mod cache_misses;
mod calls;
mod children;
mod commands;
mod compaction;
mod contents;
mod delivery;
mod extension;
mod host;
mod inner;
mod journal;
mod loading;
mod masking;
mod misplaced_call;
mod models;
mod moving;
mod noise;
mod on_demand;
mod outbox;
mod queue;
mod registry;
mod repetition;
mod request;
mod rewriting;
mod room;
mod seat;
mod session;
mod spending;
mod tool_names;
mod turn;
mod work;

pub use attach::{MAX_IMAGE_BYTES, image_type};
pub use children::{AgentDefinition, AgentSource, Assignment, Child, ChildReport, ToolRules};
pub use compaction::CompactRefusal;
pub use contents::ContextPart;
pub use extension::*;
pub use host::{Config, Host, Setup};
pub use loading::{Loading, PluginWaiting};
pub use masking::{MaskPieces, Masker};
pub use models::OpenModel;
pub use moving::{Destination, Move};
pub use outbox::{Outbox, Outgoing};
pub use queue::{Busy, Claim};
pub use registry::{Owner, Registrar, ToolInfo};
pub use room::Cutter;
pub use seat::{Departure, Seat};
pub use session::{Session, Snapshot};
pub use tokio_util::sync::CancellationToken;
pub use tool_names::ToolNames;
