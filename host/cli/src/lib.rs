//! tellin's command line: its arguments and subcommands, and the headless front end.

mod args;
mod doctor;
mod headless;
mod interactive;
mod leaving;
mod login;
mod output;
mod plugin;
#[cfg(test)]
mod reference;
mod schema;
mod sessions;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tellin_app::Folders;
use tellin_base::{Error, diagnostics};

use crate::args::{Args, Subcommand};

pub fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(status) => status,
        Err(error) if error.downcast_ref().is_some_and(output::is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(format_args!("tellin: {error:#}"));
            ExitCode::from(if error.downcast_ref().is_some_and(Error::is_usage) { 2 } else { 1 })
        }
    }
}

fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Whatever needs the folders says why they are missing.
    if let Ok(folders) = Folders::find() {
        diagnostics::start(folders.data.join("logs"), std::env::var("TELLIN_LOG").ok().as_deref())?;
    }
    match &args.subcommand {
        Some(Subcommand::Plugin(command)) => plugin::run(command),
        Some(Subcommand::Sessions(command)) => sessions::run(command),
        Some(Subcommand::Login(login)) => login.run(&Default::default()),
        Some(Subcommand::Logout(logout)) => logout.run(),
        Some(Subcommand::Acp { login: true, options }) => login::Login::default().run(options),
        Some(Subcommand::Acp { options, .. }) => tellin_acp::run(options),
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
