//! Writes a scripted reply as each protocol's server-sent events.

use serde_json::{Value, json};

use super::script::{Ending, Reply, Step};
use super::{Habit, Protocol, Recorded, ServerOptions, Vendor, strict};

const WINDOW_FULL: &str = "model_context_window_exceeded";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Reasoning,
    Text,
    Call,
}

struct Block {
    kind: Kind,
    /// Unique within the server's life.
    id: String,
    tool: String,
    text: String,
    /// A delta's event, cut where its text goes, so that long replies are cheap to write.
    around_delta: (String, String),
}

impl Block {
    fn write_delta(&self, text: &str, out: &mut Vec<u8>) {
        let (before, after) = &self.around_delta;
        out.extend_from_slice(before.as_bytes());
        serde_json::to_writer(&mut *out, text).expect("a Vec takes any bytes");
        out.extend_from_slice(after.as_bytes());
    }
}

pub(super) struct Renderer {
    pub out: Vec<u8>,
    protocol: Protocol,
    vendor: Vendor,
    number: usize,
    /// What signatures are bound to.
    binding: String,
    /// A call's arguments come whole, at its end.
    buffers_arguments: bool,
    has_own_key: bool,
    input_tokens: u64,
    output_bytes: usize,
    started: bool,
    open: Option<Block>,
    /// How many blocks and calls are closed.
    blocks: usize,
    calls: usize,
}

