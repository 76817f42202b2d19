//! The slash commands that need the settings or the folder of sessions.

pub mod help;
pub mod sessions;
mod status;

use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Registrar, Session, Switch};
use tellin_events::{Card, CommandSpec};
use tellin_tools::Toolbox;

use crate::instructions::Instructions;
use crate::launch::Launch;
use crate::setup;
use crate::trust::Trust;

/// The word that leaves the effort to the provider.
pub(crate) const DEFAULT_EFFORT: &str = "default";

#[derive(Clone, Copy)]
enum Action {
    Model,
    Effort,
    Retry,
    Status,
    Trust,
    New,
    Resume,
    Name,
    Fork,
    Rewind,
}

impl Action {
    fn leaves_session(&self) -> bool {
        matches!(self, Self::New | Self::Resume | Self::Fork | Self::Rewind)
    }
}

/// Each command's name, argument hint and description.
const COMMANDS: [(Action, &str, Option<&str>, &str); 10] = [
    (Action::Model, "model", Some("[PROVIDER/ID]"), "Switch the model, or add a provider"),
    (Action::Effort, "effort", Some("[LEVEL]"), "Set the reasoning effort"),
    (Action::Retry, "retry", None, "Ask the model again, after a failure"),
    (Action::Status, "status", None, "Show the session, model, sandbox and instructions"),
    (Action::Trust, "trust", None, "Review this project's settings, hooks and MCP servers"),
    (Action::New, "new", None, "Start a new session"),
    (Action::Resume, "resume", Some("[ID | all]"), "Switch to an earlier session"),
    (Action::Name, "name", Some("NAME"), "Name this session"),
    (Action::Fork, "fork", None, "Continue in a copy of this session"),
    (Action::Rewind, "rewind", None, "Go back to an earlier prompt, as a new branch"),
];

struct Shared {
    launch: Launch,
    toolbox: Toolbox,
    instructions: Arc<Instructions>,
}

struct HostCommand {
    action: Action,
    spec: CommandSpec,
    shared: Arc<Shared>,
}

pub fn install(
    registrar: &Registrar,
    launch: &Launch,
    toolbox: &Toolbox,
    instructions: Arc<Instructions>,
) {
    let shared =
        Arc::new(Shared { launch: launch.clone(), toolbox: toolbox.clone(), instructions });
    let offered = COMMANDS
        .into_iter()
        .filter(|(action, ..)| launch.switches_sessions || !action.leaves_session());
    let commands = offered.map(|(action, name, hint, description)| {
        let (name, description, hint) = (name.into(), description.into(), hint.map(Into::into));
        let spec = CommandSpec { name, description, hint, ..CommandSpec::default() };
        Arc::new(HostCommand { action, spec, shared: shared.clone() }) as Arc<dyn Command>
    });
    registrar.set_commands(commands.collect());
}

#[async_trait]
impl Command for HostCommand {
    fn spec(&self) -> CommandSpec {
        self.spec.clone()
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let outcome = context.cancel.run_until_cancelled(self.act(args, context)).await;
        outcome.unwrap_or(Ok(None)).map_err(|error| format!("{error:#}").into())
    }
}

impl HostCommand {
    async fn act(&self, args: &str, context: &CommandContext) -> anyhow::Result<Option<Card>> {
        let CommandContext { session, seat, run, .. } = context;
        let Shared { launch, toolbox, instructions } = &*self.shared;
        if self.action.leaves_session() && !session.is_busy() {
            toolbox.before_leaving(session).await;
        }
        if matches!(self.action, Action::Model)
            && (args.is_empty() || launch.providers.needs_plugin(args))
        {
            launch.await_providers(session).await;
        }
        match self.action {
            Action::Model if !args.is_empty() => setup::use_model(session, launch, args)?,
            Action::Model if session.can_ask() => {
                setup::choose_model(session, launch, "Choose a model").await?
            }
            Action::Model => {
                let offers = setup::reachable_models(session, launch).await;
                let names: Vec<_> = offers.into_iter().map(|offer| offer.name).collect();
                return Ok(Some(Card::Text(names.join("\n"))));
            }
            Action::Effort => set_effort(session, args).await?,
            Action::Retry => retry(session)?,
            Action::Status => {
                // The tools of plugins and servers belong in the list.
                session.loaded().await;
                let instructions = instructions.in_force(session).await;
                return Ok(Some(status::card(session, launch, toolbox, &instructions)));
            }
            Action::Trust => {
                if session.can_ask() {
                    instructions.reach.consent.forget(session);
                }
                return review_project(session, launch)
                    .await
                    .map(|text| Some(Card::Text(text.into())));
            }
            Action::New => {
                let _departure = seat.prepare_to_leave(Switch::New).await?;
                seat.replace(launch.session(None, false)?)?;
            }
            Action::Resume => sessions::resume(seat, launch, args).await?,
            Action::Name => session.set_name(args)?,
            Action::Fork => sessions::fork(seat, launch, run.id).await?,
            Action::Rewind => sessions::rewind(seat, launch, toolbox, &context.cancel).await?,
        }
        Ok(None)
    }
}

async fn set_effort(session: &Session, wanted: &str) -> anyhow::Result<()> {
    let mut efforts = session.model().unwrap_or_default().efforts;
    let mut wanted = wanted.to_lowercase();
    if wanted.is_empty() && !efforts.is_empty() {
        efforts.push(DEFAULT_EFFORT.into());
        let in_use = session.effort().unwrap_or(DEFAULT_EFFORT.into());
        let current = efforts.iter().position(|effort| *effort == in_use);
        let options = efforts.into_iter().map(|effort| (setup::choice(&effort, ""), effort));
        match setup::select_from(session, "Reasoning effort", options.collect(), current).await {
            Some(chosen) => wanted = chosen,
            None => return Ok(()),
        }
    }
    Ok(session.choose_effort(Some(&*wanted).filter(|effort| *effort != DEFAULT_EFFORT))?)
}

fn retry(session: &Session) -> anyhow::Result<()> {
    match session.history().messages().last() {
        None | Some(tellin_events::Message::Assistant(_)) => {
            bail!("No prompt is waiting for an answer. Type one.")
        }
        Some(_) => Ok(session.retry()?),
    }
}

async fn review_project(session: &Session, launch: &Launch) -> anyhow::Result<&'static str> {
    let project = crate::trust::Project::read(&launch.folders, false);
    let claude = crate::claude::Settings::read(&launch.folders, false);
    if project.file_names().is_none() && !claude.differs() {
        return Ok(
            "This project has no .tellin/config.toml or .mcp.json, and no hook or rule waits for you.",
        );
    }
    anyhow::ensure!(
        session.can_ask(),
        "Nobody can be asked here. Give --trust-project to trust it for one run."
    );
    let mut answers = Vec::new();
    if project.file_names().is_some() {
        answers.push(project.ask(session).await? == Trust::Trusted);
    }
    if claude.differs() {
        answers.push(claude.ask(session).await?);
    }
    Ok(match answers[..] {
        [true] | [true, true] => {
            "Trusted, from the next start. `tellin -c` continues this session."
        }
        [false] | [false, false] => "Not trusted, from the next start.",
        _ => "Trusted in part, from the next start. `tellin -c` continues this session.",
    })
}
