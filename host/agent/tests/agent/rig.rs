//! A host with a scripted model, a few tools and a recorder of events.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_agent::{
    CallContext, Config, Host, Owner, Seat, Session, Setup, Subscriber, Tool, Verdict,
};
use tellin_events::*;
use tellin_model::{Fault, Model, ModelError, ModelInfo, OnDelta, Request};
use tellin_session::{ManualClock, Opened, Store, message_tokens};
use tokio::sync::{Notify, Semaphore, watch};

pub(crate) enum Step {
    Say(String),
    Calls(Vec<(&'static str, String)>, Stop),
    /// Streams some text, then fails.
    Fail(Fault),
    /// Streams some text, then waits for `release` before the step inside.
    Hold(Box<Step>),
}

pub(crate) fn say(text: impl Into<String>) -> Step {
    Step::Say(text.into())
}

pub(crate) fn call(name: &'static str, input: Value) -> Step {
    Step::Calls(vec![(name, input.to_string())], Stop::Done)
}

pub(crate) fn held(step: Step) -> Step {
    Step::Hold(Box::new(step))
}

pub(crate) const BUSY: Fault = Fault::Transient { reason: "overloaded", retry_after: None };

#[derive(Clone)]
pub(crate) struct Seen {
    pub prefix: Arc<RequestPrefix>,
    pub messages: Vec<Message>,
}

impl Seen {
    pub(crate) fn texts(&self) -> Vec<String> {
        let texts = self.messages.iter().map(|message| match message {
            Message::User(message) => Content::text_of(&message.content),
            Message::Assistant(reply) => reply.text(),
            Message::Tool(result) => Content::text_of(&result.content),
        });
        texts.collect()
    }
}

#[derive(Default)]
pub(crate) struct Script {
    pub steps: Mutex<VecDeque<Step>>,
    pub requests: Mutex<Vec<Seen>>,
    pub window: Mutex<Option<u64>>,
    /// Larger requests overflow.
    pub capacity: Mutex<Option<u64>>,
    pub release: Notify,
    /// What each reply costs.
    pub usage: Mutex<Option<Usage>>,
    pub cache: Mutex<Option<tellin_model::CacheLifetime>>,
}

#[async_trait]
impl Model for Script {
    fn info(&self) -> ModelInfo {
        ModelInfo {
            name: "test/script".into(),
            window: *self.window.lock(),
            cache: *self.cache.lock(),
            ..ModelInfo::default()
        }
    }

    async fn stream(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        assert_paired(request.messages);
        let size: u64 = request.messages.iter().map(message_tokens).sum();
        if self.capacity.lock().is_some_and(|capacity| size > capacity) {
            return Err(ModelError { fault: Fault::Overflow, message: "too long".into() });
        }
        self.requests
            .lock()
            .push(Seen { prefix: request.prefix.clone(), messages: request.messages.to_vec() });
        let mut step = self.steps.lock().pop_front().unwrap_or_else(|| say("ok"));
        if let Step::Hold(inner) = step {
            on_delta(ChunkKind::Text, "so far");
            self.release.notified().await;
            step = *inner;
        }
        let (blocks, stop) = match step {
            Step::Say(text) => {
                on_delta(ChunkKind::Text, &text);
                (vec![Block::Text { text, opaque: None }], Stop::Done)
            }
            Step::Calls(calls, stop) => {
                let number = self.requests.lock().len();
                let blocks = calls.into_iter().enumerate().map(|(index, (name, arguments))| {
                    Block::ToolCall {
                        id: format!("c{number}-{index}"),
                        name: name.into(),
                        arguments,
                        opaque: None,
                    }
                });
                (blocks.collect(), stop)
            }
            Step::Fail(fault) => {
                on_delta(ChunkKind::Text, "half");
                return Err(ModelError { fault, message: "the provider's words".into() });
            }
            Step::Hold(_) => unreachable!(),
        };
        Ok(AssistantMessage {
            model: "test/script".into(),
            blocks,
            stop,
            usage: *self.usage.lock(),
        })
    }
}

/// Every call has one result directly after its reply, and every result a call.
pub(crate) fn assert_paired(messages: &[Message]) {
    let mut open = Vec::new();
    for message in messages {
        match message {
            Message::Tool(result) => {
                let index =
                    open.iter().position(|id| *id == result.id).expect("a result without a call");
                open.remove(index);
            }
            _ if !open.is_empty() => break,
            Message::Assistant(reply) => open = reply.calls().map(|(id, ..)| id).collect(),
            Message::User(_) => {}
        }
    }
    assert!(open.is_empty(), "calls without results: {open:?}");
}

/// Gives back `text`. With `wait` it first needs a permit or a cancel, and with `ask` an approval.
pub(crate) struct Echo {
    spec: ToolSpec,
    read_only: bool,
    pub runs: Arc<Mutex<Vec<String>>>,
    permits: Arc<Semaphore>,
}

#[async_trait]
impl Tool for Echo {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        self.read_only
    }

    async fn check(&self, input: &Value, _: &CallContext) -> Verdict {
        let Some(scope) = input["ask"].as_str() else { return Verdict::Pass };
        let (title, reason) = ("May I?".into(), "It is risky.".into());
        Verdict::Ask(Approval {
            title,
            reason,
            detail: Vec::new(),
            scope: Some(scope.into()),
            ..Approval::default()
        })
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let text = input["text"].as_str().unwrap();
        self.runs.lock().push(text.into());
        if input["wait"] == true {
            context.output("waiting");
            match context.cancel.run_until_cancelled(self.permits.acquire()).await {
                Some(permit) => permit.unwrap().forget(),
                None => return ToolResult::error("stopped"),
            }
        }
        ToolResult::text(text)
    }
}

#[derive(Default)]
struct Recorder(watch::Sender<Vec<Event>>);

impl Subscriber for Recorder {
    fn opened(&self, _: &Session, _: &[Event]) {
        self.0.send_replace(Vec::new());
    }

