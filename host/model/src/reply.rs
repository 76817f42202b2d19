//! A reply as it streams in, and the checks that every protocol's reply must pass.

use std::collections::HashSet;

use serde_json::Value;
use tellin_events::{AssistantMessage, Block, ChunkKind, Stop, Usage};

use crate::OnDelta;
use crate::failure::{Failure, Kind};
use crate::history::portable_id;

const MOST_CALLS: usize = 1000;

pub(crate) struct Reply<'a> {
    /// Set once the server has said why the reply ended.
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
    /// Grows whenever the reply does, by about the bytes that it then holds.
    pub size: usize,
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
}

impl<'a> Reply<'a> {
    pub fn new(on_delta: OnDelta<'a>) -> Self {
        Reply { stop: None, usage: None, size: 0, drafts: Vec::new(), on_delta }
    }

    /// Begins a block and returns its index.
    pub fn open(&mut self, kind: ChunkKind) -> usize {
        let empty = String::new;
        self.drafts.push(Draft { kind, text: empty(), id: empty(), name: empty(), opaque: None });
        self.size += size_of::<Draft>();
        (self.on_delta)(kind, "");
        self.drafts.len() - 1
    }

    pub fn append(&mut self, index: usize, text: &str) {
        if !text.is_empty() {
            let draft = &mut self.drafts[index];
            draft.text.push_str(text);
            self.size += text.len();
            (self.on_delta)(draft.kind, text);
        }
    }

    /// The last block if it is of this kind, or else a new one.
    pub fn current(&mut self, kind: ChunkKind) -> usize {
        match self.drafts.last() {
            Some(last) if last.kind == kind => self.drafts.len() - 1,
            _ => self.open(kind),
        }
    }

    /// Adds to the last block if it is of this kind, or else to a new one.
    pub fn extend(&mut self, kind: ChunkKind, text: &str) {
        if !text.is_empty() {
            let index = self.current(kind);
            self.append(index, text);
        }
    }

    /// Takes a block's whole text, as some protocols repeat it at the end.
    pub fn settle(&mut self, index: usize, whole: &str) {
        match whole.strip_prefix(&self.drafts[index].text) {
            Some(rest) => self.append(index, rest),
            None if whole.is_empty() => {}
            None => whole.clone_into(&mut self.drafts[index].text),
        }
    }

    pub fn draft(&mut self, index: usize) -> &mut Draft {
        &mut self.drafts[index]
    }

    pub fn finish(self, model: &str) -> Result<AssistantMessage, Failure> {
        let stop = self.stop.ok_or_else(|| Failure::new(Kind::Broken, "the stream ended early"))?;
        let mut ids = HashSet::new();
        let blocks = self.drafts.into_iter().filter_map(|draft| {
            let Draft { kind, mut text, mut id, name, opaque } = draft;
            match kind {
                ChunkKind::Reasoning if text.is_empty() && opaque.is_none() => None,
                ChunkKind::Reasoning => Some(Block::Reasoning { text, opaque }),
                ChunkKind::Text => (!text.is_empty()).then_some(Block::Text { text, opaque }),
                ChunkKind::ToolCall => {
                    while id.is_empty() || !ids.insert(id.clone()) {
                        id = portable_id(fastrand::u64(..));
                    }
                    if text.trim().is_empty() && stop != Stop::Length {
                        text = "{}".to_owned();
                    }
                    Some(Block::ToolCall { id, name, arguments: text, opaque })
                }
            }
        });
        let blocks = blocks.collect();
        let message = AssistantMessage { model: model.to_owned(), blocks, stop, usage: self.usage };
        let has_text =
            |block: &Block| matches!(block, Block::Text { text, .. } if !text.trim().is_empty());
        let unusable = |why: &str| Err(Failure::new(Kind::Unusable, why));
        match stop {
            _ if ids.len() > MOST_CALLS => {
                unusable(&format!("it has over {MOST_CALLS} tool calls"))
            }
            _ if !ids.is_empty() || message.blocks.iter().any(has_text) => Ok(message),
            Stop::Refusal => unusable("the model or the provider's filter declined to answer"),
            Stop::Length if message.blocks.is_empty() => {
                Err(Failure::new(Kind::Overflow, "it left no room for a reply"))
            }
            Stop::Length => unusable("reasoning used up the output limit; a lower effort may help"),
            _ => Err(Failure::new(Kind::Empty, "")),
        }
    }
}
