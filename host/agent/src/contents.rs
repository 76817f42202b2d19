//! What fills the context window.

use std::collections::HashMap;

use tellin_events::{Block, Message, Source};
use tellin_session::{History, message_tokens, text_tokens, tool_tokens};

use crate::{Owner, Session};

/// A share of the next request.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextPart {
    /// `system`, `tools`, `messages` or `calls`.
    pub kind: &'static str,
    /// The section, the tool or the kind of message.
    pub name: String,
    pub tokens: u64,
}

#[derive(Default)]
struct Parts(Vec<ContextPart>);

impl Parts {
    fn add(&mut self, kind: &'static str, name: &str, tokens: u64) {
        match self.0.iter_mut().find(|part| part.kind == kind && part.name == name) {
            Some(part) => part.tokens += tokens,
            None if tokens > 0 => self.0.push(ContextPart { kind, name: name.into(), tokens }),
            None => {}
        }
    }

    fn total(&self) -> u64 {
        self.0.iter().map(|part| part.tokens).sum()
    }

    fn add_messages(&mut self, history: &History) {
        let mut tools = HashMap::new();
        for (message, seq) in history.messages().iter().zip(history.seqs()) {
            let mut tokens = message_tokens(message);
            let (kind, name) = match message {
                Message::User(_) if *seq == 0 => ("messages", "summary"),
                Message::User(message) => match message.source {
                    Source::User => ("messages", "prompts"),
                    Source::Shell => ("messages", "shell output"),
                    Source::Instructions(_) => ("messages", "instructions"),
                    _ => ("messages", "notes"),
                },
                Message::Tool(result) => ("calls", tools.get(&result.id).copied().unwrap_or("?")),
                Message::Assistant(reply) => {
                    for block in &reply.blocks {
                        let (kind, name, text) = match block {
                            Block::Reasoning { text, .. } => ("messages", "reasoning", text),
                            Block::ToolCall { id, name, arguments, .. } => {
                                tools.insert(id, name.as_str());
                                ("calls", name.as_str(), arguments)
                            }
                            _ => continue,
                        };
                        self.add(kind, name, text_tokens(text));
                        tokens = tokens.saturating_sub(text_tokens(text));
                    }
                    ("messages", "replies")
                }
            };
            self.add(kind, name, tokens);
        }
    }
}

impl Session {
    /// Estimates, scaled to the provider's latest count. Plugins' sections of the system prompt
    /// are not asked for, so they count only once a request has had them.
    pub async fn context_parts(&self) -> Vec<ContextPart> {
        let mut parts = Parts::default();
        parts.add("system", "tellin", text_tokens(&self.config().system_prompt));
        let hooks = self.0.host.registry.lock().hooks.clone();
        for (owner, hooks) in hooks {
            let name = match owner {
                Owner::Host("instructions") => "instructions",
                Owner::Host("mcp") => "MCP servers",
                Owner::Host(_) => "tellin",
                Owner::Files | Owner::Aliases => "skills",
                Owner::Bundled(_) | Owner::Fallback(_) | Owner::Plugin(_) | Owner::Mcp(_) => {
                    continue;
                }
            };
            let section = hooks.prompt_section(self).await.unwrap_or_default();
            parts.add("system", name, text_tokens(&section) + 1);
        }
        parts.0.retain(|part| part.tokens > 1);
        let history = self.history();
        let rest = text_tokens(&history.prefix().system).saturating_sub(parts.total());
        parts.add("system", "plugins", rest);
        for callable in self.tool_offer().in_request {
            let spec = callable.tool.spec();
            parts.add("tools", &spec.name, tool_tokens(spec));
        }
        parts.add_messages(&history);
        if history.estimate() > 0 {
            for part in &mut parts.0 {
                part.tokens = part.tokens.saturating_mul(history.tokens()) / history.estimate();
            }
        }
        parts.0
    }
}
