//! Background jobs, from their start until they are forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::Agent;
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

#[derive(Default)]
pub(crate) struct Jobs {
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
    pub(crate) fn running_jobs(&self) -> usize {
        self.jobs.lock().running()
    }

    /// Stops every job, and waits until what changed in git's files meanwhile is settled.
    pub(crate) async fn stop_jobs(&self) {
        let jobs: Vec<_> = self.jobs.lock().by_id.values().cloned().collect();
        for job in &jobs {
            job.stop.cancel();
        }
        for job in &jobs {
            job.done.cancelled().await;
        }
    }

    pub(super) async fn start_job(
        &self,
        agent: &Agent,
        request: &Request,
        trust: Trust,
    ) -> Outcome {
        if self.running_jobs() >= MAX_RUNNING {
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
            stop: self.sandbox.supervisor().closing.child_token(),
            done: CancellationToken::new(),
        });
        let mut jobs = self.jobs.lock();
        jobs.last_id += 1;
        let id = jobs.last_id;
        jobs.by_id.insert(id, job.clone());
        agent.emit(jobs.count());
        drop(jobs);

        let tools = self.clone();
        let agent = agent.clone();
        let timeout = request.timeout;
        self.sandbox.supervisor().tasks.spawn(async move {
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
                let mut jobs = tools.jobs.lock();
                *job.ending.lock() = Some(ending);
                jobs.finish(id);
                agent.emit(jobs.count());
            }
            let review = tools.review_reverted(&agent, ended.reverted, &tools.leaving).await;
            job.notes.lock().extend(review);
        });
        let mut text = format!("Started job {id}. Read its output or stop it with the job tool.");
        if let Some(timeout) = timeout {
            text += &format!(" Its timeout stops it after {} s.", timeout.as_secs_f64());
        }
        Ok(ToolResult { status: Some(format!("job {id}")), ..ToolResult::text(text) })
    }
}