impl Renderer {
    pub(super) fn new(
        protocol: Protocol,
        options: &ServerOptions,
        request: &Recorded,
        number: usize,
    ) -> Self {
        let is_bound = options.strict && protocol == Protocol::Anthropic;
        let body = serde_json::from_slice(if is_bound { &request.body } else { b"" }).ok();
        Self {
            out: Vec::new(),
            protocol,
            vendor: options.vendor,
            number,
            binding: body.map(|body| strict::binding(&body, usize::MAX)).unwrap_or_default(),
            buffers_arguments: options.habits.contains(&Habit::BuffersArguments)
                && !request.holds(r#""eager_input_streaming":true"#),
            has_own_key: options.habits.contains(&Habit::OwnKey),
            input_tokens: request.body.len() as u64 / 4,
            output_bytes: 0,
            started: false,
            open: None,
            blocks: 0,
            calls: 0,
        }
    }

    pub(super) fn step(&mut self, step: &Step) {
        match step {
            Step::Reasoning(text) => self.delta(Kind::Reasoning, text),
            Step::Text(text) => self.delta(Kind::Text, text),
            Step::Call(tool) => self.begin(Kind::Call, tool),
            Step::Arguments(text) => self.delta(Kind::Call, text),
            Step::Raw(bytes) => self.out.extend(bytes),
            Step::KeepAlive => match self.protocol {
                Protocol::Chat => self.out.extend(b": keep-alive\n\n"),
                Protocol::Responses => self.event(json!({ "type": "keepalive" })),
                Protocol::Anthropic => self.event(json!({ "type": "ping" })),
            },
            Step::Hold | Step::Pause(_) => {}
        }
    }

    fn event(&mut self, data: Value) {
        self.out.extend(frame(&data).bytes());
    }

    fn start(&mut self) {
        if std::mem::replace(&mut self.started, true) {
            return;
        }
        self.event(match self.protocol {
            Protocol::Chat => chunk(json!({ "role": "assistant", "content": "" }), None),
            Protocol::Responses => {
                json!({ "type": "response.created", "response": self.response("in_progress") })
            }
            Protocol::Anthropic => json!({ "type": "message_start", "message": {
                "id": format!("msg_{}", self.number), "type": "message", "model": "mock",
                "role": "assistant", "content": [],
                "usage": { "input_tokens": self.input_tokens, "output_tokens": 1 },
            }}),
        });
    }

    fn delta(&mut self, kind: Kind, text: &str) {
        if self.open.as_ref().is_none_or(|block| block.kind != kind) {
            self.begin(kind, "");
        }
        let block = self.open.as_mut().expect("a block was just begun");
        block.text.push_str(text);
        self.output_bytes += text.len();
        if kind != Kind::Call || !self.buffers_arguments {
            block.write_delta(text, &mut self.out);
        }
        if self.vendor == Vendor::OpenRouter && kind == Kind::Reasoning {
            let detail = json!({ "type": "reasoning.text", "index": 0, "text": text });
            self.event(chunk(json!({ "reasoning_details": [detail] }), None));
        }
    }

    fn begin(&mut self, kind: Kind, tool: &str) {
        self.start();
        self.close();
        let (id, index) = (format!("{:04}x{:04}", self.number % 10_000, self.blocks), self.blocks);
        let hole = "\u{1}";
        let (opening, delta) = match self.protocol {
            Protocol::Chat => self.chat_block(kind, &id, tool, hole),
            Protocol::Anthropic => {
                let (block, delta) = match kind {
                    Kind::Reasoning => (
                        json!({ "type": "thinking", "thinking": "", "signature": "" }),
                        json!({ "type": "thinking_delta", "thinking": hole }),
                    ),
                    Kind::Text => (
                        json!({ "type": "text", "text": "" }),
                        json!({ "type": "text_delta", "text": hole }),
                    ),
                    Kind::Call => (
                        json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": {} }),
                        json!({ "type": "input_json_delta", "partial_json": hole }),
                    ),
                };
                (
                    Some(
                        json!({ "type": "content_block_start", "index": index, "content_block": block }),
                    ),
                    json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                )
            }
            Protocol::Responses => {
                let name = match kind {
                    Kind::Reasoning => "response.reasoning_summary_text.delta",
                    Kind::Text => "response.output_text.delta",
                    Kind::Call => "response.function_call_arguments.delta",
                };
                let item = item(kind, &id, tool, None);
                let delta = json!({ "type": name, "item_id": item["id"], "output_index": index, "delta": hole });
                (
                    Some(
                        json!({ "type": "response.output_item.added", "output_index": index, "item": item }),
                    ),
                    delta,
                )
            }
        };
        opening.into_iter().for_each(|event| self.event(event));
        let delta = frame(&delta);
        let (before, after) = delta.split_once(&json!(hole).to_string()).expect("a delta has text");
        let around_delta = (before.to_owned(), after.to_owned());
        self.open =
            Some(Block { kind, id, tool: tool.to_owned(), text: String::new(), around_delta });
    }

    /// The event that opens a block, if any, and that of its deltas.
    fn chat_block(&self, kind: Kind, id: &str, tool: &str, text: &str) -> (Option<Value>, Value) {
        let call = |mut call: Value| {
            if self.vendor != Vendor::Gemini {
                call["index"] = self.calls.into();
            }
            chunk(json!({ "tool_calls": [call] }), None)
        };
        let delta = match (kind, self.vendor) {
            (Kind::Call, vendor) => {
                // Mistral's ids are nine letters or digits. The others' are valid nowhere else.
                let id =
                    if vendor == Vendor::Mistral { id.to_owned() } else { format!("call.{id}") };
                let function = json!({ "name": tool, "arguments": "" });
                let mut opening = json!({ "id": id, "type": "function", "function": function });
                if vendor == Vendor::Gemini && self.calls == 0 {
                    opening["extra_content"] =
                        json!({ "google": { "thought_signature": strict::seal(&id) } });
                }
                return (Some(call(opening)), call(json!({ "function": { "arguments": text } })));
            }
            (Kind::Text, _) => json!({ "content": text }),
            (_, Vendor::Mistral) => {
                json!({ "content": [{ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }] })
            }
            (_, Vendor::OpenRouter | Vendor::Groq) => json!({ "reasoning": text }),
            _ => json!({ "content": null, "reasoning_content": text }),
        };
        (None, chunk(delta, None))
    }

    fn close(&mut self) {
        let Some(block) = self.open.take() else { return };
        if block.kind == Kind::Call && self.buffers_arguments {
            block.write_delta(&block.text, &mut self.out);
        }
        let Block { kind, id, tool, text, .. } = block;
        let (index, seal) = (self.blocks, strict::seal(&text));
        match self.protocol {
            Protocol::Chat if kind == Kind::Reasoning && self.vendor == Vendor::OpenRouter => {
                let detail = json!({ "type": "reasoning.text", "index": 0, "signature": seal });
                self.event(chunk(json!({ "reasoning_details": [detail] }), None));
            }
            Protocol::Chat if kind == Kind::Reasoning && self.vendor == Vendor::Mistral => {
                let part = json!({ "type": "thinking", "thinking": [], "signature": seal });
                self.event(chunk(json!({ "content": [part] }), None));
            }
            Protocol::Chat => {}
            Protocol::Anthropic => {
                if kind == Kind::Reasoning {
                    let delta = json!({ "type": "signature_delta", "signature": format!("{seal}.{}", self.binding) });
                    self.event(
                        json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                    );
                }
                self.event(json!({ "type": "content_block_stop", "index": index }));
            }
            Protocol::Responses => {
                let item = item(kind, &id, &tool, Some(&text));
                self.event(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
            }
        }
        self.blocks += 1;
        self.calls += usize::from(kind == Kind::Call);
    }

    pub(super) fn end(&mut self, reply: &Reply) {
        let way = match &reply.ending {
            Ending::Early | Ending::Drop => return,
            Ending::Error(code, message) => {
                let error = match code {
                    Some(code) => json!({ "code": code, "message": message }),
                    None => json!({ "type": "server_error", "message": message }),
                };
                return self.event(match self.protocol {
                    Protocol::Chat => json!({ "error": error }),
                    Protocol::Responses => {
                        json!({ "type": "response.failed", "response": { "error": error } })
                    }
                    Protocol::Anthropic => json!({ "type": "error", "error": error }),
                });
            }
            way => way,
        };
        self.start();
        self.close();
        let counted = [self.input_tokens, self.output_bytes.div_ceil(4) as u64, 0];
        let [input, output, cached] = reply.usage.unwrap_or(counted);
        let (chat, anthropic, incomplete) = match way {
            Ending::Length => ("length", "max_tokens", Some("max_output_tokens")),
            Ending::WindowFull => (WINDOW_FULL, WINDOW_FULL, Some("max_output_tokens")),
            Ending::Refusal(_) => ("content_filter", "refusal", Some("content_filter")),
            _ if self.calls > 0 && self.vendor != Vendor::Gemini => {
                ("tool_calls", "tool_use", None)
            }
            _ => ("stop", "end_turn", None),
        };
        match self.protocol {
            Protocol::Chat => {
                self.event(chunk(json!({}), Some(chat)));
                let mut usage = json!({
                    "prompt_tokens": input, "completion_tokens": output,
                    "prompt_tokens_details": { "cached_tokens": cached },
                });
                if self.has_own_key {
                    let dollars = (input + output) as f64 / 1e6;
                    usage["is_byok"] = true.into();
                    usage["cost"] = (dollars / 20.0).into();
                    usage["cost_details"] = json!({ "upstream_inference_cost": dollars });
                }
                self.event(json!({ "choices": [], "usage": usage }));
                self.out.extend(b"data: [DONE]\n\n");
            }
            Protocol::Anthropic => {
                let mut delta = json!({ "stop_reason": anthropic });
                if let Ending::Refusal(Some(why)) = way {
                    delta["stop_details"] = json!({ "type": "refusal", "explanation": why });
                }
                self.event(json!({ "type": "message_delta", "delta": delta, "usage": {
                    "input_tokens": input - cached, "output_tokens": output, "cache_read_input_tokens": cached,
                }}));
                self.event(json!({ "type": "message_stop" }));
            }
            Protocol::Responses => {
                let status = if incomplete.is_some() { "incomplete" } else { "completed" };
                let mut response = self.response(status);
                response["incomplete_details"] =
                    json!(incomplete.map(|reason| json!({ "reason": reason })));
                response["usage"] = json!({
                    "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
                    "input_tokens_details": { "cached_tokens": cached },
                });
                self.event(json!({ "type": format!("response.{status}"), "response": response }));
            }
        }
    }

    fn response(&self, status: &str) -> Value {
        json!({
            "id": format!("resp_{}", self.number), "object": "response", "created_at": 1,
            "model": "mock", "status": status, "output": [], "usage": null,
        })
    }
}

fn frame(data: &Value) -> String {
    match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    }
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({
        "id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "mock",
        "choices": [{ "index": 0, "delta": delta, "finish_reason": finish_reason }],
    })
}

/// A Responses item, as it is when added or, given its text, when done.
fn item(kind: Kind, id: &str, tool: &str, text: Option<&str>) -> Value {
    let parts = |name: &str| Vec::from_iter(text.map(|text| json!({ "type": name, "text": text })));
    match kind {
        Kind::Reasoning => json!({
            "type": "reasoning", "id": format!("rs_{id}"), "summary": parts("summary_text"),
            "encrypted_content": text.map_or("partial".to_owned(), strict::seal),
        }),
        Kind::Text => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "phase": "commentary", "content": parts("output_text"),
        }),
        Kind::Call => json!({
            "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"),
            "name": tool, "arguments": text.unwrap_or_default(),
        }),
    }
}
