//! Carries one session's events to the editor, and the editor's answers back.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_client_protocol_schema::v1::{self as acp, ErrorCode, SessionUpdate, StopReason};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_agent::{Outbox, Outgoing, Session, Subscriber};
use tellin_events::{Answer, AskOpen, Body, Event, Level, Outcome, Stop, TurnEnd};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::peer::{Peer, error};
use crate::questions::{self, Asked};
use crate::updates::Updates;
use crate::{forms, options};

/// What the editor can do beyond the protocol's core.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abilities {
    pub forms: bool,
    pub notices: bool,
}

/// Everything passes through one queue, so that a response follows the updates that led to it.
pub(crate) enum Signal {
    /// What this process logged before the relay subscribed.
    Opened(Vec<Event>),
    /// A prompt came, with this request id.
    Prompted(Value),
    /// All the work that it started is done.
    Finished(Value),
    Cancelled,
    ModelsListed,
    /// The sender is dropped once the relay has ended.
    Close(oneshot::Sender<()>),
}

#[derive(Default)]
pub(crate) struct Queue {
    outbox: Outbox<Signal>,
    /// The `seq` with which this process opened the session.
    opening: AtomicU64,
}

impl Queue {
    pub(crate) fn send(&self, signal: Signal) {
        self.outbox.note(signal);
    }
}

#[async_trait::async_trait]
impl Subscriber for Queue {
    fn opened(&self, _: &Session, so_far: &[Event]) {
        self.opening.store(so_far.first().map_or(0, |event| event.seq), Ordering::Relaxed);
        self.send(Signal::Opened(so_far.to_vec()));
    }

    fn event(&self, _: &Session, event: &Event) {
        self.outbox.push(event);
    }

    async fn ready(&self) {
        self.outbox.has_room().await;
    }
}

pub(crate) struct Relay {
    session: Session,
    peer: Peer,
    has_forms: bool,
    models: Arc<Mutex<Vec<String>>>,
    queue: Arc<Queue>,
    updates: Updates,
    asks: HashMap<u64, OpenAsk>,
    /// The ids of the prompts that await their response.
    prompts: Vec<Value>,
    last_stop: Stop,
    /// How the latest prompt's work has ended so far.
    ending: Result<StopReason, acp::Error>,
}

struct OpenAsk {
    waiting: JoinHandle<()>,
    /// The call that shows the question, and its status once that is answered.
    call: Option<(String, acp::ToolCallStatus)>,
}

impl Relay {
    /// Subscribes. Nothing is sent before `send_history` or `run`.
    pub(crate) fn new(
        session: Session,
        peer: Peer,
        abilities: Abilities,
        models: Arc<Mutex<Vec<String>>>,
    ) -> (Relay, Arc<Queue>) {
        let queue = Arc::new(Queue::default());
        session.subscribe(queue.clone());
        let relay = Relay {
            updates: Updates::new(
                session.cwd().to_owned(),
                session.blobs().clone(),
                abilities.notices,
            ),
            session,
            peer,
            has_forms: abilities.forms,
            models,
            queue: queue.clone(),
            asks: HashMap::new(),
            prompts: Vec::new(),
            last_stop: Stop::Done,
            ending: Ok(StopReason::EndTurn),
        };
        (relay, queue)
    }

    /// Sends what was logged before this process opened the session, a page at a time.
    pub(crate) async fn send_history(&mut self) -> std::io::Result<()> {
        let (mut next, end) = (0, self.queue.opening.load(Ordering::Relaxed));
        while next < end {
            let page = self.session.pages().from(next)?;
            next = page.last().map_or(end, |event| event.seq + 1);
            page.iter()
                .filter(|event| event.seq < end)
                .for_each(|event| self.updates.replay(event));
            self.flush();
            self.peer.has_room().await;
        }
        Ok(())
    }

    pub(crate) async fn run(mut self) {
        loop {
            for item in self.queue.outbox.take().await {
                let signal = match item {
                    Outgoing::Event(event) => {
                        self.live(&event);
                        continue;
                    }
                    Outgoing::Note(signal) => signal,
                };
                match signal {
                    Signal::Opened(events) => {
                        events.iter().for_each(|event| self.updates.replay(event))
                    }
                    Signal::Prompted(id) => {
                        self.prompts.push(id);
                        self.ending = Ok(StopReason::EndTurn);
                        self.updates.prompted();
                    }
                    Signal::Cancelled => self.ending = Ok(StopReason::Cancelled),
                    Signal::Finished(id) => self.respond(|prompt| *prompt == id),
                    Signal::ModelsListed => self.announce_options(),
                    Signal::Close(_ended) => {
                        self.asks.values().for_each(|ask| ask.waiting.abort());
                        self.respond(|_| true);
                        return drop(self);
                    }
                }
            }
            self.flush();
            self.session.closing().run_until_cancelled(self.peer.has_room()).await;
        }
    }

