//! A model behind an HTTP API: one attempt at a request, and what the server has taught us.

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tellin_base::http;
use tellin_events::{AssistantMessage, Usage};
use tokio::sync::OnceCell;

use crate::catalogue::{self, Facts};
use crate::dialect::{Dialect, LoadedWindow};
use crate::endpoint::{Deadlines, Endpoint};
use crate::failure::{Failure, Kind};
use crate::history::Encoded;
use crate::images::{Images, Limits, Placed};
use crate::protocol::{Items, Target};
use crate::refusals::Refusals;
use crate::reply::Reply;
use crate::{Api, Model, ModelError, ModelInfo, OnDelta, Request, discovery, stream};

pub(crate) struct Remote {
    endpoint: Endpoint,
    learned: Mutex<Learned>,
    discovered: OnceCell<()>,
    history: Mutex<Encoded>,
    images: Images,
}

struct Learned {
    id: Option<String>,
    dialect: &'static Dialect,
    facts: Facts,
    refusals: Refusals,
    has_answered: bool,
}

impl Remote {
    pub(crate) fn new(endpoint: Endpoint, id: Option<&str>) -> Remote {
        let learned = Mutex::new(Learned {
            id: id.map(str::to_owned),
            dialect: endpoint.dialect,
            facts: Facts::default(),
            refusals: Refusals::default(),
            has_answered: false,
        });
        Remote {
            endpoint,
            learned,
            discovered: OnceCell::new(),
            history: Mutex::default(),
            images: Images::default(),
        }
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
        let mut listed = learned.facts.clone().or(known);
        if id.contains("claude") {
            listed.prices = listed.prices.map(|prices| settings.cache.reprice(prices));
        }
        let mut facts = set.or(listed);
        if dialect.loaded_window != LoadedWindow::Fixed {
            // No setting makes room that the server did not allocate.
            facts.window = facts.window.into_iter().chain(learned.facts.window).min();
        }
        let name = format!("{}/{id}", self.endpoint.name);
        Target { id, name, dialect, facts, output_limit, cache: settings.cache }
    }

    /// The model as a picker shows it, given what the server's list says of it.
    pub(crate) fn into_offer(self, listed: Facts) -> crate::Offer {
        self.learned.lock().facts = listed;
        let Target { name, facts, .. } = self.target();
        crate::Offer { name, window: facts.window, price: facts.prices.map(|prices| prices.base) }
    }

    /// Done once, unless the server could not be asked.
    async fn discover_once(&self) -> Result<(), Failure> {
        self.discovered.get_or_try_init(|| self.ask_server()).await.map(drop)
    }

