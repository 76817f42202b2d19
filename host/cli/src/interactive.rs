//! Starts the terminal interface, and asks what must be settled before the first prompt.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use tellin_agent::{Owner, Seat};
use tellin_base::Error;
use tellin_events::{Delivery, Level};
use tellin_session::StoreError;
use tellin_tui::Screen;

use crate::args::Args;
use crate::{leaving, output};
use tellin_app::Folders;
use tellin_app::Trust;
use tellin_app::commands::sessions;
use tellin_app::setup;
use tellin_app::{Launch, Surveyor, with_runtime};

const TERMINAL_FAILED: &str = "The terminal failed";

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    tellin_tui::check_terminal().map_err(|error| Error::usage(error.to_string()))?;
    let launch = Launch::read::<tellin_tui::Settings>(Folders::find()?, &args.agent)?;
    let model = launch.model()?;
    let id = args.session_id(&launch.folders)?;
    let (files, in_use) = match launch.session(id.as_deref(), args.fork) {
        Err(StoreError::InUse(id)) => (launch.session(None, false)?, Some(id)),
        other => (other?, None),
    };
    let restart = Arc::new(AtomicBool::new(false));
    let mut settings: tellin_tui::Settings = launch.settings.ui.clone().try_into()?;
    settings.inline |= args.inline;
    let (cwd, history) = (launch.folders.workspace.clone(), launch.folders.history_file());
    let mut screen =
        Screen::open(settings, cwd, Some(history), files.log.pages()).context(TERMINAL_FAILED)?;
    let status = with_runtime(|runtime| {
        let started = screen.wait_for(runtime.handle(), async move {
            let app = launch.start(true);
            let session = launch.open(&app.host, files, model);
            (launch, app, session)
        });
        let Some((launch, app, session)) = started.context("The session did not open")? else {
            return Ok(ExitCode::from(tellin_tui::Exit::Interrupted.code()));
        };
        let seat = Seat::new(session?);
        let toolbox = app.toolbox.clone();
        let leaver = seat.clone();
        let options = tellin_tui::Options {
            survey: Some(survey(Surveyor::new(&app, &launch.folders))),
            before_leaving: Some(Box::pin(async move {
                toolbox.before_leaving(&leaver.session()).await
            })),
        };
        let opening = runtime.spawn(
            Opening {
                seat: seat.clone(),
                launch,
                in_use,
                pick_session: args.resume == Some(None),
                prompt: args.prompt.join(" "),
                restart: restart.clone(),
            }
            .run(),
        );
        let registrar = app.host.registrar(Owner::Host("screen"));
        let exit =
            tellin_tui::run(screen, seat.clone(), &registrar, runtime.handle().clone(), options);
        opening.abort();
        runtime.block_on(leaving::stop(&app.host));
        for put_back in runtime.block_on(app.shutdown()) {
            output::warn(format_args!("tellin: {put_back}"));
        }
        if let Some(error) = seat.session().snapshot().unsaved {
            output::warn(format_args!("tellin: The end of this session was not saved to {error}."));
        }
        Ok(ExitCode::from(exit.context(TERMINAL_FAILED)?.code()))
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

fn survey(surveyor: Surveyor) -> tellin_tui::Survey {
    Box::new(move |session| {
        let surveyor = surveyor.clone();
        Box::pin(async move {
            let loaded = surveyor.loaded(&session).await;
            tellin_tui::Overview { loaded, recent: surveyor.recent(&session).await }
        })
    })
}

/// The questions of a start, asked in order while the user can already type.
struct Opening {
    seat: Seat,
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
        let seat = &self.seat;
        match self.gains_trust().await {
            Ok(true) => {
                self.restart.store(true, Ordering::Relaxed);
                return seat.enter("/exit", Delivery::Steer);
            }
            Ok(false) => {}
            Err(error) => seat.session().notice(Level::Error, format!("{error:#}")),
        }
        if let Err(error) = self.settle().await {
            seat.session().notice(Level::Error, format!("{error:#}"));
        }
        seat.enter(&self.prompt, Delivery::Steer);
    }

    async fn gains_trust(&self) -> anyhow::Result<bool> {
        let (session, Launch { project, claude, .. }) = (&self.seat.session(), &self.launch);
        let mut gains = false;
        let mut heed = |is_trusted, what| match is_trusted {
            true => gains = true,
            false => {
                session.notice(Level::Info, format!("{what} are not in use. /trust asks again."))
            }
        };
        if project.trust == Trust::Undecided {
            heed(project.ask(session).await? == Trust::Trusted, "This project's settings");
        }
        if claude.undecided().is_some() {
            heed(claude.ask(session).await?, "Those hooks and changes");
        }
        Ok(gains)
    }

    async fn settle(&self) -> anyhow::Result<()> {
        let Opening { seat, launch, .. } = self;
        if let Some(id) = &self.in_use {
            sessions::switch_to(seat, launch, id).await?;
        } else if self.pick_session
            && let Some(id) = sessions::pick(seat, launch, false).await?
        {
            sessions::switch_to(seat, launch, &id).await?;
        }
        let session = &seat.session();
        if session.model().is_none() {
            launch.await_providers(session).await;
            setup::choose_model(session, launch, "Welcome to tellin. Choose a model").await?;
        }
        Ok(launch.check_choices(session).await?)
    }
}
