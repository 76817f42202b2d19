//! `tellin plugin test`: one plugin in a throwaway session, whose model and user follow the steps.

mod actors;
mod answers;
mod steps;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use tellin_agent::{Config, Host, Owner, Registrar, Seat, Setup};
use tellin_app::library::Library;
use tellin_events::{Body, Content, Delivery, Event, Level};
use tellin_model::{Model, Providers};
use tellin_plugin::{Options, PluginHost, State};
use tellin_sandbox::Sandbox;
use tellin_session::{Reader, Store};
use tellin_tools::Toolbox;

use self::actors::{Actors, Seen, StandIn};
use self::steps::{Action, Step};
use crate::output;
use tellin_app::Folders;
use tellin_app::Settings;
use tellin_app::with_runtime;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The plugin's file or project folder
    path: PathBuf,
    /// What to run, in order: '/COMMAND ARGS', 'TOOL JSON' or 'prompt: TEXT', each followed by
    /// any 'reply: TEXT' or 'call: TOOL JSON' of the model, and 'answer: TEXT' to a dialog
    steps: Vec<String>,
    /// Give the plugin the permissions that it asks for
    #[arg(long, value_name = "PLUGIN")]
    grant: Vec<String>,
    /// First feed it the events of a session, by id or as a .jsonl file
    #[arg(long, value_name = "SESSION")]
    replay: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let steps = Step::parse_all(&args.steps)?;
    let folders = Folders::find()?;
    let settings = settings(&folders)?;
    let recorded =
        args.replay.as_deref().map(|session| recording(&folders, session)).transpose()?;

    let scratch = tempfile::tempdir().context("Cannot make a temporary folder")?;
    let mut files = Store::at(scratch.path().join("sessions")).create();
    for event in recorded.iter().flatten().filter(|event| event.body.is_logged()) {
        files.log.append(event)?;
    }
    let mut options = Options {
        settings: settings.plugins,
        paths: vec![component_or_script(&args.path)?],
        grant: args.grant.clone(),
        only_paths: true,
        ..Options::new(folders.for_plugins())
    };
    options.folders.data = scratch.path().into();
    let keys = Providers::new(settings.providers, |_| None, Default::default()).key_variables();
    let sandbox = Sandbox::new(&folders.workspace, settings.sandbox, folders.protected(keys));
    let allowed = sandbox.allowed(scratch.path(), Vec::new());
    let toolbox = Toolbox::new(sandbox.clone(), folders.checkpoints(), allowed);

    let (sender, seen) = mpsc::channel();
    let actors = Actors::new(sender);
    let has_model = steps.iter().any(Step::needs_model);
    let model = has_model.then(|| actors.clone() as Arc<dyn Model>);
    // No command or skill but the plugin's own is there.
    let empty = scratch.path().join("empty");
    let nowhere =
        Folders { config: empty.clone(), home: empty.clone(), workspace: empty, ..folders.clone() };

    with_runtime(|runtime| {
        let any_model = model.clone();
        let host = Host::new(Config {
            open_model: Box::new(move |_| {
                any_model
                    .clone()
                    .ok_or_else(|| "There is no model. Add a 'reply: TEXT' step.".into())
            }),
            can_ask: steps.iter().any(|step| !step.lines.answers.is_empty()),
            sandboxed: sandbox.state().is_active(),
            ..Config::new(folders.workspace.clone())
        });
        let seat = Seat::new(host.open(files, Setup { model, ..Setup::default() })?);
        seat.subscribe(actors.clone());
        let mut steps = steps;
        actors.begin_step(steps.remove(0).lines);
        let plugins = PluginHost::start(&host.registrar(Owner::Host("plugins")), &toolbox, options);
        let _library = Library::start(
            host.registrar(Owner::Files),
            &nowhere,
            &toolbox,
            Arc::new(tellin_app::Consent::new(&nowhere, true)),
            plugins.packs(),
            tellin_app::library::Upkeep::Once,
        );
        let registrar = host.registrar(Owner::Host("test"));
        let mut bench = Bench { seat, registrar, plugins, actors, seen, has_model, failed: false };
        runtime.block_on(async {
            let outcome = tokio::select! {
                outcome = bench.exercise(recorded, steps) => outcome.map(|()| u8::from(bench.failed)),
                _ = tokio::signal::ctrl_c() => Ok(130),
            };
            host.stop().await;
            bench.plugins.shutdown().await;
            sandbox.shutdown().await;
            outcome.map(ExitCode::from)
        })
    })
}

/// The agent tests its own plugins from inside the sandbox, which hides the settings.
fn settings(folders: &Folders) -> Result<Settings> {
    match File::open(folders.settings_file()) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(Settings::default()),
        _ => Settings::load::<tellin_tui::Settings>(folders, None),
    }
}

/// The folder of a compiled project stands for what `tellin plugin build` left in it.
fn component_or_script(path: &Path) -> Result<PathBuf> {
    if !crate::plugin::build::is_compiled_project(path) {
        return Ok(path.into());
    }
    let component = crate::plugin::build::output_of(path)?;
    if !component.exists() {
        bail!("{0} is not built yet. Run `tellin plugin build {0}`.", path.display());
    }
    Ok(component)
}

