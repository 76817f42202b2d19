//! `tellin plugin build`: runs a project's own compiler, and leaves `NAME.wasm` in its folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use crate::output;

/// The first is preferred: its components are smaller, and import no WASI.
const TARGETS: [&str; 2] = ["wasm32-unknown-unknown", "wasm32-wasip2"];
const RUSTUP: &str = "Install Rust with rustup.";
const COMPONENT_HEADER: &[u8] = b"\0asm\x0d\0\x01\0";

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// For Rust. By default, the first of these that is installed
    #[arg(long, value_parser = TARGETS)]
    target: Option<String>,
}

/// Where a project's component goes.
pub(super) fn output_of(folder: &Path) -> io::Result<PathBuf> {
    let name = folder.canonicalize()?.file_name().unwrap_or_default().to_owned();
    Ok(folder.join(name).with_added_extension("wasm"))
}

pub(super) fn is_compiled_project(folder: &Path) -> bool {
    ["Cargo.toml", "app.py"].iter().any(|file| folder.join(file).exists())
}

pub(super) fn run(Args { folder, target }: &Args) -> Result<()> {
    let built = output_of(folder).with_context(|| format!("Cannot open {}", folder.display()))?;
    if !is_compiled_project(folder) {
        let is_script =
            folder.is_file() || ["index.ts", "index.js"].iter().any(|it| folder.join(it).exists());
        ensure!(
            is_script,
            "{} has no Cargo.toml, app.py or index.ts. Start a project with `tellin plugin new`.",
            folder.display()
        );
        return Ok(output::print("A script needs no build. Check it with `tellin plugin test`.")?);
    }
    // Renamed into place, so that a running tellin never reloads half of it.
    let staging = tempfile::Builder::new().prefix(".build").tempdir_in(folder)?;
    let staged = std::path::absolute(staging.path().join("plugin.wasm"))?;
    match folder.join("Cargo.toml").exists() {
        true => fs::write(&staged, rust(folder, target.as_deref())?)?,
        false => python(folder, &staged)?,
    }
    fs::rename(staged, &built)?;
    let kilobytes = fs::metadata(&built)?.len() / 1024;
    Ok(output::print(format_args!("Built {} ({kilobytes} KB)", built.display()))?)
}

fn rust(folder: &Path, target: Option<&str>) -> Result<Vec<u8>> {
    /// What is needed of a line of cargo's JSON output.
    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }

    let target = installed_target(folder, target)?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--lib", "--target", target]);
    let messages = compile(cargo.arg("--message-format=json-render-diagnostics"), folder, RUSTUP)?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let module = artifacts
        .flat_map(|artifact| artifact.filenames)
        .rfind(|file| file.extension().is_some_and(|ending| ending == "wasm"))
        .context("The build made no .wasm file. Set crate-type = [\"cdylib\"] under [lib].")?;
    let module = fs::read(module)?;
    if module.starts_with(COMPONENT_HEADER) {
        return Ok(module);
    }
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(&module);
    encoder
        .and_then(|mut encoder| encoder.encode())
        .context("The module cannot become a component. A dependency may expect a browser or an OS")
}

fn installed_target<'a>(folder: &Path, wanted: Option<&'a str>) -> Result<&'a str> {
    let candidates = wanted.map_or(TARGETS.to_vec(), |target| vec![target]);
    for target in &candidates {
        let mut rustc = Command::new("rustc");
        rustc.args(["--print", "target-libdir", "--target", target]);
        if Path::new(compile(&mut rustc, folder, RUSTUP)?.trim()).exists() {
            return Ok(target);
        }
    }
    let target = candidates[0];
    bail!("Rust's {target} target is not installed. Run `rustup target add {target}`.")
}

fn python(folder: &Path, component: &Path) -> Result<()> {
    let mut tool = Command::new("componentize-py");
    tool.args(["--quiet", "-d", "wit", "-w", "plugin", "componentize", "app", "-o"]).arg(component);
    compile(&mut tool, folder, "Run `pip install componentize-py`.").map(drop)
}

/// Runs a compiler, whose errors go straight to the user, and gives its standard output.
fn compile(command: &mut Command, folder: &Path, how_to_install: &str) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.current_dir(folder).stderr(Stdio::inherit()).output();
    let output =
        output.map_err(|error| anyhow!("{program} cannot be run: {error}. {how_to_install}"))?;
    ensure!(output.status.success(), "{program} failed, for the reason above.");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
