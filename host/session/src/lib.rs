//! The session log and its projections.
//!
//! The log is append-only and is the truth: the model's history, the prompt queue and the usage
//! totals are folds over its events, the same live and on resume.

mod blobs;
mod clock;
mod history;
mod listing;
mod log;
mod migrate;
mod pages;
mod reader;
mod recovery;
mod state;
mod store;

pub use blobs::*;
pub use clock::*;
pub use history::*;
pub use listing::*;
pub use log::Log;
pub use pages::Pages;
pub use reader::Reader;
pub use recovery::*;
pub use state::*;
pub use store::*;
