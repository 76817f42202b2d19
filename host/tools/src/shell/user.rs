//! `!command`: the user's own shell line. The user typed it, so it is not confined.

use async_trait::async_trait;
use serde_json::json;
use tellin_agent::{Command, CommandContext, CommandResult};
use tellin_events::{
    Card, CommandSpec, Content, Delivery, Level, Source, ToolCall, ToolResult, UserMessage,
};
use tellin_sandbox::Exit;
use tellin_sandbox::{ShellLine, Trust};

use super::Bash;
use super::live::Live;
use crate::Toolbox;
use crate::builtin::Builtin;

pub(crate) struct UserShell(pub Toolbox);

#[async_trait]
impl Command for UserShell {
    fn spec(&self) -> CommandSpec {
        let description = "Run a shell command and show its output to the model".into();
        CommandSpec { description, ..CommandSpec::default() }
    }

    async fn run(&self, line: &str, context: &CommandContext) -> CommandResult {
        if line.is_empty() {
            return Err("Type a command after the !, as in !git status.".into());
        }
        // A transform that is still loading may be there to redact what this prints.
        context
            .cancel
            .run_until_cancelled(context.session.loaded())
            .await
            .ok_or("Not run: cancelled.")?;
        let (mut capture, live) = (self.0.sandbox.capture(), Live::default());
        let id = context.run.output_id();
        let show = |text| context.session.stream_output(&id, text);
        let shell = &self.0.sandbox.users_shell().unwrap_or_else(|cause| {
            let standard = self.0.sandbox.standard_shell();
            let warning = format!("{cause}, so this runs in {}.", standard.display());
            context.session.notice(Level::Warning, warning);
            standard
        });
        let run = async {
            let line = ShellLine {
                shell,
                command: line,
                cwd: &self.0.sandbox.policy().workspace,
                has_terminal: false,
                allowance: <_>::default(),
            };
            let mut running = self.0.sandbox.start_shell(line, Trust::Unconfined).await?;
            let mut sink = |bytes: &[u8]| {
                capture.push(bytes);
                live.push(bytes);
            };
            let exit = tokio::select! {
                exit = context.cancel.run_until_cancelled(running.until_exit(&mut sink)) => exit,
                never = live.stream(show) => match never {},
            };
            Ok::<_, String>((exit, running.end(&mut sink).await))
        };
        let (exit, ended) = self.0.beside_jobs(&context.session, &context.cancel, run).await?;

        let mut output = capture.take(usize::MAX).trim_end().to_owned();
        match exit {
            Some(Exit::Code(0)) if output.is_empty() => output += "(no output)",
            Some(Exit::Code(0)) => {}
            Some(exit) => output += &format!("\n[{exit}]"),
            None => output += "\n[cancelled]",
        }
        if exit.is_some() && ended.left_others {
            output += "\n[Processes that it left running were stopped.]";
        }
        // It goes to the model as a command's output does, so the same transforms apply.
        let call = ToolCall {
            id,
            name: Bash::spec().name,
            input: json!({ "command": line }),
            ..ToolCall::default()
        };
        let result = ToolResult::text(output.trim_start_matches('\n'));
        let result = context.session.finish_result(&call, result, &context.cancel).await;
        let output = Content::text_of(&result.content);
        let told = context.cancel.run_until_cancelled(context.session.transform_text(line)).await;
        let line = told.and_then(Result::ok).unwrap_or("(a command that is withheld)".into());
        let message = UserMessage {
            display: Some(context.run.line()),
            source: Source::Shell,
            ..UserMessage::text(format!("I ran this in the shell:\n$ {line}\n{output}"))
        };
        context.session.send(message, Delivery::Context);
        Ok(Some(Card::Text(output)))
    }
}
