//! A model behind an HTTP API: one attempt at a request, and what the server has taught us.

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tellin_events::{AssistantMessage, Content, Message};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::catalogue::{self, Facts};
use crate::dialect::{Dialect, LoadedWindow};
use crate::endpoint::{Deadlines, Endpoint};
use crate::failure::{Failure, Kind};
use crate::history::Encoded;
use crate::protocol::{Items, Target};
use crate::reply::Reply;
use crate::{Api, Model, ModelError, ModelInfo, OnDelta, Request, discovery, http, stream};

/// Fields that a request can do without, should a server refuse them by name: each one's parent
/// and name.
const OPTIONAL_FIELDS: [(&str, &str); 5] = [
    ("", "stream_options"),
    ("", "prompt_cache_key"),
    ("", "cache_control"),
    ("/reasoning", "summary"),
    ("/thinking", "display"),
];

/// Ollama's smallest default, assumed when it does not tell.
const OLLAMA_WINDOW: u64 = 4096;

pub(crate) struct Remote {
    endpoint: Endpoint,
    learned: Mutex<Learned>,
    discovered: OnceCell<()>,
    history: Mutex<Encoded>,
}

struct Learned {
    id: Option<String>,
    dialect: &'static Dialect,
    facts: Facts,
    refused_fields: Vec<(&'static str, &'static str)>,
    refused_images: bool,
    /// How many leading messages have signatures that the server refused, and in which history:
    /// its cache key and how much of it was rewritten.
    refused_signatures: (usize, String, usize),
    has_answered: bool,
}

impl Remote {
    pub fn new(endpoint: Endpoint, id: Option<&str>) -> Remote {
        let learned = Mutex::new(Learned {
            id: id.map(str::to_owned),
            dialect: endpoint.dialect,
            facts: Facts::default(),
            refused_fields: Vec::new(),
            refused_images: false,
            refused_signatures: Default::default(),
            has_answered: false,
        });
        Remote { endpoint, learned, discovered: OnceCell::new(), history: Mutex::default() }
    }

    /// Settings come first, then discovery, then the catalogue.
    fn target(&self) -> Target {
        let learned = self.learned.lock();
        let (settings, dialect) = (&self.endpoint.settings, learned.dialect);
        let id = learned.id.clone().unwrap_or_default();
        let mut set = Facts::from(settings.models.get(&id).cloned().unwrap_or_default());
        set.window = set.window.or(settings.context_window).filter(|&tokens| tokens > 0);
        let output_limit = set.max_output;
        let known = catalogue::look_up(dialect.name, &id).unwrap_or_default();
        let mut facts = set.or(learned.facts.clone()).or(known);
        if dialect.loaded_window != LoadedWindow::Fixed {
            // No setting makes room that the server did not allocate.
            facts.window = facts.window.into_iter().chain(learned.facts.window).min();
        }
        if learned.refused_images {
            facts.images = Some(false);
        }
        let name = format!("{}/{id}", self.endpoint.name);
        Target { id, name, dialect, facts, output_limit }
    }

    /// Done once, unless the server could not be asked.
    async fn discover_once(&self) -> Result<(), Failure> {
        self.discovered.get_or_try_init(|| self.ask_server()).await.map(drop)
    }

