//! The `job` tool, which lists, reads, types into and stops background jobs.

use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{CallContext, Verdict};
use tellin_base::{Result, error};
use tellin_events::{Approval, Card, Mode, ToolResult, ToolSpec};
use tellin_sandbox::Trust;
use tokio::time::timeout;

use super::denial::why_read_only;
use super::jobs::{Job, Jobs, MAX_FINISHED};
use super::report::report;
use super::seconds::seconds;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

const MAX_WAIT: f64 = 600.0;
/// A program has answered its input once it has been quiet this long.
const QUIET: Duration = Duration::from_millis(400);
const LONGEST_ANSWER: Duration = Duration::from_secs(3);

pub(crate) struct JobTool(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    id: Option<usize>,
    input: Option<String>,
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
                "input": { "type": "string", "description": "First type this into its terminal. End a line with \\n" },
                "wait": { "type": "number", "description": "First wait up to this many seconds for it to end" },
                "stop": { "type": "boolean" },
            }),
            &[],
        )
    }

    fn can_only_read(&self) -> bool {
        true
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        let jobs = Jobs::of(&context.session);
        let job = input.id.and_then(|id| jobs.0.lock().by_id.get(&id).cloned());
        match job.zip(input.input.filter(|text| !text.is_empty())) {
            Some((job, text)) => judge_input(&job, text, context),
            None => Verdict::Pass,
        }
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let typed = input.input.filter(|text| !text.is_empty());
        let wait = seconds("wait", input.wait.unwrap_or_default(), MAX_WAIT)?;
        let Some(id) = input.id else {
            return match input.stop || typed.is_some() || !wait.is_zero() {
                true => Err(self.list("Give the id of the job.", context).into()),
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
            return Err(self.list(&problem, context).into());
        };
        let act = async {
            if let Some(text) = &typed {
                type_into(&job, text).await?;
            }
            if !wait.is_zero() {
                timeout(wait, job.done.cancelled()).await.ok();
            }
            if input.stop {
                job.stop.cancel();
                job.done.cancelled().await;
            }
            Ok::<_, String>(())
        };
        context.cancel.run_until_cancelled(act).await.transpose()?;

        let state = job.see_ending().unwrap_or_else(|| job.state());
        let mut output = job.output.lock();
        let mut notes = vec![format!("job {id}: {state}")];
        if let Some(gate) = &*job.gate.lock() {
            notes.extend(self.0.explain_denials(gate, job.trust, &output.peek(), false, context));
        }
        notes.append(&mut job.notes.lock());
        let text = report(&mut output, "(no new output)", &notes, context.room);
        let unconfined = typed.is_some() && job.trust == Trust::Unconfined;
        Ok(ToolResult { status: Some(state), unconfined, ..ToolResult::text(text) })
    }
}

/// Input is a command to the job, and runs with the job's rights.
fn judge_input(job: &Job, text: String, context: &CallContext) -> Verdict {
    match (job.trust, context.mode()) {
        (_, Mode::Full) => Verdict::Pass,
        (Trust::Confined(own), mode) if own <= mode => Verdict::Pass,
        (_, Mode::ReadOnly) => {
            let why = why_read_only(context);
            Verdict::Deny(
                format!("Nothing was typed: job {} can change files. {why}", job.id).into(),
            )
        }
        _ => Verdict::Ask(Approval {
            title: format!("Type this into job {}?", job.id),
            reason: format!("It runs outside the sandbox: {}", job.label),
            detail: vec![Card::Text(text)],
            scope: Some(format!("typing anything into job {}", job.id)),
            ..Approval::default()
        }),
    }
}

async fn type_into(job: &Job, text: &str) -> Result<()> {
    match &mut *job.keyboard.lock().await {
        Some(keyboard) => keyboard.type_text(text).await?,
        None if job.ending.lock().is_some() => {
            return Err(error!("Nothing was typed: job {} has ended ({}).", job.id, job.state()));
        }
        None => {
            return Err(error!("Nothing was typed: only a job started with terminal takes input."));
        }
    }
    let answer = async { while timeout(QUIET, job.has_printed.notified()).await.is_ok() {} };
    job.done.run_until_cancelled(timeout(LONGEST_ANSWER, answer)).await;
    Ok(())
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
