//! The real binary, headless and on a PTY, against servers on loopback.

mod headless;
mod mcp;
mod run;
mod sandbox;
mod tools;
