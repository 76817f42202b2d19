//! One plugin as the rest of the host sees it. It outlasts its instances and its versions, and
//! only its supervisor ever enters the guest.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tellin_agent::{CallContext, CommandContext, Loading, Owner, Session};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use crate::contract::limits::{FAULTS_IN_A_ROW, Rates};
use crate::contract::manifest::{Hook, Manifest};
use crate::contract::permission::Permission;
use crate::contract::{Call, Reply};
use crate::live::log::Log;
use crate::live::mailbox::Mailbox;
use crate::store::discovery::{Found, Origin};
use crate::store::settings::{Budget, Configuration, PluginSettings};
use crate::store::state::Unsaved;

pub(crate) struct Plugin {
    pub found: Found,
    pub settings: PluginSettings,
    pub configuration: Mutex<Arc<Configuration>>,
    pub workspace: PathBuf,
    pub budget: Mutex<Budget>,
    pub status: Mutex<Status>,
    /// What the agent has been told that it offers.
    pub published: Mutex<Arc<Manifest>>,
    pub log: Mutex<Log>,
    pub rates: Mutex<Rates>,
    pub state: Mutex<Unsaved>,
    pub mailbox: Mutex<Mailbox<Session>>,
    /// The sessions for which this instance has yet to be started.
    pub starts: Mutex<Vec<Start>>,
    /// The mailbox or `starts` changed.
    pub wake: Notify,
    requests: mpsc::UnboundedSender<Request>,
    interrupts: mpsc::UnboundedSender<Interrupt>,
}

pub(crate) struct Start {
    pub session: Session,
    _holding: Option<Loading>,
}

/// The supervisor's ends of a plugin's queues. Whoever adds a request waits for its answer, so
/// they need no bound.
pub(crate) struct Inbox {
    pub requests: mpsc::UnboundedReceiver<Request>,
    pub interrupts: mpsc::UnboundedReceiver<Interrupt>,
}

/// Dropped once the request has been dealt with.
pub(crate) type Done = oneshot::Sender<()>;

/// Handled in order, after the events that came before it.
pub(crate) enum Request {
    Call(Box<Job>),
    /// Reads the code again, and loads it if it has changed or `force` is set.
    Load {
        force: bool,
        done: Done,
    },
    Flush(Done),
    /// Asks for nothing but its turn.
    Ping(Done),
}

/// Handled at once, ending whatever the plugin is doing.
pub(crate) enum Interrupt {
    /// The user's decision about it has changed.
    Reconsider(Done),
    Remove(Done),
    /// tellin is exiting. What the plugin offered stays, so that its guard denies to the last.
    Close(Done),
}

pub(crate) struct Job {
    pub call: Call,
    pub session: Session,
    pub cause: Cause,
    pub cancel: CancellationToken,
    pub reply: oneshot::Sender<Result<Reply, Failure>>,
}

/// What a call into a plugin is a part of.
#[derive(Clone, Default)]
pub(crate) struct Cause {
    /// The user's command that is being run.
    pub command: Option<CommandContext>,
    /// The call of the plugin's tool that is being run.
    pub tool: Option<CallContext>,
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// The plugin's own error.
    Said(String),
    /// The host's sentence, naming the plugin, on why there is no answer.
    Broke(String),
    Cancelled,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    pub state: State,
    /// Of the latest version whose `init` ran.
    pub manifest: Arc<Manifest>,
    /// See [`Manifest::safeguards`].
    pub safeguards: BTreeSet<Hook>,
    /// The user revoked its grant in this run, which overrides `--grant`.
    pub revoked: bool,
    pub cpu: Duration,
    pub memory_bytes: usize,
    pub dormant: Option<Dormant>,
}

/// It counts as running, and has no instance until it is needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dormant {
    /// A larger context needs its hooks.
    pub below_tokens: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Loading,
    Running,
    /// A bundled plugin that has been given nothing to work on.
    Idle,
    /// The user has not approved this version.
    Unapproved,
    /// It could not be loaded, for this reason.
    Failed(String),
    /// Disabled by its faults, of which this was the last.
    Faulty(String),
    /// Disabled by the user.
    Disabled,
}

