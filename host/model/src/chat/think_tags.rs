//! Separates the `<think>…</think>` that opens a reply on a server without a reasoning parser.

use tellin_events::ChunkKind;

use crate::reply::Reply;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub(super) struct ThinkTags {
    place: Place,
    /// Text that may turn out to be part of a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    JustClosed,
    Answer,
}

impl ThinkTags {
    pub(super) fn push(&mut self, text: &str, reply: &mut Reply) {
        match self.place {
            Place::Answer => reply.extend(ChunkKind::Text, text),
            Place::JustClosed if text.trim().is_empty() => {}
            Place::JustClosed => {
                self.place = Place::Answer;
                reply.extend(ChunkKind::Text, text.trim_start_matches('\n'));
            }
            Place::Start => {
                self.held.push_str(text);
                let start = self.held.trim_start();
                if let Some(rest) = start.strip_prefix(OPEN).map(str::to_owned) {
                    (self.place, self.held) = (Place::Inside, String::new());
                    self.push(&rest, reply);
                } else if !OPEN.starts_with(start) || self.held.len() > 64 {
                    self.flush(reply);
                }
            }
            Place::Inside => {
                let all = std::mem::take(&mut self.held) + text;
                if let Some((thought, rest)) = all.split_once(CLOSE) {
                    reply.extend(ChunkKind::Reasoning, thought);
                    self.place = Place::JustClosed;
                    return self.push(rest, reply);
                }
                let partial = all.rfind('<').filter(|&at| CLOSE.starts_with(&all[at..]));
                let (thought, held) = all.split_at(partial.unwrap_or(all.len()));
                reply.extend(ChunkKind::Reasoning, thought);
                self.held = held.to_owned();
            }
        }
    }

    /// Gives up waiting for the rest of a tag.
    pub(super) fn flush(&mut self, reply: &mut Reply) {
        let kind = if self.place == Place::Inside { ChunkKind::Reasoning } else { ChunkKind::Text };
        reply.extend(kind, &std::mem::take(&mut self.held));
        self.place = Place::Answer;
    }
}
