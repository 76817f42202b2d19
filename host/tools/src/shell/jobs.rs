//! A session's background jobs, and what the model has yet to hear of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tellin_agent::Session;
use tellin_events::{JobCount, Source, UserMessage};
use tellin_sandbox::{Capture, Keyboard, Trust};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::gate::CommandGate;

/// Older ones are forgotten, unread output included, so that memory stays level.
pub(super) const MAX_FINISHED: usize = 64;

/// One session's jobs. They end with it.
#[derive(Default)]
pub(crate) struct Jobs(pub(super) Mutex<JobList>);

#[derive(Default)]
pub(super) struct JobList {
    pub by_id: BTreeMap<usize, Arc<Job>>,
    pub last_id: usize,
    /// In the order in which they ended.
    finished: Vec<usize>,
}

pub(super) struct Job {
    pub id: usize,
    /// The start of its command.
    pub label: String,
    pub trust: Trust,
    pub output: Mutex<Capture>,
    pub has_printed: Notify,
    /// While it runs in a terminal.
    pub keyboard: tokio::sync::Mutex<Option<Keyboard>>,
    /// While it runs. The gate holds the session, which holds the job.
    pub gate: Mutex<Option<Arc<CommandGate>>>,
    /// What the model has yet to be told, besides the output.
    pub notes: Mutex<Vec<String>>,
    /// How it ended, once it has.
    pub ending: Mutex<Option<String>>,
    /// How it ended, with its last output, for a model that does not ask.
    pub farewell: Mutex<Option<String>>,
    pub end_was_seen: AtomicBool,
    pub stop: CancellationToken,
    /// It has ended, and its changes to git's files are settled.
    pub done: CancellationToken,
}

impl Job {
    pub(super) fn state(&self) -> String {
        self.ending.lock().clone().unwrap_or_else(|| "running".into())
    }

    /// How it ended, for a result that will say so.
    pub(super) fn see_ending(&self) -> Option<String> {
        self.ending.lock().clone().inspect(|_| self.end_was_seen.store(true, Ordering::Relaxed))
    }
}

impl Jobs {
    pub(crate) fn of(session: &Session) -> Arc<Self> {
        session.local()
    }

    pub(crate) fn running(&self) -> usize {
        self.0.lock().running()
    }

    /// A message for each job that has ended without the model's seeing it.
    pub(crate) fn news(&self) -> Vec<UserMessage> {
        let mut news = Vec::new();
        for job in self.0.lock().by_id.values() {
            if let Some(text) = job.farewell.lock().take()
                && !job.end_was_seen.load(Ordering::Relaxed)
            {
                let display = Some(format!("The end of job {}", job.id));
                news.push(UserMessage { source: Source::Host, display, ..UserMessage::text(text) });
            }
        }
        news
    }
}

impl JobList {
    fn running(&self) -> usize {
        self.by_id.len() - self.finished.len()
    }

    pub(super) fn count(&self) -> JobCount {
        JobCount { running: self.running() as u32 }
    }

    pub(super) fn finish(&mut self, id: usize) {
        self.finished.push(id);
        if self.finished.len() > MAX_FINISHED {
            self.by_id.remove(&self.finished.remove(0));
        }
    }
}
