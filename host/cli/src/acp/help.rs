//! `/help` in an editor: the commands, without the terminal's keys.

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult};
use tellin_events::{Card, CommandSpec};

pub struct Help;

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
