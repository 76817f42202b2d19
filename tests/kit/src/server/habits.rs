//! What vendors, gateways and accounts do to a request that is valid by the protocol.

use serde_json::{Value, json};

use super::script::{Ending, Reply, Step};
use super::strict::{holds_within, list, tools};
use super::{Recorded, ServerOptions, Vendor};

#[derive(Clone, Debug, PartialEq)]
pub enum Habit {
    /// OpenAI's, for an organisation that is not verified: no summaries of reasoning.
    Unverified,
    /// OpenAI's: this image is refused only inside the stream, after these words.
    FailsOnImage { bytes: Vec<u8>, after: &'static str },
    /// OpenAI's, for a ChatGPT plan: no output limit, and tools only in a group.
    Plan,
    /// OpenRouter's: the credit, in tokens, must cover the output limit.
    Credit(u64),
    /// OpenRouter's: it lists these efforts, and takes no others.
    Efforts(&'static [&'static str]),
    /// OpenRouter's, with the user's own key: its cost is a fee of a twentieth. The vendor's own,
    /// at a dollar for a million tokens, is told apart.
    OwnKey,
    /// Groq's: a minute's tokens must cover the input and the output limit.
    Quota(u64),
    /// A Mistral template's, in a local server: prompts and answers must take turns.
    Alternates,
    /// Anthropic's: a call's arguments come whole, unless its tool asks otherwise.
    BuffersArguments,
    /// Claude's, behind a gateway: the input is cached only up to a mark in the history.
    CachesOnlyMarked,
    /// It does not know this field at the top of a request.
    LacksField(&'static str),
    /// It refuses a schema that has a property of this name, and may say whose.
    RefusesProperty { name: &'static str, names_tool: bool },
    /// An overflow in these words, with the figures for `MOST` and `SENT`.
    OverflowSays(&'static str),
    /// z.ai's: an overflow is a reply's finish reason.
    OverflowAsFinish,
}

pub(super) fn listed_model(options: &ServerOptions) -> Value {
    let mut model = json!({ "id": "mock", "context_length": options.window });
    for habit in &options.habits {
        if let Habit::Efforts(efforts) = habit {
            model["reasoning"] = json!({ "supported_efforts": efforts, "mandatory": true });
        }
    }
    model
}

pub(super) fn overflow(options: &ServerOptions, most: usize, sent: usize) -> Reply {
    let mut words = "This model's maximum context length is MOST tokens, not SENT";
    for habit in &options.habits {
        match habit {
            Habit::OverflowSays(own) => words = own,
            Habit::OverflowAsFinish => return Reply { ending: Ending::WindowFull, ..Reply::new() },
            _ => {}
        }
    }
    Reply::error(400, &words.replace("MOST", &most.to_string()).replace("SENT", &sent.to_string()))
}

/// The answer to a request that a habit does not let through.
pub(super) fn refusal(options: &ServerOptions, request: &Recorded) -> Option<Reply> {
    options.habits.iter().find_map(|habit| habit.refusal(request))
}

impl Habit {
    fn refusal(&self, request: &Recorded) -> Option<Reply> {
        let body = request.json();
        let asked = output_limit(&body).unwrap_or(65_536);
        Some(match self {
            Habit::Unverified if !body["reasoning"]["summary"].is_null() => error(
                400,
                "unsupported_value",
                Some("reasoning.summary"),
                "Your organization must be verified to generate reasoning summaries.",
            ),
            Habit::FailsOnImage { bytes, after }
                if request.images().iter().any(|image| image.bytes == *bytes) =>
            {
                Reply::new().text(*after).fail_with("invalid_image", "The input could not be read.")
            }
            Habit::Plan => {
                let is_loose = list(&body["tools"]).iter().any(|tool| tool["type"] != "namespace");
                let param = output_limit(&body).map(|_| "max_output_tokens");
                let param = param.or(is_loose.then_some("tools"))?;
                error(
                    400,
                    "subscription_sharing_unsupported_capability",
                    Some(param),
                    "Unsupported.",
                )
            }
            Habit::Credit(tokens) if asked > *tokens => Reply::error(
                402,
                &format!(
                    "This request requires more credits, or fewer max_tokens. You requested up to \
                     {asked} tokens, but can only afford {tokens}."
                ),
            ),
            Habit::Efforts(efforts) => {
                let effort = body["reasoning"]["effort"].as_str();
                let effort = effort.filter(|effort| !efforts.contains(effort))?;
                Reply::error(400, &format!("Unsupported effort: {effort}"))
            }
            Habit::Quota(most) => {
                let total = Some(request.body.len() as u64 / 4 + asked).filter(|all| all > most)?;
                let words = format!(
                    "Request too large for model `mock` on tokens per minute (TPM): Limit {most}, \
                     Requested {total}, please reduce your message size and try again."
                );
                error(413, "rate_limit_exceeded", None, &words)
            }
            Habit::Alternates if !takes_turns(list(&body["messages"])) => Reply::error(
                500,
                "Jinja Exception: After the optional system message, conversation roles must \
                 alternate user and assistant roles except for tool calls and results.",
            ),
            Habit::LacksField(name) if body.get(name).is_some() => {
                Reply::error(400, &format!("{name}: Extra inputs are not permitted"))
            }
            Habit::RefusesProperty { name, names_tool } => {
                let has_it = |schema: &Value| schema["properties"].get(name).is_some();
                let mut all = tools(&body).into_iter();
                let (tool, _) = all.find(|(_, schema)| holds_within(schema, &has_it))?;
                match names_tool {
                    true => Reply::error(400, &format!("Invalid schema for function '{tool}'.")),
                    false => Reply::error(400, "JSON schema conversion failed."),
                }
            }
            _ => return None,
        })
    }
}

/// A scripted reply as this server lets it out.
pub(super) fn shape(mut reply: Reply, options: &ServerOptions, request: &Recorded) -> Reply {
    if options.habits.contains(&Habit::CachesOnlyMarked) {
        let input = request.body.len() as u64 / 4;
        let is_marked = request
            .messages()
            .last()
            .is_some_and(|last| holds_within(last, &|part| part.get("cache_control").is_some()));
        reply = reply.usage(input, 1, if is_marked { input } else { 0 });
    }
    let own_limit = match options.vendor {
        Vendor::Groq => 2048,
        Vendor::Mistral => 4096,
        Vendor::DeepSeek => 8192,
        _ => return reply,
    };
    let body = request.json();
    let mut room = 4 * output_limit(&body).unwrap_or(own_limit) as usize;
    let offered = tools(&body);
    for at in 0..reply.steps.len() {
        match &mut reply.steps[at] {
            Step::Call(tool)
                if options.vendor == Vendor::Groq
                    && !offered.iter().any(|(name, _)| name == tool) =>
            {
                let words =
                    format!("Tool call validation failed: '{tool}' was not in request.tools");
                reply.steps.truncate(at);
                return reply.fail_with("tool_use_failed", &words);
            }
            Step::Reasoning(text) | Step::Text(text) | Step::Arguments(text) => {
                if text.len() > room {
                    text.truncate(text.floor_char_boundary(room));
                    reply.steps.truncate(at + 1);
                    return reply.cut_by_length();
                }
                room -= text.len();
            }
            _ => {}
        }
    }
    reply
}

fn output_limit(body: &Value) -> Option<u64> {
    let names = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    names.into_iter().find_map(|name| body[name].as_u64())
}

/// Calls and their results do not count as turns.
fn takes_turns(messages: &[Value]) -> bool {
    let is_answer =
        |message: &Value| message["role"] == "assistant" && message["tool_calls"].is_null();
    let turns = messages.iter().filter(|message| message["role"] == "user" || is_answer(message));
    turns.enumerate().all(|(at, message)| is_answer(message) == (at % 2 == 1))
}

fn error(status: u16, code: &str, param: Option<&str>, message: &str) -> Reply {
    let error = json!({ "message": message, "param": param, "code": code });
    Reply::status(status, &json!({ "error": error }).to_string())
}
