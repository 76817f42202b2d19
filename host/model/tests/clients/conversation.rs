//! A stand-in for the agent: it keeps a history and answers every call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::json;
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{Habit, ModelServer, Reply, ServerOptions, Vendor};

pub(crate) struct Conversation {
    pub prefix: Arc<RequestPrefix>,
    pub messages: Vec<Message>,
    pub rewritten: usize,
    pub effort: Option<&'static str>,
    pub input_tokens: u64,
    /// Those of the latest step.
    pub deltas: Vec<(ChunkKind, String)>,
    pub notices: Mutex<Vec<String>>,
    /// By the names that `store` gave them. Any other name is a PNG's signature alone.
    pub blobs: Vec<Vec<u8>>,
    /// How often a blob has been read.
    pub reads: AtomicUsize,
}

impl Conversation {
    pub(crate) fn new(prompt: &str) -> Self {
        let parameters =
            json!({ "type": "object", "properties": { "path": { "type": "string" } } });
        let read = ToolSpec {
            name: "read".into(),
            description: "Read a file".into(),
            parameters,
            ..<_>::default()
        };
        let mut conversation = Self {
            prefix: Arc::new(RequestPrefix { system: "Be brief.".into(), tools: vec![read] }),
            messages: Vec::new(),
            rewritten: 0,
            effort: None,
            input_tokens: 100,
            deltas: Vec::new(),
            notices: Mutex::default(),
            blobs: Vec::new(),
            reads: AtomicUsize::new(0),
        };
        conversation.say(prompt);
        conversation
    }

    pub(crate) fn say(&mut self, prompt: &str) {
        self.messages.push(Message::User(Arc::new(UserMessage::text(prompt))));
    }

    pub(crate) fn store(&mut self, image: Vec<u8>) -> Content {
        self.blobs.push(image);
        Content::Image { media_type: "image/png".into(), blob: (self.blobs.len() - 1).to_string() }
    }

    /// Makes one request, and leaves the history as it is.
    pub(crate) async fn ask(
        &mut self,
        model: &Arc<dyn Model>,
    ) -> Result<AssistantMessage, ModelError> {
        let request = Request {
            prefix: &self.prefix,
            messages: &self.messages,
            rewritten: self.rewritten,
            effort: self.effort,
            input_tokens: self.input_tokens,
            cache_key: "conversation-1",
            blob: &|name| {
                self.reads.fetch_add(1, Relaxed);
                Ok(name
                    .parse()
                    .map_or(b"\x89PNG\r\n\x1a\n".into(), |at: usize| self.blobs[at].clone()))
            },
            notice: &|_, text| self.notices.lock().push(text),
            tap: None,
            wasted: &|usage| self.notices.lock().push(format!("wasted {} in", usage.input)),
        };
        self.deltas.clear();
        model.stream(request, &mut |kind, text| self.deltas.push((kind, text.to_owned()))).await
    }

    /// Makes one request, and adds the reply and a result for each of its calls.
    pub(crate) async fn step(&mut self, model: &Arc<dyn Model>) -> Arc<AssistantMessage> {
        self.step_with(model, |_, _| ToolResult::text("contents")).await
    }

    pub(crate) async fn step_with(
        &mut self,
        model: &Arc<dyn Model>,
        run: impl Fn(&str, &str) -> ToolResult,
    ) -> Arc<AssistantMessage> {
        let reply = Arc::new(self.ask(model).await.unwrap());
        self.messages.push(Message::Assistant(reply.clone()));
        for (id, name, arguments) in reply.calls() {
            self.messages.push(Message::Tool(Arc::new(ToolResult {
                id: id.into(),
                ..run(name, arguments)
            })));
        }
        reply
    }

    /// What the user has been told so far, a line each.
    pub(crate) fn told(&self) -> String {
        self.notices.lock().join("\n")
    }

    pub(crate) fn streamed(&self, kind: ChunkKind) -> String {
        self.deltas.iter().filter(|(of, _)| *of == kind).map(|(_, text)| text.as_str()).collect()
    }
}

/// Providers from the JSON form of the settings' `providers` table.
pub(crate) fn providers(settings: serde_json::Value, environment: &[(&str, &str)]) -> Providers {
    let environment: BTreeMap<String, String> =
        environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let settings = serde_json::from_value(settings).unwrap();
    Providers::new(settings, move |name| environment.get(name).cloned(), BTreeMap::new())
}

/// Opens `name` on `server`, with more settings for its provider.
pub(crate) fn open_with(
    server: &ModelServer,
    name: &str,
    mut settings: serde_json::Value,
) -> Arc<dyn Model> {
    settings["base_url"] = server.url().into();
    providers(json!({ name.split('/').next().unwrap(): settings }), &[]).open(name).unwrap()
}

pub(crate) fn open(server: &ModelServer, api: Api) -> Arc<dyn Model> {
    open_with(server, "local/mock", json!({ "api": api.name() }))
}

/// A strict server that greets whenever its script is empty.
pub(crate) fn server_with(vendor: Vendor, habits: &[Habit]) -> ModelServer {
    let server =
        ModelServer::with(ServerOptions { vendor, habits: habits.to_vec(), ..Default::default() });
    server.respond_with(|_| Reply::new().text("Hi"));
    server
}

/// The body of the server's latest request.
pub(crate) fn last_sent(server: &ModelServer) -> serde_json::Value {
    server.requests().last().unwrap().json()
}
