//! Checkpoints of a workspace: what it held, what changed, and the way back. It knows no agent,
//! never runs git, and writes to the workspace only to restore.
//!
//! [`Workspace`] is the entry point. A checkpoint is a tree of folder listings in a store that is
//! addressed by content. A listing also has each file's stamp, so the last checkpoint tells the
//! next which files it need not read, and the kernel tells it which folders it need not visit.

mod coverage;
mod folder;
mod git;
mod listing;
mod plan;
mod restore;
mod roots;
mod scan;
mod store;
mod tree;
mod watcher;
mod workspace;

pub use coverage::Limits;
pub use git::Discarded;
pub use listing::{Node, Omission};
pub use plan::{Conflict, Plan, Step, merge};
pub use store::{Content, collect, is_out_of_space};
pub use tree::{Change, Checkpoint, Span};
pub use workspace::{Moment, Options, Workspace};