    async fn ask_server(&self) -> Result<(), Failure> {
        let (endpoint, before) = (&self.endpoint, self.target());
        // An unknown server nearby may have loaded less than the settings say.
        let is_nearby = before.dialect.is_plain() && endpoint.base.scheme() == "http";
        let is_fixed = before.dialect.loaded_window == LoadedWindow::Fixed && !is_nearby;
        if !before.id.is_empty() && before.facts.window.is_some() && is_fixed {
            return Ok(());
        }
        // llama.cpp answers 503 while it loads its model.
        let is_down = |failure: &Failure| match failure.kind {
            Kind::Overloaded => http::is_loopback(&endpoint.base),
            kind => matches!(kind, Kind::Refused | Kind::Unreachable | Kind::Unsent(_)),
        };
        let models = match discovery::list(endpoint, discovery::PATIENCE).await {
            Ok(models) => models,
            Err(failure) if before.id.is_empty() || is_down(&failure) => return Err(failure),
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
    async fn refresh_window(&self, target: &Target) {
        let window = discovery::loaded_window(&self.endpoint, target.dialect, &target.id).await;
        let facts = &mut self.learned.lock().facts;
        facts.window = window.or(facts.window);
    }

    /// Everything but the history.
    fn fields(&self, target: &Target, request: &Request) -> Value {
        let efforts = target.facts.effort_names();
        let effort = request.effort.filter(|effort| efforts.iter().any(|known| known == effort));
        let mut fields =
            self.endpoint.api.protocol().fields(target, &Request { effort, ..*request });
        self.learned.lock().refusals.strip(&mut fields);
        fields
    }

    fn is_claude(&self, target: &Target) -> bool {
        self.endpoint.api == Api::Anthropic || target.id.contains("claude")
    }

    fn image_limits(&self, target: &Target) -> Limits {
        let limits = match self.is_claude(target) {
            true => Limits::claude(target.facts.window),
            false => target.dialect.images,
        };
        if target.facts.images == Some(false) { Limits { count: 0, ..limits } } else { limits }
    }

    fn body(
        &self,
        target: &Target,
        request: &Request,
        fields: &Value,
        images: Vec<Placed>,
    ) -> Vec<u8> {
        let protocol = self.endpoint.api.protocol();
        let mut unsigned = self.learned.lock().refusals.unsigned(request);
        if self.is_claude(target) {
            unsigned = unsigned.max(request.rewritten);
        }
        let mut body = Items::default();
        body.push(fields);
        body.0.truncate(body.0.len() - "},".len());
        body.0.extend(format!(",\"{}\":[", protocol.history_field()).bytes());
        protocol.write_preamble(&request.prefix.system, &mut body);
        // A one-off question must not evict the conversation.
        let (mut conversation, mut one_off) = (self.history.lock(), Encoded::default());
        let cache = if request.messages.len() > 1 { &mut *conversation } else { &mut one_off };
        let history = cache.update(protocol, target, request, images, unsigned);
        let mut body = body.0;
        body.reserve_exact(history.len() + 2);
        body.extend_from_slice(history);
        body.pop_if(|last| *last == b',');
        body.extend_from_slice(b"]}");
        body
    }

    /// Makes the request, and again at once without whatever part of it the server refuses.
    async fn exchange(
        &self,
        target: &Target,
        request: &Request<'_>,
        deadlines: Deadlines,
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        let mut images = self.images.of(request, &target.name, self.image_limits(target));
        loop {
            let fields = self.fields(target, request);
            let plan = images.plan().await;
            if plan.alters_history && self.is_claude(target) {
                self.learned.lock().refusals.unsign(request);
            }
            let body = self.body(target, request, &fields, plan.placed);
            let size = body.len();
            tracing::debug!(model = target.name, bytes = size, "request");
            let failure = match self.send(body, deadlines, reply).await {
                Ok(()) => {
                    images.accepted();
                    return Ok(());
                }
                Err(failure) if reply.size > 0 => return Err(failure),
                Err(failure) => failure,
            };
            let is_learned = self.learned.lock().refusals.learn(&failure, request, &fields);
            if !is_learned && !images.refused(&failure, size).await {
                return Err(failure);
            }
        }
    }

    async fn send(
        &self,
        body: Vec<u8>,
        deadlines: Deadlines,
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        let endpoint = &self.endpoint;
        let url = endpoint.url(endpoint.api.path());
        let sent = endpoint.send(url, Some(body.into()), deadlines.response).await;
        let response = sent.map_err(|mut failure| {
            if failure.kind == Kind::TimedOut {
                failure.words += " (response_timeout)";
            }
            failure
        })?;
        self.learned.lock().has_answered = true;
        let mut decoder = endpoint.api.protocol().decoder();
        stream::read(response.bytes_stream(), deadlines, &mut *decoder, reply).await
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, Failure> {
        let endpoint = &self.endpoint;
        self.discover_once().await?;
        let target = self.target();
        let loads = target.dialect.loaded_window;
        let is_local = loads != LoadedWindow::Fixed || http::is_loopback(&endpoint.base);
        let deadlines = Deadlines::new(&endpoint.settings, is_local);
        if loads == LoadedWindow::Ollama {
            // Loading also undoes another client's choice of window, as the request itself would.
            discovery::ollama_load(endpoint, &target.id, deadlines.response).await;
            self.refresh_window(&target).await;
            check_ollama_window(self.target().facts.window, request)?;
        }
        let reply = Reply::new(&request.prefix.tools, on_delta);
        let mut metered = Metered { reply, target: &target, wasted: request.wasted };
        self.exchange(&target, request, deadlines, &mut metered.reply).await?;
        if loads == LoadedWindow::LmStudio {
            self.refresh_window(&target).await;
        }
        let message = metered.reply.finish(&target.name)?;
        Ok(AssistantMessage { usage: metered.take_usage(), ..message })
    }
}

/// A reply whose usage is reported however its attempt ends.
struct Metered<'a, 'b> {
    reply: Reply<'a>,
    target: &'b Target,
    wasted: &'b (dyn Fn(Usage) + Sync),
}

impl Metered<'_, '_> {
    fn take_usage(&mut self) -> Option<Usage> {
        let usage = self.reply.usage.take()?;
        let cost = usage.cost.or(self.target.facts.prices.map(|prices| prices.cost(&usage)));
        Some(Usage { cost, ..usage })
    }
}

impl Drop for Metered<'_, '_> {
    fn drop(&mut self) {
        self.take_usage().map(self.wasted);
    }
}

/// Ollama drops the oldest messages of a request that does not fit, and says nothing. So the
/// overflow that it should report is made here, with an eighth to spare for the estimate.
fn check_ollama_window(window: Option<u64>, request: &Request) -> Result<(), Failure> {
    let tokens = request.input_tokens;
    let Some(window) = window.filter(|window| tokens > window - window / 8) else { return Ok(()) };
    let words = format!(
        "about {tokens} tokens, and Ollama has this model loaded with {window}, so it would drop \
         older messages. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
    );
    Err(Failure::new(Kind::Overflow, words))
}

#[async_trait]
impl Model for Remote {
    fn info(&self) -> ModelInfo {
        let Target { id, name, facts, cache, .. } = self.target();
        let cache = id.contains("claude").then_some(cache);
        let name = if id.is_empty() { self.endpoint.name.clone() } else { name };
        ModelInfo {
            name,
            window: facts.window,
            efforts: facts.effort_names(),
            scripted: false,
            cache,
        }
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
            tracing::debug!(kind = ?failure.kind, status = failure.status, "request failed");
            // A server that has answered may be restarting. Any other was never started.
            if failure.kind == Kind::Refused && self.learned.lock().has_answered {
                failure.kind = Kind::Unreachable;
            }
            self.endpoint.explain(failure)
        })
    }
}
