//! A reply as it streams in, and the checks that every protocol's reply must pass.

use std::collections::HashSet;

use serde_json::Value;
use tellin_events::{AssistantMessage, Block, ChunkKind, Stop, ToolSpec, Usage};

use crate::failure::{Failure, Kind};
use crate::history::portable_id;
use crate::{OnDelta, arguments, surrogates};

pub(crate) const MOST_CALLS: usize = 1000;

pub(crate) struct Reply<'a> {
    /// Set once the server has said why the reply ended.
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
    /// Grows whenever the reply does, by about the bytes that it then holds.
    pub size: usize,
    /// Those that the request offered.
    pub tools: &'a [ToolSpec],
    /// Set once an event has held a stand-in for half a surrogate pair.
    pub has_halves: bool,
    /// Whether the caller has been given any text.
    pub has_shown: bool,
    /// It stopped at the end of the context window, not at the output limit.
    pub is_window_full: bool,
    /// The provider's explanation of a refusal.
    pub why_declined: Option<String>,
    drafts: Vec<Draft>,
    on_delta: OnDelta<'a>,
}

/// A block that may still grow. A call's `text` is its arguments.
pub(crate) struct Draft {
    pub kind: ChunkKind,
    pub text: String,
    pub id: String,
    pub name: String,
    pub opaque: Option<Value>,
    /// Where the latest piece of `text` begins.
    last_piece: usize,
    /// The stand-in for a first half that ended the latest piece.
    half: Option<char>,
}

impl Draft {
    fn new(kind: ChunkKind) -> Self {
        Self {
            kind,
            text: String::new(),
            id: String::new(),
            name: String::new(),
            opaque: None,
            last_piece: 0,
            half: None,
        }
    }

    /// Leaves no stand-in anywhere in the block.
    fn mend(&mut self) {
        self.text.extend(self.half.take());
        for text in [&mut self.text, &mut self.id, &mut self.name] {
            *text = surrogates::mend(text);
        }
        let opaque = self.opaque.take();
        self.opaque = opaque.and_then(|data| surrogates::mend(&data.to_string()).parse().ok());
    }

    /// The calls that this block holds, with distinct ids that are added to `ids`.
    fn into_calls(self, stop: Stop, ids: &mut HashSet<String>) -> Vec<Block> {
        let Draft { text, mut id, name, mut opaque, last_piece, .. } = self;
        let inputs = match text.trim().is_empty() {
            true if name.is_empty() => Vec::new(),
            true if stop == Stop::Length => vec![text],
            true => vec!["{}".to_owned()],
            false => arguments::separate(arguments::without_halves(text), last_piece),
        };
        let call = |arguments| {
            while id.is_empty() || !ids.insert(id.clone()) {
                id = portable_id(fastrand::u64(..));
            }
            Block::ToolCall { id: id.clone(), name: name.clone(), arguments, opaque: opaque.take() }
        };
        inputs.into_iter().map(call).collect()
    }
}

pub(crate) fn too_many_calls() -> Failure {
    Failure::new(Kind::Unusable, format!("it has over {MOST_CALLS} tool calls"))
}

impl<'a> Reply<'a> {
    pub(crate) fn new(tools: &'a [ToolSpec], on_delta: OnDelta<'a>) -> Self {
        Reply {
            stop: None,
            usage: None,
            size: 0,
            tools,
            has_halves: false,
            has_shown: false,
            is_window_full: false,
            why_declined: None,
            drafts: Vec::new(),
            on_delta,
        }
    }

    /// Begins a block and returns its index.
    pub(crate) fn open(&mut self, kind: ChunkKind) -> usize {
        self.drafts.push(Draft::new(kind));
        self.size += size_of::<Draft>();
        (self.on_delta)(kind, "");
        self.drafts.len() - 1
    }

    pub(crate) fn append(&mut self, index: usize, text: &str) {
        if !self.has_halves {
            return self.push(index, text);
        }
        let draft = &mut self.drafts[index];
        let mut joined = String::from_iter(draft.half.take()) + text;
        if joined.ends_with(surrogates::begins_pair) {
            draft.half = joined.pop();
        }
        self.push(index, &surrogates::mend(&joined));
    }

