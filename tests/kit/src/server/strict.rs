//! The rules by which the real APIs answer a request with 400.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{Protocol, Recorded, ServerOptions, Vendor, images};

type Verdict = Result<(), String>;

macro_rules! demand {
    ($condition:expr, $($problem:tt)+) => {
        let is_met: bool = $condition;
        if !is_met {
            return Err(format!($($problem)+));
        }
    };
}

/// Stands in for a signature over `text`.
pub(super) fn seal(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("sealed{:x}", hasher.finish())
}

/// What Anthropic binds a signature to: the system prompt, the tools and the earlier messages,
/// wherever their cache marks are.
pub(super) fn binding(body: &Value, messages: usize) -> String {
    let earlier = list(&body["messages"]).iter().take(messages);
    seal(
        &[&body["system"], &body["tools"]]
            .into_iter()
            .chain(earlier)
            .map(|part| without_marks(part.clone()).to_string())
            .collect::<String>(),
    )
}

fn without_marks(mut value: Value) -> Value {
    let inner: Vec<&mut Value> = match &mut value {
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().collect()
        }
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    for part in inner {
        *part = without_marks(part.take());
    }
    value
}

/// A request's tools in any protocol, each with its schema.
pub(super) fn tools(body: &Value) -> Vec<(&str, &Value)> {
    let listed = list(&body["tools"]).iter().flat_map(|tool| match &tool["tools"] {
        Value::Array(group) => group.as_slice(),
        _ => std::slice::from_ref(tool),
    });
    let described = listed.map(|tool| tool.get("function").unwrap_or(tool));
    described
        .map(|tool| (text(&tool["name"]), tool.get("input_schema").unwrap_or(&tool["parameters"])))
        .collect()
}

/// Whether this holds for the value or any within it.
pub(super) fn holds_within(value: &Value, holds: &impl Fn(&Value) -> bool) -> bool {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    holds(value) || fields.chain(list(value)).any(|inner| holds_within(inner, holds))
}

fn check_schema(protocol: Protocol, place: usize, name: &str, schema: &Value) -> Verdict {
    let is_plain = ["anyOf", "oneOf", "allOf"].iter().all(|word| schema.get(word).is_none());
    demand!(schema["type"] == "object" && is_plain, "the schema of {name} is not a plain object");
    let has_odd_name = |schema: &Value| {
        let mut names = schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
        names.any(|name| !is_identifier(&name.replace('.', "_")))
    };
    if protocol == Protocol::Anthropic {
        demand!(
            !holds_within(schema, &|schema| schema["items"].is_array()),
            "tools.{place}.custom.input_schema: JSON schema is invalid. It must match draft 2020-12"
        );
        demand!(
            !holds_within(schema, &has_odd_name),
            "tools.{place}.custom.input_schema.properties: Property keys should match the pattern"
        );
    } else {
        demand!(
            !holds_within(schema, &|schema| schema["type"] == "array"
                && !schema["items"].is_object()),
            "Invalid schema for function '{name}': array schema missing items"
        );
    }
    Ok(())
}

pub(super) fn check(protocol: Protocol, options: &ServerOptions, request: &Recorded) -> Verdict {
    let body: Value = serde_json::from_slice(&request.body).map_err(|error| error.to_string())?;
    demand!(!text(&body["model"]).is_empty(), "model is required");
    demand!(body["stream"] == true, "this server only streams");
    demand!(body.get("tools").is_none() || !list(&body["tools"]).is_empty(), "tools is empty");
    let mut names = HashSet::new();
    for (place, (name, schema)) in tools(&body).into_iter().enumerate() {
        demand!(
            is_identifier(name) && names.insert(name),
            "the tool name {name:?} is invalid or repeated"
        );
        check_schema(protocol, place, name, schema)?;
    }
    demand!(
        options.vendor != Vendor::Groq || names.len() <= 128,
        "'tools' : maximum number of items is 128"
    );
    let has_image =
        [r#""image_url":"#, r#""type":"image""#].iter().any(|mark| request.text().contains(mark));
    demand!(options.images || !has_image, "this model does not support image input");
    if has_image {
        images::check(protocol, options.vendor, request)?;
    }
    match protocol {
        Protocol::Chat => chat(&body, options.vendor),
        Protocol::Responses => responses(&body),
        Protocol::Anthropic => {
            demand!(
                request.headers.contains_key("anthropic-version"),
                "anthropic-version is required"
            );
            anthropic(&body)
        }
    }
}

/// The calls that still await their result.
#[derive(Default)]
struct Pending<'a>(Vec<&'a str>);

