//! A job from its start to its end, and who is told of that.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tellin_agent::{CallContext, Session};
use tellin_base::text::shorten;
use tellin_events::{
    Card, Content, Delivery, Level, Mode, Source, ToolCall, ToolResult, UserMessage,
};
use tellin_sandbox::{Running, Trust};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::JobTool;
use super::gate::CommandGate;
use super::jobs::{Job, Jobs};
use super::report::report;
use super::request::Request;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome};

const MAX_RUNNING: usize = 16;
/// The call that starts a job waits this long, to tell of one that dies at once.
const SETTLING: Duration = Duration::from_secs(1);
/// How much of its last output goes with the news of a job's end.
const LAST_BYTES: usize = 600;
/// The same for a job that ends at once, whose call has room for more.
const EARLY_BYTES: usize = 4000;
const SUCCESS: &str = "exit 0";

/// What watches over a running job.
struct Keeper {
    tools: Toolbox,
    /// Of the call that started it.
    context: CallContext,
    job: Arc<Job>,
    gate: Arc<CommandGate>,
    timeout: Option<Duration>,
    settled: Instant,
}

impl Toolbox {
    pub(super) async fn start_job(
        &self,
        request: &Request,
        trust: Trust,
        context: &CallContext,
    ) -> Outcome {
        let session = &context.session;
        if Jobs::of(session).running() >= MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} jobs are running, which is the limit. Stop one with job."
            )
            .into());
        }
        let (mut running, gate) = self.start(request, trust, context).await?;
        let job = self.add_job(session, request, trust, &mut running, gate.clone());
        let settled = Instant::now() + SETTLING;
        let keeper = Keeper {
            tools: self.clone(),
            context: context.clone(),
            job: job.clone(),
            gate,
            timeout: request.timeout,
            settled,
        };
        session.spawn(keeper.keep(running));
        if trust == Trust::Confined(Mode::Workspace) {
            self.keep_vigil();
        }
        context.cancel.run_until_cancelled(timeout_at(settled, job.done.cancelled())).await;

        let id = job.id;
        if let Some(ending) = job.see_ending() {
            let notes = std::mem::take(&mut *job.notes.lock());
            let text = farewell(&job, &notes, EARLY_BYTES.min(context.room / 2));
            let text = shorten(&text, context.room.saturating_sub('…'.len_utf8()));
            let is_error = ending != SUCCESS;
            return Ok(ToolResult { is_error, status: Some(ending), ..ToolResult::text(text) });
        }
        let mut text = format!("Started job {id}. Read its output or stop it with the job tool.");
        if let Some(timeout) = request.timeout {
            text += &format!(" Its timeout stops it after {} s.", timeout.as_secs_f64());
        }
        if request.has_terminal {
            text = report(&mut job.output.lock(), "", &[text], context.room);
        }
        let card = (!request.has_terminal).then(|| Card::Text("Runs in the background.".into()));
        Ok(ToolResult { status: Some(format!("job {id}")), card, ..ToolResult::text(text) })
    }

    fn add_job(
        &self,
        session: &Session,
        request: &Request,
        trust: Trust,
        running: &mut Running,
        gate: Arc<CommandGate>,
    ) -> Arc<Job> {
        let jobs = Jobs::of(session);
        let mut jobs = jobs.0.lock();
        jobs.last_id += 1;
        let job = Arc::new(Job {
            id: jobs.last_id,
            label: shorten(&request.command, 120).into(),
            trust,
            output: Mutex::new(self.sandbox.capture()),
            has_printed: <_>::default(),
            keyboard: running.keyboard.take().into(),
            gate: Mutex::new(Some(gate)),
            notes: Mutex::default(),
            ending: Mutex::default(),
            farewell: Mutex::default(),
            end_was_seen: false.into(),
            stop: session.closing(),
            done: CancellationToken::new(),
        });
        jobs.by_id.insert(job.id, job.clone());
        session.emit(jobs.count());
        job
    }
}

impl Keeper {
    async fn keep(self, mut running: Running) {
        let Self { tools, context, job, gate, timeout, .. } = &self;
        let session = &context.session;
        let _done = job.done.clone().drop_guard();
        let mut sink = |bytes: &[u8]| {
            job.output.lock().push(bytes);
            job.has_printed.notify_waiters();
        };
        let ending = tokio::select! {
            exit = running.until_silent(&mut sink) => exit.to_string(),
            () = job.stop.cancelled() => "stopped".into(),
            () = gate.out_of_time(timeout.unwrap_or_default()), if timeout.is_some() => {
                "timed out".into()
            }
        };
        let ended = running.end(&mut sink).await;
        job.output.lock().close();
        job.keyboard.lock().await.take();
        job.gate.lock().take();

        let output = job.output.lock().peek();
        let denials = tools.explain_denials(gate, job.trust, &output, ending == SUCCESS, context);
        job.notes.lock().extend(denials);
        {
            let jobs = Jobs::of(session);
            let mut jobs = jobs.0.lock();
            *job.ending.lock() = Some(ending);
            jobs.finish(job.id);
            session.emit(jobs.count());
        }
        let ended_at_once = Instant::now() < self.settled;
        let review = tools.review_reverted(session, ended.reverted, &session.closing()).await;
        job.notes.lock().extend(review);
        tools.after_job(session).await;
        if session.closing().is_cancelled() {
            let text = format!("Job {} was stopped when the session closed: {}", job.id, job.label);
            let message = UserMessage { source: Source::Host, ..UserMessage::text(text) };
            session.send(message, Delivery::Context);
        } else if !ended_at_once && !job.stop.is_cancelled() {
            self.announce().await;
        }
    }

    /// The output is a tool's like any other, so it passes the result transforms.
    async fn announce(&self) {
        let Self { job, context, .. } = self;
        let session = &context.session;
        let call = ToolCall {
            id: context.id.clone(),
            name: JobTool::spec().name,
            input: json!({ "id": job.id }),
            ..ToolCall::default()
        };
        let notes = job.notes.lock().clone();
        let result = ToolResult::text(farewell(job, &notes, LAST_BYTES));
        let result = session.finish_result(&call, result, &session.closing()).await;
        let text = Content::text_of(&result.content);
        *job.farewell.lock() = Some(text.clone());
        session.notice(if job.state() == SUCCESS { Level::Info } else { Level::Warning }, text);
    }
}

/// How a job ended, and up to `most` bytes of the unread output, which stays for the job tool.
fn farewell(job: &Job, notes: &[String], most: usize) -> String {
    let ending = job.state();
    let verb = if ending == SUCCESS { "ended" } else { "failed" };
    let mut text = format!("Job {} {verb} ({ending}): {}", job.id, job.label);
    let output = job.output.lock().peek();
    let output = output.trim_end();
    if output.len() > most {
        // Whole lines only: a part of a secret could not be recognised as one.
        let last = &output[output.ceil_char_boundary(output.len() - most)..];
        let last = last.find('\n').map_or("", |start| &last[start..]);
        text += &format!("\n[The job tool has the output before this.]{last}");
    } else if !output.is_empty() {
        text += &format!("\n{output}");
    }
    for note in notes {
        text += &format!("\n[{note}]");
    }
    text
}
