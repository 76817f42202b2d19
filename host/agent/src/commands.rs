//! Running and completing slash commands.

use std::sync::Arc;

use tellin_events::{CommandDone, CommandRun, CommandSpec, Delivery, UiDraft};
use tokio::task::JoinHandle;

use crate::{Agent, Command, CommandContext, input::is_path};

impl Agent {
    /// Every command, sorted by name.
    pub fn commands(&self) -> Vec<CommandSpec> {
        self.0.registry.lock().command_specs()
    }

    /// Candidates for a command's arguments.
    pub async fn complete(&self, name: &str, args: &str) -> Vec<String> {
        match self.command(name) {
            Some(command) => command.complete(args).await,
            None => Vec::new(),
        }
    }

    pub(crate) fn cancel_commands(&self) {
        std::mem::take(&mut *self.0.commands.lock()).cancel();
    }

    pub(crate) fn start_command(
        &self,
        name: &str,
        args: &str,
        line: &str,
        delivery: Delivery,
    ) -> JoinHandle<()> {
        let (agent, work, cancel) =
            (self.clone(), self.begin_work(), self.0.commands.lock().clone());
        let (name, args, line) = (name.to_owned(), args.to_owned(), line.to_owned());
        tokio::spawn(async move {
            let _work = work;
            // Nothing that is still loading can replace one of the host's own commands.
            let is_settled = agent.0.registry.lock().is_host_command(&name);
            if !is_settled && cancel.run_until_cancelled(agent.loaded()).await.is_none() {
                return agent.emit(UiDraft { plugin: None, text: line });
            }
            let command = agent.command(&name);
            if command.is_none() && is_path(&name) {
                return agent.prompt(line, delivery);
            }
            let spec = command.as_ref().map(|command| command.spec());
            let CommandSpec { name, plugin, .. } =
                spec.unwrap_or(CommandSpec { name, ..Default::default() });
            let id = {
                let mut journal = agent.journal();
                let id = journal.next_id();
                journal
                    .emit(CommandRun { id, name: name.clone(), args: args.clone(), plugin }.into());
                id
            };
            let result = match command {
                Some(command) => {
                    command.run(&args, &CommandContext { agent: agent.clone(), id, cancel }).await
                }
                None => Err(agent.unknown_command(&name)),
            };
            agent.emit(match result {
                Ok(output) => CommandDone { id, output, error: None },
                Err(error) => CommandDone { id, output: None, error: Some(error) },
            });
        })
    }

    fn command(&self, name: &str) -> Option<Arc<dyn Command>> {
        self.0.registry.lock().command(name)
    }

    fn unknown_command(&self, name: &str) -> String {
        let wanted = name.to_lowercase();
        let scored = self
            .commands()
            .into_iter()
            .map(|spec| (strsim::jaro_winkler(&wanted, &spec.name), spec.name));
        match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => format!("There is no command /{name}. Did you mean /{nearest}?"),
            None => format!("There is no command /{name}. Type /help to list the commands."),
        }
    }
}
