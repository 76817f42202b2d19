//! The real binary, headless and on a PTY, against servers on loopback.

mod acp;
mod headless;
mod mcp;
mod providers;
mod run;
mod sandbox;
mod tools;
