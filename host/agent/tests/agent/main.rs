//! The agent through its public interface, against a model that checks every request.

mod arguments;
mod attachments;
mod calls;
mod commands;
mod compaction;
mod context;
mod recovery;
mod rig;
mod runaway;
mod sessions;
mod turns;
