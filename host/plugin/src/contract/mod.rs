//! The contract as Rust sees it: its types, calls, permissions and limits. It holds no state.

pub(crate) mod bindings;
mod call;
pub(crate) mod convert;
pub(crate) mod delivery;
mod fault;
pub(crate) mod limits;
pub(crate) mod listing;
pub(crate) mod manifest;
pub(crate) mod permission;

pub(crate) use bindings::exports::tellin::plugin::guard::Verdict;
pub(crate) use bindings::exports::tellin::plugin::hooks;
pub(crate) use bindings::tellin::plugin as api;
pub(crate) use bindings::tellin::plugin::types as wit;
pub(crate) use bindings::tellin::script;
pub(crate) use call::{Call, Reply};
pub(crate) use fault::Fault;

/// The version of `tellin:plugin` that this host implements.
pub const API_VERSION: &str = "1.1.0";
