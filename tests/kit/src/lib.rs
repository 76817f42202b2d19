//! A scripted model server and a PTY driver, for tests and benchmarks.

mod pty;

pub use pty::*;
