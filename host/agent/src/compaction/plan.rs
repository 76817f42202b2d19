//! Decides what a compaction replaces and what stays verbatim.

use tellin_events::{CompactSummary, Message, Source};
use tellin_session::{History, PRUNED_BYTES, State, message_tokens};

use crate::room::USUAL_WINDOW;

/// The verbatim tail's share of the window.
const TAIL_PERCENT: u64 = 16;

/// The share of the window that instructions and the current request may keep verbatim.
pub(crate) const VERBATIM_PERCENT: u64 = 30;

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
    pub(crate) fn new(state: &State, window: Option<u64>, trigger: Trigger) -> Option<Self> {
        let history = state.history.clone();
        let messages = state.history.messages();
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
        let next_seq = state.last_seq.saturating_add(1);
        let needed = needed_from(state, budget);
        let mut plan = Self { history, window, trigger, cut: 0, keep: Vec::new(), next_seq };
        if plan.cut_at(tail_start(messages, needed, budget), state, budget)
            || plan.clipped().is_some()
        {
            return Some(plan);
        }
        // The last resort is to summarise even the latest step.
        let prompts = needed.max(messages.len() - state.history.unheard().len());
        (trigger == Trigger::Overflow && plan.cut_at(prompts, state, budget)).then_some(plan)
    }

    /// Chooses what stays verbatim before `cut`, and says whether the rest is worth a summary.
    fn cut_at(&mut self, cut: usize, state: &State, budget: u64) -> bool {
        let (messages, seqs) = (state.history.messages(), state.history.seqs());
        let spare = budget.saturating_sub(tokens(&messages[cut..]));
        let mut allowance = self.window / 100 * VERBATIM_PERCENT;
        let (mut replaced, mut summary) = (0, 0);
        (self.cut, self.keep) = (cut, Vec::new());
        for (message, &seq) in messages[..cut].iter().zip(seqs).rev() {
            let size = message_tokens(message);
            let may_stay = match source(message) {
                Some(Source::Instructions(_)) => true,
                Some(Source::User | Source::Plugin(_)) if seq > state.turn_seq => {
                    state.turn_is_open || size <= spare
                }
                _ => false,
            };
            match allowance.checked_sub(size).filter(|_| may_stay) {
                Some(left) => {
                    allowance = left;
                    self.keep.insert(0, seq);
                }
                None if seq == 0 => summary += size,
                None => replaced += size,
            }
        }
        let worthwhile = self.window / 100 * WORTHWHILE_PERCENT;
        let has_reply = self.head().iter().any(|message| matches!(message, Message::Assistant(_)));
        match self.trigger {
            Trigger::Automatic => replaced > 0 && replaced + summary >= worthwhile,
            _ => has_reply || replaced > worthwhile,
        }
    }

    /// The record that cuts results down, where those that the model has yet to see are the cause
    /// of an overflow. A summary would take them from it altogether.
    pub(crate) fn clipped(&self) -> Option<CompactSummary> {
        let fresh = &self.history.messages()[latest_step(&self.history)?..];
        let results = fresh.iter().filter(|message| matches!(message, Message::Tool(_)));
        let sizes: Vec<_> = results.map(message_tokens).collect();
        let is_cause = sizes.iter().sum::<u64>() * 2 > self.history.estimate();
        // A token is about four bytes, so this leaves a quarter.
        let bytes = sizes.into_iter().max().filter(|bytes| *bytes > PRUNED_BYTES as u64)?;
        let record =
            CompactSummary { prune_before: self.next_seq, prune_to: Some(bytes), ..<_>::default() };
        (self.trigger == Trigger::Overflow && is_cause).then(|| self.measured(record))?
    }

    /// The messages that the summary covers.
    pub(crate) fn head(&self) -> &[Message] {
        &self.history.messages()[..self.cut]
    }

    /// The record that replaces the head, if that shrinks the context.
    pub(crate) fn summarised(&self, summary: String) -> Option<CompactSummary> {
        let keep_from = self.history.seqs().get(self.cut).copied().unwrap_or(self.next_seq);
        let (summary, keep) = (Some(summary), self.keep.clone());
        self.measured(CompactSummary { summary, keep_from, keep, ..<_>::default() })
    }

    /// The record that only cuts old tool output down, which needs no model. It is a last resort
    /// for an overflow.
    pub(crate) fn pruned(&self) -> Option<CompactSummary> {
        let prune_before = self.history.seqs().get(self.cut).copied().unwrap_or(self.next_seq);
        self.measured(CompactSummary { prune_before, ..<_>::default() })
            .filter(|_| self.trigger == Trigger::Overflow)
    }

    fn measured(&self, record: CompactSummary) -> Option<CompactSummary> {
        let tokens_before = self.history.tokens();
        let mut after = self.history.clone();
        after.compact(&record);
        (after.estimate() < self.history.estimate()).then(|| CompactSummary {
            tokens_before,
            tokens_after: after.tokens(),
            ..record
        })
    }
}

/// The index of the last reply, if it has results that no request has shown yet.
fn latest_step(history: &History) -> Option<usize> {
    let messages = history.messages();
    let reply = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)))?;
    matches!(messages.get(reply + 1), Some(Message::Tool(_))).then_some(reply)
}

/// Where that begins which the model has yet to see in this turn. Before it come only as many
/// prompts that earlier turns left unanswered as fit the budget.
fn needed_from(state: &State, budget: u64) -> usize {
    let (messages, seqs) = (state.history.messages(), state.history.seqs());
    let is_current = |index: usize| state.turn_is_open && seqs[index] > state.turn_seq;
    let first_unheard = messages.len() - state.history.unheard().len();
    let is_needed = |index: &usize| is_current(*index) || tokens(&messages[*index..]) <= budget;
    let prompts = || (first_unheard..messages.len()).find(is_needed).unwrap_or(messages.len());
    latest_step(&state.history).filter(|reply| is_current(*reply)).unwrap_or_else(prompts)
}

/// Where the verbatim tail begins: at a prompt if one fits the budget, else at a reply, and never
/// between a call and its result. All from `needed` on is in it.
fn tail_start(messages: &[Message], needed: usize, budget: u64) -> usize {
    let mut size = tokens(&messages[needed..]);
    let (mut at_prompt, mut at_reply) = (None, needed);
    for (index, message) in messages[..needed].iter().enumerate().rev() {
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
