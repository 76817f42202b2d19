//! A host in a temporary home, whose model makes the calls that a test gives it.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_agent::{Config, Host, Owner, Seat, Session, Setup, Subscriber};
use tellin_events::*;
use tellin_model::{Model, ModelError, ModelInfo, OnDelta, Request};
use tellin_sandbox::{Protected, Sandbox, SandboxSettings};
use tellin_session::Store;
use tellin_tools::Toolbox;
use tempfile::TempDir;
use tokio::sync::mpsc;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Options {
    pub mode: Mode,
    pub can_ask: bool,
    pub settings: SandboxSettings,
    /// The workspace, under the home folder.
    pub workspace: &'static str,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mode: Mode::Workspace,
            can_ask: false,
            settings: <_>::default(),
            workspace: "project",
        }
    }
}

pub(crate) struct Rig {
    pub host: Host,
    pub seat: Seat,
    pub tools: Toolbox,
    pub home: PathBuf,
    pub workspace: PathBuf,
    script: Arc<Script>,
    events: mpsc::UnboundedReceiver<Event>,
    folder: Arc<TempDir>,
}

#[derive(Default)]
struct Script(Mutex<VecDeque<Vec<Block>>>);

#[async_trait]
impl Model for Script {
    fn info(&self) -> ModelInfo {
        ModelInfo { name: "test/script".into(), ..ModelInfo::default() }
    }

    async fn stream(&self, _: Request<'_>, _: OnDelta<'_>) -> Result<AssistantMessage, ModelError> {
        let done = || vec![Block::Text { text: "done".into(), opaque: None }];
        Ok(AssistantMessage {
            blocks: self.0.lock().pop_front().unwrap_or_else(done),
            ..<_>::default()
        })
    }
}

struct Forward(mpsc::UnboundedSender<Event>);

impl Subscriber for Forward {
    fn event(&self, _: &Session, event: &Event) {
        self.0.send(event.clone()).ok();
    }
}

impl Rig {
    /// Headless, in the default mode.
    pub(crate) fn new() -> Self {
        Self::with(Options::default())
    }

    pub(crate) fn asking() -> Self {
        Self::with(Options { can_ask: true, ..Options::default() })
    }

    /// For tests that are not about the sandbox, so that they pass where there is none.
    pub(crate) fn sandboxed_if_possible() -> Self {
        let rig = Self::new();
        if !rig.tools.sandbox.state().is_active() {
            rig.session().set_mode(Mode::Full);
        }
        rig
    }

    pub(crate) fn with(options: Options) -> Self {
        Self::open(Arc::new(tempfile::tempdir().unwrap()), options)
    }

    /// A new process's view of the same folders and session.
    pub(crate) async fn resumed(self, options: Options) -> Self {
        self.host.close().await;
        let resumed = Self::open(self.folder.clone(), options);
        let store = Store::at(self.home.join("tellin/sessions"));
        resumed.seat.replace(store.fork(self.session().id(), |_| true).unwrap()).unwrap();
        resumed
    }

    /// Another host in the same home folder.
    pub(crate) fn beside(&self, options: Options) -> Self {
        Self::open(self.folder.clone(), options)
    }

    fn open(folder: Arc<TempDir>, options: Options) -> Self {
        let home = folder.path().canonicalize().unwrap();
        let workspace = home.join(options.workspace);
        fs::create_dir_all(&workspace).unwrap();
        let script = Arc::new(Script::default());
        let protected = Protected {
            folders: vec![home.join("tellin")],
            secrets: vec![home.join("tellin/keys")],
            key_variables: vec!["PROVIDER".into()],
            cache: Some(home.join("tellin/cache")),
            restrictions: None,
        };
        let sandbox = Sandbox::new(&workspace, options.settings, protected).with_environment([
            ("HOME", home.to_str().unwrap()),
            ("PATH", &std::env::var("PATH").unwrap()),
            ("PROVIDER", "made-up-key"),
            ("SERVICE_TOKEN", "made-up-token"),
        ]);
        let host = Host::new(Config {
            can_ask: options.can_ask,
            sandboxed: sandbox.state().is_active(),
            ..Config::new(workspace.clone())
        });
        let allowed = sandbox.allowed(&home.join("tellin"), Vec::new());
        let tools = Toolbox::new(sandbox, home.join("tellin/checkpoints"), allowed);
        tools.install(&host.registrar(Owner::Host("tools")));
        let setup = Setup { mode: options.mode, model: Some(script.clone()), ..Setup::default() };
        let files = Store::at(home.join("tellin/sessions")).create();
        let seat = Seat::new(host.open(files, setup).unwrap());
        let (sender, events) = mpsc::unbounded_channel();
        seat.subscribe(Arc::new(Forward(sender)));
        Self { host, seat, tools, home, workspace, script, events, folder }
    }

