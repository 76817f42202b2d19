//! Takes checkpoints around a turn, and reports what it changed.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{CallContext, Hooks, Session, Verdict};
use tellin_events::{
    Body, CheckpointMoment, CheckpointSave, CheckpointState, CheckpointWait, Level, Mode, ToolCall,
};
use tellin_snapshot::{Checkpoint, Moment, Node, Options, Span, Workspace};
use tokio::task::spawn_blocking;

use super::Ledger;
use super::summary::Summary;
use super::watchful::Watchful;
use crate::Toolbox;
use crate::shell::Jobs;

/// After this long, the status says what the turn waits for.
const PATIENCE: Duration = Duration::from_millis(200);
/// The tools that are known to change nothing.
const READERS: [&str; 3] = ["read", "grep", "find"];

/// A session's turn in progress. A child's calls belong to its parent's.
#[derive(Default)]
struct Current {
    recording: Mutex<Option<Arc<Recording>>>,
    /// Why undo is off, and whether the transcript has said so.
    failure: Mutex<Option<(String, bool)>>,
}

struct Recording {
    tools: Toolbox,
    turn: u32,
    options: OnceLock<Options>,
    /// `None` where it failed.
    start: OnceLock<Option<Taken>>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
struct Taken {
    checkpoint: Checkpoint,
    beside_jobs: bool,
    unvetted: bool,
}

impl Taken {
    fn until(self, later: Self) -> Span {
        Span { before: self.checkpoint, after: later.checkpoint }
    }

    fn event(self, moment: CheckpointMoment) -> CheckpointSave {
        let Self { checkpoint, beside_jobs, unvetted } = self;
        CheckpointSave { moment, id: checkpoint.to_string(), beside_jobs, unvetted, place: None }
    }
}

#[derive(Default)]
struct Progress {
    /// Something that may change files has run.
    is_touched: bool,
    /// How many such things run now.
    running: usize,
    /// A tool has run for which there is only its maker's word that it changes nothing.
    is_suspect: bool,
    /// The latest checkpoint, from when the first is logged until one fails.
    latest: Option<Taken>,
    has_failed: bool,
    /// Work that was still running when the turn was cancelled logs nothing.
    is_over: bool,
    watchful: Watchful,
}

pub(crate) struct Recorder(pub Toolbox);

#[async_trait]
impl Hooks for Recorder {
    fn turn_started(&self, turn: u32, session: &Session) {
        if session.parent().is_some() {
            return;
        }
        let has_jobs = has_jobs(session);
        let recording = Arc::new(Recording {
            tools: self.0.clone(),
            turn,
            options: OnceLock::new(),
            start: OnceLock::new(),
            progress: Mutex::new(Progress { is_touched: has_jobs, ..Progress::default() }),
        });
        *session.local::<Current>().recording.lock() = Some(recording.clone());
        // Otherwise it is left to the first call that needs it, if there is one.
        if has_jobs || session.mode() != Mode::ReadOnly && !self.0.checkpoints.is_busy() {
            let session = session.clone();
            spawn_blocking(move || {
                if has_jobs || recording.tools.home_within(recording.options(&session)).is_none() {
                    recording.start(&session);
                }
            });
        }
    }

    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        if let Some((_, recording)) = recording_of(&context.session) {
            recording.progress.lock().is_suspect |=
                context.read_only && !READERS.contains(&&*call.name);
        }
        Verdict::Pass
    }

    async fn before_change(&self, session: &Session) {
        self.0.before_change(session).await;
    }

    async fn after_change(&self, session: &Session) {
        self.0.after_change(session).await;
    }

    async fn background_ended(&self, session: &Session) {
        self.0.after_job(session).await;
    }

    async fn turn_ending(&self, session: &Session) {
        let Some(recording) = session.local::<Current>().recording.lock().take() else { return };
        let is_touched = {
            let progress = recording.progress.lock();
            progress.is_touched || progress.is_suspect && recording.start.get().is_some()
        };
        let _over = Over(recording.clone());
        if is_touched {
            wait_for(session, move |session| recording.end(session)).await;
        }
    }
}

/// Ends a recording, whether or not a cancel cuts its last checkpoint short.
struct Over(Arc<Recording>);

impl Drop for Over {
    fn drop(&mut self) {
        self.0.progress.lock().is_over = true;
    }
}

fn recording_of(session: &Session) -> Option<(&Session, Arc<Recording>)> {
    let top = session.root();
    let recording = top.local::<Current>().recording.lock().clone()?;
    Some((top, recording))
}

impl Toolbox {
    /// Does work that may change the workspace, so that the running turn's undo covers it.
    pub async fn undoably<T>(&self, session: &Session, work: impl Future<Output = T>) -> T {
        self.before_change(session).await;
        let result = work.await;
        self.after_change(session).await;
        result
    }

