//! What the sessions of one workspace share: the registries, loading, questions and subscribers.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tellin_base::Result;
use tellin_events::{Body, Mode};
use tellin_model::Model;
use tellin_session::{Clock, Opened};
use tokio::runtime::Handle;

use crate::ask::Questions;
use crate::cache_misses::CacheUse;
use crate::journal::Standing;
use crate::loading::Loads;
use crate::registry::Registry;
use crate::session::SessionCore;
use crate::spending::Spending;
use crate::{Masker, OpenModel, Owner, Registrar, Session, Subscriber, ToolNames};

/// What is fixed for a host's life.
pub struct Config {
    /// The workspace, as a resolved path.
    pub cwd: PathBuf,
    /// The start of the system prompt. Hooks add sections to it.
    pub system_prompt: String,
    /// The most steps in one turn.
    pub max_steps: Option<u32>,
    /// The most dollars that one prompt may cost.
    pub max_cost: Option<f64>,
    /// The only tools that any session may use.
    pub tools: Option<ToolNames>,
    /// Compact between steps once the context nears the window.
    pub auto_compact: bool,
    /// Whether anyone can answer a question. If not, what would ask is denied.
    pub can_ask: bool,
    /// Whether commands can really be confined here.
    pub sandboxed: bool,
    pub clock: Arc<dyn Clock>,
    pub open_model: OpenModel,
}

impl Config {
    /// No prompt, no limit, no model, and nobody to ask.
    pub fn new(cwd: PathBuf) -> Self {
        Self {
            cwd,
            system_prompt: String::new(),
            max_steps: None,
            max_cost: None,
            tools: None,
            auto_compact: false,
            can_ask: false,
            sandboxed: false,
            clock: Arc::new(tellin_session::SystemClock::default()),
            open_model: Box::new(|name| Err(format!("There is no model {name} here.").into())),
        }
    }
}

/// What a session starts with.
#[derive(Clone, Default)]
pub struct Setup {
    pub mode: Mode,
    /// The user chose `mode` for this very session. Otherwise a narrower one in its log holds.
    pub mode_is_chosen: bool,
    pub model: Option<Arc<dyn Model>>,
    pub effort: Option<String>,
}

/// A cheap handle to a host. Only whoever wires it holds one: what is registered gets a
/// [`Registrar`] and, for each call, a [`Session`].
#[derive(Clone)]
pub struct Host(pub(crate) Arc<HostCore>);

/// Locks are taken in the order `registry`, `audience`, then a session's journal.
pub(crate) struct HostCore {
    pub config: Config,
    pub runtime: Handle,
    pub registry: Mutex<Registry>,
    pub questions: Mutex<Questions>,
    pub loads: Loads,
    pub masker: OnceLock<Arc<dyn Masker>>,
    audience: Mutex<Audience>,
}

/// Whom the host's own events reach.
#[derive(Default)]
struct Audience {
    sessions: Vec<Weak<SessionCore>>,
    subscribers: Vec<Arc<dyn Subscriber>>,
    standing: Standing,
    /// Notices from a time when no session was open, for the next one.
    unheard: Vec<Body>,
}

impl Audience {
    fn sessions(&self) -> Vec<Session> {
        self.sessions.iter().filter_map(Weak::upgrade).map(Session).collect()
    }
}

impl Host {
    /// Call it within a runtime.
    pub fn new(config: Config) -> Self {
        let host = Self(Arc::new(HostCore {
            config,
            runtime: Handle::current(),
            registry: Mutex::default(),
            questions: Mutex::default(),
            loads: Loads::default(),
            masker: OnceLock::new(),
            audience: Mutex::default(),
        }));
        let registrar = host.registrar(Owner::Host("agent"));
        registrar.add_fold::<Spending>();
        registrar.add_fold::<CacheUse>();
        host
    }

    pub fn registrar(&self, owner: Owner) -> Registrar {
        Registrar { host: Arc::downgrade(&self.0), owner }
    }

    /// Reads a session's log, and closes whatever a dead process left open in it.
    pub fn open(&self, files: Opened, setup: Setup) -> Result<Session> {
        Session::open(&self.0, files, setup, None)
    }

    /// The open sessions, oldest first.
    pub fn sessions(&self) -> Vec<Session> {
        self.0.sessions()
    }

    /// Ends the work of every session. Their logs stay open for what their plugins and jobs still say.
    pub async fn stop(&self) {
        join_all(self.sessions().iter().map(|session| session.stop_for(true))).await;
    }

    /// Closes every session.
    pub async fn close(&self) {
        join_all(self.sessions().iter().map(Session::close)).await;
    }
}

impl HostCore {
    pub(crate) fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        let mut audience = self.audience.lock();
        for session in audience.sessions() {
            session.subscribe(subscriber.clone());
        }
        audience.subscribers.push(subscriber);
    }

    pub(crate) fn sessions(&self) -> Vec<Session> {
        self.audience.lock().sessions()
    }

    /// Tells a new session what holds now, and the subscribers of it.
    pub(crate) fn admit(&self, session: &Session) {
        self.announce_commands();
        let mut audience = self.audience.lock();
        if session.parent().is_none() {
            let unheard = std::mem::take(&mut audience.unheard);
            for body in unheard.into_iter().chain(audience.standing.bodies()) {
                session.emit(body);
            }
        }
        for subscriber in &audience.subscribers {
            session.subscribe(subscriber.clone());
        }
        audience.sessions.retain(|other| other.strong_count() > 0);
        audience.sessions.push(Arc::downgrade(&session.0));
    }

    pub(crate) fn dismiss(&self, session: &Session) {
        self.audience.lock().sessions.retain(|other| other.as_ptr() != Arc::as_ptr(&session.0));
    }

    /// Emits an event that concerns no one session in each that a user is at.
    pub(crate) fn broadcast(&self, body: Body) {
        let mut audience = self.audience.lock();
        audience.standing.apply(&body);
        let mut sessions = audience.sessions();
        sessions.retain(|session| session.parent().is_none());
        if sessions.is_empty() && body.is_logged() {
            audience.unheard.push(body.clone());
        }
        for session in sessions {
            session.emit(body.clone());
        }
    }
}
