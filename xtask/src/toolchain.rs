//! Finds or installs the compilers that build WebAssembly guests, and that check for other systems.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub(crate) const TARGET: &str = "wasm32-unknown-unknown";
const RUST: &str = "1.96.0";

/// A Rust compiler with the wasm target and the standard library's source, and a clang for QuickJS.
pub(crate) struct Toolchain {
    /// The conda environment that holds them, unless the machine's own will do.
    prefix: Option<PathBuf>,
}

impl Toolchain {
    pub(crate) fn ensure() -> Result<Toolchain> {
        let machine = Toolchain { prefix: None };
        if machine.is_complete() {
            return Ok(machine);
        }
        let prefix = cache()?.join(format!("guest-rust-{RUST}"));
        let conda = Toolchain { prefix: Some(prefix.clone()) };
        if !conda.is_complete() {
            eprintln!("Installing the guest toolchain in {}", prefix.display());
            let rust = ["rust", "rust-src", &format!("rust-std-{TARGET}")];
            let [compiler, source, library] = rust.map(|package| format!("{package}={RUST}"));
            conda_install(&prefix, &[&compiler, &source, &library, "clang=23"]).with_context(
                || format!("Install micromamba, or clang and, with rustup, {TARGET} and rust-src"),
            )?;
        }
        Ok(conda)
    }

    /// A command for which `cargo`, `rustc` and `clang` are this toolchain's.
    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        // What the cargo that runs us set for the host build must not steer the guest's.
        for name in ["CARGO", "CARGO_TARGET_DIR", "RUSTC", "RUSTC_BOOTSTRAP", "RUSTFLAGS"] {
            command.env_remove(name);
        }
        command.env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION");
        if let Some(prefix) = &self.prefix {
            prepend_path(&mut command, &prefix.join("bin"));
            command.env("CC_wasm32_unknown_unknown", prefix.join("bin/clang"));
            let hosts = fs::read_dir(prefix.join("lib/rustlib")).into_iter().flatten().flatten();
            if let Some(ar) = hosts.map(|host| host.path().join("bin/llvm-ar")).find(|p| p.exists())
            {
                command.env("AR_wasm32_unknown_unknown", ar);
            }
        }
        command
    }

    pub(crate) fn sysroot(&self) -> Result<PathBuf> {
        let output = self.command("rustc").args(["--print", "sysroot"]).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    fn is_complete(&self) -> bool {
        let targets = self.command("clang").arg("--print-targets").output();
        let has = |root: &Path, part| root.join("lib/rustlib").join(part).exists();
        targets.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains("wasm32"))
            && self.sysroot().is_ok_and(|root| has(&root, TARGET) && has(&root, "src"))
    }
}

/// The cargo that runs us, in the checkout.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Some build scripts watch these, so passing ours on would rebuild all that depends on them.
    let is_ours =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| is_ours(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    // Without it, rustup would obey the toolchain file in a dependency's folder.
    cargo.envs(option_env!("RUSTUP_TOOLCHAIN").map(|name| ("RUSTUP_TOOLCHAIN", name)));
    cargo.current_dir(crate::root());
    cargo
}

/// Where installed tools are kept, so that every checkout shares them.
pub(crate) fn cache() -> Result<PathBuf> {
    let default = || Some(env::home_dir()?.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(default);
    Ok(cache.context("There is no home folder. Set XDG_CACHE_HOME.")?.join("tellin"))
}

/// The folder of programs of a Python environment in the cache, which is made if it is missing.
pub(crate) fn python_environment(name: &str) -> Result<PathBuf> {
    let environment = cache()?.join(name);
    let bin = environment.join("bin");
    if !bin.join("pip").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment))
            .context("Install Python 3.11 or later")?;
    }
    Ok(bin)
}

/// Puts `folder` first on the command's `PATH`.
pub(crate) fn prepend_path(command: &mut Command, folder: &Path) {
    let set = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
    let rest = set.map(ToOwned::to_owned).or_else(|| env::var_os("PATH")).unwrap_or_default();
    let mut path = folder.as_os_str().to_owned();
    path.extend([":".as_ref(), rest.as_os_str()]);
    command.env("PATH", path);
}

/// Runs a command to a successful end.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status = command.status().with_context(|| format!("Could not start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed with {status}");
    Ok(())
}

pub(crate) fn conda_install(prefix: &Path, packages: &[&str]) -> Result<()> {
    let mut install = Command::new("micromamba");
    install.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]);
    run(install.arg(prefix).args(packages))
}
