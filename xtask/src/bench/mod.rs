//! `cargo xtask bench`: times agents from outside, on a terminal and against a scripted model.
//!
//! Each workload runs in a process of its own, as the first of a private PID and network
//! namespace. So an agent can reach only loopback, every other process there is the agent's, and
//! none outlives the workload.

mod agents;
mod compared;
mod cost;
mod delegation;
mod editor;
mod hooks;
mod interfaces;
mod processes;
mod report;
mod rig;
mod texts;
mod wide;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use self::agents::{Agent, Kind};
use self::report::Column;
use self::rig::Rig;
use crate::{root, toolchain};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the workloads whose names start so.
    workloads: Vec<String>,
    /// Measure Codex CLI, pi, jcode and crush too, installing those that are missing.
    #[arg(long, conflicts_with = "wide")]
    peers: bool,
    /// Where the peers are installed.
    #[arg(long, default_value_os_t = root().join("target/peers"))]
    peers_dir: PathBuf,
    /// Time tellin alone on other inputs and front ends, at the usual size and ten times it.
    #[arg(long)]
    wide: bool,
    /// Repeat each workload, and report medians.
    #[arg(long, default_value_t = 1)]
    runs: usize,
    /// Measure this binary, in place of building one.
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Draw the comparison into this SVG file.
    #[arg(long, requires = "peers")]
    chart: Option<PathBuf>,
    /// Inside the namespaces: the agent to run the one workload on.
    #[arg(long, hide = true)]
    inside: Option<Kind>,
    #[arg(long, hide = true, default_value_t = 1)]
    scale: usize,
}

/// What a workload measured. A label ends in its unit, and less is always better.
type Figures = Vec<(String, f64)>;
type Workload = (&'static str, fn(&Rig) -> Figures);

fn figures<const N: usize>(measured: [(&str, f64); N]) -> Figures {
    measured.map(|(label, value)| (label.to_owned(), value)).into()
}

fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The median of each figure over several runs.
fn medians(runs: &[Figures]) -> Figures {
    let of = |index: usize| median(runs.iter().map(|run| run[index].1));
    runs[0].iter().enumerate().map(|(index, (label, _))| (label.clone(), of(index))).collect()
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let all = if args.wide { wide::WORKLOADS } else { compared::WORKLOADS };
    let binary = match &args.binary {
        Some(binary) => binary.canonicalize().context("There is no file at --binary")?,
        None => {
            toolchain::run(toolchain::cargo().args(["build", "--release"]))?;
            root().join("target/release/tellin")
        }
    };
    let peers = std::path::absolute(&args.peers_dir)?;
    if let Some(kind) = args.inside {
        ensure!(std::process::id() == 1, "--inside is only for the benchmark's own namespaces.");
        toolchain::run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        let found = all.iter().find(|(name, _)| args.workloads == [*name]);
        let rig = Rig::new(Agent::find(kind, &binary, &peers)?, args.scale)?;
        println!("{}", serde_json::to_string(&found.context("No such workload")?.1(&rig))?);
        return Ok(());
    }

    let is_chosen = |name: &str| {
        args.workloads.is_empty() || args.workloads.iter().any(|start| name.starts_with(start))
    };
    let chosen: Vec<_> = all.iter().map(|(name, _)| *name).filter(|name| is_chosen(name)).collect();
    let names = || all.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    ensure!(!chosen.is_empty() && args.runs > 0, "Nothing to run. The workloads are {}.", names());
    let subjects: &[_] = match (args.wide, args.peers) {
        (true, _) => &[(Kind::Tellin, 1), (Kind::Tellin, 10)],
        (_, true) => {
            &[Kind::Tellin, Kind::Codex, Kind::Pi, Kind::Jcode, Kind::Crush].map(|kind| (kind, 1))
        }
        _ => &[(Kind::Tellin, 1)],
    };
    let mut columns = Vec::new();
    for (kind, scale) in subjects {
        let title = if args.wide { format!("{scale}x size") } else { kind.install(&peers)? };
        columns.push(Column { title, figures: Figures::new() });
    }
    let mut failed = Vec::new();
    for name in chosen {
        let mut entrants = Vec::new();
        for ((kind, scale), column) in subjects.iter().zip(&mut columns) {
            if !kind.runs(name) {
                continue;
            }
            let mut inside = isolated()?;
            inside.args(["bench", name, "--inside", kind.name(), "--scale", &scale.to_string()]);
            inside.arg("--binary").arg(&binary).arg("--peers-dir").arg(&peers);
            inside.args(args.wide.then_some("--wide"));
            entrants.push((column, inside, Vec::new()));
        }
        // In turns, so that a slow spell of the machine does not fall on one alone.
        for _ in 0..args.runs {
            for (_, inside, runs) in &mut entrants {
                runs.push(measure(inside));
            }
        }
        for (column, _, runs) in entrants {
            match runs.into_iter().collect::<Result<Vec<_>>>() {
                Ok(runs) => {
                    eprintln!("{name}, {}: {:.3?}", column.title, medians(&runs));
                    column.figures.extend(medians(&runs));
                }
                Err(error) => failed.push(format!("{name}, {}: {error:#}", column.title)),
            }
        }
    }
    print!("{}", if args.wide { report::growth(&columns) } else { report::comparison(&columns) });
    if let Some(path) = &args.chart {
        std::fs::write(path, report::chart(&columns))?;
    }
    ensure!(failed.is_empty(), "These were not measured:\n{}", failed.join("\n"));
    Ok(())
}

/// This program, in new namespaces.
fn isolated() -> Result<Command> {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]);
    command.arg(std::env::current_exe()?).stdin(Stdio::null()).stderr(Stdio::inherit());
    Ok(command)
}

fn measure(inside: &mut Command) -> Result<Figures> {
    let output = inside.output().context("Could not start `unshare`. Install util-linux")?;
    ensure!(output.status.success(), "{}, for the reason above", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let values = || (1..=200).rev().map(f64::from);
        assert_eq!([0.0, 0.5, 0.99].map(|share| quantile(values(), share)), [1.0, 100.0, 198.0]);
        let runs = [3.0, 1.0, 2.0].map(|value| figures([("a", value), ("b", -value)]));
        assert_eq!(medians(&runs), figures([("a", 2.0), ("b", -2.0)]));
    }
}
