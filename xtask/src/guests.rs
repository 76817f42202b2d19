//! Everything that needs a wasm compiler, Python or Node: checks all guest source, then builds and
//! runs the Rust and Python examples and scaffolds.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::root;
use crate::toolchain::{TARGET, Toolchain, cargo, prepend_path, python_environment, run};

const TOOLS: &str = "xtask/tools";
const PYTHON_EXAMPLE: &str = "examples/word-count";

pub(crate) fn check() -> Result<()> {
    let toolchain = Toolchain::ensure()?;
    let python_tools = install_python_tools()?;
    check_scripts()?;
    check_python(&python_tools)?;
    check_rust(&toolchain)?;
    run_journeys(&toolchain, &python_tools)
}

fn in_root(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(root());
    command
}

/// The tracked and new files that match any of the patterns.
fn sources(patterns: &[&str]) -> Result<Vec<String>> {
    let mut git = in_root("git");
    let listed =
        git.args(["ls-files", "--cached", "--others", "--exclude-standard"]).args(patterns);
    Ok(String::from_utf8(listed.output()?.stdout)?.lines().map(String::from).collect())
}

/// Gives the folder that holds them.
fn install_python_tools() -> Result<PathBuf> {
    let bin = python_environment("guest-python")?;
    let requirements = format!("{TOOLS}/requirements.txt");
    run(in_root(bin.join("pip")).args(["install", "--quiet", "-r", &requirements]))?;
    Ok(bin)
}

fn check_scripts() -> Result<()> {
    eprintln!("Checking TypeScript and JavaScript");
    run(in_root("npm").args(["ci", "--silent", "--no-audit", "--prefix", TOOLS]))
        .context("Install Node 20 or later")?;
    let tool = |name| in_root(root().join(TOOLS).join("node_modules/.bin").join(name));
    for project in ["examples", "plugins/js"] {
        run(tool("tsc").args(["--project", project]))?;
    }
    run(tool("prettier").args(["--check", "--print-width=100"]).args(sources(&["*.js"])?))?;
    run(tool("oxlint").arg("--deny-warnings").args(sources(&["*.ts", "*.js"])?))
}

fn check_python(bin: &Path) -> Result<()> {
    eprintln!("Checking Python");
    let files = sources(&["*.py"])?;
    let config = format!("--config={TOOLS}/ruff.toml");
    for check in [&["check"][..], &["format", "--check"]] {
        run(in_root(bin.join("ruff")).args(check).args([&config, "--no-cache"]).args(&files))?;
    }
    let bindings = tempfile::tempdir()?;
    let mut generate = in_root(bin.join("componentize-py"));
    generate.args(["-d", &format!("{PYTHON_EXAMPLE}/wit"), "-w", "plugin", "bindings"]);
    run(generate.arg(bindings.path()))?;
    // One at a time, since each plugin's module is called `app`.
    for file in files {
        let mut mypy = in_root(bin.join("mypy"));
        mypy.env("MYPYPATH", bindings.path()).env("MYPY_CACHE_DIR", bindings.path().join("cache"));
        run(mypy.args(["--strict", "--follow-imports=silent", &file]))?;
    }
    Ok(())
}

fn check_rust(toolchain: &Toolchain) -> Result<()> {
    eprintln!("Checking Rust guests");
    for workspace in ["plugins", "plugins/typescript", "examples/line-count"] {
        let cargo = || {
            let mut cargo = toolchain.command("cargo");
            cargo.current_dir(root().join(workspace)).env("CARGO_TARGET_DIR", guest_target());
            cargo
        };
        run(cargo().args(["fmt", "--all", "--check"]))?;
        let clippy = ["clippy", "--quiet", "--locked", "--workspace", "--target", TARGET];
        run(cargo().args(clippy).args(["--", "--deny", "warnings"]))?;
    }
    Ok(())
}

/// One folder for all guest projects, which share most of their dependencies.
fn guest_target() -> PathBuf {
    root().join("plugins/target")
}

/// The journeys that a plain `cargo test` ignores. They build with the tools that they are told of.
fn run_journeys(toolchain: &Toolchain, python_tools: &Path) -> Result<()> {
    eprintln!("Building and running the compiled examples and scaffolds");
    let mut guest = toolchain.command("cargo");
    prepend_path(&mut guest, python_tools);
    let path = guest.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH"));
    run(cargo()
        .env("GUEST_PATH", path.unwrap_or_default())
        .env("GUEST_TARGET_DIR", guest_target())
        // With `--workspace`, this reuses what `cargo test --workspace` built.
        .args(["test", "--workspace", "--test", "journeys", "--", "--ignored", "compiled::"]))
}
