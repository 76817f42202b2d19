//! Whatever a turn did to the workspace, one command takes it back.
//!
//! `recorder` takes checkpoints around a turn's calls, and `ledger` folds the log into what can be
//! undone. What the file tools change where no checkpoint reaches is `loose`, with copies in the
//! session's blobs, as everything was in sessions of 0.1.

mod collect;
mod commands;
mod diff;
mod ledger;
mod loose;
mod preview;
mod recorder;
mod reversal;
mod summary;
mod watchful;
mod workspace;

pub use collect::Collector;
pub(crate) use commands::{Redo, Undo};
pub(crate) use diff::Diff;
pub(crate) use ledger::Ledger;
pub(crate) use recorder::Recorder;
pub(crate) use workspace::Checkpoints;
