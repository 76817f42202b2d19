//! The loop. A turn is the steps that one prompt causes; a step is one request and its calls.

use std::sync::Arc;
use std::time::Duration;

use tellin_events::{
    AssistantChunk, AssistantMessage, Block, Body, ChunkKind, Content, Delivery, LlmRetry, Outcome,
    RequestPrefix, Source, StepEnd, StepStart, Stop, TurnEnd, TurnStart, UserMessage, UserQueued,
};
use tellin_model::{Fault, ModelError};
use tokio_util::sync::CancellationToken;

use crate::compaction::{self, Trigger};
use crate::queue::Claim;
use crate::request::{Draft, next_attempt};
use crate::{Agent, calls};

/// How often one step may compact because the provider said that the context is full.
const MAX_OVERFLOWS: u32 = 2;

/// Why a turn stopped before the model had finished.
enum Halt {
    Cancelled,
    MaxSteps(u32),
    Failed(String),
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
            Halt::Failed(message) => Some(message),
        }
    }
}

struct Turn<'a> {
    agent: &'a Agent,
    cancel: &'a CancellationToken,
    number: u32,
    step: u32,
    /// Cleared once automatic compaction has failed to help, so that it cannot loop.
    may_auto_compact: bool,
}

/// Announces the next turn, and gives its number.
pub(crate) fn open(agent: &Agent) -> u32 {
    let mut journal = agent.journal();
    let turn = journal.state.turn.saturating_add(1);
    journal.emit(TurnStart { turn }.into());
    turn
}

pub(crate) async fn run(claim: Claim, number: u32) {
    let (agent, cancel) = (&claim.agent, &claim.cancel);
    let may_auto_compact = agent.0.config.auto_compact;
    let halt = Turn { agent, cancel, number, step: 0, may_auto_compact }.steps().await.err();
    if matches!(halt, Some(Halt::Failed(_) | Halt::MaxSteps(_))) {
        agent.hand_back(|queued| queued.delivery != Delivery::Context);
    }
    let outcome = halt.as_ref().map_or(Outcome::Completed, Halt::outcome);
    claim.release(TurnEnd { turn: number, outcome, error: halt.and_then(Halt::message) });
}

