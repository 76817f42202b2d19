//! `tellin plugin test`: one plugin in a throwaway session with no model.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tellin_agent::{
    CallContext, Config, Host, Owner, Registrar, Seat, Session, Setup, Subscriber, Tool,
};
use tellin_base::Error;
use tellin_events::{Body, Content, Delivery, Event, Level, ToolResult, ToolSpec};
use tellin_model::Providers;
use tellin_plugin::{Options, PluginHost, State};
use tellin_sandbox::Sandbox;
use tellin_session::{Reader, Store};
use tellin_tools::Toolbox;

use crate::output;
use tellin_app::Folders;
use tellin_app::Settings;
use tellin_app::with_runtime;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The plugin's file or project folder
    path: PathBuf,
    /// What to run, in order: '/COMMAND ARGS', or 'TOOL JSON'
    steps: Vec<String>,
    /// Give the plugin the permissions that it asks for
    #[arg(long, value_name = "PLUGIN")]
    grant: Vec<String>,
    /// First feed it the events of a session, by id or as a .jsonl file
    #[arg(long, value_name = "SESSION")]
    replay: Option<String>,
}

enum Step<'a> {
    Command(&'a str),
    Call { tool: &'a str, input: Value },
}

impl<'a> Step<'a> {
    fn parse(text: &'a str) -> Result<Self, Error> {
        if text.starts_with('/') {
            return Ok(Step::Command(text));
        }
        let (tool, input) = text.split_once(' ').unwrap_or((text, "{}"));
        let input = serde_json::from_str(input).map_err(|error| {
            Error::usage(format!("The input of {tool} is not JSON: {error}. A step is '/COMMAND ARGS' or 'TOOL JSON'."))
        })?;
        Ok(Step::Call { tool, input })
    }
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let steps = args.steps.iter().map(|step| Step::parse(step)).collect::<Result<Vec<_>, _>>()?;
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

    with_runtime(|runtime| {
        let host = Host::new(Config {
            open_model: Box::new(|_| Err("`tellin plugin test` has no model.".into())),
            sandboxed: sandbox.state().is_active(),
            ..Config::new(folders.workspace.clone())
        });
        let seat = Seat::new(host.open(files, Setup::default())?);
        let (sender, events) = mpsc::channel();
        seat.subscribe(Arc::new(Forward(sender)));
        let plugins = PluginHost::start(&host.registrar(Owner::Host("plugins")), &toolbox, options);
        let registrar = host.registrar(Owner::Host("test"));
        let mut bench = Bench { seat, registrar, plugins, events, failed: false };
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
    if !super::build::is_compiled_project(path) {
        return Ok(path.into());
    }
    let component = super::build::output_of(path)?;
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

struct Forward(mpsc::Sender<Event>);

impl Subscriber for Forward {
    fn event(&self, _: &Session, event: &Event) {
        drop(self.0.send(event.clone()));
    }
}

/// Stands in for another's tool, so that a guard can be tried on it and nothing is run.
struct StandIn(ToolSpec);

#[async_trait::async_trait]
impl Tool for StandIn {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn read_only(&self) -> bool {
        matches!(&*self.0.name, "read" | "grep" | "find")
    }

    async fn run(&self, _: Value, _: &CallContext) -> ToolResult {
        let name = &self.0.name;
        ToolResult::text(format!(
            "{name} passed the guard. It is not this plugin's tool, so it was not run."
        ))
    }
}

struct Bench {
    seat: Seat,
    registrar: Registrar,
    plugins: PluginHost,
    events: mpsc::Receiver<Event>,
    failed: bool,
}

impl Bench {
    async fn exercise(&mut self, recorded: Option<Vec<Event>>, steps: Vec<Step<'_>>) -> Result<()> {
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
        self.settle().await?;

        for step in steps {
            match step {
                Step::Command(line) => self.seat.enter(line, Delivery::Steer),
                Step::Call { tool, input } => {
                    let is_own = report.manifest.tools.iter().any(|own| own.spec.name == tool);
                    let stand_in = (!is_own && report.manifest.guards()).then(|| {
                        let (name, description) = (tool.into(), String::new());
                        Arc::new(StandIn(ToolSpec {
                            name,
                            description,
                            parameters: json!({}),
                            ..<_>::default()
                        })) as _
                    });
                    self.registrar.set_tools(stand_in.into_iter().collect());
                    session.call_tool(tool, input).await;
                }
            }
            self.settle().await?;
        }
        let log = self.plugins.reports(session).into_iter().flat_map(|report| report.log);
        log.for_each(|line| output::warn(format_args!("[log] {line}")));
        Ok(())
    }

    /// Waits for all that has been started, and prints what it showed.
    async fn settle(&mut self) -> io::Result<()> {
        self.seat.idle().await;
        self.plugins.flush().await;
        self.plugins.show_displays(&self.seat.session());
        while let Ok(event) = self.events.try_recv() {
            self.print(&event.body)?;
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
