//! `/mode`: how much the tools may do without asking.

use async_trait::async_trait;
use tellin_agent::{Agent, Command, CommandContext, CommandResult};
use tellin_events::{Answer, Card, Choice, CommandSpec, Mode, Question};

use crate::Toolbox;

impl Toolbox {
    /// Sets the mode, and tells the front end whether a sandbox backs it.
    pub fn set_mode(&self, agent: &Agent, mode: Mode) {
        agent.set_mode(mode, self.sandbox.state().is_active());
    }
}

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
        let agent = &context.agent;
        if args.is_empty() {
            let choices = Mode::ALL
                .map(|mode| Choice { label: mode.name().into(), detail: summary(mode).into() });
            let title = format!("Mode (now {})", agent.mode().name());
            let question = agent.ask(None, Question::Select { title, choices: choices.into() });
            if let Some(Answer::Choice(index)) = context.cancel.run_until_cancelled(question).await
                && let Some(mode) = Mode::ALL.get(index)
            {
                self.0.set_mode(agent, *mode);
            }
        } else {
            self.0.set_mode(agent, args.parse()?);
        }
        let mode = agent.mode();
        let mut text = format!("Mode {}: {}.", mode.name(), summary(mode));
        if mode != Mode::Full {
            text += &format!("\nSandbox: {}.", self.0.sandbox.state());
        }
        if self.0.running_jobs() > 0 {
            text += "\nJobs that are running keep the rights that they started with.";
        }
        Ok(Some(Card::Text(text)))
    }

    async fn complete(&self, args: &str) -> Vec<String> {
        let names = Mode::ALL.into_iter().map(Mode::name);
        names.filter(|name| name.starts_with(args)).map(String::from).collect()
    }
}
