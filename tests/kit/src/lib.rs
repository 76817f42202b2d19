//! A scripted model server and a PTY driver, for tests and benchmarks.

mod pty;
mod server;
mod skip;

pub use pty::*;
pub use server::*;
pub use skip::*;
