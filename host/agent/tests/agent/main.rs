//! The agent through its public interface, against a model that checks every request.

mod arguments;
mod attachments;
mod cache_misses;
mod calls;
mod commands;
mod compaction;
mod context;
mod hooks;
mod recovery;
mod rewrites;
mod rig;
mod runaway;
mod sessions;
mod turns;
