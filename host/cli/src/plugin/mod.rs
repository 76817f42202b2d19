//! `tellin plugin`.

mod manage;

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Manage(manage::Command),
}

pub fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Manage(command) => manage::run(command),
    }
}
