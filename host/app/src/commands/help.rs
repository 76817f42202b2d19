//! `/help` in an editor or a headless run: the commands, without the terminal's keys.

use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::{Agent, Command, CommandContext, CommandResult, Owner};
use tellin_events::{Card, CommandSpec};

struct Help;

pub fn install(agent: &Agent) {
    agent.set_commands(Owner::Host("help"), vec![Arc::new(Help)]);
}

#[async_trait]
impl Command for Help {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "help".into(),
            description: "List the commands".into(),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, _: &str, context: &CommandContext) -> CommandResult {
        context.cancel.run_until_cancelled(context.agent.loaded()).await;
        let rows = context.agent.commands().into_iter().map(|command| {
            vec![
                format!("/{} {}", command.name, command.hint.unwrap_or_default()),
                command.description,
            ]
        });
        Ok(Some(Card::Table {
            header: vec!["Command".into(), String::new()],
            rows: rows.collect(),
        }))
    }
}