    pub(crate) fn session(&self) -> Session {
        self.seat.session()
    }

    /// Paths are relative to the workspace; `../x` is in the home folder.
    pub(crate) fn put(&self, path: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub(crate) fn get(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    /// Starts a turn whose one reply makes these calls.
    pub(crate) fn begin(&self, calls: &[(&str, Value)]) {
        let blocks = calls.iter().enumerate().map(|(index, (name, input))| Block::ToolCall {
            id: format!("call-{index}"),
            name: (*name).into(),
            arguments: input.to_string(),
            opaque: None,
        });
        self.script.0.lock().push_back(blocks.collect());
        self.session().prompt("go".into(), Delivery::Steer);
    }

    /// The first coming event that `pick` takes.
    pub(crate) async fn next<T>(&mut self, mut pick: impl FnMut(&Body) -> Option<T>) -> T {
        loop {
            let event = tokio::time::timeout(PATIENCE, self.events.recv()).await;
            if let Some(picked) = pick(&event.expect("the event never came").unwrap().body) {
                return picked;
            }
        }
    }

    pub(crate) async fn question(&mut self) -> Arc<AskOpen> {
        self.next(|body| if let Body::AskOpen(ask) = body { Some(ask.clone()) } else { None }).await
    }

    /// Answers the next question, and returns it as JSON text.
    pub(crate) async fn answer(&mut self, answer: Answer) -> String {
        let ask = self.question().await;
        self.session().answer(ask.id, answer);
        json!(ask.question).to_string()
    }

    /// The results of the running turn.
    pub(crate) async fn results(&mut self) -> Vec<Seen> {
        let mut results = Vec::new();
        self.next(|body| {
            match body {
                Body::ToolResult(result) => results.push(Seen((**result).clone())),
                Body::AskOpen(ask) => panic!("nothing should ask, but: {ask:?}"),
                _ => {}
            }
            matches!(body, Body::TurnEnd(_)).then_some(())
        })
        .await;
        results
    }

    pub(crate) async fn result(&mut self) -> Seen {
        self.results().await.pop().unwrap()
    }

    pub(crate) async fn call(&mut self, name: &str, input: Value) -> Seen {
        self.begin(&[(name, input)]);
        self.result().await
    }

    pub(crate) async fn bash(&mut self, command: &str) -> Seen {
        self.call("bash", json!({ "command": command })).await
    }

    /// What the running command shows, or its error, as JSON text.
    pub(crate) async fn command_done(&mut self) -> String {
        self.next(|body| {
            if let Body::CommandDone(done) = body { Some(json!(done).to_string()) } else { None }
        })
        .await
    }

    pub(crate) async fn command(&mut self, line: &str) -> String {
        self.seat.enter(line, Delivery::Steer);
        self.command_done().await
    }
}

/// A call's result.
#[derive(Debug)]
pub(crate) struct Seen(pub ToolResult);

impl Seen {
    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert!(!self.0.is_error, "{self:?}");
        Content::text_of(&self.0.content)
    }

    #[track_caller]
    pub(crate) fn fails_with(&self, words: &str) -> String {
        let text = Content::text_of(&self.0.content);
        assert!(
            self.0.is_error && text.contains(words),
            "expected a failure with {words:?}: {self:?}"
        );
        text
    }
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({ "path": path, "old_string": old, "new_string": new })
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    json!({ "path": path, "content": content })
}

impl Rig {
    /// The system prompt, and each message that tellin itself has given the model.
    pub(crate) fn told(&self) -> (String, Vec<String>) {
        let history = self.session().history();
        let from_host = history.messages().iter().filter_map(|message| match message {
            Message::User(message) if message.source == Source::Host => {
                Some(Content::text_of(&message.content))
            }
            _ => None,
        });
        (history.prefix().system.clone(), from_host.collect())
    }
}
