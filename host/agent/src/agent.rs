//! The agent's handle and the state behind it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tellin_events::{Body, Event, Level, Mode, ModeSelect, UiNotice, Usage};
use tellin_session::{Blobs, Clock, Session};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    OpenModel, Subscriber, ask::Asks, input::Input, journal::Journal, models::Selection,
    queue::Activity, registry::Registry,
};

/// What is fixed for an agent's life.
pub struct Config {
    /// The workspace, as a resolved path.
    pub cwd: PathBuf,
    /// The start of the system prompt. Hooks add sections to it.
    pub system_prompt: String,
    /// The most steps in one turn.
    pub max_steps: Option<u32>,
    /// Compact between steps once the context nears the window.
    pub auto_compact: bool,
    /// Whether anyone can answer a question. If not, what would ask is denied.
    pub can_ask: bool,
    pub clock: Arc<dyn Clock>,
    pub open_model: OpenModel,
}

/// A cheap handle to one agent. No method that is not `async` waits for a model, a tool or a
/// plugin, and all may be called from any thread.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Shared>);

/// Where two locks are held, `journal` is taken last.
pub(crate) struct Shared {
    pub config: Config,
    pub runtime: Handle,
    pub journal: Mutex<Journal>,
    pub activity: Mutex<Option<Activity>>,
    pub registry: Mutex<Registry>,
    pub selection: Mutex<Selection>,
    pub asks: Mutex<Asks>,
    pub mode: Mutex<Mode>,
    /// Cancels the commands that are running now.
    pub commands: Mutex<CancellationToken>,
    pub inputs: mpsc::UnboundedSender<(Input, Work)>,
    /// The names of what is still loading.
    pub loading: watch::Sender<Vec<String>>,
    /// How many inputs, commands, turns and compactions are unfinished.
    pub work: watch::Sender<usize>,
}

/// A turn or a compaction is running.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("The agent is busy. Wait for it, or press Esc to cancel.")]
pub struct Busy;

/// The session at a glance.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: String,
    pub name: Option<String>,
    /// The log, once there is one to resume.
    pub path: Option<PathBuf>,
    /// Why the log is incomplete.
    pub unsaved: Option<String>,
    pub turns: u32,
    pub usage: Usage,
    /// The estimated size of the next request, in tokens.
    pub context: u64,
    /// The model of the latest step.
    pub last_model: Option<String>,
}

/// Keeps [`Agent::idle`] waiting while it lives.
pub(crate) struct Work(watch::Sender<usize>);

impl Drop for Work {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Agent {
    /// Opens `session`, closing whatever a dead process left open in it. Call it within a runtime.
    pub fn new(config: Config, session: Session) -> Self {
        let (inputs, receiver) = mpsc::unbounded_channel();
        let agent = Agent(Arc::new(Shared {
            runtime: Handle::current(),
            journal: Mutex::new(Journal::open(session, &config.cwd, config.clock.clone())),
            config,
            activity: Mutex::default(),
            registry: Mutex::default(),
            selection: Mutex::default(),
            asks: Mutex::default(),
            mode: Mutex::default(),
            commands: Mutex::default(),
            inputs,
            loading: watch::Sender::default(),
            work: watch::Sender::default(),
        }));
        tokio::spawn(crate::input::serve(Arc::downgrade(&agent.0), receiver));
        agent
    }

    /// Replays the log to `subscriber`, tells it what holds now, then sends every new event.
    pub fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        self.journal().subscribe(subscriber);
    }

    /// Logs the event, where its kind is logged, and publishes it.
    pub fn emit(&self, body: impl Into<Body>) {
        self.journal().emit(body.into());
    }

    /// Adds a line from the host to the transcript.
    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(UiNotice { plugin: None, level, text: text.into() });
    }

    /// The log so far.
    pub fn events(&self) -> Vec<Event> {
        self.journal().events.clone()
    }

    /// What the model would be sent now.
    pub fn history(&self) -> tellin_session::History {
        self.journal().state.history.clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        let journal = self.journal();
        Snapshot {
            id: journal.id.clone(),
            name: journal.state.name.clone(),
            path: journal.log.file().map(|_| journal.log.path().to_owned()),
            unsaved: journal.unsaved.clone(),
            turns: journal.state.turn,
            usage: journal.state.usage,
            context: journal.state.history.tokens(),
            last_model: journal.state.model.clone(),
        }
    }

    /// The current session's blobs.
    pub fn blobs(&self) -> Blobs {
        self.journal().blobs.clone()
    }

    pub fn cwd(&self) -> &Path {
        &self.0.config.cwd
    }

    /// Whether anyone can answer a question.
    pub fn can_ask(&self) -> bool {
        self.0.config.can_ask
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.0.config.clock
    }

    pub fn mode(&self) -> Mode {
        *self.0.mode.lock()
    }

    /// `sandboxed` says whether commands can really be confined here.
    pub fn set_mode(&self, mode: Mode, sandboxed: bool) {
        let mut current = self.0.mode.lock();
        *current = mode;
        self.emit(ModeSelect { mode, sandboxed });
    }

    /// Leaves the current session for another. Approvals given for the session end with it.
    pub fn switch(&self, session: Session) -> Result<(), Busy> {
        let activity = self.0.activity.lock();
        if activity.is_some() {
            return Err(Busy);
        }
        self.sync_in_background();
        self.0.asks.lock().forget_approvals();
        let next = Journal::open(session, self.cwd(), self.clock().clone());
        self.journal().switch_to(next);
        Ok(())
    }

    /// Returns once everything entered so far, and all the work that it started, is finished.
    pub async fn idle(&self) {
        // The sender is ours, so the channel cannot close.
        drop(self.0.work.subscribe().wait_for(|count| *count == 0).await);
    }

    /// Cancels all work, and waits for it to end and for the log to be synced.
    pub async fn stop(&self) {
        self.cancel_commands();
        self.cancel();
        self.idle().await;
    }

    /// Stops for good, dropping every tool, command and hook, and the session's lock.
    pub async fn shutdown(&self) {
        self.stop().await;
        self.journal().flush();
        self.journal().log.release();
        let extensions = std::mem::take(&mut *self.0.registry.lock());
        drop(extensions);
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.0.journal.lock()
    }

    pub(crate) fn begin_work(&self) -> Work {
        self.0.work.send_modify(|count| *count += 1);
        Work(self.0.work.clone())
    }

    /// Syncs the log off the critical path. Only [`Agent::idle`] waits for it.
    pub(crate) fn sync_in_background(&self) {
        let Some(file) = self.journal().flush() else { return };
        let (agent, work) = (self.clone(), self.begin_work());
        self.0.runtime.spawn_blocking(move || {
            if let Err(error) = file.sync_data() {
                agent.journal().report_saving(Some(error.to_string()));
            }
            // In this order: the file holds the session's lock, which an idle agent has let go.
            drop((file, work));
        });
    }
}
