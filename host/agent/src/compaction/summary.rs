//! Gets a summary of a plan's head: from a hook, in one request, or in pieces.

use std::fmt::Write;
use std::sync::Arc;

use tellin_base::{Result, error};
use tellin_events::{AssistantMessage, Content, Message, Source, Stop, Usage, UserMessage};
use tellin_model::{Fault, Model, ModelError};
use tellin_session::{PRUNED_BYTES, message_tokens, pruned};

use super::Plan;
use crate::{Session, request::Draft};

const INSTRUCTION: &str = "Summarise the conversation so far. Your summary will replace it, and \
you will continue from the summary alone. Keep the user's goals and constraints, decisions and \
their reasons, files read or changed, commands and their results, open problems and the next \
steps, with exact names, paths and error texts. Be brief. Write only the summary, and call no tools.";

/// One request may fill this share of the window; the rest is left for the summary.
const REQUEST_PERCENT: u64 = 90;

/// The most requests that summarising in pieces may make, refused ones included.
const MAX_PIECES: usize = 64;
const SMALLEST_PIECE_BYTES: usize = 1000;

struct Writer<'a> {
    session: &'a Session,
    model: Arc<dyn Model>,
    effort: Option<String>,
    instruction: String,
    usage: &'a mut Option<Usage>,
}

/// Adds what its requests use to `usage`, however it ends.
pub(super) async fn write(
    session: &Session,
    plan: &Plan,
    keep: &str,
    usage: &mut Option<Usage>,
) -> Result<String> {
    for hooks in session.hooks() {
        if let Some(summary) = hooks.summarize(plan.head(), keep, session).await {
            return not_blank(summary?);
        }
    }
    let (model, effort) = session.selected()?;
    let instruction = match keep {
        "" => INSTRUCTION.to_owned(),
        keep => format!("{INSTRUCTION}\n\nAbove all, keep: {keep}"),
    };
    let mut writer = Writer { session, model, effort, instruction, usage };
    match writer.at_once(plan).await? {
        Some(text) => Ok(text),
        None => writer.in_pieces(plan).await,
    }
}

impl Writer<'_> {
    /// Replays the conversation's own prefix, so that the provider's cache hits. `None` where
    /// that does not fit, or the model went on calling tools.
    async fn at_once(&mut self, plan: &Plan) -> Result<Option<String>> {
        let mut draft = Draft::of(&plan.history);
        let tail: u64 = draft.messages.drain(plan.head().len()..).map(|m| message_tokens(&m)).sum();
        draft.tokens = draft.tokens.saturating_sub(tail);
        draft.rewritten = draft.rewritten.min(draft.messages.len());
        if draft.tokens > plan.window / 100 * REQUEST_PERCENT {
            return Ok(None);
        }
        match self.ask(draft).await {
            Ok(reply) if reply.calls().next().is_some() => Ok(None),
            Ok(reply) => usable(&reply).map(Some),
            Err(error) if error.fault == Fault::Overflow => Ok(None),
            Err(error) => Err(error.message.into()),
        }
    }

    /// Prunes old tool output, then folds the text into a running summary, oldest piece first.
    async fn in_pieces(&mut self, plan: &Plan) -> Result<String> {
        let transcript = transcript(plan.head());
        let mut rest = transcript.as_str();
        // Half of the window, at four bytes to a token.
        let mut piece_bytes = (plan.window as usize).saturating_mul(2).max(SMALLEST_PIECE_BYTES);
        let mut summary = String::new();
        for _ in 0..MAX_PIECES {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(piece_bytes));
            let mut draft =
                Draft::apart("You summarise a coding agent's conversation.".into(), Vec::new());
            draft.push(UserMessage::text(match summary.as_str() {
                "" => format!("The conversation:\n\n{piece}"),
                _ => format!("A summary of its start:\n\n{summary}\n\nHow it went on:\n\n{piece}"),
            }));
            match self.ask(draft).await {
                Ok(reply) => (summary, rest) = (usable(&reply)?, after),
                Err(error)
                    if error.fault == Fault::Overflow && piece.len() > SMALLEST_PIECE_BYTES =>
                {
                    piece_bytes = piece.len() / 2;
                }
                Err(error) => return Err(error.message.into()),
            }
            if rest.is_empty() {
                return Ok(summary);
            }
        }
        Err(error!(
            "the history needs over {MAX_PIECES} requests to summarise."; "Choose a model with a larger window, or start afresh with /new."
        ))
    }

    async fn ask(&mut self, mut draft: Draft) -> Result<AssistantMessage, ModelError> {
        draft.push(UserMessage { source: Source::Host, ..UserMessage::text(&self.instruction) });
        let (session, effort) = (self.session, self.effort.as_deref());
        let reply = session
            .complete_quietly(&*self.model, effort, &draft, |retry| {
                session.emit(retry);
            })
            .await?;
        *self.usage = self.usage.take().into_iter().chain(reply.usage).reduce(Usage::plus);
        Ok(reply)
    }
}

fn usable(reply: &AssistantMessage) -> Result<String> {
    match reply.stop {
        Stop::Refusal => {
            Err(format!("the model refused to summarise. {}", reply.text()).trim_end().into())
        }
        Stop::Length => Err("the summary was cut off at the model's output limit".into()),
        _ => not_blank(reply.text()),
    }
}

fn not_blank(summary: String) -> Result<String> {
    match summary.trim() {
        "" => Err("the summary was blank".into()),
        text => Ok(text.to_owned()),
    }
}

/// The messages as plain text, which can be split anywhere.
fn transcript(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages.iter().map(|message| pruned(message, PRUNED_BYTES)) {
        // Writing to a string cannot fail.
        let _ = match message {
            Message::User(message) => {
                writeln!(text, "User: {}\n", Content::text_of(&message.content))
            }
            Message::Tool(result) => {
                writeln!(text, "Result: {}\n", Content::text_of(&result.content))
            }
            Message::Assistant(reply) => {
                let calls =
                    reply.calls().map(|(_, name, arguments)| format!("\nCall: {name} {arguments}"));
                writeln!(text, "Assistant: {}{}\n", reply.text(), calls.collect::<String>())
            }
        };
    }
    text
}
