//! Checks the dependencies against deny.toml.

use std::process::Command;

use anyhow::{Context, Result};

use crate::toolchain::{cache, conda_install, run};

pub(crate) fn check() -> Result<()> {
    let prefix = cache()?.join("cargo-deny");
    let program = prefix.join("bin/cargo-deny");
    if !program.exists() {
        conda_install(&prefix, &["cargo-deny"])
            .context("Install micromamba, which fetches cargo-deny")?;
    }
    let mut deny = Command::new(program);
    run(deny.args(["--locked", "check", "licenses", "bans", "sources"]).current_dir(crate::root()))
}