fn recording(folders: &Folders, session: &str) -> Result<Vec<Event>> {
    let records = if session.ends_with(".jsonl") {
        let file = File::open(session).with_context(|| format!("Cannot read {session}"))?;
        Reader::new(BufReader::new(file))
    } else {
        let store = folders.sessions();
        store.read(&store.resolve(session)?)?
    };
    let mut events = records.collect::<io::Result<Vec<_>>>()?;
    if events.is_empty() {
        bail!(
            "{session} holds no events. Give a session's log, or the output of `tellin -p --json`."
        );
    }
    // The plugin's state starts empty, as it did when the session was recorded.
    events.retain(|event| !matches!(event.body, Body::PluginState(_)));
    Ok(events)
}

struct Bench {
    seat: Seat,
    registrar: Registrar,
    plugins: PluginHost,
    actors: Arc<Actors>,
    seen: mpsc::Receiver<Seen>,
    has_model: bool,
    failed: bool,
}

impl Bench {
    async fn exercise(&mut self, recorded: Option<Vec<Event>>, steps: Vec<Step>) -> Result<()> {
        let session = &self.seat.session();
        self.settle().await?;
        let Some(report) =
            self.plugins.reports(session).pop().filter(|it| it.state == State::Running)
        else {
            self.failed = true;
            return Ok(());
        };
        if recorded.is_none() && steps.is_empty() {
            output::print(format_args!(
                "{} loads.\n{}",
                report.found.name,
                report.manifest.offers()
            ))?;
        }
        self.plugins.deliver(session, &recorded.unwrap_or_default()).await;
        self.end_step().await?;

        for step in steps {
            self.stand_in_for(&step);
            self.actors.begin_step(step.lines);
            match step.action {
                Action::Start => {}
                Action::Command(line) => self.seat.enter(line, Delivery::Steer),
                Action::Prompt(text) => self.seat.session().prompt(text, Delivery::Steer),
                Action::Call(call) => self.seat.session().call_tool(&call.tool, call.input).await,
            }
            self.end_step().await?;
        }
        let log = self.plugins.reports(session).into_iter().flat_map(|report| report.log);
        log.for_each(|line| output::warn(format_args!("[log] {line}")));
        Ok(())
    }

    /// Offers the tools that the step calls and the plugin lacks, if the plugin could see the call.
    fn stand_in_for(&self, step: &Step) {
        let Some(report) = self.plugins.reports(&self.seat.session()).pop() else { return };
        let mut names: BTreeSet<_> = step.model_calls().collect();
        if let Action::Call(call) = &step.action
            && !report.manifest.hooks.is_empty()
        {
            names.insert(&call.tool);
        }
        names.retain(|name| report.manifest.tools.iter().all(|own| own.spec.name != *name));
        self.registrar.set_tools(names.into_iter().map(StandIn::named).collect());
    }

    async fn end_step(&mut self) -> io::Result<()> {
        self.settle().await?;
        self.actors.end_step();
        self.print_seen()
    }

    /// Waits for all that has been started, and prints what it showed.
    async fn settle(&mut self) -> io::Result<()> {
        self.plugins.flush().await;
        self.plugins.idle(&self.seat).await;
        self.plugins.show_displays(&self.seat.session());
        self.print_seen()
    }

    fn print_seen(&mut self) -> io::Result<()> {
        while let Ok(seen) = self.seen.try_recv() {
            match seen {
                Seen::Event(event) => self.print(&event.body)?,
                Seen::Said(label, text) => output::print(format_args!("[{label}] {text}"))?,
                Seen::Failure(message) => drop(self.fail(&message)),
            }
        }
        Ok(())
    }

    fn print(&mut self, body: &Body) -> io::Result<()> {
        let labelled = |label, text: Option<String>| text.map(|text| format!("[{label}] {text}"));
        let shown = match body {
            Body::CommandDone(done) => match &done.error {
                Some(error) => self.fail(error),
                None => done.output.as_ref().map(output::plain),
            },
            Body::ToolResult(result) if result.is_error => {
                self.fail(&Content::text_of(&result.content))
            }
            Body::ToolResult(result) => Some(Content::text_of(&result.content).trim_end().into()),
            // The host's warnings are of the plugin's errors and faults.
            Body::UiNotice(notice) if notice.plugin.is_none() && notice.level != Level::Info => {
                self.fail(&notice.text)
            }
            Body::UiNotice(notice) => labelled("notice", Some(notice.text.clone())),
            Body::UiCard(shown) => {
                labelled("card", Some(format!("{}\n{}", shown.title, output::plain(&shown.card))))
            }
            Body::UiPanel(panel) => labelled("panel", panel.card.as_ref().map(output::plain)),
            Body::UiFooter(item) => labelled("footer", item.text.clone()),
            Body::UiDraft(draft) if draft.plugin.is_some() => {
                labelled("draft", Some(draft.text.clone()))
            }
            Body::UserQueued(queued) => labelled("prompt", Some(queued.message.shown())),
            Body::AssistantMessage(reply) => {
                labelled("reply", Some(reply.text()).filter(|text| !text.is_empty()))
            }
            // Without a model, a plugin's prompt is only shown.
            Body::TurnEnd(end) if self.has_model => end.error.as_ref().and_then(|it| self.fail(it)),
            _ => None,
        };
        shown.map_or(Ok(()), output::print)
    }

    fn fail(&mut self, message: &str) -> Option<String> {
        output::warn(message);
        self.failed = true;
        None
    }
}
