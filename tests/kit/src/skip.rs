//! The one way for a test to give up on a machine that lacks what it needs.

use std::fmt::Display;
use std::process::Command;

/// Says why the calling test ends early. Under `TELLIN_TEST_NO_SKIP`, which CI sets, it fails it.
#[track_caller]
pub fn skip(reason: impl Display) {
    let is_allowed = std::env::var_os("TELLIN_TEST_NO_SKIP").is_none();
    assert!(is_allowed, "TELLIN_TEST_NO_SKIP is set, but this test cannot run: {reason}");
    eprintln!("skipped: {reason}");
}

pub fn has_program(name: &str) -> bool {
    Command::new(name).arg("--version").output().is_ok()
}