    async fn before_change(&self, session: &Session) {
        let Some((session, recording)) = recording_of(session) else { return };
        if !recording.is_up_to_date(session) {
            let waited_for = recording.clone();
            wait_for(session, move |session| waited_for.before_change(session)).await;
        }
        // Not before now, so that a turn which is cancelled meanwhile need not wait at its end.
        let mut progress = recording.progress.lock();
        progress.is_touched = true;
        progress.running += 1;
    }

    async fn after_change(&self, session: &Session) {
        let Some((session, recording)) = recording_of(session) else { return };
        if recording.is_up_to_date(session) {
            let mut progress = recording.progress.lock();
            progress.watchful.end_step();
            progress.running = progress.running.saturating_sub(1);
        } else {
            wait_for(session, move |session| recording.after_change(session)).await;
        }
    }

    /// Where the last job has outlasted its turn, marks the end of the time in which it ran.
    pub(crate) async fn after_job(&self, session: &Session) {
        let Some(start) = session.fold(Ledger::open_aftermath).filter(|_| !has_jobs(session))
        else {
            return;
        };
        let tools = self.clone();
        let session = session.clone();
        let ending = spawn_blocking(move || {
            tools.checkpoints.with(&tools.checkpoint_options(&session), |workspace| {
                let checkpoint = workspace.checkpoint_since(start, Moment::End)?;
                // A turn that has begun meanwhile marks it by its own first checkpoint.
                if let Ok(_idle) = session.claim() {
                    let end = Taken { checkpoint, beside_jobs: false, unvetted: false };
                    session.emit(end.event(CheckpointMoment::End));
                }
                let span = Span { before: start, after: checkpoint };
                for warning in
                    Watchful::default().warnings(&tools, &session, workspace, start, span)?
                {
                    session.notice(Level::Warning, warning);
                }
                Ok(())
            })
        });
        if let Ok(Err(error)) = ending.await {
            tracing::warn!(%error, "no checkpoint marks the end of a job");
        }
    }

    /// Notes that a file tool is about to change a file, and tells whether the running turn's
    /// checkpoints have it. It blocks.
    pub(crate) fn is_checkpointed(&self, session: &Session, path: &Path) -> bool {
        let Some((session, recording)) = recording_of(session) else { return false };
        let mut progress = recording.progress.lock();
        progress.watchful.note_file_tool();
        let Some(latest) = progress.latest else { return false };
        drop(progress);
        let node = recording.with(session, |workspace| workspace.node(latest.checkpoint, path));
        matches!(node, Ok(Some(Node::File { .. })))
    }
}

/// A child that works in the background counts as one.
fn has_jobs(session: &Session) -> bool {
    session.with_descendants().iter().any(|it| it.local::<Jobs>().running() > 0)
        || session.has_background_writer()
}

/// Runs blocking work, and tells the front ends if it takes long.
async fn wait_for(session: &Session, work: impl FnOnce(&Session) + Send + 'static) {
    struct Waiting<'a>(&'a Session);
    impl Drop for Waiting<'_> {
        fn drop(&mut self) {
            self.0.emit(CheckpointWait { waiting: false });
        }
    }
    let for_work = session.clone();
    let mut task = spawn_blocking(move || work(&for_work));
    if tokio::time::timeout(PATIENCE, &mut task).await.is_err() {
        session.emit(CheckpointWait { waiting: true });
        let _waiting = Waiting(session);
        task.await.ok();
    }
}

impl Recording {
    fn options(&self, session: &Session) -> &Options {
        self.options.get_or_init(|| self.tools.checkpoint_options(session))
    }

    fn with<T>(
        &self,
        session: &Session,
        work: impl FnOnce(&mut Workspace) -> io::Result<T>,
    ) -> io::Result<T> {
        self.tools.checkpoints.with(self.options(session), work)
    }

    /// Whether the next checkpoint would be the latest in every respect. It never waits.
    fn is_up_to_date(&self, session: &Session) -> bool {
        let latest = self.progress.lock().latest;
        latest.zip(self.options.get()).is_some_and(|(latest, options)| {
            let has_company = latest.beside_jobs || latest.unvetted || has_jobs(session);
            !has_company
                && !self.tools.sandbox.may_be_guarding_git()
                && self.tools.checkpoints.is_still_at(options, latest.checkpoint)
        })
    }

    fn take(&self, session: &Session, moment: Moment) -> Option<Taken> {
        let had_jobs = has_jobs(session);
        let was_guarded = self.tools.sandbox.is_guarding_git();
        let taken = self.with(session, |workspace| match self.start.get() {
            Some(Some(start)) if moment == Moment::End => {
                workspace.checkpoint_since(start.checkpoint, moment)
            }
            _ => workspace.checkpoint(moment),
        });
        let error = taken.as_ref().err().map(io::Error::to_string);
        let current = session.local::<Current>();
        let mut failure = current.failure.lock();
        if failure.is_some() != error.is_some() {
            *failure = error.clone().map(|error| (error, false));
            session.emit(CheckpointState { error });
        }
        Some(Taken {
            checkpoint: taken.ok()?,
            beside_jobs: had_jobs || has_jobs(session),
            unvetted: was_guarded || self.tools.sandbox.is_guarding_git(),
        })
    }

