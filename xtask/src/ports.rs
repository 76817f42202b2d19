//! Runs clippy for the systems that CI has no machine for, so that their branches at least build.

use anyhow::Result;

use crate::root;
use crate::toolchain::{Toolchain, cache, run};

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "aarch64-unknown-linux-gnu"];

pub(crate) fn check() -> Result<()> {
    let mut clippy = Toolchain::ensure()?.command("cargo");
    clippy.current_dir(root()).args(["clippy", "--locked", "--keep-going", "--package", "tellin"]);
    // Checking the dependencies is nearly all of the work, and every checkout can share it.
    clippy.env("CARGO_TARGET_DIR", cache()?.join("ports"));
    // Clippy watches this, so another checkout's crates never pass for ours.
    clippy.env("CLIPPY_CONF_DIR", root());
    // From source, which is one package for all targets. A stable cargo does that only if told so.
    clippy.arg("-Zbuild-std=std").env("RUSTC_BOOTSTRAP", "1");
    // Nothing is linked, so the C in dependencies needs no compiler and no SDK.
    clippy.env("SDKROOT", "/");
    for target in TARGETS {
        clippy.args(["--target", target]);
        clippy.env(format!("CC_{target}"), "true").env(format!("AR_{target}"), "true");
    }
    run(clippy.args(["--", "--deny", "warnings"]))
}
