//! Takes checkpoints around a turn, and reports what it changed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{CallContext, Hooks, Session, Verdict};
use tellin_events::{
    ChangeKind, ChangedFile, CheckpointMoment, CheckpointSave, CheckpointState, CheckpointWait,
    Level, Mode, ToolCall, TurnChanges,
};
use tellin_snapshot::{Checkpoint, Moment, Node, Options, Span, Workspace};
use tokio::task::spawn_blocking;

use super::Ledger;
use super::preview::{name_of, notable};
use super::watchful::Watchful;
use crate::Toolbox;
use crate::shell::Jobs;

/// After this long, the status says what the turn waits for.
const PATIENCE: Duration = Duration::from_millis(200);
const LISTED_FILES: usize = 200;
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

    async fn turn_ending(&self, session: &Session) {
        let Some(recording) = session.local::<Current>().recording.lock().take() else { return };
        let is_touched = {
            let progress = recording.progress.lock();
            progress.is_touched || progress.is_suspect && recording.start.get().is_some()
        };
        if is_touched {
            wait_for(session, move |session| recording.end(session)).await;
        }
    }
}

fn recording_of(session: &Session) -> Option<(&Session, Arc<Recording>)> {
    let top = std::iter::successors(Some(session), |session| session.parent()).last()?;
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
        let waited_for = recording.clone();
        wait_for(session, move |session| waited_for.before_change(session)).await;
        // Not before now, so that a turn which is cancelled meanwhile need not wait at its end.
        let mut progress = recording.progress.lock();
        progress.is_touched = true;
        progress.running += 1;
    }

    async fn after_change(&self, session: &Session) {
        if let Some((session, recording)) = recording_of(session) {
            wait_for(session, move |session| recording.after_change(session)).await;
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

fn has_jobs(session: &Session) -> bool {
    session.local::<Jobs>().running() > 0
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

    fn log(&self, session: &Session, moment: CheckpointMoment, taken: Taken) {
        let is_start = moment == CheckpointMoment::Start;
        session.emit(CheckpointSave {
            moment,
            id: taken.checkpoint.to_string(),
            beside_jobs: taken.beside_jobs,
            unvetted: taken.unvetted,
            place: is_start.then(|| self.tools.checkpoint_place(self.options(session))),
        });
    }

    /// Waits for the turn's first checkpoint, and takes the next. Gives the span since the last.
    fn advance(&self, session: &Session, moment: Moment) -> Option<(Span, Taken)> {
        let start = self.start(session);
        let mut progress = self.progress.lock();
        // The turn may have been cancelled, and another begun, during the wait.
        let turn = session.fold(|ledger: &Ledger| ledger.running().map(|entry| entry.turn));
        // A full disk is not filled again for each step.
        if turn != Some(self.turn) || progress.has_failed && moment == Moment::Step {
            return None;
        }
        if let Some(start) = start.filter(|_| progress.latest.is_none() && !progress.has_failed) {
            self.log(session, CheckpointMoment::Start, start);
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
        Some((Span { before: before?.checkpoint, after: taken?.checkpoint }, taken?))
    }

    fn before_change(&self, session: &Session) {
        if let Some((gap, taken)) = self.advance(session, Moment::Step) {
            let is_users = !taken.beside_jobs && self.progress.lock().running == 0;
            self.review(session, gap, is_users);
        }
    }

    fn after_change(&self, session: &Session) {
        if let Some((step, taken)) = self.advance(session, Moment::Step) {
            if step.before != step.after || taken.beside_jobs {
                self.log(session, CheckpointMoment::Step, taken);
            }
            self.review(session, step, false);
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
        let mut report = TurnChanges { turn: self.turn, ..TurnChanges::default() };
        let mut files = BTreeMap::new();
        let loose = session.fold(|ledger: &Ledger| ledger.running().map(|it| it.loose.clone()));
        for loose in loose.into_iter().flatten() {
            let path = PathBuf::from(&loose.change.path);
            if !self.tools.sandbox.is_temporary(&path) {
                let change = kind_of(loose.change.before.is_some(), loose.change.after.is_some());
                let name = self.tools.sandbox.policy().show(&path);
                files.entry(path).or_insert(ChangedFile { path: name, change });
            }
        }
        if let Some((last, end)) = self.advance(session, Moment::End)
            && let Some(start) = self.start(session)
        {
            if end.beside_jobs {
                self.review(session, last, false);
            }
            self.log(session, CheckpointMoment::End, end);
            let turn = Span { before: start.checkpoint, after: end.checkpoint };
            let listed = self.with(session, |workspace| {
                // What a file tool made may be gone again, which the checkpoints know.
                for path in files.keys().cloned().collect::<Vec<_>>() {
                    if workspace.covers(turn, &path)? {
                        files.remove(&path);
                    }
                }
                let changes = workspace.changes(turn)?;
                let (changes, repository) = notable(workspace, changes);
                report.repository = repository;
                for change in changes {
                    let kind = kind_of(change.before.is_some(), change.after.is_some());
                    let path = name_of(&self.tools, &change);
                    files.insert(change.path, ChangedFile { path, change: kind });
                }
                Ok(())
            });
            if let Err(error) = listed {
                session.notice(
                    Level::Warning,
                    format!("The turn's changes cannot be listed: {error}."),
                );
            }
            self.sync_in_background(session);
        }
        report.more = files.len().saturating_sub(LISTED_FILES) as u64;
        report.files = files.into_values().take(LISTED_FILES).collect();
        if report.repository || !report.files.is_empty() {
            session.emit(report);
        }
    }

    /// Spares the next turn's first call the wait.
    fn sync_in_background(&self, session: &Session) {
        let checkpoints = self.tools.checkpoints.clone();
        let options = self.options(session).clone();
        spawn_blocking(move || checkpoints.with(&options, Workspace::sync));
    }
}

fn kind_of(was_there: bool, is_there: bool) -> ChangeKind {
    match (was_there, is_there) {
        (false, _) => ChangeKind::Added,
        (_, false) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}