impl State {
    pub fn word(&self) -> &'static str {
        match self {
            State::Loading => "loading",
            State::Running => "running",
            State::Idle => "idle",
            State::Unapproved => "not approved",
            State::Failed(_) => "failed",
            State::Faulty(_) => "disabled by faults",
            State::Disabled => "disabled",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            State::Failed(cause) => write!(f, "not loaded: {cause}"),
            State::Faulty(cause) => {
                write!(f, "disabled after {FAULTS_IN_A_ROW} faults in a row: {cause}")
            }
            other => f.write_str(other.word()),
        }
    }
}

impl Plugin {
    pub(crate) fn new(
        found: Found,
        settings: PluginSettings,
        workspace: &Path,
    ) -> (Arc<Self>, Inbox) {
        let (requests, request_queue) = mpsc::unbounded_channel();
        let (interrupts, interrupt_queue) = mpsc::unbounded_channel();
        let plugin = Self {
            found,
            budget: Budget::of(&settings, []).into(),
            settings,
            configuration: Mutex::default(),
            workspace: workspace.into(),
            status: Mutex::default(),
            published: Mutex::default(),
            log: Mutex::default(),
            rates: Mutex::default(),
            state: Mutex::default(),
            mailbox: Mutex::default(),
            starts: Mutex::default(),
            wake: Notify::new(),
            requests,
            interrupts,
        };
        (Arc::new(plugin), Inbox { requests: request_queue, interrupts: interrupt_queue })
    }

    pub(crate) fn budget(&self) -> Budget {
        *self.budget.lock()
    }

    pub(crate) fn name(&self) -> &str {
        &self.found.name
    }

    pub(crate) fn owner(&self) -> Owner {
        match self.found.origin {
            _ if self.found.gives_way() => Owner::Fallback(self.name().into()),
            Origin::Bundled => Owner::Bundled(self.name().into()),
            _ => Owner::Plugin(self.name().into()),
        }
    }

    pub(crate) fn account(&self, cpu: Duration, memory_bytes: usize) {
        let mut status = self.status.lock();
        status.cpu += cpu;
        status.memory_bytes = memory_bytes;
    }

    pub(crate) fn has_state_in(&self, session: &Session) -> bool {
        session.root().fold(|ledger: &Ledger| ledger.states.contains_key(self.name()))
    }

    /// Whether it is dormant, and its hooks would do nothing in this session.
    pub(crate) fn sleeps_through(&self, session: &Session) -> bool {
        let dormant = self.status.lock().dormant;
        dormant.is_some_and(|Dormant { below_tokens }| {
            !self.has_state_in(session)
                && below_tokens.is_none_or(|limit| session.snapshot().context < limit)
        })
    }

    /// Has `start` called for this session, before anything else of it reaches the plugin.
    pub(crate) fn owe_start(&self, session: &Session) {
        // Only a plugin that steers can change, as it starts, what the first request is.
        let steers = self.status.lock().manifest.permissions.contains(&Permission::Agent);
        let mut starts = self.starts.lock();
        if starts.iter().all(|start| start.session != *session) {
            let holding = steers.then(|| session.loading(self.name()));
            starts.push(Start { session: session.clone(), _holding: holding });
        }
        self.wake.notify_one();
    }

    /// Dropping the future cancels the call.
    pub(crate) async fn call(
        &self,
        call: Call,
        session: &Session,
        command: Option<&CommandContext>,
    ) -> Result<Reply, Failure> {
        self.call_for(call, session, Cause { command: command.cloned(), tool: None }).await
    }

    pub(crate) async fn call_for(
        &self,
        call: Call,
        session: &Session,
        cause: Cause,
    ) -> Result<Reply, Failure> {
        let cancel = CancellationToken::new();
        let (reply, answer) = oneshot::channel();
        let unless_answered = cancel.clone().drop_guard();
        let job = Job { call, session: session.clone(), cause, cancel, reply };
        self.requests.send(Request::Call(Box::new(job))).ok();
        let stopped = |_| Failure::Broke(format!("Plugin {} was stopped.", self.name()));
        let answer = answer.await.map_err(stopped);
        unless_answered.disarm();
        answer?
    }

    /// Queues the request now. The future only waits for it.
    pub(crate) fn request(&self, request: impl FnOnce(Done) -> Request) -> oneshot::Receiver<()> {
        let (done, finished) = oneshot::channel();
        self.requests.send(request(done)).ok();
        finished
    }

    pub(crate) fn interrupt(
        &self,
        interrupt: impl FnOnce(Done) -> Interrupt,
    ) -> oneshot::Receiver<()> {
        let (done, finished) = oneshot::channel();
        self.interrupts.send(interrupt(done)).ok();
        finished
    }
}
