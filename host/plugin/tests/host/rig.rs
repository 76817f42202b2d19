//! A host with plugins in a temporary home, and the ways a user would drive it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tellin_agent::{Config, Host, Owner, Seat, Session, Subscriber};
use tellin_events::*;
use tellin_model::Providers;
use tellin_plugin::{Folders, Options, PluginHost, Report};
use tellin_sandbox::{Protected, Sandbox, SandboxSettings};
use tellin_session::{Opened, Store};
pub(crate) use tellin_testkit::script;
use tellin_testkit::{ModelServer, Reply};
use tellin_tools::Toolbox;
use tempfile::TempDir;
use tokio::sync::watch;

/// Long enough to compile the script runtime without optimisation, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// The folders and flags of a run. It can be launched more than once.
pub(crate) struct Setup {
    root: Arc<TempDir>,
    pub options: Options,
}

impl Setup {
    pub(crate) fn new() -> Self {
        let root = Arc::new(TempDir::new().unwrap());
        let base = root.path().canonicalize().unwrap();
        let folders = Folders {
            plugins: base.join("tellin/plugins"),
            cache: Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
            data: base.join("tellin/data"),
            workspace: base.join("project"),
        };
        fs::create_dir_all(&folders.workspace).unwrap();
        Self { root, options: Options::new(folders) }
    }

    /// A headless run in which one TypeScript plugin, `x`, has all that it asks for.
    pub(crate) fn granted(source: &str) -> Self {
        let mut setup = Self::new();
        setup.user_plugin("x.ts", source);
        setup.options.grant.push("x".into());
        setup.with_settings("x", json!({}))
    }

    pub(crate) fn interactive(mut self) -> Self {
        self.options.interactive = true;
        self
    }

    /// Sets a `[plugins.NAME]` table. CPU time is ample unless it says otherwise, since an
    /// unoptimised host on a slow machine would meet the default.
    pub(crate) fn with_settings(mut self, name: &str, mut settings: Value) -> Self {
        settings.as_object_mut().unwrap().entry("cpu_ms").or_insert(json!(600_000));
        self.options.settings.insert(name.into(), serde_json::from_value(settings).unwrap());
        self
    }

    /// Writes a file, given its path from the folder that holds the project and tellin's home.
    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(path)
    }

    pub(crate) fn user_plugin(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(&format!("tellin/plugins/{file}"), content)
    }

    pub(crate) fn project_plugin(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(&format!("project/.tellin/plugins/{file}"), content)
    }

    pub(crate) fn sessions(&self) -> Store {
        Store::at(self.path("tellin/sessions"))
    }

    /// Returns at once, as a launch does.
    pub(crate) fn launch(&self) -> Rig {
        self.launch_in(self.sessions().create())
    }

    /// Returns once the plugins have loaded.
    pub(crate) async fn run(&self) -> Rig {
        let rig = self.launch();
        rig.plugins.flush().await;
        rig
    }

    pub(crate) fn launch_in(&self, files: Opened) -> Rig {
        let server = ModelServer::start([]);
        let providers = Providers::new(Default::default(), |_| None, Default::default());
        let workspace = &self.options.folders.workspace;
        let config = Config {
            system_prompt: "You are a test.".into(),
            can_ask: self.options.interactive,
            open_model: Box::new(move |name| {
                providers.open(name).map_err(|error| error.message.into())
            }),
            ..Config::new(workspace.clone())
        };
        let host = Host::new(config);

        let protected = Protected {
            folders: vec![self.path("tellin")],
            secrets: self.options.folders.private().into(),
            ..Protected::default()
        };
        let home = self.path("user").display().to_string();
        let sandbox = Sandbox::new(workspace, SandboxSettings::default(), protected)
            .with_environment([("HOME", &*home), ("PATH", "/usr/local/bin:/usr/bin:/bin")]);
        let allowed = sandbox.allowed(&self.path("tellin"), Vec::new());
        let toolbox = Toolbox::new(sandbox, self.path("tellin/checkpoints"), allowed);
        toolbox.install(&host.registrar(Owner::Host("tools")));
        let (seat, seen) = seated(&host, files, &server);
        let started = Instant::now();
        let plugins = PluginHost::start(
            &host.registrar(Owner::Host("plugins")),
            &toolbox,
            self.options.clone(),
        );
        Rig { host, seat, plugins, server, toolbox, started, seen, _root: self.root.clone() }
    }
}

