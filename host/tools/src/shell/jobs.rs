//! Background jobs, and the `job` tool that reads and stops them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{Agent, CallContext};
use tellin_base::text::shorten;
use tellin_events::{JobCount, ToolResult, ToolSpec};
use tellin_sandbox::Capture;
use tellin_sandbox::Trust;
use tokio_util::sync::CancellationToken;

use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

const MAX_RUNNING: usize = 16;
const MAX_WAIT: f64 = 600.0;

pub(crate) struct Job {
    command: String,
    trust: Trust,
    output: Mutex<Capture>,
    /// How it ended, once it has.
    ending: Mutex<Option<String>>,
    stop: CancellationToken,
    done: CancellationToken,
}

impl Job {
    fn state(&self) -> String {
        self.ending.lock().clone().unwrap_or_else(|| "running".into())
    }
}

fn count_running(jobs: &[Arc<Job>]) -> usize {
    jobs.iter().filter(|job| job.ending.lock().is_none()).count()
}

impl Toolbox {
    pub(crate) fn running_jobs(&self) -> usize {
        count_running(&self.jobs.lock())
    }

    pub(super) fn start_job(&self, agent: &Agent, command: &str, trust: Trust) -> Outcome {
        let mut jobs = self.jobs.lock();
        if count_running(&jobs) >= MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} jobs are running, which is the limit. Stop one with job."
            ));
        }
        let mut running = self.sandbox.start_shell(command, trust)?;
        let job = Arc::new(Job {
            command: command.into(),
            trust,
            output: Mutex::new(self.sandbox.capture()),
            ending: Mutex::default(),
            stop: self.sandbox.supervisor().closing.child_token(),
            done: CancellationToken::new(),
        });
        jobs.push(job.clone());
        agent.emit(JobCount { running: count_running(&jobs) as u32 });

        let (tools, agent) = (self.clone(), agent.clone());
        self.sandbox.supervisor().tasks.spawn(async move {
            let mut sink = |bytes: &[u8]| job.output.lock().push(bytes);
            let exit = job.stop.run_until_cancelled(running.until_silent(&mut sink)).await;
            let ended = running.end(&mut sink).await;
            {
                let jobs = tools.jobs.lock();
                *job.ending.lock() =
                    Some(exit.map_or_else(|| "stopped".into(), |exit| exit.to_string()));
                agent.emit(JobCount { running: count_running(&jobs) as u32 });
            }
            job.done.cancel();
            let closing = &tools.sandbox.supervisor().closing;
            if let Some(report) = tools.review_reverted(&agent, &ended.reverted, closing).await {
                sink(format!("\n[{report}]\n").as_bytes());
            }
        });
        let id = jobs.len();
        let text = format!("Started job {id}. Read its output or stop it with the job tool.");
        Ok(ToolResult { status: Some(format!("job {id}")), ..ToolResult::text(text) })
    }
}

pub(crate) struct JobTool(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    id: Option<usize>,
    wait: Option<f64>,
    #[serde(default)]
    stop: bool,
}

#[async_trait]
impl Builtin for JobTool {
    type Input = Input;

    fn spec() -> ToolSpec {
        spec(
            "job",
            "Get a background job's state and its output since the last call, or stop it. Without id, list the jobs.",
            json!({
                "id": { "type": "integer" },
                "wait": { "type": "number", "description": "First wait up to this many seconds for it to end" },
                "stop": { "type": "boolean" },
            }),
            &[],
        )
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let jobs = self.0.jobs.lock().clone();
        let list = || {
            let lines = jobs.iter().zip(1..).map(|(job, id)| {
                format!("job {id} ({}): {}", job.state(), shorten(&job.command, 120))
            });
            lines
                .reduce(|text, line| text + "\n" + &line)
                .unwrap_or_else(|| "There are no jobs.".into())
        };
        let id = match input.id {
            Some(id) => id,
            None if input.stop => {
                return Err(format!("Give the id of the job to stop.\n{}", list()));
            }
            None => return Ok(ToolResult::text(list())),
        };
        let job = jobs
            .get(id.wrapping_sub(1))
            .ok_or_else(|| format!("There is no job {id}.\n{}", list()))?;
        if input.stop {
            job.stop.cancel();
            job.done.cancelled().await;
        } else if let Some(seconds) = input.wait {
            let limit = Duration::from_secs_f64(seconds.clamp(0.0, MAX_WAIT));
            context
                .cancel
                .run_until_cancelled(tokio::time::timeout(limit, job.done.cancelled()))
                .await;
        }

        let state = job.state();
        let output = job.output.lock().take();
        let mut text =
            if output.is_empty() { "(no new output)".into() } else { output.trim_end().to_owned() };
        text += &format!("\n[job {id}: {state}]");
        if let Some(denial) = self.0.explain_denial(job.trust, &output, state == "exit 0") {
            text += &format!("\n[{denial}]");
        }
        Ok(ToolResult { status: Some(state), ..ToolResult::text(text) })
    }
}