    async fn ask_server(&self) -> Result<(), Failure> {
        let (endpoint, before) = (&self.endpoint, self.target());
        let is_fixed = before.dialect.loaded_window == LoadedWindow::Fixed;
        if !before.id.is_empty() && before.facts.window.is_some() && is_fixed {
            return Ok(());
        }
        let models = match discovery::list(endpoint, discovery::PATIENCE).await {
            Ok(models) => models,
            Err(failure) if before.id.is_empty() || failure.kind == Kind::Refused => {
                return Err(failure);
            }
            // The list is optional, and must not delay every request.
            Err(_) => return Ok(()),
        };
        // llama.cpp serves its one model under any name.
        let only = models.first().filter(|only| models.len() == 1 && only.dialect.is_some());
        let listed = match before.id.as_str() {
            "" => {
                Some(models.first().ok_or_else(|| Failure::new(Kind::NotFound, "it lists none"))?)
            }
            id => models.iter().find(|model| model.id == id).or(only),
        };
        let id = match listed {
            Some(listed) if before.id.is_empty() => listed.id.clone(),
            _ => before.id,
        };
        let mut facts = listed.map(|listed| listed.facts.clone()).unwrap_or_default();
        let mut dialect = before.dialect;
        if dialect.is_plain() {
            dialect = models.iter().find_map(|model| model.dialect).unwrap_or(dialect);
        }
        if dialect.is_plain() && facts.window.is_none() && discovery::is_ollama(endpoint).await {
            dialect = Dialect::named("ollama").unwrap_or(dialect);
        }
        if dialect.loaded_window == LoadedWindow::Ollama {
            facts = discovery::ollama_abilities(endpoint, dialect, &id).await;
        }
        facts.window = discovery::loaded_window(endpoint, dialect, &id).await.or(facts.window);
        let mut learned = self.learned.lock();
        (learned.id, learned.dialect, learned.facts) = (Some(id), dialect, facts);
        Ok(())
    }

    /// Asks again, since a server that loads models on demand may have loaded this one anew.
    async fn refresh_window(&self, target: &Target) -> Option<u64> {
        let window = discovery::loaded_window(&self.endpoint, target.dialect, &target.id).await?;
        self.learned.lock().facts.window = Some(window);
        Some(window)
    }

    /// Ollama drops the oldest messages of a request that does not fit, and says nothing. So the
    /// overflow that it should report is made here, with an eighth to spare for the estimate.
    fn check_ollama_window(&self, request: &Request) -> Result<(), Failure> {
        let window = self.target().facts.window.unwrap_or(OLLAMA_WINDOW);
        if request.input_tokens <= window - window / 8 {
            return Ok(());
        }
        let words = format!(
            "about {} tokens, and Ollama has this model loaded with {window}, so it would drop \
             older messages. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH",
            request.input_tokens
        );
        Err(Failure::new(Kind::Overflow, words))
    }

    fn body(&self, target: &Target, request: &Request) -> Vec<u8> {
        let protocol = self.endpoint.api.protocol();
        let effort =
            request.effort.filter(|effort| target.facts.effort_names().iter().any(|e| e == effort));
        let mut fields = protocol.fields(target, &Request { effort, ..*request });
        let binds_history = self.endpoint.api == Api::Anthropic || target.id.contains("claude");
        let mut unsigned = if binds_history { request.rewritten } else { 0 };
        {
            let learned = self.learned.lock();
            for (parent, name) in &learned.refused_fields {
                if let Some(Value::Object(parent)) = fields.pointer_mut(parent) {
                    parent.shift_remove(*name);
                }
            }
            let (count, key, rewritten) = &learned.refused_signatures;
            if key == request.cache_key && *rewritten == request.rewritten {
                unsigned = unsigned.max(*count);
            }
        }
        let mut body = Items::default();
        body.push(&fields);
        body.0.truncate(body.0.len() - "},".len());
        body.0.extend(format!(",\"{}\":[", protocol.history_field()).bytes());
        protocol.write_preamble(&request.prefix.system, &mut body);
        // A one-off question must not evict the conversation.
        let (mut conversation, mut one_off) = (self.history.lock(), Encoded::default());
        let cache = if request.messages.len() > 1 { &mut *conversation } else { &mut one_off };
        let history = cache.update(protocol, target, request, unsigned);
        let mut body = body.0;
        body.reserve_exact(history.len() + 2);
        body.extend_from_slice(history);
        body.pop_if(|last| *last == b',');
        body.extend_from_slice(b"]}");
        body
    }

