//! Plugins on disk: finding and reading them, and what the user has decided about each.

pub(crate) mod cache;
pub(crate) mod code;
pub(crate) mod discovery;
pub(crate) mod embedded;
pub(crate) mod grants;
pub(crate) mod pack;
pub(crate) mod package;
pub(crate) mod resolve;
pub(crate) mod settings;
pub(crate) mod snapshot;
pub(crate) mod state;
pub(crate) mod typescript;
pub(crate) mod walk;
