//! Plugins on disk: finding and reading them, and what the user has decided about each.

pub(crate) mod code;
pub(crate) mod discovery;
pub(crate) mod embedded;
pub(crate) mod grants;
pub(crate) mod settings;
pub(crate) mod state;
