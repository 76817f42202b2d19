//! Plays the model, the user and other owners' tools, from the steps.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Session, Subscriber, Tool};
use tellin_events::{
    Answer, AssistantMessage, Block, Body, Content, Event, Message, Question, ToolResult, ToolSpec,
};
use tellin_model::{Fault, Model, ModelError, ModelInfo, OnDelta, Request};

use super::answers::interpret;
use super::steps::{Lines, Reply};

const MODEL: &str = "test/steps";

/// What there is to print, in the order in which it happened.
pub(super) enum Seen {
    Event(Event),
    /// A label and a text.
    Said(&'static str, String),
    Failure(String),
}

pub(super) struct Actors {
    lines: Mutex<Lines>,
    /// The system prompt that was printed last.
    system: Mutex<String>,
    calls: AtomicUsize,
    seen: mpsc::Sender<Seen>,
}

impl Actors {
    pub(super) fn new(seen: mpsc::Sender<Seen>) -> Arc<Self> {
        let (lines, system) = Default::default();
        Arc::new(Self { lines, system, calls: AtomicUsize::new(0), seen })
    }

    pub(super) fn begin_step(&self, lines: Lines) {
        *self.lines.lock() = lines;
    }

    pub(super) fn end_step(&self) {
        let left = std::mem::take(&mut *self.lines.lock());
        for reply in left.replies {
            let step = match reply {
                Reply::Text(text) => format!("reply: {text}"),
                Reply::Call(call) => format!("call: {}", call.tool),
            };
            self.tell(Seen::Failure(format!("The model was not asked for '{step}'.")));
        }
        for answer in left.answers {
            self.tell(Seen::Failure(format!("No dialog asked for 'answer: {answer}'.")));
        }
    }

    fn tell(&self, seen: Seen) {
        drop(self.seen.send(seen));
    }

    fn answer(&self, question: &Question) -> Answer {
        let title = match question {
            Question::Approval(approval) => format!("{} {}", approval.title, approval.reason),
            Question::Form(form) => form.title.clone(),
            Question::Select { title, .. }
            | Question::Confirm { title, .. }
            | Question::Input { title, .. } => title.clone(),
        };
        self.tell(Seen::Said("dialog", title));
        let text = self.lines.lock().answers.pop_front();
        let text = text.ok_or_else(|| "It has no answer. Add an 'answer: TEXT' step.".into());
        text.and_then(|text| interpret(question, &text)).unwrap_or_else(|why| {
            self.tell(Seen::Failure(format!("A dialog was dismissed. {why}")));
            Answer::No(None)
        })
    }

    fn print_request(&self, request: &Request) {
        let system = request.prefix.system.trim();
        if std::mem::replace(&mut *self.system.lock(), system.into()) != system
            && !system.is_empty()
        {
            self.tell(Seen::Said("system", system.into()));
        }
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        for message in request.messages.rsplit(is_reply).next().unwrap_or_default() {
            if let Message::User(message) = message {
                self.tell(Seen::Said("request", Content::text_of(&message.content)));
            }
        }
    }
}

impl Subscriber for Actors {
    fn event(&self, session: &Session, event: &Event) {
        match &event.body {
            Body::AskOpen(ask) => session.answer(ask.id, self.answer(&ask.question)),
            _ => self.tell(Seen::Event(event.clone())),
        }
    }
}

#[async_trait::async_trait]
impl Model for Actors {
    fn info(&self) -> ModelInfo {
        ModelInfo { name: MODEL.into(), ..ModelInfo::default() }
    }

    async fn stream(
        &self,
        request: Request<'_>,
        _: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        self.print_request(&request);
        let reply = self.lines.lock().replies.pop_front();
        let block = match reply {
            Some(Reply::Text(text)) => Block::Text { text, opaque: None },
            Some(Reply::Call(call)) => Block::ToolCall {
                id: format!("step_{}", self.calls.fetch_add(1, Ordering::Relaxed)),
                name: call.tool,
                arguments: call.input.to_string(),
                opaque: None,
            },
            None => {
                let message = "The model has no reply left. Add a 'reply: TEXT' step.".into();
                return Err(ModelError { fault: Fault::Permanent, message });
            }
        };
        Ok(AssistantMessage { model: MODEL.into(), blocks: vec![block], ..<_>::default() })
    }
}

/// Stands in for another's tool, so that hooks can be tried on it and nothing is run.
pub(super) struct StandIn(ToolSpec);

impl StandIn {
    pub(super) fn named(name: &str) -> Arc<dyn Tool> {
        Arc::new(Self(ToolSpec { name: name.into(), parameters: json!({}), ..<_>::default() }))
    }
}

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
