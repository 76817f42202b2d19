//! Records which functions a start, a prompt and a resume run, for `build.rs` to keep together.
//! A stale list costs only some time at start-up.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tellin_testkit::{Home, ModelServer, Pty, Reply};

use crate::root;
use crate::toolchain::{cargo, run};

const HEADING: &str = "# Made by `cargo xtask hot-functions`, for build.rs.\n";
const ANSWER: &str =
    "# Plan\n\n- Use **this** and `that`.\n\n```rust\nfn main() {}\n```\n\nThe end.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Trace this release binary, which must have its symbols, in place of building one.
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub(crate) fn record(args: &Args) -> Result<()> {
    let binary = match &args.binary {
        Some(binary) => binary.canonicalize().context("There is no file at --binary")?,
        None => {
            run(cargo().args(["rustc", "--release", "--bin", "tellin", "--", "-Cstrip=none"]))?;
            root().join("target/release/tellin")
        }
    };
    let (home, server, traces) = (Home::new(), ModelServer::start([]), tempfile::tempdir()?);
    server.respond_with(|_| Reply::new().text_in_deltas(ANSWER, 4));
    let traced = |args: &[&str]| {
        let mut command = home.command("valgrind");
        command.args(["-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]);
        command.arg(format!("--callgrind-out-file={}/%p", traces.path().display()));
        command.arg(&binary).args(args);
        command
    };
    for api in ["chat", "responses", "anthropic"] {
        let url = server.url();
        home.configure(&format!("model = 'a/b'\n[providers.a]\nbase_url = '{url}'\napi = '{api}'"));
        let output = traced(&["-p", "go"]).output().context("Install valgrind")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    for (args, sign) in [(&[][..], "Sandbox"), (&["--continue"], "The end.")] {
        let mut pty = Pty::answering(&traced(args), 100, 50);
        pty.wait_for(sign);
        pty.enter("go on");
        pty.wait_for("The end.");
        pty.enter("/exit");
        pty.wait_exit();
    }

    let mut patterns = BTreeSet::new();
    for trace in fs::read_dir(traces.path())? {
        patterns.extend(functions(&fs::read_to_string(trace?.path())?, &binary).map(pattern));
    }
    println!("{} functions", patterns.len());
    let lines: String = patterns.into_iter().map(|pattern| pattern + "\n").collect();
    Ok(fs::write(root().join("hot-functions.txt"), HEADING.to_owned() + &lines)?)
}

fn functions<'a>(trace: &'a str, binary: &'a Path) -> impl Iterator<Item = &'a str> {
    let mut is_ours = false;
    trace.lines().filter_map(move |line| {
        is_ours = line.strip_prefix("ob=").map_or(is_ours, |object| Path::new(object) == binary);
        line.strip_prefix("fn=").filter(|name| is_ours && !name.starts_with(['0', '(']))
    })
}

/// A symbol without the hashes, which change with the compiler and the dependencies.
fn pattern(symbol: &str) -> String {
    // callgrind numbers the levels of a recursion.
    let symbol = symbol.split('\'').next().unwrap_or_default();
    let stem = match symbol.rsplit_once("17h") {
        Some((stem, _)) if symbol.starts_with("_ZN") => format!("{stem}17h"),
        _ => {
            let mut parts = symbol.split('.').next().unwrap_or_default().split("Cs");
            let first = parts.next().unwrap_or_default().to_owned();
            parts.fold(first, |all, part| all + "Cs*" + &part[part.find('_').unwrap_or(0)..])
        }
    };
    stem + "*"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_binarys_functions_are_listed_and_without_their_hashes() {
        let trace = "ob=/libc\nfn=malloc\nob=/t\nfn=0x12\nfn=_ZN1a1b17h0123456789abcdefE.7'2\n\
                     fn=_RNvCs4fG_3std4exit.3\nfn=main";
        let patterns: Vec<_> = functions(trace, "/t".as_ref()).map(pattern).collect();
        assert_eq!(patterns, ["_ZN1a1b17h*", "_RNvCs*_3std4exit*", "main*"]);
    }
}
