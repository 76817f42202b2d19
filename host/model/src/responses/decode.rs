//! OpenAI Responses: the stream.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tellin_events::{ChunkKind, Stop, Usage};

use crate::calls::{Calls, Piece};
use crate::discovery::items;
use crate::failure::Failure;
use crate::protocol::{Decoder, Spelled, Text, count, parse, spelled, text};
use crate::reply::Reply;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    output_index: Spelled<'a>,
    item_id: Spelled<'a>,
    summary_index: Spelled<'a>,
    delta: Spelled<'a>,
    item: Option<Box<Value>>,
    response: Option<Box<Ending>>,
    error: Option<Box<Value>>,
}

/// What matters of a response object, which also repeats the whole request and output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ending {
    usage: Value,
    error: Value,
    incomplete_details: Value,
}

/// llama.cpp sends no `output_index`, so an item is also known by its id.
#[derive(Default)]
pub(super) struct Events {
    /// The blocks of text and reasoning.
    by_index: BTreeMap<String, usize>,
    by_id: BTreeMap<String, usize>,
    calls: Calls,
    refused: bool,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<bool, Failure> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let event: Event = parse(data)?;
        if event.error.is_some() || &*event.r#type == "error" {
            return Err(Failure::from_event(&parse(data)?));
        }
        let name = event.r#type.strip_prefix("response.").unwrap_or_default();
        let index = &*event.output_index;
        let kind = match name {
            "output_text.delta" | "refusal.delta" => ChunkKind::Text,
            "reasoning_summary_text.delta" | "reasoning_text.delta" => ChunkKind::Reasoning,
            "function_call_arguments.delta" => {
                let piece = Piece { index, item: &event.item_id, ..Piece::default() };
                self.calls.add(Piece { arguments: &event.delta, ..piece }, reply)?;
                return Ok(false);
            }
            "reasoning_summary_part.added" if !matches!(&*event.summary_index, "" | "0") => {
                reply.extend(ChunkKind::Reasoning, "\n\n");
                return Ok(false);
            }
            "output_item.added" | "output_item.done" => {
                self.item(index, &event.item.unwrap_or_default(), name.ends_with("done"), reply)?;
                return Ok(false);
            }
            "completed" | "incomplete" | "failed" => {
                return self.end(name, &event.response.unwrap_or_default(), reply).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.refused |= name == "refusal.delta";
        let known = self.find(index, &event.item_id, kind, reply);
        let block = known.unwrap_or_else(|| {
            let block = reply.current(kind);
            self.remember(block, index, &event.item_id);
            block
        });
        reply.append(block, &event.delta);
        Ok(false)
    }

    fn flush(&mut self, reply: &mut Reply) {
        self.calls.flush(reply);
    }
}

impl Events {
    fn find(&self, index: &str, id: &str, kind: ChunkKind, reply: &Reply) -> Option<usize> {
        let is_alike = |block: &&usize| reply.written(**block).kind == kind;
        let by_id = self.by_id.get(id).filter(is_alike);
        by_id.or_else(|| self.by_index.get(index).filter(is_alike)).copied()
    }

    fn remember(&mut self, block: usize, index: &str, id: &str) {
        // Items with neither are told apart by their order.
        if !index.is_empty() || id.is_empty() {
            self.by_index.insert(index.to_owned(), block);
        }
        if !id.is_empty() {
            self.by_id.insert(id.to_owned(), block);
        }
    }

    fn item(
        &mut self,
        index: &str,
        item: &Value,
        done: bool,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let block = match text(&item["type"]) {
            "message" => self.speech(index, item, ChunkKind::Text, done, reply),
            "reasoning" => self.speech(index, item, ChunkKind::Reasoning, done, reply),
            "function_call" => {
                let piece = Piece {
                    index,
                    id: &spelled(&item["call_id"]),
                    item: &spelled(&item["id"]),
                    name: text(&item["name"]),
                    arguments: &spelled(&item["arguments"]),
                };
                match done {
                    true => self.calls.close(piece, reply)?,
                    false => self.calls.announce(piece, reply)?,
                }
            }
            _ => return Ok(()),
        };
        if done {
            reply.size += text(&item["encrypted_content"]).len();
            let draft = reply.draft(block);
            draft.opaque = Some(match draft.kind {
                ChunkKind::Reasoning => json!({ "item": item }),
                _ => ["id", "phase"].iter().filter_map(|&f| Some((f, item[f].as_str()?))).collect(),
            });
        }
        Ok(())
    }

    /// Begins or settles an item of text or reasoning, and gives its block.
    fn speech(
        &mut self,
        index: &str,
        item: &Value,
        kind: ChunkKind,
        done: bool,
        reply: &mut Reply,
    ) -> usize {
        let id = spelled(&item["id"]);
        let known = self.find(index, &id, kind, reply).filter(|_| done);
        let block = known.unwrap_or_else(|| reply.open(kind));
        self.remember(block, index, &id);
        let texts = |field: &str, separator: &str| {
            let parts =
                items(&item[field]).map(|part| part.get("text").unwrap_or(&part["refusal"]));
            parts.map(text).collect::<Vec<_>>().join(separator)
        };
        if done && kind == ChunkKind::Reasoning && !item["summary"][0].is_null() {
            reply.settle(block, &texts("summary", "\n\n"));
        } else if done {
            reply.settle(block, &texts("content", ""));
        }
        block
    }

    fn end(&self, how: &str, ending: &Ending, reply: &mut Reply) -> Result<(), Failure> {
        let (usage, details) = (&ending.usage, &ending.usage["input_tokens_details"]);
        reply.usage = usage.is_object().then(|| Usage {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&details["cached_tokens"]),
            cache_write: count(&details["cache_write_tokens"]),
            cost: None,
        });
        reply.stop = Some(match how {
            "failed" => return Err(Failure::from_event(&ending.error)),
            _ if self.refused || ending.incomplete_details["reason"] == "content_filter" => {
                Stop::Refusal
            }
            "incomplete" => Stop::Length,
            _ => Stop::Done,
        });
        Ok(())
    }
}
