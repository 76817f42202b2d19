//! Models: one streaming interface over every provider.

mod model;

pub use model::*;