impl<'a> Pending<'a> {
    fn call(&mut self, id: &'a str, name: &Value, arguments: Option<Value>) -> Verdict {
        demand!(!id.is_empty() && !self.0.contains(&id), "the call id {id:?} is empty or repeated");
        demand!(is_identifier(text(name)), "the call's name {name} is invalid");
        demand!(
            arguments.is_some_and(|input| input.is_object()),
            "the arguments of {id} are not an object"
        );
        self.0.push(id);
        Ok(())
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        demand!(self.0.contains(&text(id)), "the result {id} answers no call");
        self.0.retain(|call| *call != text(id));
        Ok(())
    }

    fn settled(&self) -> Verdict {
        demand!(self.0.is_empty(), "the calls {:?} have no result", self.0);
        Ok(())
    }
}

fn chat(body: &Value, vendor: Vendor) -> Verdict {
    let is_mistral = vendor == Vendor::Mistral;
    demand!(
        !is_mistral || body.get("stream_options").is_none(),
        "stream_options: extra inputs are not permitted"
    );
    let (mut pending, mut previous) = (Pending::default(), "");
    for message in list(&body["messages"]) {
        let role = text(&message["role"]);
        if role != "tool" {
            pending.settled()?;
        }
        match role {
            "system" => {
                demand!(previous.is_empty(), "the system message must come first");
            }
            "user" => {
                demand!(!is_blank(&message["content"]), "a user message is empty");
                demand!(!is_mistral || previous != "tool", "unexpected role user after role tool");
            }
            "tool" => {
                demand!(!text(&message["content"]).is_empty(), "a tool's content must be text");
                pending.answer(&message["tool_call_id"])?;
            }
            "assistant" => chat_reply(message, vendor, body.get("tools").is_some(), &mut pending)?,
            _ => return Err(format!("there is no role {role:?}")),
        }
        previous = role;
    }
    demand!(matches!(previous, "user" | "tool"), "the last message must be the user's or a tool's");
    pending.settled()
}

fn chat_reply<'a>(
    message: &'a Value,
    vendor: Vendor,
    has_tools: bool,
    pending: &mut Pending<'a>,
) -> Verdict {
    let calls = list(&message["tool_calls"]);
    demand!(!is_blank(&message["content"]) || !calls.is_empty(), "an assistant message is empty");
    let own_field = match vendor {
        Vendor::Plain | Vendor::DeepSeek | Vendor::Gemini => "reasoning_content",
        Vendor::OpenRouter => "reasoning_details",
        Vendor::Groq => "reasoning",
        Vendor::Mistral => "content",
    };
    for field in ["reasoning_content", "reasoning", "reasoning_details"] {
        demand!(field == own_field || message.get(field).is_none(), "{field} is unsupported");
    }
    let lacks_reasoning = has_tools && !message["reasoning_content"].is_string();
    demand!(
        vendor != Vendor::DeepSeek || !lacks_reasoning,
        "reasoning_content must be passed back"
    );
    for detail in list(&message["reasoning_details"]) {
        demand!(
            detail["signature"] == seal(text(&detail["text"])),
            "invalid signature in a detail"
        );
    }
    for part in list(&message["content"]).iter().filter(|part| part["type"] == "thinking") {
        demand!(
            part["signature"] == seal(text(&part["thinking"][0]["text"])),
            "a thinking chunk lacks its signature"
        );
    }
    for (position, call) in calls.iter().enumerate() {
        let (id, function) = (text(&call["id"]), &call["function"]);
        demand!(
            call["type"] == "function" && id.len() <= 40,
            "the call {id} has a bad type or a long id"
        );
        let is_nine = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        demand!(
            vendor != Vendor::Mistral || is_nine,
            "the call id {id} is not nine letters or digits"
        );
        let signature = text(&call["extra_content"]["google"]["thought_signature"]);
        let is_signed = signature == seal(id) || signature == "skip_thought_signature_validator";
        let needs_signature = vendor == Vendor::Gemini && position == 0;
        demand!(
            if needs_signature { is_signed } else { signature.is_empty() },
            "{id} has a wrong thought_signature"
        );
        pending.call(id, &function["name"], text(&function["arguments"]).parse().ok())?;
    }
    Ok(())
}

