//! Has the linker make a release binary that is smaller and starts sooner. Users bring their own
//! linker and C library, so each flag is used only if an empty program links and runs with it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| env::var(name).is_ok_and(|set| set == value);
    let is_native = env::var("HOST") == env::var("TARGET");
    if !is("PROFILE", "release") || !is("CARGO_CFG_TARGET_OS", "linux") || !is_native {
        return Ok(());
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("empty.rs"), "fn main() {}")?;

    // Scattered, the few functions that a start runs would have half of the program paged in.
    let script = out.join("hot.ld");
    let names = HOT_FUNCTIONS.lines().filter(|line| !line.starts_with('#'));
    let sections: String = names.map(|name| format!(".text.{name}\n")).collect();
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;"),
    )?;

    let hot_first = format!("-T{}", script.display());
    for flag in [&hot_first, "-Wl,-z,pack-relative-relocs", "-Wl,--icf=all"] {
        if works(flag, &out) {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
    }
    Ok(())
}

fn works(flag: &str, out: &Path) -> bool {
    let users = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.arg(out.join("empty.rs")).arg("--out-dir").arg(out).arg(format!("-Clink-arg={flag}"));
    rustc.args(users.split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    [rustc, Command::new(out.join("empty"))]
        .iter_mut()
        .all(|command| command.output().is_ok_and(|output| output.status.success()))
}
