//! Anthropic Messages: the request.
//!
//! A reasoning block's opaque data is `{"signature": …}`, or `{"redacted": …}`.

mod decode;

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::Request;
use crate::catalogue::{BUDGETS, Efforts};
use crate::dialect::Dialect;
use crate::history::{Entry, Outcome, Part, Said};
use crate::protocol::{Decoder, Items, Offered, Protocol, Target, set_tools, text};

/// The API demands a limit. This one is for a model of which nothing is known.
const DEFAULT_OUTPUT: u64 = 8192;
const SMALLEST_BUDGET: u64 = 1024;

pub(crate) struct Anthropic;

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Image<'a>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Image<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl Protocol for Anthropic {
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
        let limit = target.fit(target.facts.max_output.or(Some(DEFAULT_OUTPUT)), ceiling, request);
        let limit = limit.unwrap_or(DEFAULT_OUTPUT);
        let cached = target.cache.mark();
        // The mark at the top follows the end of the history. The one on the system prompt lets
        // that and the tools outlive a compaction and serve other conversations.
        let mut fields = json!({
            "model": target.id, "max_tokens": limit, "stream": true, "cache_control": cached,
        });
        let system = &request.prefix.system;
        if !system.trim().is_empty() {
            fields["system"] = json!([{ "type": "text", "text": system, "cache_control": cached }]);
        }
        match (&target.facts.efforts, request.effort) {
            (_, effort) if !target.facts.reasons(effort) => {}
            (Some(Efforts::Levels(_)) | None, Some("none")) => {
                fields["thinking"] = json!({ "type": "disabled" })
            }
            (Some(Efforts::Levels(_)) | None, effort) => {
                fields["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
                if let Some(effort) = effort {
                    fields["output_config"] = json!({ "effort": effort });
                }
            }
            (Some(Efforts::Budget), Some(effort)) => {
                let wanted = BUDGETS.iter().find(|(name, _)| *name == effort);
                let budget =
                    wanted.map_or(0, |(_, tokens)| *tokens).min(limit / 2).max(SMALLEST_BUDGET);
                if budget < limit {
                    fields["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
                }
            }
            _ => {}
        }
        set_tools(&mut fields, tools, "input_schema", |mut tool| {
            // Otherwise each argument comes whole, and a long one is minutes of silence.
            if target.is_claude {
                tool["eager_input_streaming"] = true.into();
            }
            tool
        });
        fields
    }

    fn write_entry(&self, _: &Dialect, entry: &Entry, out: &mut Items) {
        match entry {
            Entry::User { parts, .. } => {
                out.push(&Message { role: "user", content: parts.iter().map(part).collect() });
            }
            Entry::Assistant { said, results, .. } => {
                let content = said.iter().filter_map(reply_block).collect();
                out.push(&Message { role: "assistant", content });
                if !results.is_empty() {
                    let content = results.iter().map(result).chain(images_of_errors(results));
                    out.push(&Message { role: "user", content: content.collect() });
                }
            }
        }
    }

    fn mark_for_cache(&self, out: &mut Items, mark: &Value) {
        // The end of a block, of its message's content and of that message.
        out.add_cache_control("}]},", mark);
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Events>::default()
    }
}

fn part<'a>(part: &'a Part) -> Block<'a> {
    match part {
        Part::Text(text) => Block::Text { text },
        Part::Image { media_type, base64 } => {
            Block::Image { source: Image { media_type, data: base64 } }
        }
    }
}

fn reply_block<'a>(said: &'a Said) -> Option<Block<'a>> {
    match said {
        Said::Text { text, .. } => Some(Block::Text { text }),
        Said::Call { id, name, arguments, .. } => {
            Some(Block::ToolUse { id, name, input: arguments })
        }
        Said::Reasoning { text: thinking, opaque } => {
            match (text(&opaque["signature"]), text(&opaque["redacted"])) {
                ("", "") => None,
                ("", data) => Some(Block::RedactedThinking { data }),
                (signature, _) => Some(Block::Thinking { thinking, signature }),
            }
        }
    }
}

/// An error's content may only be text.
fn result<'a>(outcome: &'a Outcome) -> Block<'a> {
    let parts = outcome.parts.iter().filter(|part| !(outcome.is_error && part.is_image()));
    let content = parts.map(part).collect();
    Block::ToolResult { tool_use_id: &outcome.id, content, is_error: outcome.is_error }
}

/// These follow the results, since they may not be in them.
fn images_of_errors<'a>(results: &'a [Outcome]) -> impl Iterator<Item = Block<'a>> {
    let parts = results.iter().filter(|result| result.is_error).flat_map(|result| &result.parts);
    parts.filter(|part| part.is_image()).map(part)
}
