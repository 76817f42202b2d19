//! `/help` in an editor or a headless run: the commands, without the terminal's keys.

use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Host, Owner};
use tellin_events::{Card, CommandSpec};

struct Help;

pub fn install(host: &Host) {
    host.registrar(Owner::Host("help")).set_commands(vec![Arc::new(Help)]);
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
        context.cancel.run_until_cancelled(context.session.loaded()).await;
        let rows = context.session.commands().into_iter().map(|command| {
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
