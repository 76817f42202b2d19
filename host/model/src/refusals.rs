//! What a server has refused and a request can do without. It is left out from then on, since
//! otherwise one stale signature or unknown field would block a conversation for good. `images`
//! does the same for those.

use serde_json::Value;
use tellin_events::{Block, Message};

use crate::Request;
use crate::failure::Failure;

/// Each optional field's parent and name.
const OPTIONAL_FIELDS: [(&str, &str); 5] = [
    ("", "stream_options"),
    ("", "prompt_cache_key"),
    ("", "cache_control"),
    ("/reasoning", "summary"),
    ("/thinking", "display"),
];

const SIGNATURE_WORDS: [&str; 4] =
    ["signature", "different conversation", "encrypted", "cannot be modified"];

#[derive(Default)]
pub(crate) struct Refusals {
    fields: Vec<(&'static str, &'static str)>,
    /// How many leading messages go without their reasoning and signatures.
    unsigned: usize,
    /// The history whose messages `unsigned` counts: its cache key, and how much was rewritten.
    history: (String, usize),
}

impl Refusals {
    pub(crate) fn strip(&self, fields: &mut Value) {
        for (parent, name) in &self.fields {
            if let Some(Value::Object(parent)) = fields.pointer_mut(parent) {
                parent.shift_remove(*name);
            }
        }
    }

    pub(crate) fn unsigned(&self, request: &Request) -> usize {
        let is_same = (&*self.history.0, self.history.1) == (request.cache_key, request.rewritten);
        if is_same { self.unsigned } else { 0 }
    }

    /// Leaves out the signatures in all of this request's messages.
    pub(crate) fn unsign(&mut self, request: &Request) {
        self.unsigned = request.messages.len();
        self.history = (request.cache_key.to_owned(), request.rewritten);
    }

    /// Whether the failure names something that the request had, and that the next one will lack.
    pub(crate) fn learn(&mut self, failure: &Failure, request: &Request, fields: &Value) -> bool {
        if !failure.may_be_refusal() {
            return false;
        }
        let words = failure.words.to_lowercase();
        let is_named = |(parent, name): &(&str, &str)| {
            words.contains(name) && fields.pointer(&format!("{parent}/{name}")).is_some()
        };
        if let Some(field) = OPTIONAL_FIELDS.into_iter().find(is_named) {
            self.fields.push(field);
            return true;
        }
        let is_blamed = SIGNATURE_WORDS.iter().any(|phrase| words.contains(phrase))
            && request.messages.iter().skip(self.unsigned(request)).any(has_signature);
        if is_blamed {
            self.unsign(request);
        }
        is_blamed
    }
}

fn has_signature(message: &Message) -> bool {
    let Message::Assistant(reply) = message else { return false };
    reply.blocks.iter().any(|block| {
        matches!(
            block,
            Block::Reasoning { opaque: Some(_), .. } | Block::ToolCall { opaque: Some(_), .. }
        )
    })
}
