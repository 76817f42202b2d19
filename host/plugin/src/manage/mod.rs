//! Inspecting, installing and removing plugins, outside a running shell.

pub(crate) mod inspect;
pub(crate) mod install;
