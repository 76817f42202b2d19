//! Background jobs, from their start until they are forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::Session;
use tellin_base::text::shorten;
use tellin_events::{JobCount, ToolResult};
use tellin_sandbox::{Capture, Trust};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::bash::Request;
use crate::Toolbox;
use crate::builtin::Outcome;

const MAX_RUNNING: usize = 16;
/// Older ones are forgotten, unread output included, so that memory stays level.
pub(super) const MAX_FINISHED: usize = 64;

/// One session's jobs. They end with it.
#[derive(Default)]
pub(crate) struct Jobs(pub(super) Mutex<JobList>);

#[derive(Default)]
pub(super) struct JobList {
    pub(super) by_id: BTreeMap<usize, Arc<Job>>,
    pub(super) last_id: usize,
    /// In the order in which they ended.
    finished: Vec<usize>,
}

pub(super) struct Job {
    /// The start of its command.
    pub label: String,
    pub trust: Trust,
    pub output: Mutex<Capture>,
    /// What the model has yet to be told, besides the output.
    pub notes: Mutex<Vec<String>>,
    /// How it ended, once it has.
    ending: Mutex<Option<String>>,
    pub stop: CancellationToken,
    /// It has ended, and its changes to git's files are settled.
    pub done: CancellationToken,
}

impl Job {
    pub fn state(&self) -> String {
        self.ending.lock().clone().unwrap_or_else(|| "running".into())
    }
}

impl Jobs {
    pub fn of(session: &Session) -> Arc<Self> {
        session.local()
    }

    pub fn running(&self) -> usize {
        self.0.lock().running()
    }
}

impl JobList {
    fn running(&self) -> usize {
        self.by_id.len() - self.finished.len()
    }

    fn count(&self) -> JobCount {
        JobCount { running: self.running() as u32 }
    }

    fn finish(&mut self, id: usize) {
        self.finished.push(id);
        if self.finished.len() > MAX_FINISHED {
            self.by_id.remove(&self.finished.remove(0));
        }
    }
}

impl Toolbox {
    pub(super) async fn start_job(
        &self,
        session: &Session,
        request: &Request,
        trust: Trust,
    ) -> Outcome {
        let own = Jobs::of(session);
        if own.running() >= MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} jobs are running, which is the limit. Stop one with job."
            ));
        }
        let mut running = self.start(request, trust).await?;
        let job = Arc::new(Job {
            label: shorten(&request.command, 120).into(),
            trust,
            output: Mutex::new(self.sandbox.capture()),
            notes: Mutex::default(),
            ending: Mutex::default(),
            stop: session.closing(),
            done: CancellationToken::new(),
        });
        let mut jobs = own.0.lock();
        jobs.last_id += 1;
        let id = jobs.last_id;
        jobs.by_id.insert(id, job.clone());
        session.emit(jobs.count());
        drop(jobs);

        let tools = self.clone();
        let session = session.clone();
        let timeout = request.timeout;
        session.clone().spawn(async move {
            let _done = job.done.clone().drop_guard();
            let mut sink = |bytes: &[u8]| job.output.lock().push(bytes);
            let ending = tokio::select! {
                exit = running.until_silent(&mut sink) => exit.to_string(),
                () = job.stop.cancelled() => "stopped".into(),
                () = sleep(timeout.unwrap_or_default()), if timeout.is_some() => "timed out".into(),
            };
            let ended = running.end(&mut sink).await;
            job.output.lock().close();
            {
                let mut jobs = own.0.lock();
                *job.ending.lock() = Some(ending);
                jobs.finish(id);
                session.emit(jobs.count());
            }
            let review = tools.review_reverted(&session, ended.reverted, &session.closing()).await;
            job.notes.lock().extend(review);
        });
        let mut text = format!("Started job {id}. Read its output or stop it with the job tool.");
        if let Some(timeout) = timeout {
            text += &format!(" Its timeout stops it after {} s.", timeout.as_secs_f64());
        }
        Ok(ToolResult { status: Some(format!("job {id}")), ..ToolResult::text(text) })
    }
}
