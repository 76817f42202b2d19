//! Models: one streaming interface over every provider.

mod model;
pub mod retry;

pub use model::*;