    fn start(&self, session: &Session) -> Option<Taken> {
        *self.start.get_or_init(|| self.take(session, Moment::Start))
    }

    fn log(&self, session: &Session, body: impl Into<Body>) {
        let progress = self.progress.lock();
        if !progress.is_over {
            session.emit(body);
        }
    }

    /// Waits for the turn's first checkpoint, and takes the next. Gives the last two.
    fn advance(&self, session: &Session, moment: Moment) -> Option<(Taken, Taken)> {
        let start = self.start(session);
        let mut progress = self.progress.lock();
        // A full disk is not filled again for each step.
        if progress.is_over || progress.has_failed && moment != Moment::End {
            return None;
        }
        if let Some(start) = start.filter(|_| progress.latest.is_none() && !progress.has_failed) {
            let place = Some(self.tools.checkpoint_place(self.options(session)));
            session.emit(CheckpointSave { place, ..start.event(CheckpointMoment::Start) });
            progress.latest = Some(start);
        }
        let before = progress.latest.or(start);
        drop(progress);
        let taken = before.and_then(|_| self.take(session, moment));
        let mut progress = self.progress.lock();
        progress.latest = taken;
        progress.has_failed = taken.is_none();
        if let Some((error, is_told @ false)) = &mut *session.local::<Current>().failure.lock() {
            *is_told = true;
            let text = format!(
                "Undo is off, because no checkpoint can be saved: {error}. Work goes on, and each turn tries again."
            );
            session.notice(Level::Warning, text);
        }
        before.zip(taken)
    }

    fn before_change(&self, session: &Session) {
        if let Some((last, taken)) = self.advance(session, Moment::Gap) {
            let has_jobs = last.beside_jobs || taken.beside_jobs;
            let is_users = !has_jobs && self.progress.lock().running == 0;
            self.review(session, last.until(taken), is_users);
        }
    }

    fn after_change(&self, session: &Session) {
        if let Some((last, taken)) = self.advance(session, Moment::Step) {
            if last.checkpoint != taken.checkpoint || taken.beside_jobs {
                self.log(session, taken.event(CheckpointMoment::Step));
            }
            self.review(session, last.until(taken), false);
        }
        let mut progress = self.progress.lock();
        progress.running = progress.running.saturating_sub(1);
    }

    fn review(&self, session: &Session, span: Span, is_users: bool) {
        let Some(start) = self.start(session) else { return };
        let mut watchful = std::mem::take(&mut self.progress.lock().watchful);
        let warnings = self.with(session, |workspace| match is_users {
            true => watchful.note_users(workspace, span).map(|()| Vec::new()),
            false => watchful.warnings(&self.tools, session, workspace, start.checkpoint, span),
        });
        self.progress.lock().watchful = watchful;
        match warnings {
            Ok(warnings) => {
                for warning in warnings {
                    session.notice(Level::Warning, warning);
                }
            }
            Err(error) => tracing::warn!(%error, "a step's changes could not be reviewed"),
        }
    }

    fn end(&self, session: &Session) {
        let loose = session.fold(|ledger: &Ledger| ledger.running().map(|it| it.loose.clone()));
        let mut summary = Summary::of_loose(&self.tools, &loose.unwrap_or_default());
        if let Some((last, end)) = self.advance(session, Moment::End)
            && let Some(start) = self.start(session)
        {
            if last.beside_jobs || end.beside_jobs {
                self.review(session, last.until(end), false);
            }
            // With no end in the log, the turn can be undone whatever it is known to have changed.
            match self
                .with(session, |workspace| summary.add(&self.tools, workspace, start.until(end)))
            {
                Ok(()) => {
                    if let Some(changes) = summary.into_event(self.turn) {
                        self.log(session, changes);
                    }
                    self.log(session, end.event(CheckpointMoment::End));
                }
                Err(error) => {
                    let text = format!("The turn's changes cannot be listed: {error}.");
                    session.notice(Level::Warning, text);
                }
            }
            self.sync_in_background(session);
        } else if let Some(changes) = summary.into_event(self.turn) {
            self.log(session, changes);
        }
    }

    /// Spares the next turn's first call the wait.
    fn sync_in_background(&self, session: &Session) {
        let checkpoints = self.tools.checkpoints.clone();
        let options = self.options(session).clone();
        spawn_blocking(move || checkpoints.with(&options, Workspace::sync));
    }
}
