//! The model's history: the messages of the next request, and their size.

use std::collections::HashMap;
use std::sync::Arc;

use tellin_events::{
    AssistantMessage, Block, Body, CompactSummary, Content, Event, Message, RequestPrefix,
    RewrittenResult, Source, Stop, ToolResult, ToolSpec, UserMessage,
};

/// What a pruned tool result usually keeps, half at each end.
pub const PRUNED_BYTES: usize = 400;
const TOKENS_PER_MESSAGE: u64 = 8;
pub const TOKENS_PER_IMAGE: u64 = 1200;

/// Always valid for a provider, whatever records were lost: a result has its call, and a call
/// has its result before any other message.
#[derive(Clone, Default)]
pub struct History {
    prefix: Arc<RequestPrefix>,
    messages: Vec<Message>,
    /// Each message's `seq`; zero for a summary.
    seqs: Vec<u64>,
    unanswered: Vec<String>,
    rewritten: usize,
    /// Results were replaced after the latest request was made, so its reply knows nothing of that.
    is_ahead_of_request: bool,
    estimate: u64,
    prefix_tokens: u64,
    /// The provider's latest count of the context, and our estimate at that moment.
    measured: Option<(u64, u64)>,
}

/// A result that the model has been shown.
pub struct OldResult<'a> {
    pub seq: u64,
    pub result: &'a ToolResult,
    pub tool: &'a str,
    /// As the model wrote them.
    pub arguments: &'a str,
    pub tokens: u64,
    /// The size of all that follows it in the history.
    pub tokens_after: u64,
}

impl History {
    pub fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::RequestPrefix(prefix) => {
                let before = std::mem::replace(&mut self.prefix_tokens, prefix_tokens(prefix));
                self.estimate = self.estimate + self.prefix_tokens - before;
                self.prefix = prefix.clone();
                self.rewritten = self.messages.len();
            }
            Body::UserMessage(message) => {
                self.close_calls(event.seq);
                self.push(event.seq, Message::User(message.clone()));
            }
            Body::UserWithdrawn(gone) => self.withdraw(&gone.ids),
            Body::AssistantMessage(reply) => self.add_reply(event.seq, reply),
            Body::ToolResult(result) => {
                if let Some(index) = self.unanswered.iter().position(|id| *id == result.id) {
                    self.unanswered.remove(index);
                    self.push(event.seq, Message::Tool(result.clone()));
                }
            }
            Body::CompactSummary(summary) => {
                self.close_calls(event.seq);
                self.compact(summary);
            }
            Body::ContextRewrite(rewrite) => self.rewrite(&rewrite.results),
            Body::TurnStart(_) | Body::StepStart(_) | Body::CompactStart(_) => {
                self.close_calls(event.seq);
                self.is_ahead_of_request = false;
            }
            _ => {}
        }
    }

    pub fn prefix(&self) -> &Arc<RequestPrefix> {
        &self.prefix
    }

    pub fn prefix_tokens(&self) -> u64 {
        self.prefix_tokens
    }

    /// The last messages in the user's role, which no reply has followed.
    pub fn unheard(&self) -> &[Message] {
        let last = self
            .messages
            .iter()
            .zip(&self.seqs)
            .rposition(|(message, seq)| *seq == 0 || !matches!(message, Message::User(_)));
        &self.messages[last.map_or(0, |last| last + 1)..]
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The `seq` of each message; zero for a summary.
    pub fn seqs(&self) -> &[u64] {
        &self.seqs
    }

    /// The ids of the latest reply's calls that have no result yet.
    pub fn unanswered(&self) -> &[String] {
        &self.unanswered
    }

    /// The results that a reply has followed, oldest first.
    pub fn old_results(&self) -> Vec<OldResult<'_>> {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        let seen = self.messages.iter().rposition(is_reply).unwrap_or(0);
        let mut tokens_after = self.estimate - self.prefix_tokens;
        let mut calls = Vec::new();
        let mut results = Vec::new();
        for (message, &seq) in self.messages[..seen].iter().zip(&self.seqs) {
            let tokens = message_tokens(message);
            tokens_after -= tokens;
            match message {
                Message::Assistant(reply) => calls = reply.calls().collect(),
                Message::Tool(result) => {
                    let call = calls.iter().find(|(id, ..)| *id == result.id);
                    let (_, tool, arguments) = call.copied().unwrap_or_default();
                    results.push(OldResult { seq, result, tool, arguments, tokens, tokens_after });
                }
                Message::User(_) => {}
            }
        }
        results
    }

    /// How many leading messages predate the latest compaction, rewrite or change of prefix.
    pub fn rewritten(&self) -> usize {
        self.rewritten
    }

    /// The size of the next request: the provider's latest count, adjusted for what has changed.
    pub fn tokens(&self) -> u64 {
        match self.measured {
            None => self.estimate,
            Some((counted, then)) if self.estimate >= then => {
                counted.saturating_add(self.estimate - then)
            }
            Some((counted, then)) => counted.saturating_mul(self.estimate) / then,
        }
    }

    /// The size of the next request by `message_tokens` alone.
    pub fn estimate(&self) -> u64 {
        self.estimate
    }

    /// Shortens the history as a `compact/summary` says.
    pub fn compact(&mut self, compaction: &CompactSummary) {
        let old =
            std::mem::take(&mut self.seqs).into_iter().zip(std::mem::take(&mut self.messages));
        let (head, tail): (Vec<_>, Vec<_>) = old.partition(|(seq, _)| *seq < compaction.keep_from);
        self.estimate = self.prefix_tokens;
        for (seq, message) in head {
            if matches!(message, Message::User(_)) && compaction.keep.contains(&seq) {
                self.push(seq, message);
            }
        }
        if let Some(summary) = &compaction.summary {
            let text = format!("[Summary of the conversation so far]\n{summary}");
            let message = UserMessage { source: Source::Host, ..UserMessage::text(text) };
            self.push(0, Message::User(Arc::new(message)));
        }
        let orphan = |(_, message): &(u64, Message)| matches!(message, Message::Tool(_));
        for (seq, message) in tail.into_iter().skip_while(orphan) {
            let bytes = compaction.prune_to.map_or(PRUNED_BYTES, |bytes| bytes as usize);
            self.push(
                seq,
                if seq < compaction.prune_before { pruned(&message, bytes) } else { message },
            );
        }
        self.rewritten = self.messages.len();
    }

    fn rewrite(&mut self, results: &[RewrittenResult]) {
        let by_seq: HashMap<_, _> =
            results.iter().map(|it| ((it.seq, &*it.id), &it.text)).collect();
        for (message, &seq) in self.messages.iter_mut().zip(&self.seqs) {
            let Message::Tool(old) = &*message else { continue };
            let Some(text) = by_seq.get(&(seq, &*old.id)).map(|text| text.to_string()) else {
                continue;
            };
            let new =
                ToolResult { id: old.id.clone(), is_error: old.is_error, ..ToolResult::text(text) };
            self.estimate -= message_tokens(message);
            *message = Message::Tool(Arc::new(new));
            self.estimate += message_tokens(message);
        }
        self.rewritten = self.messages.len();
        self.is_ahead_of_request = true;
    }

    fn withdraw(&mut self, ids: &[u64]) {
        for index in (self.messages.len() - self.unheard().len()..self.messages.len()).rev() {
            if matches!(&self.messages[index], Message::User(it) if it.queued.is_some_and(|id| ids.contains(&id)))
            {
                self.estimate -= message_tokens(&self.messages.remove(index));
                self.seqs.remove(index);
                self.rewritten = self.rewritten.min(index);
            }
        }
    }

    fn add_reply(&mut self, seq: u64, reply: &Arc<AssistantMessage>) {
        self.close_calls(seq);
        if reply.stop == Stop::Failed {
            return;
        }
        let says_something = reply.blocks.iter().any(|block| match block {
            Block::Text { text, .. } => !text.trim().is_empty(),
            Block::ToolCall { .. } => true,
            Block::Reasoning { .. } | Block::Other(_) => false,
        });
        if says_something {
            self.unanswered = reply.calls().map(|(id, ..)| id.to_owned()).collect();
            self.push(seq, Message::Assistant(reply.clone()));
        }
        if self.is_ahead_of_request {
            self.rewritten = self.messages.len();
        } else if let Some(usage) = reply.usage.filter(|usage| usage.input > 0) {
            self.measured = Some((usage.input.saturating_add(usage.output), self.estimate));
        }
    }

    /// Answers calls whose results were lost with a damaged record.
    fn close_calls(&mut self, next_seq: u64) {
        for id in std::mem::take(&mut self.unanswered) {
            let lost = ToolResult::error("Outcome unknown: the record of this result is damaged.");
            self.push(
                next_seq.saturating_sub(1),
                Message::Tool(Arc::new(ToolResult { id, ..lost })),
            );
        }
    }

    fn push(&mut self, seq: u64, message: Message) {
        self.estimate += message_tokens(&message);
        self.seqs.push(seq);
        self.messages.push(message);
    }
}

