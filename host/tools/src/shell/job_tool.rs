//! The `job` tool, which lists, reads and stops background jobs.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::CallContext;
use tellin_events::{ToolResult, ToolSpec};
use tokio::time::timeout;

use super::jobs::{Jobs, MAX_FINISHED};
use super::report::report;
use super::seconds::seconds;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

const MAX_WAIT: f64 = 600.0;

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
        let wait = seconds("wait", input.wait.unwrap_or_default(), MAX_WAIT)?;
        let Some(id) = input.id else {
            return match input.stop || !wait.is_zero() {
                true => Err(self.list("Give the id of the job to wait for or stop.", context)),
                false => Ok(ToolResult::text(self.list("", context))),
            };
        };
        let jobs = Jobs::of(&context.session);
        let job = jobs.0.lock().by_id.get(&id).cloned();
        let Some(job) = job else {
            let problem = match (1..=jobs.0.lock().last_id).contains(&id) {
                true => format!("Job {id} has ended, and only the last {MAX_FINISHED} are kept."),
                false => format!("There is no job {id}."),
            };
            return Err(self.list(&problem, context));
        };
        let act = async {
            if !wait.is_zero() {
                timeout(wait, job.done.cancelled()).await.ok();
            }
            if input.stop {
                job.stop.cancel();
                job.done.cancelled().await;
            }
        };
        context.cancel.run_until_cancelled(act).await;

        let state = job.state();
        let mut output = job.output.lock();
        let mut notes = vec![format!("job {id}: {state}")];
        notes.extend(self.0.explain_denial(job.trust, &output.peek(), state == "exit 0"));
        notes.append(&mut job.notes.lock());
        let text = report(&mut output, "(no new output)", &notes, context.room);
        Ok(ToolResult { status: Some(state), ..ToolResult::text(text) })
    }
}

impl JobTool {
    /// The jobs, under a heading that may be empty.
    fn list(&self, heading: &str, context: &CallContext) -> String {
        let mut list = self.0.sandbox.capture();
        list.push(heading.as_bytes());
        let jobs = Jobs::of(&context.session);
        let jobs = jobs.0.lock();
        for (id, job) in &jobs.by_id {
            list.push(format!("\njob {id} ({}): {}", job.state(), job.label).as_bytes());
        }
        if jobs.by_id.is_empty() {
            list.push(b"\nThere are no jobs.");
        }
        list.take(context.room).trim_start().to_owned()
    }
}
