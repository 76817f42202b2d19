//! Plugins on disk: finding and reading them, and what the user has decided about each.

pub mod code;
pub mod discovery;
pub mod embedded;
pub mod grants;
pub mod settings;
pub mod state;
