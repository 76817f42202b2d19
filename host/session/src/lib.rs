//! The session log and its projections.

mod blobs;
mod clock;

pub use blobs::*;
pub use clock::*;
