//! Anthropic Messages: the stream.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tellin_events::{ChunkKind, Stop, Usage};

use crate::failure::Failure;
use crate::protocol::{Decoder, Text, parse, text};
use crate::reply::Reply;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    index: Option<u64>,
    delta: Option<Delta<'a>>,
    content_block: Option<Box<Value>>,
    message: Option<Box<Value>>,
    usage: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    text: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    partial_json: Text<'a>,
    stop_reason: Text<'a>,
}

#[derive(Default)]
pub(super) struct Events {
    /// Our block for each of the server's. llama.cpp has several open at once.
    blocks: HashMap<Option<u64>, usize>,
    /// Inputs that came whole at a call's start. They count unless deltas follow.
    whole_inputs: Vec<(usize, String)>,
    /// Fresh input, output, cache read and cache write. Later counts replace earlier ones.
    tokens: [u64; 4],
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<bool, Failure> {
        let event: Event = parse(data)?;
        if let Some(error) = &event.error {
            return Err(Failure::from_event(error));
        }
        let delta = event.delta.unwrap_or_default();
        match &*event.r#type {
            "content_block_delta" => self.delta(event.index, &delta, reply),
            "content_block_start" => {
                self.start(event.index, &event.content_block.unwrap_or_default(), reply)
            }
            "message_start" => self.count(&event.message.unwrap_or_default()["usage"], reply),
            "message_delta" => {
                self.count(&event.usage.unwrap_or_default(), reply);
                reply.stop = match &*delta.stop_reason {
                    "" => reply.stop,
                    "max_tokens" | "model_context_window_exceeded" => Some(Stop::Length),
                    "refusal" => Some(Stop::Refusal),
                    _ => Some(Stop::Done),
                };
            }
            "message_stop" => {
                reply.stop.get_or_insert(Stop::Done);
                return Ok(true);
            }
            _ => {}
        }
        Ok(false)
    }

    fn flush(&mut self, reply: &mut Reply) {
        for (block, input) in self.whole_inputs.drain(..) {
            if reply.draft(block).text.is_empty() {
                reply.append(block, &input);
            }
        }
    }
}

impl Events {
    fn start(&mut self, index: Option<u64>, start: &Value, reply: &mut Reply) {
        let kind = match text(&start["type"]) {
            "text" => ChunkKind::Text,
            "thinking" | "redacted_thinking" => ChunkKind::Reasoning,
            "tool_use" => ChunkKind::ToolCall,
            _ => return,
        };
        let block = reply.open(kind);
        self.blocks.insert(index, block);
        reply.append(block, text(&start["text"]));
        reply.append(block, text(&start["thinking"]));
        sign(block, text(&start["signature"]), reply);
        let draft = reply.draft(block);
        (draft.id, draft.name) = (text(&start["id"]).into(), text(&start["name"]).into());
        if let Some(data) = start["data"].as_str() {
            draft.opaque = Some(json!({ "redacted": data }));
            reply.size += data.len();
        }
        if start["input"].as_object().is_some_and(|input| !input.is_empty()) {
            self.whole_inputs.push((block, start["input"].to_string()));
        }
    }

    fn delta(&mut self, index: Option<u64>, delta: &Delta, reply: &mut Reply) {
        let Some(&block) = self.blocks.get(&index) else { return };
        for piece in [&delta.text, &delta.thinking, &delta.partial_json] {
            reply.append(block, piece);
        }
        sign(block, &delta.signature, reply);
    }

    fn count(&mut self, usage: &Value, reply: &mut Reply) {
        if !usage.is_object() {
            return;
        }
        let names = [
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ];
        for (tokens, name) in self.tokens.iter_mut().zip(names) {
            *tokens = usage[name].as_u64().unwrap_or(*tokens);
        }
        let [fresh, output, cache_read, cache_write] = self.tokens;
        let input = fresh.saturating_add(cache_read).saturating_add(cache_write);
        reply.usage = Some(Usage { input, output, cache_read, cache_write, cost: None });
    }
}

fn sign(block: usize, piece: &str, reply: &mut Reply) {
    if piece.is_empty() {
        return;
    }
    reply.size += piece.len();
    let opaque = reply.draft(block).opaque.get_or_insert_with(|| json!({ "signature": "" }));
    if let Some(Value::String(signature)) = opaque.get_mut("signature") {
        signature.push_str(piece);
    }
}
