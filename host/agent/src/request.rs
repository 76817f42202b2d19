//! Model requests outside a step, and the wait between attempts that steps share.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tellin_base::{Result, dates};
use tellin_events::{
    AssistantMessage, LlmRetry, LlmUsage, Message, PluginUsage, RequestPrefix, UserMessage,
};
use tellin_model::retry::{self, Retry};
use tellin_model::{Fault, Model, ModelError, OnDelta, Request};
use tellin_session::{History, message_tokens};

use crate::Session;

/// A request's content, detached from the journal.
pub(crate) struct Draft {
    pub prefix: Arc<RequestPrefix>,
    pub messages: Vec<Message>,
    pub rewritten: usize,
    pub tokens: u64,
}

impl Draft {
    pub(crate) fn of(history: &History) -> Self {
        Self {
            prefix: history.prefix().clone(),
            messages: history.messages().to_vec(),
            rewritten: history.rewritten(),
            tokens: history.tokens(),
        }
    }

    /// A conversation of its own, with no tools.
    pub(crate) fn apart(system: String, messages: Vec<Message>) -> Self {
        let tokens = system.len() as u64 / 4 + messages.iter().map(message_tokens).sum::<u64>();
        let prefix = Arc::new(RequestPrefix { system, tools: Vec::new() });
        Self { prefix, rewritten: messages.len(), messages, tokens }
    }

    pub(crate) fn push(&mut self, message: UserMessage) {
        let message = Message::User(Arc::new(message));
        self.tokens += message_tokens(&message);
        self.messages.push(message);
    }
}

/// When to try again after a failure, or else the error to report.
pub(crate) fn next_attempt(attempt: u32, mut error: ModelError) -> Result<LlmRetry, ModelError> {
    let delay = match retry::decide(attempt, &error.fault) {
        Retry::After(delay) => delay,
        Retry::Never => return Err(error),
        Retry::Later(wait) => {
            let reset = dates::local(SystemTime::now() + wait, "%Y-%m-%d %H:%M:%S");
            error.message += &format!(
                " The provider asks to wait until {reset}. Use /retry then, or switch with /model."
            );
            return Err(error);
        }
    };
    let reason = match error.fault {
        Fault::Transient { reason, .. } => reason,
        _ => "failed",
    };
    Ok(LlmRetry {
        attempt,
        max: retry::MAX_RETRIES,
        delay_ms: delay.as_millis() as u64,
        reason: reason.into(),
        error: error.message,
    })
}

impl Session {
    /// A request by a plugin, to the named model or the one in use. Its cost is booked to the
    /// plugin. Dropping the future cancels it.
    pub async fn side_request(
        &self,
        plugin: &str,
        model: Option<&str>,
        system: String,
        messages: Vec<Message>,
    ) -> Result<AssistantMessage> {
        let model = match model {
            Some(name) => (self.config().open_model)(name)?,
            None => self.selected()?.0,
        };
        let draft = Draft::apart(system, messages);
        let reply = self
            .complete_quietly(&*model, None, &draft, |_| {})
            .await
            .map_err(|error| error.message)?;
        if let Some(usage) = reply.usage {
            self.emit(PluginUsage { plugin: plugin.to_owned(), usage });
        }
        Ok(reply)
    }

    /// Lets the model get a long history ready while the user is still typing.
    pub(crate) fn prepare_request(&self, model: &dyn Model) {
        if !self.config().can_ask || self.parent().is_some() || self.is_busy() {
            return;
        }
        let draft = Draft::of(&self.journal().state.history);
        if !draft.messages.is_empty() {
            model.prepare(self.quiet_request(&draft, &|hash| self.blobs().get(hash)));
        }
    }

    fn quiet_request<'a>(
        &'a self,
        draft: &'a Draft,
        blob: &'a (dyn Fn(&str) -> io::Result<Vec<u8>> + Sync),
    ) -> Request<'a> {
        Request {
            prefix: &draft.prefix,
            messages: &draft.messages,
            rewritten: draft.rewritten,
            effort: None,
            input_tokens: draft.tokens,
            cache_key: self.id(),
            blob,
            notice: &|_, _| {},
            tap: None,
            wasted: &|_| {},
        }
    }

    /// One attempt.
    pub(crate) async fn stream(
        &self,
        model: &dyn Model,
        effort: Option<&str>,
        draft: &Draft,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        let is_tapped = self.hooks().iter().any(|hooks| hooks.taps_wire());
        let publish = |event: tellin_events::Body| {
            self.emit(event);
        };
        let blob = |hash: &str| self.blobs().get(hash);
        let request = Request {
            effort,
            notice: &|level, text| self.notice(level, text),
            tap: is_tapped.then_some(&publish),
            wasted: &|usage| {
                self.emit(LlmUsage { usage });
            },
            ..self.quiet_request(draft, &blob)
        };
        let reply = model.stream(request, on_delta).await;
        self.announce_model();
        reply
    }

    /// A whole reply, with retries, whose deltas nobody sees.
    pub(crate) async fn complete_quietly(
        &self,
        model: &dyn Model,
        effort: Option<&str>,
        draft: &Draft,
        on_retry: impl Fn(LlmRetry),
    ) -> Result<AssistantMessage, ModelError> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            self.check_spending()
                .map_err(|error| ModelError { fault: Fault::Permanent, message: error.into() })?;
            let retry = match self.stream(model, effort, draft, &mut |_, _| {}).await {
                Ok(reply) => return Ok(reply),
                Err(error) => next_attempt(attempt, error)?,
            };
            let delay = Duration::from_millis(retry.delay_ms);
            on_retry(retry);
            tokio::time::sleep(delay).await;
        }
    }
}
