//! OpenAI Chat Completions, in all its dialects: the request.
//!
//! A reasoning block's opaque data says how it goes back: `{"field": NAME}` for the field that
//! it came in, with Mistral's `signature`; `{"details": […]}` for OpenRouter; and
//! `{"thinking_blocks": […]}` for Claude behind LiteLLM. A call's is Gemini's `extra_content`.

mod decode;
mod think_tags;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Request;
use crate::dialect::{Dialect, EffortField};
use crate::history::{Entry, Outcome, Part, Said, data_url, join};
use crate::protocol::{Decoder, Items, Offered, Protocol, Target, set_tools};

/// In tokens. A higher limit only reserves credit and quota that no reply uses.
const LONGEST_USUAL_REPLY: u64 = 128_000;

pub(crate) struct Chat;

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_blocks: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl Default for Content<'_> {
    fn default() -> Self {
        Content::Text("".into())
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> Message<'a> {
    fn text(role: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Message { role, content: Content::Text(text.into()), ..Message::default() }
    }
}

impl Protocol for Chat {
    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn fields(
        &self,
        target: &Target,
        request: &Request,
        tools: Vec<Offered>,
        ceiling: Option<u64>,
    ) -> Value {
        let dialect = target.dialect;
        let mut fields = json!({ "model": target.id, "stream": true });
        if dialect.stream_options || target.is_behind_gateway {
            fields["stream_options"] = json!({ "include_usage": true });
        }
        // Without one, some servers stop after 2,048 tokens.
        let usual =
            target.facts.max_output.or(dialect.usual_output).filter(|_| !dialect.is_local());
        let limit = target.output_limit.or(usual.map(|tokens| tokens.min(LONGEST_USUAL_REPLY)));
        if let Some(limit) = target.fit(limit, ceiling, request) {
            fields[dialect.output_limit_field] = limit.into();
        }
        if dialect.cache_key {
            fields["prompt_cache_key"] = request.cache_key.into();
        }
        if dialect.router {
            // It would cut the middle out of a request that does not fit.
            fields["plugins"] = json!([{ "id": "context-compression", "enabled": false }]);
            // It keeps a conversation with one host, and so with one cache.
            fields["session_id"] = request.cache_key.into();
        }
        if target.is_claude {
            fields["cache_control"] = target.cache.mark();
        }
        if let Some(effort) = request.effort {
            set_effort(&mut fields, dialect.effort_field, effort);
        }
        set_tools(&mut fields, tools, "parameters", |tool| {
            Value::from_iter([("type", "function".into()), ("function", tool)])
        });
        fields
    }

    fn write_preamble(&self, system: &str, out: &mut Items) {
        if !system.is_empty() {
            out.push(&Message::text("system", system));
        }
    }

    fn write_entry(&self, dialect: &Dialect, entry: &Entry, out: &mut Items) {
        match entry {
            Entry::User { parts, needs_answer_first } => {
                write_user(dialect, parts, *needs_answer_first, out)
            }
            Entry::Assistant { said, results, needs_answer_last } => {
                out.push(&assistant(dialect, said));
                write_results(dialect, results, *needs_answer_last, out);
            }
        }
    }

    fn mark_for_cache(&self, out: &mut Items, mark: &Value) {
        out.add_cache_control("},", mark);
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Chunks>::default()
    }
}

fn set_effort(fields: &mut Value, field: EffortField, effort: &str) {
    let thinks = effort != "none";
    match field {
        EffortField::Flat => fields["reasoning_effort"] = effort.into(),
        EffortField::Nested => fields["reasoning"] = json!({ "effort": effort }),
        EffortField::Switch if thinks => {
            fields["thinking"] = json!({ "type": "enabled" });
            fields["reasoning_effort"] = effort.into();
        }
        EffortField::Switch => fields["thinking"] = json!({ "type": "disabled" }),
        EffortField::Template => {
            fields["chat_template_kwargs"] = json!({ "enable_thinking": thinks });
            if thinks {
                fields["chat_template_kwargs"]["reasoning_effort"] = effort.into();
            }
        }
    }
}

fn write_user(dialect: &Dialect, parts: &[Part], needs_answer_first: bool, out: &mut Items) {
    if needs_answer_first {
        out.push(&assistant(dialect, &[Said::Text { text: "(Received.)", opaque: &Value::Null }]));
    }
    if !parts.iter().any(Part::is_image) {
        return out.push(&Message::text("user", Part::text_of(parts)));
    }
    let content = Content::Parts(parts.iter().map(user_part).collect());
    out.push(&Message { role: "user", content, ..Message::default() });
}

fn user_part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image { media_type, base64 } => {
            json!({ "type": "image_url", "image_url": { "url": data_url(media_type, base64) } })
        }
    }
}

/// A result can hold only text, so its images follow in a message from the user.
fn write_results(dialect: &Dialect, results: &[Outcome], needs_answer: bool, out: &mut Items) {
    let mut images = Vec::new();
    for Outcome { id, parts, .. } in results {
        out.push(&Message {
            tool_call_id: Some(id),
            ..Message::text("tool", Part::text_of(parts))
        });
        images.extend(parts.iter().filter(|part| part.is_image()).cloned());
    }
    if !images.is_empty() {
        images.insert(0, Part::Text("The images from those results:"));
        write_user(dialect, &images, needs_answer, out);
    }
}

fn assistant<'a>(dialect: &Dialect, said: &'a [Said]) -> Message<'a> {
    let reasoning_in = |field: &str| {
        let texts = said.iter().filter_map(|block| match block {
            Said::Reasoning { text, opaque } if opaque["field"] == field => Some(*text),
            _ => None,
        });
        Some(join(texts, "")).filter(|text| !text.is_empty())
    };
    let mut message = Message { role: "assistant", ..Message::default() };
    let mut texts = Vec::new();
    let mut signature = None;
    for block in said {
        match block {
            Said::Reasoning { opaque, .. } => {
                message.reasoning_details = message.reasoning_details.or(opaque.get("details"));
                message.thinking_blocks = message.thinking_blocks.or(opaque.get("thinking_blocks"));
                signature = opaque.get("signature").or(signature);
            }
            Said::Text { text, .. } => texts.push(*text),
            Said::Call { id, name, arguments, opaque } => message.tool_calls.push(Call {
                id,
                function: Function { name, arguments: arguments.get() },
                extra_content: opaque["extra_content"].clone(),
            }),
        }
    }
    let text = join(texts.into_iter(), "");
    message.content = match reasoning_in("content") {
        Some(thought) => {
            let mut thought =
                json!({ "type": "thinking", "thinking": [{ "type": "text", "text": thought }] });
            if let Some(signature) = signature {
                thought["signature"] = signature.clone();
            }
            let text = (!text.is_empty()).then(|| user_part(&Part::Text(&text)));
            Content::Parts([thought].into_iter().chain(text).collect())
        }
        None => Content::Text(text),
    };
    if message.reasoning_details.is_none() {
        message.reasoning = reasoning_in("reasoning");
        message.reasoning_content = reasoning_in("reasoning_content");
    }
    if dialect.demands_reasoning {
        message.reasoning_content.get_or_insert_default();
    }
    if let Some(first) = message.tool_calls.first_mut()
        && dialect.demands_signature
        && first.extra_content.is_null()
    {
        let unsigned = "skip_thought_signature_validator";
        first.extra_content = json!({ "google": { "thought_signature": unsigned } });
    }
    message
}
