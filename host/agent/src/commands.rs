//! Running and completing slash commands and shell lines.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tellin_base::{Error, error};
use tellin_events::{CommandDone, CommandRun, CommandSpec, Delivery, Line, UiDraft};
use tokio::task::JoinHandle;

use crate::work::contained;
use crate::{Command, CommandContext, Seat, Session};

impl Session {
    /// Every slash command, sorted by name.
    pub fn commands(&self) -> Vec<CommandSpec> {
        self.set_deferred_commands();
        self.0.host.registry.lock().command_specs()
    }

    /// Candidates for a command's arguments.
    pub async fn complete(&self, name: &str, args: &str) -> Vec<String> {
        match self.command(name) {
            Some(command) => command.complete(args, self).await,
            None => Vec::new(),
        }
    }

    pub(crate) fn cancel_commands(&self) {
        std::mem::replace(&mut *self.0.commands.lock(), self.closing()).cancel();
    }

    pub(crate) fn command(&self, name: &str) -> Option<Arc<dyn Command>> {
        self.set_deferred_commands();
        self.0.host.registry.lock().command(name)
    }

    fn set_deferred_commands(&self) {
        let deferred = self.0.host.registry.lock().deferred.clone();
        if let Some(deferred) = deferred {
            LazyLock::force(&deferred);
        }
    }

    fn unknown_command(&self, name: &str) -> Error {
        let wanted = name.to_lowercase();
        let scored = self
            .commands()
            .into_iter()
            .map(|spec| (strsim::jaro_winkler(&wanted, &spec.name), spec.name));
        match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => {
                error!("There is no command /{name}."; "Did you mean /{nearest}?")
            }
            None => error!("There is no command /{name}."; "Type /help to list the commands."),
        }
    }
}

impl Seat {
    pub(crate) fn start_command(
        &self,
        session: Session,
        line: String,
        delivery: Delivery,
    ) -> JoinHandle<()> {
        let seat = self.clone();
        let work = session.0.work.begin();
        let cancel = session.0.commands.lock().clone();
        tokio::spawn(async move {
            let _work = work;
            let (command, mut run) = match Line::parse(&line) {
                Line::Prompt => return session.prompt(line, delivery),
                Line::Shell(command) => {
                    (session.0.host.registry.lock().shell.clone(), CommandRun::of_shell(0, command))
                }
                Line::Command { name, args } => {
                    // Nothing that is still loading can replace one of the host's own commands.
                    let is_settled = session.0.host.registry.lock().is_host_command(name);
                    if !is_settled && cancel.run_until_cancelled(session.loaded()).await.is_none() {
                        session.emit(UiDraft { plugin: None, text: line });
                        return;
                    }
                    let command = session.command(name);
                    // As in `/tmp is full`.
                    if command.is_none() && Path::new("/").join(name).exists() {
                        return session.prompt(line, delivery);
                    }
                    let spec = command.as_ref().map(|command| command.spec());
                    let CommandSpec { name, plugin, .. } =
                        spec.unwrap_or(CommandSpec { name: name.into(), ..Default::default() });
                    (command, CommandRun { id: 0, name, args: args.into(), plugin })
                }
            };
            {
                let mut journal = session.journal();
                run.id = journal.next_id();
                journal.emit(run.clone().into());
            }
            let context = CommandContext { session, seat, run, cancel };
            let CommandContext { session, run, .. } = &context;
            let result = match command {
                Some(command) => contained(command.run(&run.args, &context)).await.flatten(),
                None => Err(session.unknown_command(&run.name)),
            };
            let result = contained(context.finish(result)).await.flatten();
            session.emit(match result {
                Ok(output) => CommandDone { id: run.id, output, error: None },
                Err(error) => CommandDone { id: run.id, output: None, error: Some(error.into()) },
            });
        })
    }
}
