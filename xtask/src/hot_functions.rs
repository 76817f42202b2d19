//! Records which functions a start, a prompt and a resume run, for `build.rs` to keep together.
//! A stale list costs only some time at start-up.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tellin_testkit::{Home, ModelServer, Pty, Reply};

use crate::root;
use crate::toolchain::{cargo, run};

const HEADING: &str = "# Made by `cargo xtask hot-functions`, for build.rs.\n";
const ANSWER: &str =
    "# Plan\n\n- Use **this** and `that`.\n\n```rust\nfn main() {}\n```\n\nThe end.";

/// Valgrind hides the sandbox from tellin, so these are never seen to run.
const UNTRACED: [&str; 3] =
    ["tellin_sandbox7confine5probe", "tellin_sandbox7confine3net", "tellin_sandbox7confine3bpf"];
/// The rest of a name seldom tells functions apart.
const LONGEST_PATTERN: usize = 150;

pub(crate) fn record() -> Result<()> {
    // Identical functions stay apart, or one that is cold could stand for one that is not.
    let map = tempfile::NamedTempFile::new()?;
    let link = format!("-Clink-arg=-Wl,--icf=none,--no-demangle,-Map={}", map.path().display());
    run(cargo().args(["rustc", "--release", "--bin", "tellin", "--", "-Cstrip=none", &link]))?;
    let binary = root().join("target/release/tellin");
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
    server.push(Reply::new().call("bash", serde_json::json!({"command": "echo a"})));
    traced(&["-p", "go", "--mode", "full"]).output()?;
    for (args, sign) in [(&[][..], "Sandbox"), (&["--continue"], "The end.")] {
        let mut pty = Pty::answering(&traced(args), 100, 50);
        pty.wait_for(sign);
        pty.enter("go on");
        pty.wait_for("The end.");
        pty.enter("/exit");
        pty.wait_exit();
    }

    let mut ran = BTreeSet::new();
    for trace in fs::read_dir(traces.path())? {
        ran.extend(functions(&fs::read_to_string(trace?.path())?, &binary).map(String::from));
    }
    let mut patterns: BTreeSet<_> =
        sections(&fs::read_to_string(map)?, &ran).map(pattern).collect();
    patterns.extend(UNTRACED.map(|module| format!("_R*{module}*")));
    println!("{} functions", patterns.len());
    let lines: String = patterns.into_iter().map(|pattern| pattern + "\n").collect();
    Ok(fs::write(root().join("hot-functions.txt"), HEADING.to_owned() + &lines)?)
}

fn functions<'a>(trace: &'a str, binary: &'a Path) -> impl Iterator<Item = &'a str> {
    let mut is_ours = false;
    trace.lines().filter_map(move |line| {
        is_ours = line.strip_prefix("ob=").map_or(is_ours, |object| Path::new(object) == binary);
        // callgrind numbers the levels of a recursion.
        line.strip_prefix("fn=").filter(|_| is_ours)?.split('\'').next()
    })
}

/// The sections in LLD's map that hold these functions, without their `.text.`. Where the compiler
/// has merged functions, that is the name of only one of them.
fn sections<'a>(map: &'a str, functions: &'a BTreeSet<String>) -> impl Iterator<Item = &'a str> {
    let mut section = None;
    map.lines().filter_map(move |line| {
        let name = line.split_whitespace().last()?;
        if let Some((_file, input)) = name.split_once(":(") {
            section = input.strip_prefix(".text.").and_then(|input| input.strip_suffix(')'));
        }
        section.filter(|_| functions.contains(name))
    })
}

/// A name without what changes with the compiler and the dependencies: crates' hashes, the
/// references back to earlier parts of the name, and a copy's number.
fn pattern(section: &str) -> String {
    let mut rest = section.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let mut pattern = String::new();
    while let Some(next) = rest.chars().next().filter(|_| pattern.len() < LONGEST_PATTERN) {
        let (start, length) = match rest.find('_') {
            Some(end @ 10..=13) if rest.starts_with("Cs") => ("Cs*", end),
            Some(end @ 1..=3) if next == 'B' && section.contains("_R") => ("B*", end),
            _ => (&rest[..next.len_utf8()], next.len_utf8()),
        };
        pattern += start;
        rest = &rest[length..];
    }
    pattern.trim_end_matches('*').to_owned() + "*"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sections_that_ran_are_listed_and_without_their_hashes() {
        let trace = "ob=/libc\nfn=malloc\nob=/t\nfn=_RNvAlias'2\nfn=main";
        let ran = functions(trace, "/t".as_ref()).map(String::from).collect();
        let map = "1 a.o:(.text.unlikely._RNvCs4fGabcdef12_3std4exitB1a_.3)\n1 _RNvAlias\n\
                   2 a.o:(.text.malloc)\n2 malloc\n3 b.o:(.text.main)\n3 main";
        let patterns: Vec<_> = sections(map, &ran).map(pattern).collect();
        assert_eq!(patterns, ["unlikely._RNvCs*_3std4exitB*_*", "main*"]);
    }
}