    fn push(&mut self, index: usize, text: &str) {
        if !text.is_empty() {
            let draft = &mut self.drafts[index];
            draft.last_piece = draft.text.len();
            draft.text.push_str(text);
            self.size += text.len();
            self.has_shown = true;
            (self.on_delta)(draft.kind, text);
        }
    }

    /// Moves what a block holds to the end of an earlier one.
    pub(crate) fn join(&mut self, earlier: usize, later: usize) {
        let emptied = Draft::new(self.drafts[later].kind);
        let later = std::mem::replace(&mut self.drafts[later], emptied);
        let earlier = &mut self.drafts[earlier];
        earlier.text.push_str(&later.text);
        earlier.opaque = earlier.opaque.take().or(later.opaque);
    }

    /// The given block if it is of this kind, or else the current one.
    pub(crate) fn given_or_current(&mut self, given: Option<usize>, kind: ChunkKind) -> usize {
        given.filter(|&index| self.drafts[index].kind == kind).unwrap_or_else(|| self.current(kind))
    }

    /// The last block if it is of this kind, or else a new one.
    pub(crate) fn current(&mut self, kind: ChunkKind) -> usize {
        match self.drafts.last() {
            Some(last) if last.kind == kind => self.drafts.len() - 1,
            _ => self.open(kind),
        }
    }

    /// Adds to the last block if it is of this kind, or else to a new one.
    pub(crate) fn extend(&mut self, kind: ChunkKind, text: &str) {
        if !text.is_empty() {
            let index = self.current(kind);
            self.append(index, text);
        }
    }

    /// Takes a block's whole text, as some protocols repeat it at the end.
    pub(crate) fn settle(&mut self, index: usize, whole: &str) {
        if whole.is_empty() {
            return;
        }
        let whole = if self.has_halves { &surrogates::mend(whole) } else { whole };
        let draft = &mut self.drafts[index];
        draft.half = None;
        match whole.strip_prefix(&draft.text) {
            Some(rest) => self.push(index, rest),
            None => whole.clone_into(&mut draft.text),
        }
    }

    pub(crate) fn draft(&mut self, index: usize) -> &mut Draft {
        &mut self.drafts[index]
    }

    pub(crate) fn written(&self, index: usize) -> &Draft {
        &self.drafts[index]
    }

    pub(crate) fn finish(&mut self, model: &str) -> Result<AssistantMessage, Failure> {
        let stop = self.stop.ok_or_else(|| Failure::new(Kind::Broken, "the stream ended early"))?;
        let mut ids = HashSet::new();
        let mut blocks = Vec::new();
        for mut draft in std::mem::take(&mut self.drafts) {
            if self.has_halves {
                draft.mend();
            }
            match draft.kind {
                ChunkKind::ToolCall => blocks.extend(draft.into_calls(stop, &mut ids)),
                ChunkKind::Reasoning if !draft.text.is_empty() || draft.opaque.is_some() => {
                    blocks.push(Block::Reasoning { text: draft.text, opaque: draft.opaque });
                }
                ChunkKind::Text if !draft.text.is_empty() => {
                    blocks.push(Block::Text { text: draft.text, opaque: draft.opaque });
                }
                _ => {}
            }
        }
        let message = AssistantMessage { model: model.to_owned(), blocks, stop, usage: self.usage };
        let has_text =
            |block: &Block| matches!(block, Block::Text { text, .. } if !text.trim().is_empty());
        let unusable = |why: &str| Err(Failure::new(Kind::Unusable, why));
        match stop {
            _ if ids.len() > MOST_CALLS => Err(too_many_calls()),
            _ if !ids.is_empty() || message.blocks.iter().any(has_text) => Ok(message),
            Stop::Refusal => {
                Err(Failure::new(Kind::Declined, self.why_declined.take().unwrap_or_default()))
            }
            Stop::Length if message.blocks.is_empty() || self.is_window_full => {
                Err(Failure::new(Kind::Overflow, "it left no room for a reply"))
            }
            Stop::Length => unusable("reasoning used up the output limit; a lower effort may help"),
            _ => Err(Failure::new(Kind::Empty, "")),
        }
    }
}
