//! Tests tellin against software that others wrote. `cargo test` skips these, as they need Node
//! and Python.

use std::process::Command;

use anyhow::{Context, Result};

use crate::root;
use crate::toolchain::{cargo, python_environment, run};

pub(crate) fn test() -> Result<()> {
    for folder in ["tests/interop", "tests/interop/libraries"] {
        let mut install = Command::new("npm");
        install.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
        run(install.current_dir(root().join(folder)))
            .context("The peers need Node 20 or later, with npm")?;
    }

    run(Command::new("npm")
        .args(["run", "--silent", "build"])
        .current_dir(root().join("tests/interop")))?;

    let python = python_environment("interop-python")?;
    let mut install = Command::new(python.join("pip"));
    install.args(["install", "--quiet", "--no-deps", "--no-compile", "--requirement"]);
    run(install.arg(root().join("tests/interop/requirements.txt")))?;

    let mut test = cargo();
    test.args(["test", "--workspace", "--test", "journeys", "--", "--ignored", "interop"]);
    run(test.env("TELLIN_TEST_LITELLM", python.join("litellm")))
}
