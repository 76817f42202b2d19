//! Tests tellin against software that others wrote. `cargo test` skips these, as they need Node.

use std::process::Command;

use anyhow::{Context, Result};

use crate::root;
use crate::toolchain::{cargo, run};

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

    run(cargo().args(["test", "--workspace", "--test", "journeys", "--", "--ignored", "interop"]))
}
