//! Starts the terminal interface, and asks what must be settled before the first prompt.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use tellin_agent::Agent;
use tellin_events::{Delivery, Level};
use tellin_session::StoreError;

use crate::args::Args;
use crate::output;
use tellin_app::Folders;
use tellin_app::Trust;
use tellin_app::commands::sessions;
use tellin_app::setup;
use tellin_app::{Launch, with_runtime};

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    tellin_tui::check_terminal().map_err(|error| tellin_app::UsageError(error.to_string()))?;
    let launch = Launch::read::<tellin_tui::Settings>(Folders::find()?, &args.agent)?;
    let model = launch.model()?;
    let id = args.session_id(&launch.folders)?;
    let (session, in_use) = match launch.session(id.as_deref(), args.fork) {
        Err(StoreError::InUse(id)) => (launch.session(None, false)?, Some(id)),
        other => (other?, None),
    };
    let restart = Arc::new(AtomicBool::new(false));
    let status = with_runtime(|runtime| {
        let app = launch.start(session, model, true);
        let toolbox = app.toolbox.clone();
        let agent = app.agent.clone();
        let options = tellin_tui::Options {
            settings: launch.settings.ui.clone().try_into()?,
            inline: args.inline,
            history: Some(launch.folders.history_file()),
            prompt: None,
            before_leaving: Some(Box::pin(async move { toolbox.before_leaving(&agent).await })),
        };
        let opening = runtime.spawn(
            Opening {
                agent: app.agent.clone(),
                launch,
                in_use,
                pick_session: args.resume == Some(None),
                prompt: args.prompt.join(" "),
                restart: restart.clone(),
            }
            .run(),
        );
        let clock = app.agent.clock().clone();
        let exit = tellin_tui::run(app.agent.clone(), clock, runtime.handle().clone(), options);
        opening.abort();
        let agent = app.agent.clone();
        for put_back in runtime.block_on(app.shutdown()) {
            output::warn(format_args!("tellin: {put_back}"));
        }
        if let Some(error) = agent.snapshot().unsaved {
            output::warn(format_args!("tellin: The end of this session was not saved to {error}."));
        }
        Ok(ExitCode::from(exit.context("The terminal failed")?.code()))
    })?;
    if restart.load(Ordering::Relaxed) {
        let error = std::process::Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .exec();
        return Err(error)
            .context("The project is trusted now. Start tellin again to use its settings");
    }
    Ok(status)
}

/// The questions of a start, asked in order while the user can already type.
struct Opening {
    agent: Agent,
    launch: Launch,
    /// The session that was asked for, if another process has it open.
    in_use: Option<String>,
    pick_session: bool,
    prompt: String,
    /// Set to start again: newly trusted settings can change anything, the sandbox included.
    restart: Arc<AtomicBool>,
}

impl Opening {
    async fn run(self) {
        let Opening { agent, launch, .. } = &self;
        if launch.project.trust == Trust::Undecided {
            match launch.project.ask(agent).await {
                Ok(Trust::Trusted) => {
                    self.restart.store(true, Ordering::Relaxed);
                    return agent.enter("/exit", Delivery::Steer);
                }
                Ok(_) => agent.notice(
                    Level::Info,
                    "This project's settings are not in use. /trust asks again.",
                ),
                Err(error) => agent.notice(Level::Error, format!("{error:#}")),
            }
        }
        if let Err(error) = self.settle().await {
            agent.notice(Level::Error, format!("{error:#}"));
        }
        agent.enter(&self.prompt, Delivery::Steer);
    }

    async fn settle(&self) -> anyhow::Result<()> {
        let Opening { agent, launch, .. } = self;
        if let Some(id) = &self.in_use {
            sessions::switch_to(agent, launch, id).await?;
        } else if self.pick_session {
            sessions::pick(agent, launch, false).await?;
        }
        if agent.model().is_none() {
            setup::choose_model(agent, launch, "Welcome to tellin. Choose a model").await?;
        }
        Ok(())
    }
}
