//! A model behind an HTTP API: what is known of it, and whether its settings can be applied.

use std::sync::OnceLock;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_base::http;
use tellin_events::AssistantMessage;
use tokio::sync::OnceCell;

use crate::catalogue::{self, Facts};
use crate::dialect::{Dialect, LoadedWindow};
use crate::endpoint::{Deadlines, Endpoint};
use crate::exchange::{Exchange, Memory};
use crate::failure::{Failure, Kind};
use crate::protocol::Target;
use crate::{Model, ModelError, ModelInfo, OnDelta, Request, discovery, family};

pub(crate) struct Remote {
    endpoint: Endpoint,
    learned: Mutex<Learned>,
    discovered: OnceCell<()>,
    memory: Memory,
}

struct Learned {
    id: Option<String>,
    dialect: &'static Dialect,
    facts: Facts,
    /// These are found once, since that reads the whole catalogue.
    row: OnceLock<Option<Facts>>,
    relative: OnceLock<Option<family::Relative>>,
}

impl Remote {
    pub(crate) fn new(endpoint: Endpoint, id: Option<&str>) -> Remote {
        let learned = Mutex::new(Learned {
            id: id.map(str::to_owned),
            dialect: endpoint.dialect,
            facts: Facts::default(),
            row: OnceLock::new(),
            relative: OnceLock::new(),
        });
        Remote { endpoint, learned, discovered: OnceCell::new(), memory: Memory::default() }
    }

    fn set_facts(&self, id: &str) -> Facts {
        let settings = &self.endpoint.settings;
        let mut set = Facts::from(settings.models.get(id).cloned().unwrap_or_default());
        set.window = set.window.or(settings.context_window).filter(|&tokens| tokens > 0);
        set
    }

    /// Settings come first, then discovery, then the catalogue, then the model's family.
    fn target(&self) -> Target {
        let learned = self.learned.lock();
        let mut dialect = learned.dialect;
        let id = learned.id.clone().unwrap_or_default();
        let set = self.set_facts(&id);
        let output_limit = set.max_output;
        let is_claude = id.to_lowercase().contains("claude") && !dialect.is_local();
        let mut is_behind_gateway = false;
        let row = learned.row.get_or_init(|| catalogue::look_up(dialect.name, &id));
        let known = row.clone().or_else(|| {
            // What a local server calls GPT or Claude is some open model.
            let relative = learned.relative.get_or_init(|| family::relative(&id)).as_ref();
            let relative = relative.filter(|_| !dialect.is_local())?;
            if dialect.is_plain() {
                dialect = relative.maker;
                is_behind_gateway = true;
            }
            Some(relative.facts.clone())
        });
        let cache = self.endpoint.settings.cache;
        let mut listed = learned.facts.clone().or(known.unwrap_or_default());
        if is_claude {
            listed.prices = listed.prices.map(|prices| cache.reprice(prices));
        }
        let mut facts = set.or(listed);
        if dialect.is_local() {
            // No setting makes room that the server did not allocate.
            facts.window = facts.window.into_iter().chain(learned.facts.window).min();
        }
        let name = format!("{}/{id}", self.endpoint.name);
        Target { id, name, dialect, is_behind_gateway, is_claude, facts, output_limit, cache }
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
        let endpoint = &self.endpoint;
        let before = self.target();
        let mut dialect = endpoint.dialect;
        // An unknown server nearby may have loaded less than the settings say.
        let is_nearby = dialect.is_plain() && endpoint.base.scheme() == "http";
        let is_known = self.set_facts(&before.id).window.is_some()
            || catalogue::look_up(dialect.name, &before.id).is_some();
        if !before.id.is_empty() && is_known && !dialect.is_local() && !is_nearby {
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
        *self.learned.lock() = Learned {
            id: Some(id),
            dialect,
            facts,
            row: OnceLock::new(),
            relative: OnceLock::new(),
        };
        Ok(())
    }

    /// Asks again, since a server that loads models on demand may have loaded this one anew.
    async fn refresh_window(&self, target: &Target) {
        let window = discovery::loaded_window(&self.endpoint, target.dialect, &target.id).await;
        let facts = &mut self.learned.lock().facts;
        facts.window = window.or(facts.window);
    }

    /// Tells the user of each setting that cannot be applied, and gives the effort that can.
    fn check_settings<'a>(&self, target: &Target, request: &Request<'a>) -> Option<&'a str> {
        let Target { name, facts, .. } = target;
        let tell = |text| self.memory.tell(request, text);
        if let Some((set, loaded)) = self.set_facts(&target.id).window.zip(facts.window)
            && set > loaded
        {
            tell(format!(
                "context_window is {set}, but {name} is loaded with {loaded} tokens. Raise that in the server."
            ));
        }
        if target.output_limit.is_some() && target.dialect.is_plan {
            tell(format!("{name} takes no output limit, so max_output_tokens does not apply."));
        }
        let effort = request.effort?;
        // Where the levels are unknown, the server is the judge.
        if facts.efforts.is_none() || facts.effort_names().iter().any(|known| known == effort) {
            return Some(effort);
        }
        tell(ModelInfo::lacks_effort(name, effort, &facts.effort_names()));
        None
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
        let is_local = target.dialect.is_local() || http::is_loopback(&endpoint.base);
        let deadlines = Deadlines::new(&endpoint.settings, is_local);
        if loads == LoadedWindow::Ollama {
            // Loading also undoes another client's choice of window, as the request itself would.
            discovery::ollama_load(endpoint, &target.id, deadlines.response).await;
            self.refresh_window(&target).await;
            target = self.target();
            check_ollama_window(target.facts.window, request)?;
        }
        let request = &Request { effort: self.check_settings(&target, request), ..*request };
        let exchange =
            Exchange { endpoint, memory: &self.memory, target: &target, request, deadlines };
        let message = exchange.run(on_delta).await?;
        if loads == LoadedWindow::LmStudio {
            self.refresh_window(&target).await;
        }
        Ok(message)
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
        let Target { id, name, facts, cache, is_claude, .. } = self.target();
        let cache = is_claude.then_some(cache);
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

    fn prepare(&self, request: Request<'_>) {
        let Remote { endpoint, memory, .. } = self;
        let deadlines = Deadlines::new(&endpoint.settings, false);
        Exchange { endpoint, memory, target: &self.target(), request: &request, deadlines }
            .prepare();
    }

    async fn stream(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        self.attempt(&request, on_delta).await.map_err(|mut failure| {
            let Failure { kind, status, code, param, .. } = &failure;
            tracing::debug!(?kind, status, code, param, "request failed");
            // A server that has answered may be restarting. Any other was never started.
            if failure.kind == Kind::Refused && *self.memory.has_answered.lock() {
                failure.kind = Kind::Unreachable;
            }
            self.endpoint.explain(failure)
        })
    }
}
