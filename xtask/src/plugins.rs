//! Builds the components in `plugins/dist`, which are committed so that building tellin needs no
//! wasm compiler, and records what each was built from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::root;
use crate::toolchain::{TARGET, Toolchain, run};

const RUNTIME: &str = "runtime";
/// A core module, from a workspace of its own.
const TYPESCRIPT: &str = "typescript";
/// A folder of npm libraries, each bundled as one file.
const LIBRARIES: &str = "libraries";
const ARTIFACTS: &[&str] = &[
    "ask",
    "btw",
    "claude-hooks",
    "compact",
    "context",
    "diagnostics",
    "export",
    "fetch",
    "init",
    "plan",
    "prune",
    "review",
    "script",
    "stats",
    "task",
    "todo",
    RUNTIME,
    TYPESCRIPT,
    LIBRARIES,
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Rebuild components whose sources are unchanged, too.
    #[arg(long)]
    force: bool,
}

pub(crate) fn rebuild(args: &Args) -> Result<()> {
    crate::schema::write()?;
    for name in if args.force { ARTIFACTS.to_vec() } else { stale()? } {
        if name == LIBRARIES {
            bundle_libraries()?;
        } else {
            let component = build(&Toolchain::ensure()?, name)?;
            fs::write(dist(name), &component)?;
            println!("plugins/dist/{name}.wasm: {} KB", component.len() / 1000);
        }
        let mut recorded = recorded_digests(name);
        recorded.insert(name.to_owned(), digest(name)?);
        fs::write(record_of(name), serde_json::to_string_pretty(&recorded)? + "\n")?;
    }
    Ok(())
}

fn dist(name: &str) -> PathBuf {
    let ending = if name == LIBRARIES { "" } else { ".wasm" };
    root().join(format!("plugins/dist/{name}{ending}"))
}

fn bundle_libraries() -> Result<()> {
    let folder = root().join("plugins").join(LIBRARIES);
    let install = ["ci", "--silent", "--ignore-scripts", "--no-audit"];
    run(Command::new("npm").args(install).current_dir(&folder))
        .context("Install Node 20 or later")?;
    run(Command::new("node").arg("build.js").current_dir(&folder))
}

fn build(toolchain: &Toolchain, name: &str) -> Result<Vec<u8>> {
    let workspace = root().join("plugins");
    let package = workspace.join(name);
    // The registry's folder must exist before its name can be remapped.
    run(toolchain.command("cargo").current_dir(&package).args(["fetch", "--target", TARGET]))?;
    run(toolchain
        .command("cargo")
        .current_dir(&package)
        .env("CARGO_TARGET_DIR", workspace.join("target"))
        .env("CARGO_ENCODED_RUSTFLAGS", remappings(toolchain)?.join("\x1f"))
        .args(["build", "--release", "--target", TARGET, "--package", name]))?;
    let library = name.replace('-', "_");
    let module = fs::read(workspace.join(format!("target/{TARGET}/release/{library}.wasm")))?;
    if name == TYPESCRIPT {
        return Ok(module);
    }
    wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()
}

/// Flags that keep this machine's paths out of the panic messages in a component.
fn remappings(toolchain: &Toolchain) -> Result<Vec<String>> {
    let default = || Some(env::home_dir()?.join(".cargo"));
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(default);
    let registries = cargo_home.context("Set CARGO_HOME.")?.join("registry/src");
    let mut names = vec![(root(), "tellin"), (toolchain.sysroot()?, "rust")];
    for registry in fs::read_dir(registries)? {
        names.push((registry?.path(), "deps"));
    }
    let flag =
        |(path, name): (PathBuf, _)| format!("--remap-path-prefix={}={name}", path.display());
    Ok(names.into_iter().map(flag).collect())
}

fn stale() -> Result<Vec<&'static str>> {
    let mut stale = Vec::new();
    for &name in ARTIFACTS {
        if !dist(name).exists() || recorded_digests(name).get(name) != Some(&digest(name)?) {
            stale.push(name);
        }
    }
    Ok(stale)
}

/// What does not depend on the contract is recorded apart, where merges seldom disturb it.
fn record_of(name: &str) -> PathBuf {
    let is_standalone = [TYPESCRIPT, LIBRARIES].contains(&name);
    root().join("plugins/dist").join(if is_standalone { "standalone.json" } else { "digests.json" })
}

fn recorded_digests(name: &str) -> BTreeMap<String, String> {
    // A missing or merge-damaged record only means that everything is rebuilt.
    let text = fs::read_to_string(record_of(name)).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

/// A digest of the component's sources and of the component itself.
fn digest(name: &str) -> Result<String> {
    let own = format!("plugins/{name}");
    let mut sources = vec!["wit", "plugins/Cargo.toml", "plugins/Cargo.lock", &own];
    match name {
        RUNTIME => {}
        TYPESCRIPT | LIBRARIES => sources = vec![&own],
        _ => sources.extend(["plugins/sdk", "host/events"]),
    }
    let mut hasher = blake3::Hasher::new();
    for file in sources.into_iter().flat_map(|source| files_under(&root().join(source))) {
        let text = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
        hasher.update(file.strip_prefix(root())?.as_os_str().as_encoded_bytes());
        // Rewording a comment on the contract or the events changes nothing that a component does.
        let is_shared = ["wit", "host/events"].iter().any(|at| file.starts_with(root().join(at)));
        for line in text.lines().filter(|line| !(is_shared && line.trim().starts_with("//"))) {
            hasher.update(b"\n").update(line.as_bytes());
        }
    }
    for file in files_under(&dist(name)) {
        hasher.update(&fs::read(file)?);
    }
    Ok(hasher.finalize().to_string())
}

/// The files at or below `path`, in a fixed order, without build output or hidden files.
fn files_under(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with('.') || name == "target" || name == "node_modules" {
        return Vec::new();
    }
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| files_under(path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_components_match_their_sources() {
        let stale = stale().unwrap();
        assert!(stale.is_empty(), "{stale:?} are stale. Run `cargo xtask plugins`.");
    }

    #[test]
    fn no_component_names_the_machine_that_built_it() {
        for file in ARTIFACTS.iter().flat_map(|name| files_under(&dist(name))) {
            let bytes = fs::read(&file).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            for path in ["/home/", "/root/", "/Users/", "registry/src", root().to_str().unwrap()] {
                assert!(!text.contains(path), "{file:?} holds {path}");
            }
        }
    }
}
