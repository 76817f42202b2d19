//! Chat Completions: the stream. Any field may be absent or null.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tellin_events::{ChunkKind, Stop, Usage};

use super::think_tags::ThinkTags;
use crate::calls::{Calls, Piece};
use crate::discovery::items;
use crate::failure::{Failure, Kind};
use crate::protocol::{Decoder, Spelled, Text, count, parse, text};
use crate::reply::Reply;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Value>>,
    error: Option<Box<Value>>,
    /// Where Groq tells the usage, and why it stopped early.
    x_groq: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    delta: Option<Delta<'a>>,
    finish_reason: Text<'a>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    /// A string, or Mistral's array of parts.
    content: Option<&'a RawValue>,
    refusal: Text<'a>,
    reasoning_content: Text<'a>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<Value>>,
    thinking_blocks: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct CallDelta<'a> {
    index: Spelled<'a>,
    id: Spelled<'a>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Text<'a>,
    /// A piece of JSON text, or from some servers the whole object.
    arguments: Spelled<'a>,
}

#[derive(Default)]
pub(super) struct Chunks {
    think_tags: ThinkTags,
    calls: Calls,
    /// OpenRouter's `reasoning_details`, and the block that will carry them.
    details: Vec<Value>,
    /// Claude's own blocks, as LiteLLM passes them on.
    thinking_blocks: Vec<Value>,
    first_reasoning: Option<usize>,
    refused: bool,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<bool, Failure> {
        if data.trim() == "[DONE]" {
            reply.stop.get_or_insert(Stop::Done);
            return Ok(true);
        }
        let chunk: Chunk = parse(data)?;
        if let Some(error) = &chunk.error {
            return Err(Failure::from_event(error));
        }
        let groq = chunk.x_groq.as_deref();
        if let Some(error) = groq.filter(|groq| groq["error"].is_string()) {
            return Err(Failure::from_event(error));
        }
        let usage = chunk.usage.as_deref().or(groq.map(|groq| &groq["usage"]));
        if let Some(usage) = usage.filter(|usage| usage["prompt_tokens"].is_u64()) {
            reply.usage = Some(read_usage(usage));
        }
        let Some(choice) = chunk.choices.as_deref().and_then(<[_]>::first) else {
            return Ok(false);
        };
        if let Some(error) = &choice.error {
            return Err(Failure::from_event(error));
        }
        if let Some(delta) = &choice.delta {
            self.delta(delta, reply)?;
        }
        reply.stop = match &*choice.finish_reason {
            "" => reply.stop,
            "length" => Some(Stop::Length),
            "model_length" | "model_context_window_exceeded" => {
                reply.is_window_full = true;
                Some(Stop::Length)
            }
            reason if self.refused || reason.starts_with("content_filter") => Some(Stop::Refusal),
            reason @ ("error" | "insufficient_system_resource" | "network_error" | "abort") => {
                return Err(Failure::new(Kind::Server, format!("it stopped with \"{reason}\"")));
            }
            _ => reply.stop.or(Some(Stop::Done)),
        };
        Ok(false)
    }

    fn flush(&mut self, reply: &mut Reply) {
        self.think_tags.flush(reply);
        self.calls.flush(reply);
        let Some(index) = self.first_reasoning else { return };
        self.thinking_blocks.retain(is_sealed);
        for (name, parts) in
            [("thinking_blocks", &mut self.thinking_blocks), ("details", &mut self.details)]
        {
            if !parts.is_empty() {
                reply.draft(index).opaque = Some(json!({ name: std::mem::take(parts) }));
            }
        }
    }
}

