//! `tellin plugin`.

mod build;
mod guide;
mod manage;
mod marketplace;
mod new;
mod test;

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Start a plugin project
    New(new::Args),
    /// Build a Rust or Python plugin into NAME.wasm
    Build(build::Args),
    /// Run a plugin's commands, tools and hooks, or replay a session to it, with no real model
    Test(test::Args),
    /// Print a short guide to writing a plugin
    Guide(guide::Args),
    #[command(flatten)]
    Manage(manage::Command),
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(args) => new::run(args)?,
        Command::Build(args) => build::run(args)?,
        Command::Test(args) => return test::run(args),
        Command::Guide(args) => guide::run(args)?,
        Command::Manage(command) => return manage::run(command),
    }
    Ok(ExitCode::SUCCESS)
}