    fn event(&self, _: &Session, event: &Event) {
        self.0.send_modify(|events| events.push(event.clone()));
    }
}

pub(crate) struct Rig {
    pub host: Host,
    pub seat: Seat,
    pub model: Arc<Script>,
    pub runs: Arc<Mutex<Vec<String>>>,
    pub permits: Arc<Semaphore>,
    pub folder: Arc<tempfile::TempDir>,
    recorder: Arc<Recorder>,
}

impl Rig {
    pub(crate) fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::with(steps, |_| {})
    }

    pub(crate) fn with(
        steps: impl IntoIterator<Item = Step>,
        adjust: impl FnOnce(&mut Config),
    ) -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let rig = Self::open(Store::at(folder.path().into()).create(), folder, adjust);
        rig.push(steps);
        rig
    }

    pub(crate) fn open(
        files: Opened,
        folder: Arc<tempfile::TempDir>,
        adjust: impl FnOnce(&mut Config),
    ) -> Self {
        let mut config = Config {
            system_prompt: "Be brief.".into(),
            auto_compact: true,
            can_ask: true,
            clock: Arc::new(ManualClock::default()),
            ..Config::new(folder.path().into())
        };
        adjust(&mut config);
        let host = Host::new(config);
        let (runs, permits) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(Semaphore::new(0)));
        let tools = [("change", false), ("look", true)].map(|(name, read_only)| {
            let properties =
                json!({"text": {"type": "string"}, "wait": {"type": "boolean"}, "ask": {}});
            let parameters =
                json!({"type": "object", "properties": properties, "required": ["text"]});
            let spec = ToolSpec {
                name: name.into(),
                description: String::new(),
                parameters,
                ..<_>::default()
            };
            Arc::new(Echo { spec, read_only, runs: runs.clone(), permits: permits.clone() })
                as Arc<dyn Tool>
        });
        host.registrar(Owner::Host("test")).set_tools(tools.into());
        Self::seated(host, files, runs, permits, folder)
    }

    /// Another session of the same host, with a model of its own.
    pub(crate) fn beside(&self, steps: impl IntoIterator<Item = Step>) -> Self {
        let (runs, permits) = (self.runs.clone(), self.permits.clone());
        let rig = Self::seated(
            self.host.clone(),
            self.store().create(),
            runs,
            permits,
            self.folder.clone(),
        );
        rig.push(steps);
        rig
    }

    fn seated(
        host: Host,
        files: Opened,
        runs: Arc<Mutex<Vec<String>>>,
        permits: Arc<Semaphore>,
        folder: Arc<tempfile::TempDir>,
    ) -> Self {
        let (model, recorder) = (Arc::new(Script::default()), Arc::new(Recorder::default()));
        let setup = Setup { model: Some(model.clone()), ..Setup::default() };
        let seat = Seat::new(host.open(files, setup).unwrap());
        seat.subscribe(recorder.clone());
        Self { host, seat, model, runs, permits, folder, recorder }
    }

    pub(crate) fn store(&self) -> Store {
        Store::at(self.folder.path().into())
    }

    pub(crate) fn session(&self) -> Session {
        self.seat.session()
    }

    /// Every event in the log.
    pub(crate) fn log(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.session().pages().scan(|event| events.push(event.clone())).unwrap();
        events
    }

    pub(crate) fn push(&self, steps: impl IntoIterator<Item = Step>) {
        self.model.steps.lock().extend(steps);
    }

    pub(crate) fn enter(&self, line: &str) {
        self.seat.enter(line, Delivery::Steer);
    }

    /// Enters a line and waits for all that it starts.
    pub(crate) async fn run(&self, line: &str) {
        self.enter(line);
        self.seat.idle().await;
    }

    /// Waits until `count` live events of this kind have come.
    pub(crate) async fn until(&self, kind: &str, count: usize) {
        let mut events = self.recorder.0.subscribe();
        let enough = events.wait_for(|events| {
            events.iter().filter(|event| event.body.kind() == kind).count() >= count
        });
        tokio::time::timeout(std::time::Duration::from_secs(60), enough)
            .await
            .expect(kind)
            .unwrap();
    }

    /// The data of each live event of this kind.
    pub(crate) fn data(&self, kind: &str) -> Vec<Value> {
        let events = self.recorder.0.borrow();
        events
            .iter()
            .filter(|event| event.body.kind() == kind)
            .map(|event| json!(event.body))
            .collect()
    }

    /// One field of each live event of this kind.
    pub(crate) fn field(&self, kind: &str, name: &str) -> Vec<Value> {
        self.data(kind).into_iter().map(|data| data[name].clone()).collect()
    }

    /// The kinds in the log, joined by spaces.
    pub(crate) fn logged(&self) -> String {
        self.log().iter().map(|event| event.body.kind()).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn request(&self, index: usize) -> Seen {
        self.model.requests.lock()[index].clone()
    }

    pub(crate) fn last_request(&self) -> Seen {
        self.model.requests.lock().last().unwrap().clone()
    }
}