fn seated(host: &Host, files: Opened, server: &ModelServer) -> (Seat, Arc<Recorder>) {
    let providers = Providers::new(Default::default(), |_| None, Default::default());
    let model = Some(providers.open_url(&server.url(), None, Some("mock")).unwrap());
    let setup = tellin_agent::Setup { model, ..<_>::default() };
    let (seat, seen) = (Seat::new(host.open(files, setup).unwrap()), Arc::new(Recorder::default()));
    seat.subscribe(seen.clone());
    (seat, seen)
}

#[derive(Default)]
struct Recorder(watch::Sender<Vec<Event>>);

impl Subscriber for Recorder {
    fn event(&self, _: &Session, event: &Event) {
        self.0.send_modify(|events| events.push(event.clone()));
    }
}

pub(crate) struct Rig {
    pub host: Host,
    pub seat: Seat,
    pub plugins: PluginHost,
    pub server: ModelServer,
    pub toolbox: Toolbox,
    /// When the plugin host was started.
    pub started: Instant,
    seen: Arc<Recorder>,
    _root: Arc<TempDir>,
}

/// Picks the data out of events of one kind.
#[macro_export]
macro_rules! kind {
    ($kind:ident $(, $data:ident => $condition:expr)?) => {
        |body: &tellin_events::Body| match body {
            tellin_events::Body::$kind(found) $(if { let $data = found; $condition })? => Some(found.clone()),
            _ => None,
        }
    };
}

/// Asserts that a text has each of the parts.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&*$part), "{:?} is not in: {text}", &*$part);)+
    }};
}

pub(crate) fn text_of(card: &Card) -> String {
    match card {
        Card::Text(text)
        | Card::Markdown(text)
        | Card::Code { text, .. }
        | Card::Diff { unified: text, .. } => text.clone(),
        Card::Other(_) => Card::UNKNOWN.into(),
        Card::Table { rows, .. } => rows.iter().map(|row| row.join(" | ") + "\n").collect(),
    }
}

impl Rig {
    pub(crate) fn session(&self) -> Session {
        self.seat.session()
    }

    /// Another session of the same host, with a model server of its own.
    pub(crate) fn beside(&self, files: Opened) -> Rig {
        let server = ModelServer::start([]);
        let (seat, seen) = seated(&self.host, files, &server);
        let (host, plugins, toolbox) =
            (self.host.clone(), self.plugins.clone(), self.toolbox.clone());
        Rig {
            host,
            seat,
            plugins,
            server,
            toolbox,
            started: self.started,
            seen,
            _root: self._root.clone(),
        }
    }

    /// A place in the event stream, to wait from.
    pub(crate) fn mark(&self) -> usize {
        self.seen.0.borrow().len()
    }

    pub(crate) fn all<T>(&self, pick: impl Fn(&Body) -> Option<T>) -> Vec<T> {
        self.seen.0.borrow().iter().filter_map(|event| pick(&event.body)).collect()
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        self.seen.0.borrow().clone()
    }

    pub(crate) async fn wait<T>(&self, from: usize, pick: impl Fn(&Body) -> Option<T>) -> T {
        let find = |events: &Vec<Event>| events[from..].iter().find_map(|event| pick(&event.body));
        let mut events = self.seen.0.subscribe();
        let arrival = events.wait_for(|events| find(events).is_some());
        let found =
            tokio::time::timeout(PATIENCE, arrival).await.ok().and_then(|all| find(&all.unwrap()));
        found.unwrap_or_else(|| {
            let events = self.events();
            let last = &events[events.len().saturating_sub(5)..];
            panic!(
                "it never happened; the notices were: {}\nThe last events: {last:?}",
                self.notices()
            )
        })
    }

