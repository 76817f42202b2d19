//! tellin's command line: it reads the settings, wires the parts together, and hands over to a
//! front end.

mod acp;
mod app;
mod args;
mod commands;
mod doctor;
mod folders;
mod headless;
mod instructions;
mod interactive;
mod library;
mod output;
mod plugin;
#[cfg(test)]
mod reference;
mod sessions;
mod settings;
mod setup;
mod text_file;
mod trust;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Args, Subcommand};

/// The user asked for something that cannot be done as written. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

pub fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(status) => status,
        Err(error) if error.downcast_ref().is_some_and(output::is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(format_args!("tellin: {error:#}"));
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

fn run(args: Args) -> anyhow::Result<ExitCode> {
    match &args.subcommand {
        Some(Subcommand::Plugin(command)) => plugin::run(command),
        Some(Subcommand::Sessions(command)) => sessions::run(command),
        Some(Subcommand::Acp(options)) => acp::run(options),
        Some(Subcommand::Doctor(options)) => doctor::run(options),
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "tellin", &mut script);
            output::print(String::from_utf8(script)?.trim_end())?;
            Ok(ExitCode::SUCCESS)
        }
        None if args.print => headless::run(&args),
        // Not a subcommand, so that `tellin help me with this` stays a prompt.
        None if args.prompt == ["help"] => {
            output::print(Args::command().render_help().to_string().trim_end())?;
            Ok(ExitCode::SUCCESS)
        }
        None => interactive::run(&args),
    }
}