fn anthropic(body: &Value) -> Verdict {
    let limit = body["max_tokens"].as_u64().ok_or("max_tokens is required")?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    demand!(
        budget.is_none_or(|budget| (1024..limit).contains(&budget)),
        "budget_tokens is out of range"
    );
    let messages = list(&body["messages"]);
    for end in [messages.first(), messages.last()] {
        demand!(
            end.is_some_and(|end| end["role"] == "user"),
            "the first and last messages must be the user's"
        );
    }
    let (mut pending, mut ids) = (Pending::default(), HashSet::new());
    for (position, message) in messages.iter().enumerate() {
        let blocks = list(&message["content"]);
        demand!(!blocks.is_empty(), "messages.{position} is empty");
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
        for result in &blocks[..results] {
            pending.answer(&result["tool_use_id"])?;
            for part in list(&result["content"]) {
                let is_image = part["type"] == "image" && result["is_error"] != true;
                demand!(
                    is_image || !is_blank(&part["text"]),
                    "a result has a blank or forbidden part"
                );
            }
        }
        pending.settled()?;
        for block in &blocks[results..] {
            match (text(&message["role"]), text(&block["type"])) {
                (_, "text") => {
                    demand!(!is_blank(&block["text"]), "text blocks must not be blank");
                }
                ("user", "image") => {
                    demand!(block["source"]["type"] == "base64", "an image's source is not base64");
                }
                ("assistant", "redacted_thinking") => {}
                ("assistant", "thinking") => {
                    let (own, bound) =
                        text(&block["signature"]).split_once('.').unwrap_or_default();
                    demand!(
                        own == seal(text(&block["thinking"])),
                        "Invalid `signature` in `thinking` block"
                    );
                    demand!(
                        bound == binding(body, position),
                        "a block is bound to a different conversation"
                    );
                }
                ("assistant", "tool_use") => {
                    let id = text(&block["id"]);
                    demand!(
                        is_identifier(id) && ids.insert(id),
                        "the tool_use id {id:?} is invalid or repeated"
                    );
                    pending.call(id, &block["name"], Some(block["input"].clone()))?;
                }
                (role, kind) => {
                    return Err(format!("a {kind} block cannot be here in a {role} message"));
                }
            }
        }
        demand!(
            blocks[blocks.len() - 1]["type"] != "thinking",
            "a message must not end in thinking"
        );
    }
    pending.settled()
}

fn responses(body: &Value) -> Verdict {
    demand!(body["store"] == false, "this server stores nothing");
    let items = list(&body["input"]);
    demand!(!items.is_empty(), "input is empty");
    let is_output = |item: &Value| item["type"] == "function_call" || item["role"] == "assistant";
    let (mut pending, mut has_reasoning) = (Pending::default(), false);
    for (position, item) in items.iter().enumerate() {
        let id = &item["id"];
        demand!(
            !is_output(item) || id.is_null() || has_reasoning,
            "{id} came without its reasoning item"
        );
        has_reasoning &= is_output(item);
        match text(&item["type"]) {
            "reasoning" => {
                let sealed = seal(text(&item["summary"][0]["text"]));
                demand!(
                    item["encrypted_content"] == sealed,
                    "the encrypted content of {id} could not be verified"
                );
                let leads_on = items
                    .get(position + 1)
                    .is_some_and(|next| is_output(next) && next["id"].is_string());
                demand!(leads_on, "{id} came without its following item");
                has_reasoning = true;
            }
            "function_call" => {
                let id = text(&item["call_id"]);
                demand!(id.len() <= 64, "the call id {id} is too long");
                pending.call(id, &item["name"], text(&item["arguments"]).parse().ok())?;
            }
            "function_call_output" => pending.answer(&item["call_id"])?,
            "message" if is_output(item) && id.is_null() => {
                demand!(
                    !text(&item["content"]).is_empty(),
                    "input.{position} has no id, so it must be text"
                );
            }
            "message" => {
                let prefix = if is_output(item) { "output_" } else { "input_" };
                let parts = list(&item["content"]);
                let fits = !parts.is_empty()
                    && parts.iter().all(|part| text(&part["type"]).starts_with(prefix));
                demand!(fits, "input.{position} has no content, or content of the wrong kind");
                if !is_output(item) {
                    pending.settled()?;
                }
            }
            kind => return Err(format!("there is no item type {kind:?}")),
        }
    }
    pending.settled()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_blank(content: &Value) -> bool {
    list(content).is_empty() && text(content).trim().is_empty()
}

fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}
