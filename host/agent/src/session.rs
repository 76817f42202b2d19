//! One conversation: its log, its work and its rights. It never becomes another.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tellin_base::{Result, error};
use tellin_events::{
    Body, FORMAT_VERSION, Level, Mode, ModeSelect, SessionMode, SessionStart, UiNotice, Usage,
};
use tellin_session::{Blobs, Clock, History, Opened, Pages, Place, resumption};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::host::HostCore;
use crate::journal::{Journal, Pen};
use crate::loading::Loads;
use crate::models::Selection;
use crate::queue::Activity;
use crate::work::{Workload, contained};
use crate::{Config, Fold, Owner, Setup, Subscriber};

/// A cheap handle to a session. No method that is not `async` waits for a model, a tool or a
/// plugin, and all may be called from any thread.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<SessionCore>);

/// Where two locks are held, `journal` is taken last.
pub(crate) struct SessionCore {
    pub host: Arc<HostCore>,
    id: String,
    parent: Option<Session>,
    blobs: Blobs,
    pages: Pages,
    pub journal: Mutex<Journal>,
    pub activity: Mutex<Option<Activity>>,
    pub selection: Mutex<Selection>,
    mode: Mutex<Mode>,
    /// The only tools that each owner lets the model use.
    pub tool_limits: Mutex<BTreeMap<Owner, BTreeSet<String>>>,
    /// The scopes that the user has allowed for this session.
    pub approved: Mutex<BTreeSet<String>>,
    locals: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    pub loads: Loads,
    /// The root of every token that cancels this session's work, and its children's.
    closing: CancellationToken,
    /// Cancels the commands that are running now.
    pub commands: Mutex<CancellationToken>,
    /// Commands, turns, compactions and syncs.
    pub work: Workload,
    background: TaskTracker,
    /// That it is closing.
    has_told_hooks: OnceCell<()>,
}

/// The session at a glance.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub name: Option<String>,
    /// The log, once there is one to resume.
    pub path: Option<PathBuf>,
    /// Why the log is incomplete.
    pub unsaved: Option<String>,
    pub turns: u32,
    pub usage: Usage,
    /// The estimated size of the next request, in tokens.
    pub context: u64,
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Session({})", self.id())
    }
}

impl Session {
    pub(crate) fn open(
        host: &Arc<HostCore>,
        Opened { id, log, blobs }: Opened,
        setup: Setup,
        parent: Option<Session>,
    ) -> Result<Self> {
        let path = log.path().to_owned();
        let pages = log.pages().clone();
        let folds = host.registry.lock().new_folds();
        let (journal, damaged) = Journal::replay(log, folds).map_err(
            |cause| error!("Cannot read {}: {cause}.", path.display(); "Check the disk."),
        )?;
        let had = journal.state.mode.filter(|had| *had < setup.mode && !setup.mode_is_chosen);
        let mode = had.unwrap_or(setup.mode);
        let opening = match journal.state.last_seq {
            0 => vec![beginning(&id, &host.config.cwd, mode)],
            _ => resumption(&journal.state),
        };
        let closing = parent.as_ref().map(Session::closing).unwrap_or_default();
        let session = Self(Arc::new(SessionCore {
            host: host.clone(),
            id,
            parent,
            blobs,
            pages,
            journal: Mutex::new(journal),
            activity: Mutex::default(),
            selection: Mutex::default(),
            mode: Mutex::new(mode),
            tool_limits: Mutex::default(),
            approved: Mutex::default(),
            locals: Mutex::default(),
            loads: Loads::default(),
            commands: Mutex::new(closing.child_token()),
            closing,
            work: Workload::default(),
            background: TaskTracker::new(),
            has_told_hooks: OnceCell::new(),
        }));
        tracing::debug!(session = session.id(), mode = mode.name(), "opened");
        for body in opening {
            session.emit(body);
        }
        if let Some(first) = damaged.first() {
            let text = format!(
                "{} damaged record(s) in {} were skipped, the first on line {first}. The rest was recovered.",
                damaged.len(),
                path.display(),
            );
            session.notice(Level::Warning, text);
        }
        if had.is_some() {
            let text = format!(
                "This session was in {} mode, and stays so. /mode or --mode changes that.",
                mode.name()
            );
            session.notice(Level::Info, text);
        }
        if let Some(model) = setup.model {
            session.set_model(model);
        }
        session.set_effort(setup.effort);
        session.set_mode(mode);
        host.admit(&session);
        session.take_in_waiting_prompts();
        Ok(session)
    }

