//! The real binary, headless and on a PTY, against servers on loopback.

mod acp;
mod headless;
mod layout;
mod library;
mod mcp;
mod providers;
mod run;
mod run;
mod sandbox;
mod sessions;
mod settings;
mod tools;
mod inline;
mod run;
mod status;
mod terminal;
