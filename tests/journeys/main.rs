//! The real binary, headless and on a PTY, against servers on loopback.

mod headless;
mod run;
