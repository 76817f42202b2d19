//! Chat Completions: the stream. Any field may be absent or null.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tellin_events::{ChunkKind, Stop, Usage};

use super::think_tags::ThinkTags;
use crate::discovery::items;
use crate::failure::{Failure, Kind};
use crate::protocol::{Decoder, Text, count, parse, text};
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
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct CallDelta<'a> {
    index: Option<i64>,
    id: Text<'a>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Text<'a>,
    /// A piece of JSON text, or from some servers the whole object.
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
pub(super) struct Chunks {
    think_tags: ThinkTags,
    /// The block of the call that each of the server's indices means at present.
    calls: HashMap<i64, usize>,
    latest_call: Option<usize>,
    /// OpenRouter's `reasoning_details`, and the block that will carry them.
    details: Vec<Value>,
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
            "length" | "model_length" => Some(Stop::Length),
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
        if let Some(index) = self.first_reasoning.filter(|_| !self.details.is_empty()) {
            reply.draft(index).opaque =
                Some(json!({ "details": std::mem::take(&mut self.details) }));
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
            self.think_tags.push(text(&part["text"]), reply);
        }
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

    /// Gemini sends no index and some gateways always send 0, so a new id also opens a new call.
    fn call(&mut self, call: &CallDelta, reply: &mut Reply) -> Result<(), Failure> {
        self.think_tags.flush(reply);
        let name = call.function.as_ref().map_or("", |function| &function.name);
        let known = call.index.map_or(self.latest_call, |index| self.calls.get(&index).copied());
        let known = known.filter(|&block| {
            let draft = reply.draft(block);
            let is_new_id = !call.id.is_empty() && !draft.id.is_empty() && draft.id != *call.id;
            let is_named_again = !name.is_empty() && !draft.name.is_empty();
            let is_anonymous = call.id.is_empty() && call.index.is_none();
            // Some servers make up a fresh id for every fragment, but name only the first.
            !(is_named_again && (is_new_id || is_anonymous)) && !(is_new_id && call.index.is_none())
        });
        let block = known.unwrap_or_else(|| reply.open(ChunkKind::ToolCall));
        self.latest_call = Some(block);
        self.calls.extend(call.index.map(|index| (index, block)));
        let draft = reply.draft(block);
        for (slot, value) in [(&mut draft.id, &*call.id), (&mut draft.name, name)] {
            if slot.is_empty() {
                slot.push_str(value);
            }
        }
        if let Some(extra) = &call.extra_content {
            draft.opaque = Some(json!({ "extra_content": extra }));
        }
        match call.function.as_ref().and_then(|function| function.arguments).map(RawValue::get) {
            Some(quoted) if quoted.starts_with('"') => reply.append(block, &parse::<Text>(quoted)?),
            Some(whole) => reply.append(block, whole),
            None => {}
        }
        Ok(())
    }
}

fn read_usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    let input = count(&usage["prompt_tokens"]);
    Usage {
        input,
        // Gemini counts reasoning only in the total.
        output: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input)),
        cache_read: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_write: count(&details["cache_write_tokens"]),
        cost: usage["cost"].as_f64().filter(|dollars| *dollars >= 0.0),
    }
}
