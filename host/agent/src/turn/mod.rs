//! The loop. A turn is the steps that one prompt causes; a step is one request and its calls.

mod course;
mod ending;
mod partial;

use std::sync::Arc;
use std::time::Duration;

use tellin_base::Error;
use tellin_events::{
    AssistantMessage, Body, Delivery, LlmRetry, Outcome, RequestPrefix, StepEnd, StepStart, Stop,
    TurnEnd, TurnStart,
};
use tellin_model::{Fault, ModelError, ModelInfo};
use tellin_session::missing_results;
use tokio_util::sync::CancellationToken;

use self::course::Course;
use self::ending::Ending;
use self::partial::Partial;
use crate::compaction::{self, Trigger};
use crate::queue::Claim;
use crate::repetition::Trace;
use crate::request::{Draft, next_attempt};
use crate::work::contained;
use crate::{Session, calls};

/// How often one step may compact because the provider said that the context is full.
const MAX_OVERFLOWS: u32 = 6;

/// Why a turn stopped before the model had finished.
enum Halt {
    Cancelled,
    MaxSteps(u32),
    Failed(Error),
}

impl Halt {
    fn outcome(&self) -> Outcome {
        match self {
            Halt::Cancelled => Outcome::Cancelled,
            Halt::MaxSteps(_) => Outcome::MaxSteps,
            Halt::Failed(_) => Outcome::Failed,
        }
    }

    fn message(self) -> Option<String> {
        match self {
            Halt::Cancelled => None,
            Halt::MaxSteps(max) => Some(format!(
                "Stopped after {max} step(s), the limit of --max-steps. Send a prompt to go on."
            )),
            Halt::Failed(error) => Some(error.into()),
        }
    }
}

/// What is to follow a step.
#[derive(PartialEq)]
enum Next {
    End,
    Step,
    /// A step, if a prompt that waits does reach the model.
    Prompt,
}

struct Turn<'a> {
    session: &'a Session,
    cancel: &'a CancellationToken,
    number: u32,
    step: u32,
    system: String,
    /// Cleared once automatic compaction has failed to help, so that it cannot loop.
    may_auto_compact: bool,
    course: Course,
    ending: Ending,
}

/// Announces the next turn, and gives its number.
pub(crate) fn open(session: &Session) -> u32 {
    let mut journal = session.journal();
    let turn = journal.state.turn.saturating_add(1);
    journal.emit(TurnStart { turn }.into());
    turn
}

pub(crate) async fn run(claim: Claim, number: u32) {
    let session = &claim.session;
    let may_auto_compact = session.config().auto_compact;
    let mut turn = Turn {
        session,
        cancel: &claim.cancel,
        number,
        step: 0,
        system: String::new(),
        may_auto_compact,
        course: Course::default(),
        ending: Ending::default(),
    };
    for hooks in session.hooks() {
        hooks.turn_started(number, session);
    }
    let outcome = contained(turn.steps()).await.unwrap_or_else(|bug| {
        let mut journal = session.journal();
        for record in missing_results(&journal.state) {
            journal.emit(record);
        }
        Err(Halt::Failed(bug))
    });
    for hooks in session.hooks() {
        calls::with_grace(&claim.cancel, hooks.turn_ending(session)).await;
    }
    session.restore_model();
    let halt = outcome.err();
    if matches!(halt, Some(Halt::Failed(_) | Halt::MaxSteps(_))) {
        session.hand_back(|queued| queued.delivery != Delivery::Context);
    }
    let outcome = halt.as_ref().map_or(Outcome::Completed, Halt::outcome);
    let totals = Some(session.journal().state.turn_totals());
    claim.release(TurnEnd { turn: number, outcome, error: halt.and_then(Halt::message), totals });
}

