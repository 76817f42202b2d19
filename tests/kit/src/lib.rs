//! A scripted model server and a PTY driver, for tests and benchmarks.

#[cfg(target_os = "linux")]
pub mod namespace;
mod pty;
mod server;
mod skip;

pub use pty::*;
pub use server::*;
pub use skip::*;