impl Chunks {
    fn delta(&mut self, delta: &Delta, reply: &mut Reply) -> Result<(), Failure> {
        // Some servers fill both with the same text.
        if delta.reasoning_content.is_empty() {
            self.reason("reasoning", &delta.reasoning, reply);
        } else {
            self.reason("reasoning_content", &delta.reasoning_content, reply);
        }
        for detail in delta.reasoning_details.iter().flatten().filter(|detail| detail.is_object()) {
            self.detail(detail, reply);
        }
        for block in delta.thinking_blocks.iter().flatten().filter(|block| block.is_object()) {
            self.thinking_block(block, reply);
        }
        match delta.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => self.parts(&parse(parts)?, reply),
            Some("\"\"") | None => {}
            Some(content) => self.think_tags.push(&parse::<Text>(content)?, reply),
        }
        self.refused |= !delta.refusal.is_empty();
        reply.extend(ChunkKind::Text, &delta.refusal);
        delta.tool_calls.iter().flatten().try_for_each(|call| self.call(call, reply))
    }

    fn reason(&mut self, field: &str, text: &str, reply: &mut Reply) {
        if !text.is_empty() {
            let index = reply.current(ChunkKind::Reasoning);
            self.first_reasoning.get_or_insert(index);
            reply.draft(index).opaque.get_or_insert_with(|| json!({ "field": field }));
            reply.append(index, text);
        }
    }

    fn parts(&mut self, parts: &Value, reply: &mut Reply) {
        for part in items(parts) {
            for thought in items(&part["thinking"]) {
                self.reason("content", text(&thought["text"]), reply);
            }
            if let Some(index) = self.first_reasoning.filter(|_| part["signature"].is_string())
                && let Some(opaque) = &mut reply.draft(index).opaque
            {
                opaque["signature"] = part["signature"].clone();
            }
            self.think_tags.push(text(&part["text"]), reply);
        }
    }

    /// Joins the fragments of a block, which ends with its signature. That may come with all of
    /// the text again.
    fn thinking_block(&mut self, fragment: &Value, reply: &mut Reply) {
        self.first_reasoning.get_or_insert_with(|| reply.open(ChunkKind::Reasoning));
        reply.size += fragment.to_string().len();
        let is_open = |last: &&mut Value| !is_sealed(last) && fragment["type"] == "thinking";
        let Some(last) = self.thinking_blocks.last_mut().filter(is_open) else {
            return self.thinking_blocks.push(fragment.clone());
        };
        let more = text(&fragment["thinking"]);
        match &mut last["thinking"] {
            Value::String(so_far) if is_sealed(fragment) && so_far == more => {}
            Value::String(so_far) => so_far.push_str(more),
            other => *other = more.into(),
        }
        last["signature"] = fragment["signature"].clone();
    }

    /// Joins the fragments of a readable detail. An encrypted one comes whole.
    fn detail(&mut self, detail: &Value, reply: &mut Reply) {
        self.first_reasoning.get_or_insert_with(|| reply.open(ChunkKind::Reasoning));
        let continues = |last: &&mut Value| {
            detail["type"] != "reasoning.encrypted"
                && last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && text(&last["signature"]).is_empty()
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            reply.size += detail.to_string().len();
            return self.details.push(detail.clone());
        };
        for (name, value) in detail.as_object().into_iter().flatten() {
            match (&mut last[name], value) {
                (Value::String(so_far), Value::String(more))
                    if name == "text" || name == "summary" =>
                {
                    reply.size += more.len();
                    so_far.push_str(more);
                }
                (_, Value::Null) => {}
                (slot, value) => *slot = value.clone(),
            }
        }
    }

    fn call(&mut self, call: &CallDelta, reply: &mut Reply) -> Result<(), Failure> {
        self.think_tags.flush(reply);
        let mut piece = Piece { index: &call.index, id: &call.id, ..Piece::default() };
        if let Some(function) = &call.function {
            piece.name = &function.name;
            piece.arguments = &function.arguments;
        }
        let block = self.calls.add(piece, reply)?;
        if let Some(extra) = &call.extra_content {
            reply.draft(block).opaque = Some(json!({ "extra_content": extra }));
        }
        Ok(())
    }
}

fn is_sealed(block: &Value) -> bool {
    !text(&block["signature"]).is_empty() || block["data"].is_string()
}

fn read_usage(usage: &Value) -> Usage {
    let dollars = |value: &Value| value.as_f64().filter(|dollars| *dollars >= 0.0);
    // With the user's own key, OpenRouter's cost is only its fee.
    let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"]);
    let upstream = upstream.filter(|_| usage["is_byok"] == true).unwrap_or_default();
    let details = &usage["prompt_tokens_details"];
    let input = count(&usage["prompt_tokens"]);
    Usage {
        input,
        // Gemini counts reasoning only in the total.
        output: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input)),
        cache_read: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_write: count(&details["cache_write_tokens"]),
        cost: dollars(&usage["cost"]).map(|fee| fee + upstream),
    }
}
