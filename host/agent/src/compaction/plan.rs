//! Decides what a compaction replaces and what stays verbatim.

use tellin_events::{CompactSummary, Message, Source};
use tellin_session::{History, State, message_tokens};

use crate::room::USUAL_WINDOW;

/// The verbatim tail's share of the window.
const TAIL_PERCENT: u64 = 16;

/// Automatic compaction is not worth a request for less than this share of the window.
const WORTHWHILE_PERCENT: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trigger {
    Manual,
    Automatic,
    /// The provider refused the request as too large.
    Overflow,
}

pub(crate) struct Plan {
    pub history: History,
    pub window: u64,
    trigger: Trigger,
    /// The index of the first message of the verbatim tail.
    cut: usize,
    /// The `seq`s of earlier messages that stay verbatim.
    keep: Vec<u64>,
    next_seq: u64,
}

impl Plan {
    /// `None` where there is nothing to compact.
    pub fn new(state: &State, window: Option<u64>, trigger: Trigger) -> Option<Self> {
        let history = state.history.clone();
        let (messages, seqs) = (history.messages(), history.seqs());
        let mut window = window.unwrap_or(USUAL_WINDOW);
        let mut budget = window / 100 * TAIL_PERCENT;
        match trigger {
            Trigger::Manual => budget = budget.min(tokens(messages) / 2),
            // Whatever we believed of the window, this much did not fit.
            Trigger::Overflow => {
                window = window.min(history.estimate());
                budget = window * TAIL_PERCENT / 100;
            }
            Trigger::Automatic => {}
        }
        let cut = tail_start(messages, budget);

        let mut keep = Vec::new();
        let mut spare = budget.saturating_sub(tokens(&messages[cut..]));
        let mut replaced = 0;
        for (message, &seq) in messages[..cut].iter().zip(seqs) {
            let size = message_tokens(message);
            let stays = match source(message) {
                Some(Source::Instructions(_)) => true,
                Some(Source::User | Source::Plugin(_)) if seq > state.turn_seq => {
                    state.turn_is_open || size <= spare
                }
                _ => false,
            };
            if stays {
                keep.push(seq);
                spare = spare.saturating_sub(size);
            } else {
                replaced += size;
            }
        }

        let has_work =
            messages[..cut].iter().any(|message| matches!(message, Message::Assistant(_)));
        let worthwhile =
            trigger != Trigger::Automatic || replaced >= window / 100 * WORTHWHILE_PERCENT;
        let next_seq = state.last_seq.saturating_add(1);
        (has_work && worthwhile).then_some(Self { history, window, trigger, cut, keep, next_seq })
    }

    /// The messages that the summary covers.
    pub fn head(&self) -> &[Message] {
        &self.history.messages()[..self.cut]
    }

    /// The record that replaces the head, if that shrinks the context.
    pub fn summarised(&self, summary: String) -> Option<CompactSummary> {
        let keep_from = self.history.seqs().get(self.cut).copied().unwrap_or(self.next_seq);
        self.measured(Some(summary), keep_from, self.keep.clone(), 0)
    }

    /// The record that only cuts old tool output down, which needs no model. It is a last resort
    /// for an overflow.
    pub fn pruned(&self) -> Option<CompactSummary> {
        let before = self.history.seqs().get(self.cut).copied().unwrap_or(self.next_seq);
        self.measured(None, 0, Vec::new(), before).filter(|_| self.trigger == Trigger::Overflow)
    }

    fn measured(
        &self,
        summary: Option<String>,
        keep_from: u64,
        keep: Vec<u64>,
        prune_before: u64,
    ) -> Option<CompactSummary> {
        let tokens_before = self.history.tokens();
        let record = CompactSummary {
            summary,
            keep_from,
            keep,
            prune_before,
            tokens_before,
            tokens_after: 0,
            usage: None,
        };
        let mut after = self.history.clone();
        after.compact(&record);
        (after.estimate() < self.history.estimate())
            .then(|| CompactSummary { tokens_after: after.tokens(), ..record })
    }
}

/// Where the verbatim tail begins: at a prompt if one fits the budget, else at a reply, and never
/// between a call and its result. Prompts that the model has yet to answer are always in it.
fn tail_start(messages: &[Message], budget: u64) -> usize {
    let answered =
        messages.iter().rposition(|message| source(message).is_none()).map_or(0, |last| last + 1);
    let mut size = tokens(&messages[answered..]);
    let (mut at_prompt, mut at_reply) = (None, answered);
    for (index, message) in messages[..answered].iter().enumerate().rev() {
        size += message_tokens(message);
        if size > budget {
            break;
        }
        match message {
            Message::User(_) if source(message) == Some(&Source::User) => at_prompt = Some(index),
            Message::Assistant(_) => at_reply = index,
            _ => {}
        }
    }
    at_prompt.unwrap_or(at_reply)
}

fn source(message: &Message) -> Option<&Source> {
    match message {
        Message::User(message) => Some(&message.source),
        _ => None,
    }
}

fn tokens(messages: &[Message]) -> u64 {
    messages.iter().map(message_tokens).sum()
}
