//! OpenAI Responses, with nothing stored on the server: the request.
//!
//! A reasoning block's opaque data is `{"item": …}`, the item as it came. Text and calls keep
//! their item's `id`, and text its `phase`.

mod decode;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Request;
use crate::dialect::Dialect;
use crate::history::{Entry, Part, Said, data_url};
use crate::protocol::{Decoder, Items, Offered, Protocol, Target, set_tools};

/// The group that holds all tools, where the server demands one.
const NAMESPACE: &str = "tellin";

pub(crate) struct Responses;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        content: Body<'a>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'static str>,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Body<'a>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    InputText { text: &'a str },
    InputImage { image_url: String, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Text(Cow<'a, str>),
    Pieces(Vec<Piece<'a>>),
}

impl Protocol for Responses {
    fn history_field(&self) -> &'static str {
        "input"
    }

    fn fields(
        &self,
        target: &Target,
        request: &Request,
        tools: Vec<Offered>,
        ceiling: Option<u64>,
    ) -> Value {
        let mut fields = json!({
            "model": target.id,
            "stream": true,
            "store": false,
            "prompt_cache_key": request.cache_key,
        });
        if !request.prefix.system.is_empty() {
            fields["instructions"] = request.prefix.system.as_str().into();
        }
        let limit = target.fit(target.output_limit, ceiling, request);
        if let Some(limit) = limit.filter(|_| !target.dialect.is_plan) {
            fields["max_output_tokens"] = limit.into();
        }
        // A model of which nothing is known is most likely new, and so reasons. If not, it refuses.
        let is_unknown = target.facts.efforts.is_none() && !target.dialect.is_local();
        if is_unknown || target.facts.reasons(request.effort) {
            fields["include"] = json!(["reasoning.encrypted_content"]);
            fields["reasoning"] = json!({ "summary": "auto" });
            if let Some(effort) = request.effort {
                fields["reasoning"]["effort"] = effort.into();
            }
        }
        set_tools(&mut fields, tools, "parameters", |mut tool| {
            // Strict mode would make every optional parameter required.
            (tool["type"], tool["strict"]) = ("function".into(), false.into());
            tool
        });
        if let Some(tools) = fields.get_mut("tools").filter(|_| target.dialect.is_plan) {
            *tools = json!([{
                "type": "namespace", "name": NAMESPACE, "description": "Your tools", "tools": tools.take(),
            }]);
        }
        fields
    }

    fn write_entry(&self, dialect: &Dialect, entry: &Entry, out: &mut Items) {
        match entry {
            Entry::User { parts, .. } => {
                out.push(&Item::Message {
                    role: "user",
                    id: None,
                    phase: None,
                    status: None,
                    content: Body::Pieces(pieces(parts)),
                });
            }
            Entry::Assistant { said, results, .. } => {
                write_reply(dialect, said, out);
                for result in results {
                    let output = match result.parts.iter().any(Part::is_image) {
                        true => Body::Pieces(pieces(&result.parts)),
                        false => Body::Text(Part::text_of(&result.parts)),
                    };
                    out.push(&Item::FunctionCallOutput { call_id: &result.id, output });
                }
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Events>::default()
    }
}

fn write_reply(dialect: &Dialect, said: &[Said], out: &mut Items) {
    // An item's id is refused unless the reasoning that led to it is there too.
    let mut has_reasoning = false;
    for block in said {
        match block {
            Said::Reasoning { opaque, .. } => {
                // Without its content, the server would look for an item that it did not store.
                let item = &opaque["item"];
                has_reasoning =
                    item["encrypted_content"].is_string() || !item["content"][0].is_null();
                if has_reasoning {
                    out.push(item);
                }
            }
            Said::Text { text, opaque } => {
                let id = opaque["id"].as_str().filter(|_| has_reasoning);
                // Only an item with its id has the form of output.
                let content = match id {
                    Some(_) => Body::Pieces(vec![Piece::OutputText { text, annotations: [] }]),
                    None => Body::Text((*text).into()),
                };
                let phase = opaque["phase"].as_str();
                let status = id.map(|_| "completed");
                out.push(&Item::Message { role: "assistant", id, phase, status, content });
            }
            Said::Call { id, name, arguments, opaque } => out.push(&Item::FunctionCall {
                id: opaque["id"].as_str().filter(|_| has_reasoning),
                call_id: id,
                namespace: dialect.is_plan.then_some(NAMESPACE),
                name,
                arguments: arguments.get(),
            }),
        }
    }
}

fn pieces<'a>(parts: &[Part<'a>]) -> Vec<Piece<'a>> {
    let piece = |part: &Part<'a>| match part {
        Part::Text(text) => Piece::InputText { text },
        Part::Image { media_type, base64 } => {
            Piece::InputImage { image_url: data_url(media_type, base64), detail: "auto" }
        }
    };
    parts.iter().map(piece).collect()
}
