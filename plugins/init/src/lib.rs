//! `/init [what to cover]` has the agent write, or improve, the project's AGENTS.md.

use tellin_sdk::agent::{self, Delivery};
use tellin_sdk::{Command, Content, Plugin, Result, permissions, session};

tellin_sdk::plugin!(init);

fn init(plugin: &mut Plugin) {
    permissions::agent();
    let command = Command::new("init", "Write an AGENTS.md for this project");
    plugin.command(command.hint("[what to cover]"), ask_for_instructions);
}

fn ask_for_instructions(args: &str) -> Result {
    if session::info()?.mode == "read-only" {
        return Err("No file can be written in read-only mode. Switch with /mode first.".into());
    }
    let mut prompt = include_str!("prompt.md").trim_end().to_owned();
    if !args.trim().is_empty() {
        prompt += &format!("\n\nThe user adds: {}", args.trim());
    }
    Ok(agent::send(&[Content::Text(prompt)], Delivery::FollowUp)?)
}
