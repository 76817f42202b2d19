//! Anthropic Messages: the stream.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tellin_events::{ChunkKind, Stop, Usage};

use crate::calls::{Calls, Piece};
use crate::failure::Failure;
use crate::protocol::{Decoder, Spelled, Text, parse, spelled, text};
use crate::reply::Reply;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    index: Spelled<'a>,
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
    stop_details: Option<Box<Value>>,
}

#[derive(Default)]
pub(super) struct Events {
    /// Our block for each of the server's indices, or `None` for a kind that is of no use here.
    /// llama.cpp has several open at once.
    blocks: BTreeMap<String, Option<usize>>,
    calls: Calls,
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
            "content_block_delta" => self.delta(&event.index, &delta, reply)?,
            "content_block_start" => {
                self.start(&event.index, &event.content_block.unwrap_or_default(), reply)?;
            }
            "message_start" => self.count(&event.message.unwrap_or_default()["usage"], reply),
            "message_delta" => {
                self.count(&event.usage.unwrap_or_default(), reply);
                let details = delta.stop_details.as_deref().unwrap_or(&Value::Null);
                let why = details["explanation"].as_str().or(details["category"].as_str());
                reply.why_declined =
                    why.map(str::to_owned).filter(|_| details["type"] == "refusal");
                reply.is_window_full |= &*delta.stop_reason == "model_context_window_exceeded";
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
        self.calls.flush(reply);
    }
}

impl Events {
    fn start(&mut self, index: &str, start: &Value, reply: &mut Reply) -> Result<(), Failure> {
        let block = match text(&start["type"]) {
            "text" => Some(reply.open(ChunkKind::Text)),
            "thinking" | "redacted_thinking" => Some(reply.open(ChunkKind::Reasoning)),
            "tool_use" => {
                let id = &spelled(&start["id"]);
                let name = text(&start["name"]);
                let input = spelled(&start["input"]);
                let arguments = if input == "{}" { "" } else { &input };
                Some(self.calls.announce(Piece { index, id, item: "", name, arguments }, reply)?)
            }
            _ => None,
        };
        self.blocks.insert(index.to_owned(), block);
        let Some(block) = block else { return Ok(()) };
        reply.append(block, text(&start["text"]));
        reply.append(block, text(&start["thinking"]));
        sign(block, text(&start["signature"]), reply);
        if let Some(data) = start["data"].as_str() {
            reply.draft(block).opaque = Some(json!({ "redacted": data }));
            reply.size += data.len();
        }
        Ok(())
    }

    /// A delta's own kind counts for more than its index.
    fn delta(&mut self, index: &str, delta: &Delta, reply: &mut Reply) -> Result<(), Failure> {
        let indexed = match self.blocks.get(index) {
            Some(None) if !delta.partial_json.is_empty() => return Ok(()),
            block => block.copied().flatten(),
        };
        if !delta.text.is_empty() {
            let block = reply.given_or_current(indexed, ChunkKind::Text);
            reply.append(block, &delta.text);
        }
        if !delta.thinking.is_empty() || !delta.signature.is_empty() {
            let block = reply.given_or_current(indexed, ChunkKind::Reasoning);
            reply.append(block, &delta.thinking);
            sign(block, &delta.signature, reply);
        }
        if !delta.partial_json.is_empty() {
            let piece = Piece { index, arguments: &delta.partial_json, ..Piece::default() };
            self.calls.add(piece, reply)?;
        }
        Ok(())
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
