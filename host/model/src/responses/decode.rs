//! OpenAI Responses: the stream.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tellin_events::{ChunkKind, Stop, Usage};

use crate::discovery::items;
use crate::failure::Failure;
use crate::protocol::{Decoder, Text, count, parse, text};
use crate::reply::Reply;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    output_index: Option<u64>,
    item_id: Text<'a>,
    summary_index: Option<u64>,
    /// A string in the events that matter here.
    delta: Option<&'a RawValue>,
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

/// llama.cpp sends no `output_index`, so an item is also known by its ids.
#[derive(Default)]
pub(super) struct Events {
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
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
        let kind = match name {
            "output_text.delta" | "refusal.delta" => ChunkKind::Text,
            "reasoning_summary_text.delta" | "reasoning_text.delta" => ChunkKind::Reasoning,
            "function_call_arguments.delta" => ChunkKind::ToolCall,
            "reasoning_summary_part.added" if event.summary_index > Some(0) => {
                reply.extend(ChunkKind::Reasoning, "\n\n");
                return Ok(false);
            }
            "output_item.added" | "output_item.done" => {
                let item = event.item.unwrap_or_default();
                self.item(event.output_index, *item, name.ends_with("done"), reply);
                return Ok(false);
            }
            "completed" | "incomplete" | "failed" => {
                return self.end(name, &event.response.unwrap_or_default(), reply).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.refused |= name == "refusal.delta";
        let delta: Text = parse(event.delta.map_or("null", RawValue::get))?;
        let known = self.find(event.output_index, &event.item_id);
        let known = known.filter(|&block| reply.draft(block).kind == kind);
        let block = known.unwrap_or_else(|| {
            let block = reply.current(kind);
            self.remember(block, event.output_index, &[&event.item_id]);
            block
        });
        reply.append(block, &delta);
        Ok(false)
    }
}

impl Events {
    fn find(&self, index: Option<u64>, id: &str) -> Option<usize> {
        index.and_then(|index| self.by_index.get(&index)).or_else(|| self.by_id.get(id)).copied()
    }

    fn remember(&mut self, block: usize, index: Option<u64>, ids: &[&str]) {
        self.by_index.extend(index.map(|index| (index, block)));
        self.by_id.extend(ids.iter().filter(|id| !id.is_empty()).map(|id| ((*id).into(), block)));
    }

    fn item(&mut self, index: Option<u64>, item: Value, done: bool, reply: &mut Reply) {
        let kind = match text(&item["type"]) {
            "message" => ChunkKind::Text,
            "reasoning" => ChunkKind::Reasoning,
            "function_call" => ChunkKind::ToolCall,
            _ => return,
        };
        let ids = [text(&item["id"]), text(&item["call_id"])];
        let known = ids.iter().find_map(|id| self.find(index, id));
        let known = known.filter(|&block| done && reply.draft(block).kind == kind);
        let block = known.unwrap_or_else(|| reply.open(kind));
        self.remember(block, index, &ids);
        let draft = reply.draft(block);
        for (slot, value) in [(&mut draft.id, ids[1]), (&mut draft.name, text(&item["name"]))] {
            if !value.is_empty() {
                value.clone_into(slot);
            }
        }
        if !done {
            return;
        }
        let texts = |field: &str, separator: &str| {
            let parts =
                items(&item[field]).map(|part| part.get("text").unwrap_or(&part["refusal"]));
            parts.map(text).collect::<Vec<_>>().join(separator)
        };
        let whole = match kind {
            ChunkKind::Text => texts("content", ""),
            ChunkKind::Reasoning if item["summary"][0].is_null() => texts("content", ""),
            ChunkKind::Reasoning => texts("summary", "\n\n"),
            ChunkKind::ToolCall => text(&item["arguments"]).to_owned(),
        };
        reply.settle(block, &whole);
        reply.size += text(&item["encrypted_content"]).len();
        reply.draft(block).opaque = Some(match kind {
            ChunkKind::Reasoning => json!({ "item": item }),
            _ => ["id", "phase"].iter().filter_map(|&f| Some((f, item[f].as_str()?))).collect(),
        });
    }

    fn end(&self, how: &str, ending: &Ending, reply: &mut Reply) -> Result<(), Failure> {
        reply.stop = Some(match how {
            "failed" => return Err(Failure::from_event(&ending.error)),
            _ if self.refused || ending.incomplete_details["reason"] == "content_filter" => {
                Stop::Refusal
            }
            "incomplete" => Stop::Length,
            _ => Stop::Done,
        });
        let (usage, details) = (&ending.usage, &ending.usage["input_tokens_details"]);
        reply.usage = usage.is_object().then(|| Usage {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&details["cached_tokens"]),
            cache_write: count(&details["cache_write_tokens"]),
            cost: None,
        });
        Ok(())
    }
}