    fn flush(&mut self) {
        for update in self.updates.out.drain(..) {
            self.peer.notify(
                "session/update",
                acp::SessionNotification::new(self.session.id().to_owned(), update),
            );
        }
    }

    fn respond(&mut self, is_finished: impl Fn(&Value) -> bool) {
        self.flush();
        for id in self.prompts.extract_if(.., |id| is_finished(id)) {
            self.peer.respond(id, self.ending.clone().map(acp::PromptResponse::new));
        }
    }

    fn live(&mut self, event: &Event) {
        self.updates.apply(event);
        match &event.body {
            Body::TurnStart(_) => self.last_stop = Stop::Done,
            Body::AssistantMessage(message) => self.last_stop = message.stop,
            Body::TurnEnd(end) if !matches!(self.ending, Ok(StopReason::Cancelled)) => {
                self.ending = self.stop_reason(end)
            }
            Body::ModelSelect(_) => self.announce_options(),
            Body::ModeSelect(selected) => {
                let mode = acp::CurrentModeUpdate::new(selected.mode.name());
                self.updates.out.push(SessionUpdate::CurrentModeUpdate(mode));
                self.announce_options();
            }
            Body::AskOpen(ask) => self.ask(ask),
            Body::AskClose(close) => {
                let Some(OpenAsk { waiting, call }) = self.asks.remove(&close.id) else { return };
                waiting.abort();
                if let Some((id, status)) = call {
                    self.updates.update_call(id, acp::ToolCallUpdateFields::new().status(status));
                }
            }
            _ => {}
        }
    }

    /// A refusal is reported as a failure: the protocol's `refusal` would tell the editor that the
    /// prompt has left the history.
    fn stop_reason(&self, end: &TurnEnd) -> Result<StopReason, acp::Error> {
        match end.outcome {
            Outcome::Completed => Ok(StopReason::EndTurn),
            Outcome::Cancelled => Ok(StopReason::Cancelled),
            Outcome::MaxSteps => Ok(StopReason::MaxTurnRequests),
            _ if self.last_stop == Stop::Length => Ok(StopReason::MaxTokens),
            _ => Err(error(
                ErrorCode::InternalError,
                end.error.as_deref().unwrap_or("The turn failed."),
            )),
        }
    }

    fn announce_options(&mut self) {
        let options = options::all(&self.session, &self.models.lock());
        self.updates
            .replace(SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options)));
    }

    fn ask(&mut self, ask: &AskOpen) {
        let (session, id) = (self.session.clone(), ask.id);
        let answer =
            move |answer: Option<Answer>| session.answer(id, answer.unwrap_or(Answer::No(None)));
        let open = match questions::plan(ask, self.has_forms, self.session.cwd()) {
            Asked::Impossible(why) => {
                self.updates.notice(Level::Warning, &why);
                return answer(None);
            }
            Asked::Form { form, answer: as_answer } => {
                self.flush();
                let response = self
                    .peer
                    .request("elicitation/create", forms::request(self.session.id(), &form));
                let read = move |response: Value| forms::values(&form, &response).map(as_answer);
                OpenAsk {
                    waiting: tokio::spawn(async move { answer(response.await.and_then(read)) }),
                    call: None,
                }
            }
            Asked::Permission { call, title, content, options } => {
                let mut fields = acp::ToolCallUpdateFields::new()
                    .status(acp::ToolCallStatus::Pending)
                    .content(content);
                // A permission request is always about a call, so any other question becomes one.
                let call = match call.and_then(|call| self.updates.call_id(&call)) {
                    Some(call) => (call, acp::ToolCallStatus::InProgress),
                    None => {
                        let call = format!("question-{id}");
                        fields = fields.title(title.clone());
                        self.updates.show_call(acp::ToolCall::new(call.clone(), title));
                        (call, acp::ToolCallStatus::Completed)
                    }
                };
                self.flush();
                let about = acp::ToolCallUpdate::new(call.0.clone(), fields);
                let request = acp::RequestPermissionRequest::new(
                    self.session.id().to_owned(),
                    about,
                    options.offered(),
                );
                let response = self.peer.request("session/request_permission", json!(request));
                let read = move |response| options.answer(response);
                OpenAsk {
                    waiting: tokio::spawn(async move { answer(response.await.and_then(read)) }),
                    call: Some(call),
                }
            }
        };
        self.asks.insert(id, open);
    }
}