/// A rough size: four bytes to a token.
pub fn message_tokens(message: &Message) -> u64 {
    let of_content = |content: &[Content]| -> u64 {
        let sizes = content.iter().map(|part| match part {
            Content::Text(text) => text_tokens(text),
            Content::Image { .. } => TOKENS_PER_IMAGE,
            Content::Other(_) => 0,
        });
        sizes.sum()
    };
    let of_block = |block: &Block| match block {
        Block::Reasoning { text, .. } | Block::Text { text, .. } => text_tokens(text),
        Block::ToolCall { arguments, .. } => TOKENS_PER_MESSAGE + text_tokens(arguments),
        Block::Other(_) => 0,
    };
    TOKENS_PER_MESSAGE
        + match message {
            Message::User(message) => of_content(&message.content),
            Message::Tool(result) => of_content(&result.content),
            Message::Assistant(reply) => reply.blocks.iter().map(of_block).sum(),
        }
}

pub fn text_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}

pub fn tool_tokens(tool: &ToolSpec) -> u64 {
    text_tokens(&tool.description) + text_tokens(&tool.parameters.to_string()) + TOKENS_PER_MESSAGE
}

fn prefix_tokens(prefix: &RequestPrefix) -> u64 {
    text_tokens(&prefix.system) + prefix.tools.iter().map(tool_tokens).sum::<u64>()
}

/// A long tool result cut down to its ends. Any other message is unchanged.
pub fn pruned(message: &Message, bytes: usize) -> Message {
    let Message::Tool(result) = message else { return message.clone() };
    let cut = |part: &Content| match part {
        Content::Text(text) if text.len() > bytes.saturating_add(PRUNED_BYTES / 2) => {
            let head = &text[..text.floor_char_boundary(bytes / 2)];
            let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
            let note = match bytes {
                PRUNED_BYTES => "older output removed to save context",
                _ => "removed, since the context had no room for it; ask for a smaller part",
            };
            Content::Text(format!("{head}\n[… {note} …]\n{tail}"))
        }
        Content::Text(_) | Content::Other(_) => part.clone(),
        Content::Image { .. } => Content::Text("[image removed to save context]".into()),
    };
    Message::Tool(Arc::new(ToolResult {
        id: result.id.clone(),
        content: result.content.iter().map(cut).collect(),
        is_error: result.is_error,
        ..ToolResult::default()
    }))
}
