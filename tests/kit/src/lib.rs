//! A scripted model server and a PTY driver, for tests and benchmarks.

#[cfg(target_os = "linux")]
pub mod namespace;
mod plugin;
mod pty;
mod server;
mod skip;

pub use plugin::*;
pub use pty::*;
pub use server::*;
pub use skip::*;
