//! Publishes a reply as it streams.

use tellin_events::{AssistantChunk, AssistantMessage, Block, ChunkKind, Stop};

use crate::Session;

/// What has streamed of a reply, in case it never finishes.
#[derive(Default)]
pub(super) struct Partial(Vec<(ChunkKind, String)>);

impl Partial {
    pub(super) fn add(&mut self, session: &Session, kind: ChunkKind, delta: &str) {
        match self.0.last_mut() {
            Some((current, text)) if *current == kind => text.push_str(delta),
            _ => {
                session.emit(AssistantChunk { kind, delta: None });
                self.0.push((kind, delta.to_owned()));
            }
        }
        if !delta.is_empty() {
            session.emit(AssistantChunk { kind, delta: Some(delta.to_owned()) });
        }
    }

    /// Logs what the user has seen, so that a resume shows it too. Unfinished calls are dropped.
    pub(super) fn log(self, session: &Session, model: String, stop: Stop) {
        let blocks = self.0.into_iter().filter_map(|(kind, text)| match kind {
            ChunkKind::Reasoning => Some(Block::Reasoning { text, opaque: None }),
            ChunkKind::Text => Some(Block::Text { text, opaque: None }),
            ChunkKind::ToolCall => None,
        });
        let blocks: Vec<_> = blocks.collect();
        if !blocks.is_empty() {
            session.emit(AssistantMessage { model, blocks, stop, usage: None });
        }
    }
}