impl Turn<'_> {
    async fn steps(&mut self) -> Result<(), Halt> {
        let mut next = if self.session.has_prompts() { Next::Prompt } else { Next::Step };
        self.unless_cancelled(self.ready()).await?;
        self.unless_cancelled(self.session.learn_window()).await?;
        self.system = self.unless_cancelled(self.system_prompt()).await?;
        loop {
            self.step += 1;
            self.unless_cancelled(self.before_step()).await?;
            let has_prompted = self.unless_cancelled(self.deliver_prompts()).await??;
            if next == Next::Prompt && !has_prompted {
                return self.unless_cancelled(async {}).await;
            }
            self.log_prefix();
            if self.compact_if_nearly_full().await {
                self.unless_cancelled(self.before_step()).await?;
            }

            let reply = self.request().await?;
            let began = self.session.clock().now();
            // Only this step's calls may end the turn.
            self.session.take_wish_to_end();
            let traces = calls::run_all(self.session, &reply, self.cancel).await;
            if !traces.is_empty() && self.cancel.is_cancelled() {
                return Err(self.end_step(Halt::Cancelled));
            }
            self.session.emit(StepEnd {
                turn: self.number,
                step: self.step,
                outcome: Outcome::Completed,
            });

            next = self.after_step(&reply, traces, self.session.clock().now() - began).await?;
            if next == Next::End {
                return Ok(());
            }
            if let Some(max) = self.session.config().max_steps.filter(|max| self.step >= *max) {
                return Err(Halt::MaxSteps(max));
            }
            if self.session.brief().is_some_and(|brief| self.step >= brief.max_steps) {
                let spent = format!("Stopped after {} steps, which is its budget.", self.step);
                return Err(Halt::Failed(spent.into()));
            }
            self.unless_cancelled(self.ready()).await?;
        }
    }

    async fn after_step(
        &mut self,
        reply: &AssistantMessage,
        traces: Vec<Trace>,
        took_ms: i64,
    ) -> Result<Next, Halt> {
        let called_tools = !traces.is_empty();
        let goes_on = called_tools && !self.session.take_wish_to_end();
        if self.is_steered() {
            self.course = Course::default();
            Ok(if goes_on { Next::Step } else { Next::Prompt })
        } else if goes_on {
            let judged = self.course.after_calls(self.session, traces, took_ms);
            let judged = self.cancel.run_until_cancelled(judged).await.ok_or(Halt::Cancelled)?;
            judged.map(|()| Next::Step).map_err(Halt::Failed)
        } else if called_tools {
            Ok(Next::End)
        } else if self.course.asks_again(self.session, reply) {
            Ok(Next::Step)
        } else {
            finished(reply)?;
            let sends_on = self.ending.sends_on(self.session, reply);
            let sends_on =
                self.cancel.run_until_cancelled(sends_on).await.ok_or(Halt::Cancelled)?;
            Ok(if sends_on { Next::Prompt } else { Next::End })
        }
    }

    /// Makes the step's request, again where that may help. On success the step is left open.
    async fn request(&mut self) -> Result<Arc<AssistantMessage>, Halt> {
        let (mut retries, mut overflows) = (0, 0);
        loop {
            self.unless_cancelled(async {}).await?;
            self.session.check_spending().map_err(Halt::Failed)?;
            let (model, effort) = self.session.selected().map_err(Halt::Failed)?;
            let ModelInfo { name, cache, .. } = model.info();
            self.session.emit(StepStart {
                turn: self.number,
                step: self.step,
                model: name.clone(),
            });
            let draft = Draft::of(&self.session.journal().state.history);
            let mut partial = Partial::default();
            let mut on_delta = |kind, text: &str| partial.add(self.session, kind, text);
            let attempt = self.session.stream(&*model, effort.as_deref(), &draft, &mut on_delta);

            let error = match self.cancel.run_until_cancelled(attempt).await {
                Some(Ok(reply)) => {
                    let reply = Arc::new(reply);
                    self.session.emit(Body::AssistantMessage(reply.clone()));
                    self.session.report_cache_miss(cache, effort);
                    return Ok(reply);
                }
                Some(Err(error)) => error,
                None => {
                    partial.log(self.session, name, Stop::Cancelled);
                    return Err(self.end_step(Halt::Cancelled));
                }
            };
            if error.fault == Fault::Overflow {
                overflows += 1;
                self.session.note_overflow(draft.tokens);
                self.make_room(overflows, error).await?;
                continue;
            }
            retries += 1;
            match next_attempt(retries, error) {
                Ok(retry) => {
                    let delay = Duration::from_millis(retry.delay_ms);
                    self.session.emit(retry);
                    self.unless_cancelled(tokio::time::sleep(delay)).await?;
                }
                Err(error) => {
                    partial.log(self.session, name, Stop::Failed);
                    return Err(self.end_step(Halt::Failed(error.message.into())));
                }
            }
        }
    }

    /// Discards a step that overflowed, and shortens the system prompt or compacts. Where that
    /// cannot help, the turn ends.
    async fn make_room(&mut self, attempt: u32, overflow: ModelError) -> Result<(), Halt> {
        let (reason, error) = ("context full".into(), overflow.message.clone());
        let retry = LlmRetry { attempt, max: MAX_OVERFLOWS, delay_ms: 0, reason, error };
        // The system prompt may have been made for a larger window than this has proved to be.
        if attempt <= MAX_OVERFLOWS && self.system.len() > self.session.room_for_instructions() {
            let system = self.cancel.run_until_cancelled(self.system_prompt()).await;
            // Where it is only a little shorter, the history is the cause.
            if let Some(system) = system.filter(|it| it.len() < self.system.len() / 4 * 3) {
                self.session.emit(retry);
                self.system = system;
                self.log_prefix();
                return Ok(());
            }
        }
        let give_up =
            || Halt::Failed(self.session.take_back_oversize(overflow.message.clone().into()));
        let plan = compaction::plan(self.session, Trigger::Overflow);
        let Some(plan) = plan.filter(|_| attempt <= MAX_OVERFLOWS) else {
            return Err(self.end_step(give_up()));
        };
        self.session.emit(retry);
        let compacted = compaction::within_turn(self.session, self.number, plan, self.cancel).await;
        if compacted || self.cancel.is_cancelled() { Ok(()) } else { Err(give_up()) }
    }

    /// Says whether it did.
    async fn compact_if_nearly_full(&mut self) -> bool {
        let must = self.session.config().auto_compact && compaction::is_overfull(self.session);
        if (self.may_auto_compact || must)
            && compaction::is_nearly_full(self.session)
            && let Some(plan) = compaction::plan(self.session, Trigger::Automatic)
        {
            let compacted =
                compaction::within_turn(self.session, self.number, plan, self.cancel).await;
            self.may_auto_compact = compacted && !compaction::is_nearly_full(self.session);
            return compacted;
        }
        false
    }

    /// A follow-up goes only as a turn's own prompt.
    async fn deliver_prompts(&self) -> Result<bool, Halt> {
        let mut takes_follow_up = self.step == 1 && !self.is_steered();
        let mut waiting = self.session.journal().state.queue.clone();
        waiting.retain(|queued| {
            queued.delivery != Delivery::FollowUp || std::mem::take(&mut takes_follow_up)
        });
        self.session.deliver(waiting, self.step > 1).await.map_err(Halt::Failed)
    }

    /// Waits for whatever is loading, and for a front end that has fallen behind.
    async fn ready(&self) {
        self.session.loaded().await;
        let subscribers = self.session.journal().subscribers.clone();
        for subscriber in subscribers {
            subscriber.ready().await;
        }
    }

    async fn system_prompt(&self) -> String {
        let mut sections = vec![self.session.config().system_prompt.clone()];
        for hooks in self.session.hooks() {
            sections.extend(hooks.prompt_section(self.session).await);
        }
        sections.extend(self.session.brief().and_then(|brief| brief.system.clone()));
        sections.join("\n\n")
    }

    async fn before_step(&self) {
        for hooks in self.session.hooks() {
            for message in hooks.before_step(self.session).await {
                self.session.emit(message);
            }
        }
    }

    /// Logs the system prompt and tools where they differ from the last request's.
    fn log_prefix(&self) {
        let tools = self.session.tool_offer().in_request;
        let specs = || tools.iter().map(|callable| callable.tool.spec());
        let mut journal = self.session.journal();
        let logged = journal.state.history.prefix();
        if logged.system != self.system || !logged.tools.iter().eq(specs()) {
            journal.emit(
                RequestPrefix { system: self.system.clone(), tools: specs().cloned().collect() }
                    .into(),
            );
        }
    }

    fn is_steered(&self) -> bool {
        self.session.journal().state.queue.iter().any(|queued| queued.delivery == Delivery::Steer)
    }

    fn end_step(&self, halt: Halt) -> Halt {
        self.session.emit(StepEnd { turn: self.number, step: self.step, outcome: halt.outcome() });
        halt
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        self.cancel.run_until_cancelled(work).await.ok_or(Halt::Cancelled)
    }
}

/// How a turn ends with this last reply.
fn finished(reply: &AssistantMessage) -> Result<(), Halt> {
    match reply.stop {
        Stop::Length => Err(Halt::Failed(
            "The answer was cut off at the model's output limit. Ask it to continue.".into(),
        )),
        Stop::Refusal => Err(Halt::Failed(
            "The model or its provider declined to answer. Try other words.".into(),
        )),
        _ => Ok(()),
    }
}