    pub(crate) async fn wait_notice(&self, from: usize, part: &str) -> String {
        self.wait(from, kind!(UiNotice, notice => notice.text.contains(part))).await.text.clone()
    }

    pub(crate) fn notices(&self) -> String {
        self.all(kind!(UiNotice)).iter().map(|notice| notice.text.clone() + "\n").collect()
    }

    /// Enters a line, and gives the place just before it.
    pub(crate) fn enter(&self, line: &str) -> usize {
        let mark = self.mark();
        self.seat.enter(line, Delivery::Steer);
        mark
    }

    pub(crate) async fn finished(&self, from: usize) -> Result<String, String> {
        let done = self.wait(from, kind!(CommandDone)).await;
        done.error
            .clone()
            .map_or_else(|| Ok(done.output.as_ref().map(text_of).unwrap_or_default()), Err)
    }

    pub(crate) async fn command(&self, line: &str) -> Result<String, String> {
        self.finished(self.enter(line)).await
    }

    pub(crate) async fn turn(&self, prompt: &str, replies: impl IntoIterator<Item = Reply>) {
        replies.into_iter().for_each(|reply| self.server.push(reply));
        self.enter(prompt);
        self.plugins.idle(&self.seat).await;
    }

    /// Starts a turn in which the model makes one call.
    pub(crate) fn begin_call(&self, tool: &str, input: Value) -> usize {
        self.server.push(Reply::new().call(tool, input));
        self.server.push(Reply::new().text("Done."));
        self.enter("Go on.")
    }

    /// What the model is told of the call.
    pub(crate) async fn result(&self, from: usize) -> Result<String, String> {
        let result = self.wait(from, kind!(ToolResult)).await;
        self.seat.idle().await;
        let text = Content::text_of(&result.content);
        if result.is_error { Err(text) } else { Ok(text) }
    }

    pub(crate) async fn call(&self, tool: &str, input: Value) -> Result<String, String> {
        self.result(self.begin_call(tool, input)).await
    }

    /// Answers the next question, and gives all that it showed.
    pub(crate) async fn answer(&self, from: usize, answer: Answer) -> String {
        let ask = self.wait(from, kind!(AskOpen)).await;
        self.session().answer(ask.id, answer);
        match &ask.question {
            Question::Approval(approval) => {
                let detail: Vec<_> = approval.detail.iter().map(text_of).collect();
                format!("{}\n{}\n{}", approval.title, approval.reason, detail.join("\n"))
            }
            other => format!("{other:?}"),
        }
    }

    pub(crate) fn report(&self, name: &str) -> Report {
        self.plugins
            .reports(&self.session())
            .into_iter()
            .find(|report| report.found.name == name)
            .unwrap()
    }

    pub(crate) async fn exit(self) {
        self.host.stop().await;
        self.plugins.shutdown().await;
        self.host.close().await;
        self.toolbox.sandbox.shutdown().await;
    }
}

/// Built against tellin:plugin@1.0.0, from frozen.rs.
pub(crate) const FROZEN: &[u8] = include_bytes!("../fixtures/frozen-1.0.0.wasm");

/// A plugin whose `/eval` runs its argument, so that a test can try many things with one grant.
pub(crate) fn evaluator(permissions: &str) -> String {
    script(permissions, "command('eval', async (code) => String(await eval(code)));")
}

impl Rig {
    pub(crate) async fn eval(&self, code: &str) -> Result<String, String> {
        self.command(&format!("/eval {code}")).await
    }

    /// Tries a harmless tool call, which only a guard would stop.
    pub(crate) async fn try_a_call(&self) -> Result<String, String> {
        self.call("find", serde_json::json!({"pattern": "*"})).await
    }
}
