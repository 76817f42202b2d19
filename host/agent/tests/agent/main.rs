//! The agent through its public interface, against a model that checks every request.

mod calls;
mod commands;
mod compaction;
mod recovery;
mod rig;
mod sessions;
mod turns;
