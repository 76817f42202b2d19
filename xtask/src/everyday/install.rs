//! Installs the tools of the everyday commands where any user can run them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::toolchain::{cache, run};

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Each program, and the Debian package that has it.
const SMALL: [(&str, &str); 12] = [
    ("ccache", "ccache"),
    ("curl", "curl"),
    ("gcc", "gcc"),
    ("git", "git"),
    ("npm", "npm"),
    ("ps", "procps"),
    ("python3", "python3"),
    ("script", "bsdutils"),
    ("sqlite3", "sqlite3"),
    ("ss", "iproute2"),
    ("strace", "strace"),
    ("tmux", "tmux"),
];
const LARGE: [(&str, &str); 3] =
    [("gdb", "gdb"), ("javac", "default-jdk-headless"), ("valgrind", "valgrind")];
const CONDA: [&str; 4] = ["go-nocgo", "pip", "python=3.11", "rust=1.96.0"];
const PYPI: [&str; 7] = ["black", "mypy", "pre-commit", "pytest", "pytest-xdist", "ruff", "uv"];
const NPM: [&str; 6] = ["eslint@9", "jest@30", "tsx@4", "typescript@5", "vite@7", "vitest@3"];

pub(super) fn is_root() -> bool {
    // SAFETY: the call only returns a number.
    #[allow(unsafe_code, reason = "std does not give the user's id")]
    let user = unsafe { libc::geteuid() };
    user == 0
}

/// Gives the folder that holds what did not come from Debian. Only `all` fills it.
pub(super) fn tools(all: bool) -> Result<PathBuf> {
    let is_missing = |program: &str| {
        !std::env::split_paths(SYSTEM_PATH).any(|folder| folder.join(program).exists())
    };
    let wanted = SMALL.iter().chain(LARGE.iter().filter(|_| all));
    let missing: Vec<_> =
        wanted.filter(|(program, _)| is_missing(program)).map(|(_, package)| *package).collect();
    if !missing.is_empty() {
        ensure!(is_root(), "Install these first: apt-get install {}", missing.join(" "));
        run(Command::new("apt-get").args(["update", "-qq"]))?;
        let install = ["install", "-qq", "--yes", "--no-install-recommends"];
        run(Command::new("apt-get")
            .env("DEBIAN_FRONTEND", "noninteractive")
            .args(install)
            .args(missing))?;
    }

    // Root's own cache is closed to the user that the commands run as.
    let tools = if is_root() { "/var/cache/tellin".into() } else { cache()? }.join("everyday");
    let complete = tools.join("complete");
    let list = [&CONDA[..], &PYPI, &NPM].concat().join(" ");
    if all && std::fs::read_to_string(&complete).ok().as_ref() != Some(&list) {
        let conda = tools.join("conda");
        let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"];
        run(Command::new("micromamba").args(create).arg(&conda).args(CONDA))
            .context("Install micromamba")?;
        run(Command::new(conda.join("bin/pip")).args(["install", "--quiet"]).args(PYPI))?;
        let install = ["install", "--silent", "--no-audit", "--no-fund", "--prefix"];
        run(Command::new("npm").args(install).arg(&tools).args(NPM))?;
        std::fs::write(complete, list)?;
    }
    Ok(tools)
}

/// The system's programs come first, as conda brings compilers of its own.
pub(super) fn path(tools: &Path) -> String {
    format!("{SYSTEM_PATH}:{}", tools.join("conda/bin").display())
}
