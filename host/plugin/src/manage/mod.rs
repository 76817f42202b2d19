//! Inspecting, installing and removing plugins, outside a running shell.

pub mod inspect;
pub mod install;