impl Turn<'_> {
    async fn steps(&mut self) -> Result<(), Halt> {
        self.unless_cancelled(self.agent.loaded()).await?;
        let system = self.unless_cancelled(self.system_prompt()).await?;
        loop {
            self.step += 1;
            self.unless_cancelled(self.deliver_prompts()).await??;
            self.log_prefix(&system);
            self.compact_if_nearly_full().await;

            let reply = self.request().await?;
            calls::run_all(self.agent, &reply, self.cancel).await;
            let called_tools = reply.calls().next().is_some();
            if called_tools && self.cancel.is_cancelled() {
                return Err(self.end_step(Halt::Cancelled));
            }
            self.agent.emit(StepEnd {
                turn: self.number,
                step: self.step,
                outcome: Outcome::Completed,
            });

            if !called_tools && !self.is_steered() {
                return finished(&reply);
            }
            if let Some(max) = self.agent.0.config.max_steps.filter(|max| self.step >= *max) {
                return Err(Halt::MaxSteps(max));
            }
            self.unless_cancelled(self.agent.loaded()).await?;
        }
    }

    /// Makes the step's request, again where that may help. On success the step is left open.
    async fn request(&mut self) -> Result<Arc<AssistantMessage>, Halt> {
        let (mut retries, mut overflows) = (0, 0);
        loop {
            self.unless_cancelled(async {}).await?;
            let (model, effort) = self.agent.selected().map_err(Halt::Failed)?;
            let name = model.info().name;
            self.agent.emit(StepStart { turn: self.number, step: self.step, model: name.clone() });
            let draft = Draft::of(&self.agent.journal().state.history);
            let mut partial = Partial::default();
            let mut on_delta = |kind, text: &str| partial.add(self.agent, kind, text);
            let attempt = self.agent.stream(&*model, effort.as_deref(), &draft, &mut on_delta);

            let error = match self.cancel.run_until_cancelled(attempt).await {
                Some(Ok(reply)) => {
                    let reply = Arc::new(reply);
                    self.agent.emit(Body::AssistantMessage(reply.clone()));
                    return Ok(reply);
                }
                Some(Err(error)) => error,
                None => {
                    partial.log(self.agent, name, Stop::Cancelled);
                    return Err(self.end_step(Halt::Cancelled));
                }
            };
            if error.fault == Fault::Overflow && overflows < MAX_OVERFLOWS {
                overflows += 1;
                if self.make_room(overflows, &error).await? {
                    continue;
                }
            }
            retries += 1;
            match next_attempt(retries, error) {
                Ok(retry) => {
                    let delay = Duration::from_millis(retry.delay_ms);
                    self.agent.emit(retry);
                    self.unless_cancelled(tokio::time::sleep(delay)).await?;
                }
                Err(error) => {
                    partial.log(self.agent, name, Stop::Failed);
                    return Err(self.end_step(Halt::Failed(error.message)));
                }
            }
        }
    }

    /// Discards a step that overflowed and compacts. False, with the step still open, where there
    /// is nothing to compact.
    async fn make_room(&self, attempt: u32, overflow: &ModelError) -> Result<bool, Halt> {
        let Some(plan) = compaction::plan(self.agent, Trigger::Overflow) else { return Ok(false) };
        let (reason, error) = ("context full".into(), overflow.message.clone());
        self.agent.emit(LlmRetry { attempt, max: MAX_OVERFLOWS, delay_ms: 0, reason, error });
        let compacted = compaction::within_turn(self.agent, self.number, plan, self.cancel).await;
        if compacted || self.cancel.is_cancelled() {
            Ok(true)
        } else {
            Err(Halt::Failed(overflow.message.clone()))
        }
    }

    async fn compact_if_nearly_full(&mut self) {
        if self.may_auto_compact
            && compaction::is_nearly_full(self.agent)
            && let Some(plan) = compaction::plan(self.agent, Trigger::Automatic)
        {
            let compacted =
                compaction::within_turn(self.agent, self.number, plan, self.cancel).await;
            self.may_auto_compact = compacted && !compaction::is_nearly_full(self.agent);
        }
    }

    /// Moves waiting messages into the history. A follow-up goes only as a turn's own prompt.
    async fn deliver_prompts(&self) -> Result<(), Halt> {
        let mut takes_follow_up = self.step == 1 && !self.is_steered();
        let waiting = self.agent.journal().state.queue.clone();
        for queued in waiting {
            if queued.delivery == Delivery::FollowUp && !std::mem::take(&mut takes_follow_up) {
                continue;
            }
            let message = self.transformed(&queued).await;
            let mut journal = self.agent.journal();
            // It may have been taken back while a transform ran.
            if journal.state.queue.iter().all(|still| still.id != queued.id) {
                continue;
            }
            match message {
                Ok(message) => journal.emit(message.into()),
                Err(error) => {
                    drop(journal);
                    self.agent
                        .hand_back(|it| it.id == queued.id || it.delivery != Delivery::Context);
                    return Err(Halt::Failed(format!("The prompt was not sent. {error}")));
                }
            }
        }
        Ok(())
    }

    async fn transformed(&self, queued: &UserQueued) -> Result<UserMessage, String> {
        let mut message = UserMessage { queued: Some(queued.id), ..queued.message.clone() };
        if let (Source::User, Some(Content::Text(text))) =
            (&message.source, message.content.first_mut())
        {
            for hooks in self.agent.hooks() {
                if let Some(replacement) = hooks.transform_input(text).await? {
                    *text = replacement;
                }
            }
        }
        Ok(message)
    }

    async fn system_prompt(&self) -> String {
        let mut sections = vec![self.agent.0.config.system_prompt.clone()];
        for hooks in self.agent.hooks() {
            sections.extend(hooks.prompt_section().await);
        }
        sections.join("\n\n")
    }

    /// Logs the system prompt and tools where they differ from the last request's.
    fn log_prefix(&self, system: &str) {
        let registry = self.agent.0.registry.lock();
        let specs = || registry.tools().map(|callable| callable.tool.spec());
        let mut journal = self.agent.journal();
        let logged = journal.state.history.prefix();
        if logged.system != system || !logged.tools.iter().eq(specs()) {
            journal.emit(
                RequestPrefix { system: system.to_owned(), tools: specs().cloned().collect() }
                    .into(),
            );
        }
    }

    fn is_steered(&self) -> bool {
        self.agent.journal().state.queue.iter().any(|queued| queued.delivery == Delivery::Steer)
    }

    fn end_step(&self, halt: Halt) -> Halt {
        self.agent.emit(StepEnd { turn: self.number, step: self.step, outcome: halt.outcome() });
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

/// What has streamed of a reply, in case it never finishes.
#[derive(Default)]
struct Partial(Vec<(ChunkKind, String)>);

impl Partial {
    fn add(&mut self, agent: &Agent, kind: ChunkKind, delta: &str) {
        match self.0.last_mut() {
            Some((current, text)) if *current == kind => text.push_str(delta),
            _ => {
                agent.emit(AssistantChunk { kind, delta: None });
                self.0.push((kind, delta.to_owned()));
            }
        }
        if !delta.is_empty() {
            agent.emit(AssistantChunk { kind, delta: Some(delta.to_owned()) });
        }
    }

    /// Logs what the user has seen, so that a resume shows it too. Unfinished calls are dropped.
    fn log(self, agent: &Agent, model: String, stop: Stop) {
        let blocks = self.0.into_iter().filter_map(|(kind, text)| match kind {
            ChunkKind::Reasoning => Some(Block::Reasoning { text, opaque: None }),
            ChunkKind::Text => Some(Block::Text { text, opaque: None }),
            ChunkKind::ToolCall => None,
        });
        let blocks: Vec<_> = blocks.collect();
        if !blocks.is_empty() {
            agent.emit(AssistantMessage { model, blocks, stop, usage: None });
        }
    }
}
