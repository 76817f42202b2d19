//! The contract as Rust sees it: its types, calls, permissions and limits. It holds no state.

pub mod bindings;
mod call;
pub mod convert;
pub mod delivery;
mod fault;
pub mod limits;
pub mod manifest;
pub mod permission;

pub use bindings::exports::tellin::plugin::guard::Verdict;
pub use bindings::tellin::plugin as api;
pub use bindings::tellin::plugin::types as wit;
pub use bindings::tellin::script::sources;
pub use call::{Call, Reply};
pub use fault::Fault;

/// The version of `tellin:plugin` that this host implements.
pub const API_VERSION: &str = "1.1.0";
