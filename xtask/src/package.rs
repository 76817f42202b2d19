//! Packages the crates, and checks that each compiles alone from its archive. `cargo package` would
//! build each with a profile of its own, and so compile most dependencies several times over.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::root;
use crate::toolchain::{cargo, run};

pub(crate) fn check() -> Result<()> {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).output()?;
    let metadata: Value = serde_json::from_slice(&metadata.stdout)?;
    let target = metadata["target_directory"].as_str().context("cargo names no target folder")?;
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let published = packages.iter().filter(|package| package["publish"].is_null());
    let names: Vec<_> = published.filter_map(|package| package["name"].as_str()).collect();

    let mut package = cargo();
    package.args(["package", "--quiet", "--locked", "--no-verify", "--no-metadata"]);
    run(package.args(names.iter().map(|name| format!("--package={name}"))))?;

    let stage = tempfile::tempdir()?;
    let mut workspace = "[workspace]\nmembers = [\"*\"]\nresolver = \"3\"\n".to_owned();
    workspace += "[patch.crates-io]\n";
    for name in &names {
        let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let archive = format!("{target}/package/{folder}.crate");
        // With the time of unpacking, so that cargo takes no earlier check for this one.
        run(Command::new("tar").args(["-xmzf", &archive, "-C"]).arg(stage.path()))?;
        workspace += &format!("{name}.path = \"{folder}\"\n");
    }
    // With the checkout's profiles, versions and flags, most of what clippy has checked is used again.
    let manifest = fs::read_to_string(root().join("Cargo.toml"))?;
    workspace += &manifest[manifest.find("[profile.").context("Cargo.toml has no profiles")?..];
    fs::write(stage.path().join("Cargo.toml"), workspace)?;
    fs::copy(root().join("Cargo.lock"), stage.path().join("Cargo.lock"))?;

    for name in names {
        let mut check = cargo();
        check.args(["check", "--quiet", "--target-dir", target, "--package", name]);
        run(check.arg("--manifest-path").arg(stage.path().join("Cargo.toml")))?;
    }
    Ok(())
}
