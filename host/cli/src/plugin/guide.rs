//! `tellin plugin guide`: one page on writing a plugin, which the system prompt points the agent to.

use crate::output;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Print tellin.d.ts, the whole TypeScript API
    #[arg(long)]
    types: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let text = if args.types { super::new::TYPES } else { include_str!("guide.md") };
    Ok(output::print(text.trim_end())?)
}