    /// What a session that follows from this one starts with.
    pub(crate) fn setup(&self) -> Setup {
        let model = self.selected().ok().map(|(model, _)| model);
        Setup { mode: self.mode(), mode_is_chosen: false, model, effort: self.effort() }
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn parent(&self) -> Option<&Session> {
        self.0.parent.as_ref()
    }

    pub(crate) fn children(&self) -> Vec<Session> {
        let mut sessions = self.0.host.sessions();
        sessions.retain(|session| session.parent() == Some(self));
        sessions
    }

    pub fn blobs(&self) -> &Blobs {
        &self.0.blobs
    }

    /// The log, for whoever needs more of the past than a [`Fold`] keeps.
    pub fn pages(&self) -> &Pages {
        &self.0.pages
    }

    pub fn cwd(&self) -> &Path {
        &self.config().cwd
    }

    /// Whether anyone can answer a question.
    pub fn can_ask(&self) -> bool {
        self.config().can_ask
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.config().clock
    }

    /// Tells `subscriber` what holds now, then sends it each of this session's events.
    pub fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        self.journal().subscribe(subscriber);
    }

    /// Logs the event, where its kind is logged, and publishes it. Gives its `seq`.
    pub fn emit(&self, body: impl Into<Body>) -> u64 {
        let mut body = body.into();
        self.mask_event(&mut body);
        self.journal().emit(body)
    }

    /// Adds a line from the host to the transcript.
    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(UiNotice { plugin: None, level, text: text.into() });
    }

    /// Reads what a fold has made of the log. `read` runs under the journal's lock, so it must not
    /// use the session. A fold that was not registered before the session opened reads the log now.
    pub fn fold<F: Fold + Default, T>(&self, read: impl FnOnce(&F) -> T) -> T {
        read(self.journal().fold())
    }

    /// The session's one value of this type, which is neither logged nor outlives it.
    pub fn local<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut locals = self.0.locals.lock();
        let value = locals.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        value.clone().downcast().expect("it is filed under its own type")
    }

    /// What the model would be sent now.
    pub fn history(&self) -> History {
        self.journal().state.history.clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        let journal = self.journal();
        Snapshot {
            name: journal.state.name.clone(),
            path: journal.log.file().map(|_| journal.log.path().to_owned()),
            unsaved: journal.unsaved.clone(),
            turns: journal.state.turn,
            usage: journal.state.usage,
            context: journal.state.history.tokens(),
        }
    }

    pub fn mode(&self) -> Mode {
        let own = *self.0.mode.lock();
        self.parent().map_or(own, |parent| own.min(parent.mode()))
    }

    pub fn set_mode(&self, mode: Mode) {
        let mut current = self.0.mode.lock();
        *current = mode;
        let mut journal = self.journal();
        if journal.state.mode != Some(mode) {
            journal.emit(SessionMode { mode }.into());
        }
        journal.emit(ModeSelect { mode, sandboxed: self.config().sandboxed }.into());
    }

    /// A token that is cancelled when the session begins to close.
    pub fn closing(&self) -> CancellationToken {
        self.0.closing.child_token()
    }

    /// Runs work that may outlast a turn, such as a job. It must end soon after
    /// [`Session::closing`] is cancelled: the log stays open for it.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.background.spawn_on(work, &self.0.host.runtime);
    }

    /// Returns once no turn, compaction or command runs, and the log is synced.
    pub async fn idle(&self) {
        self.0.work.finished().await;
    }

    /// Ends all of its work for good, and tells the hooks. Its log stays open until [`Session::close`].
    pub async fn stop(&self) {
        self.stop_for(false).await;
    }

    pub(crate) async fn stop_for(&self, is_exit: bool) {
        self.end_work().await;
        let tell_hooks = || async {
            let hooks = self.hooks();
            join_all(hooks.iter().map(|hooks| contained(hooks.before_close(is_exit, self)))).await;
        };
        self.0.has_told_hooks.get_or_init(tell_hooks).await;
    }

    pub(crate) async fn end_work(&self) {
        self.begin_to_close();
        self.idle().await;
        self.0.background.close();
        self.0.background.wait().await;
    }

    /// Ends all of its work and its children, and lets another process open its log.
    pub async fn close(&self) {
        self.stop().await;
        Box::pin(join_all(self.children().iter().map(Session::close))).await;
        self.0.host.dismiss(self);
        self.journal().close();
        tracing::debug!(session = self.id(), "closed");
    }

    pub(crate) fn begin_to_close(&self) {
        self.cancel_activity();
        self.0.closing.cancel();
    }

    pub fn is_closing(&self) -> bool {
        self.0.closing.is_cancelled()
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.host.config
    }

    pub(crate) fn journal(&self) -> Pen<'_> {
        Pen::new(self)
    }

    /// Syncs the log off the critical path. Only [`Session::idle`] waits for it.
    pub(crate) fn sync_in_background(&self) {
        let Some(file) = self.journal().flush() else { return };
        let session = self.clone();
        let work = self.0.work.begin();
        self.0.host.runtime.spawn_blocking(move || {
            if let Err(error) = file.sync_data() {
                session.journal().report_saving(Some(error.to_string()));
            }
            drop(work);
        });
    }
}

fn beginning(id: &str, cwd: &Path, mode: Mode) -> Body {
    let place = Place::of(cwd);
    let start = SessionStart {
        version: FORMAT_VERSION,
        id: id.into(),
        cwd: place.path,
        parent: None,
        mode: Some(mode),
        folder: place.identity,
    };
    start.into()
}