    /// If a refusal names something that the request can do without, leaves that out from now on.
    /// Otherwise one image or stale signature would block the conversation for good.
    fn adapt(&self, failure: &Failure, request: &Request) -> bool {
        // llama.cpp refuses images with a 500, and OpenRouter with a 404.
        if !matches!(failure.status, Some(400 | 404 | 415 | 422 | 500)) {
            return false;
        }
        let words = failure.words.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let mut learned = self.learned.lock();
        let is_named = |field: &&(&str, &str)| {
            words.contains(field.1) && !learned.refused_fields.contains(field)
        };
        let signatures = (request.messages.len(), request.cache_key.to_owned(), request.rewritten);
        if failure.kind == Kind::Overflow {
            return false;
        } else if let Some(field) = OPTIONAL_FIELDS.iter().find(is_named) {
            learned.refused_fields.push(*field);
        } else if says(&["image", "vision", "multimodal", "multi-modal"])
            && !learned.refused_images
            && request.messages.iter().any(has_image)
        {
            learned.refused_images = true;
        } else if says(&["signature", "different conversation", "encrypted", "cannot be modified"])
            && learned.refused_signatures != signatures
        {
            learned.refused_signatures = signatures;
        } else {
            return false;
        }
        true
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, Failure> {
        let endpoint = &self.endpoint;
        self.discover_once().await?;
        let mut target = self.target();
        let loads = target.dialect.loaded_window;
        let is_local = loads != LoadedWindow::Fixed || http::is_loopback(&endpoint.base);
        let deadlines = Deadlines::new(&endpoint.settings, is_local);
        if loads == LoadedWindow::Ollama {
            // Loading also undoes another client's choice of window, as the request itself would.
            discovery::ollama_load(endpoint, &target.id, deadlines.response).await;
            if self.refresh_window(&target).await.is_some() || request.messages.len() > 1 {
                self.check_ollama_window(request)?;
            }
        }
        let response = loop {
            let sending =
                endpoint.send(endpoint.url(endpoint.api.path()), Some(self.body(&target, request)));
            match timeout(deadlines.response, sending).await {
                Ok(Err(failure)) if self.adapt(&failure, request) => target = self.target(),
                Ok(response) => break response?,
                Err(_) => {
                    let words =
                        format!("no response within {:?} (response_timeout)", deadlines.response);
                    return Err(Failure::new(Kind::TimedOut, words));
                }
            }
        };
        self.learned.lock().has_answered = true;
        let mut reply = Reply::new(on_delta);
        let mut decoder = endpoint.api.protocol().decoder();
        stream::read(response.bytes_stream(), deadlines, &mut *decoder, &mut reply).await?;
        if loads == LoadedWindow::LmStudio {
            self.refresh_window(&target).await;
        }
        let mut message = reply.finish(&target.name)?;
        if let Some(usage) = &mut message.usage {
            usage.cost = usage.cost.or(target.facts.prices.map(|prices| prices.cost(usage)));
        }
        Ok(message)
    }
}

fn has_image(message: &Message) -> bool {
    let content = match message {
        Message::User(message) => &message.content,
        Message::Tool(result) => &result.content,
        Message::Assistant(_) => return false,
    };
    content.iter().any(|part| matches!(part, Content::Image { .. }))
}

#[async_trait]
impl Model for Remote {
    fn info(&self) -> ModelInfo {
        let Target { id, name, facts, .. } = self.target();
        let name = if id.is_empty() { self.endpoint.name.clone() } else { name };
        ModelInfo { name, window: facts.window, efforts: facts.effort_names(), scripted: false }
    }

    async fn discover(&self) {
        let _ = self.discover_once().await;
    }

    async fn stream(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        self.attempt(&request, on_delta).await.map_err(|mut failure| {
            // A server that has answered may be restarting. Any other was never started.
            if failure.kind == Kind::Refused && self.learned.lock().has_answered {
                failure.kind = Kind::Unreachable;
            }
            self.endpoint.explain(failure)
        })
    }
}
