//! `/mode`: how much the tools may do without asking.

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Session};
use tellin_events::{Answer, Card, Choice, CommandSpec, Mode, Question};

use crate::Toolbox;

fn summary(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => "changes no files",
        Mode::Workspace => "writes only to the workspace, and asks for anything more",
        Mode::Full => "no sandbox and no questions",
    }
}

pub(crate) struct SelectMode(pub Toolbox);

#[async_trait]
impl Command for SelectMode {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "mode".into(),
            description: "Choose what the tools may do without asking".into(),
            hint: Some("[read-only|workspace|full]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let session = &context.session;
        if args.is_empty() {
            let choices = Mode::ALL
                .map(|mode| Choice { label: mode.name().into(), detail: summary(mode).into() });
            let title = "What may the tools do without asking?".into();
            let current = Mode::ALL.iter().position(|mode| *mode == session.mode());
            let question =
                session.ask(None, Question::Select { title, choices: choices.into(), current });
            if let Some(Answer::Choice(index)) = context.cancel.run_until_cancelled(question).await
                && let Some(mode) = Mode::ALL.get(index)
            {
                session.set_mode(*mode);
            }
        } else {
            session.set_mode(args.parse()?);
        }
        let mode = session.mode();
        let mut text = format!("Mode {}: {}.", mode.name(), summary(mode));
        if mode != Mode::Full {
            text += &format!("\nSandbox: {}.", self.0.sandbox.state());
        }
        if crate::shell::Jobs::of(session).running() > 0 {
            text += "\nJobs that are running keep the rights that they started with.";
        }
        Ok(Some(Card::Text(text)))
    }

    async fn complete(&self, args: &str, _: &Session) -> Vec<String> {
        let names = Mode::ALL.into_iter().map(Mode::name);
        names.filter(|name| name.starts_with(args)).map(String::from).collect()
    }
}
