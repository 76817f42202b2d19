//! Builds the components in `plugins/dist`, which are committed so that building tellin needs no
//! wasm compiler, and records what each was built from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::root;
use crate::toolchain::{TARGET, Toolchain, run};

const RUNTIME: &str = "runtime";
const COMPONENTS: &[&str] = &["compact", "export", "plan", "stats", "todo", RUNTIME];
const DIGESTS: &str = "plugins/dist/digests.json";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Rebuild components whose sources are unchanged, too.
    #[arg(long)]
    force: bool,
}

pub(crate) fn rebuild(args: &Args) -> Result<()> {
    crate::schema::write()?;
    let mut recorded = recorded_digests()?;
    for name in if args.force { COMPONENTS.to_vec() } else { stale()? } {
        let component = build(&Toolchain::ensure()?, name)?;
        fs::write(dist(name), &component)?;
        recorded.insert(name.to_owned(), digest(name)?);
        fs::write(root().join(DIGESTS), serde_json::to_string_pretty(&recorded)? + "\n")?;
        println!("plugins/dist/{name}.wasm: {} KB", component.len() / 1000);
    }
    Ok(())
}

fn dist(name: &str) -> PathBuf {
    root().join(format!("plugins/dist/{name}.wasm"))
}

fn build(toolchain: &Toolchain, name: &str) -> Result<Vec<u8>> {
    let workspace = root().join("plugins");
    // The registry's folder must exist before its name can be remapped.
    run(toolchain.command("cargo").current_dir(&workspace).args(["fetch", "--target", TARGET]))?;
    run(toolchain
        .command("cargo")
        .current_dir(&workspace)
        .env("CARGO_ENCODED_RUSTFLAGS", remappings(toolchain)?.join("\x1f"))
        .args(["build", "--release", "--target", TARGET, "--package", name]))?;
    let module = fs::read(workspace.join(format!("target/{TARGET}/release/{name}.wasm")))?;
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
    let recorded = recorded_digests()?;
    let mut stale = Vec::new();
    for &name in COMPONENTS {
        if !dist(name).exists() || recorded.get(name) != Some(&digest(name)?) {
            stale.push(name);
        }
    }
    Ok(stale)
}

fn recorded_digests() -> Result<BTreeMap<String, String>> {
    // A missing or merge-damaged record only means that everything is rebuilt.
    let text = fs::read_to_string(root().join(DIGESTS)).unwrap_or_default();
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

/// A digest of the component's sources and of the component itself.
fn digest(name: &str) -> Result<String> {
    let own = format!("plugins/{name}");
    let mut sources = vec!["wit", "plugins/Cargo.toml", "plugins/Cargo.lock", &own];
    if name != RUNTIME {
        sources.extend(["plugins/sdk", "host/events"]);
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
    Ok(hasher.update(&fs::read(dist(name))?).finalize().to_string())
}

/// The files at or below `path`, in a fixed order, without build output or hidden files.
fn files_under(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with('.') || name == "target" {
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
        for name in COMPONENTS {
            let bytes = fs::read(dist(name)).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            for path in ["/home/", "/root/", "/Users/", "registry/src", root().to_str().unwrap()] {
                assert!(!text.contains(path), "{name} holds {path}");
            }
        }
    }
}
