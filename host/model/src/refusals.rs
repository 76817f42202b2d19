//! What a server has refused and a request can do without. It is left out from then on, since
//! otherwise one image, stale signature or unknown field would block a conversation for good.

use serde_json::Value;
use tellin_events::{Block, Content, Message};

use crate::Request;
use crate::failure::{Failure, Kind};
use crate::history::Omissions;

/// Each optional field's parent and name.
const OPTIONAL_FIELDS: [(&str, &str); 5] = [
    ("", "stream_options"),
    ("", "prompt_cache_key"),
    ("", "cache_control"),
    ("/reasoning", "summary"),
    ("/thinking", "display"),
];

const IMAGE_WORDS: [&str; 4] = ["image", " vision", "multimodal", "multi-modal"];
const SIGNATURE_WORDS: [&str; 4] =
    ["signature", "different conversation", "encrypted", "cannot be modified"];

#[derive(Default)]
pub(crate) struct Refusals {
    fields: Vec<(&'static str, &'static str)>,
    omissions: Omissions,
    /// The history whose messages `omissions` counts: its cache key, and how much was rewritten.
    history: (String, usize),
}

impl Refusals {
    pub fn strip(&self, fields: &mut Value) {
        for (parent, name) in &self.fields {
            if let Some(Value::Object(parent)) = fields.pointer_mut(parent) {
                parent.shift_remove(*name);
            }
        }
    }

    pub fn omissions(&self, request: &Request) -> Omissions {
        let is_same = (&*self.history.0, self.history.1) == (request.cache_key, request.rewritten);
        if is_same { self.omissions } else { Omissions::default() }
    }

    /// Whether the failure names something that the request had, and that the next one will lack.
    pub fn learn(&mut self, failure: &Failure, request: &Request, fields: &Value) -> bool {
        // llama.cpp refuses images with a 500, and OpenRouter with a 404.
        if !matches!(failure.status, Some(400 | 404 | 415 | 422 | 500))
            || failure.kind == Kind::Overflow
        {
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
        let blames = |phrases: [&str; 4], from: usize, has: fn(&Message) -> bool| {
            phrases.iter().any(|phrase| words.contains(phrase))
                && request.messages.iter().skip(from).any(has)
        };
        let mut omissions = self.omissions(request);
        if blames(IMAGE_WORDS, omissions.images, has_image) {
            omissions.images = request.messages.len();
        } else if blames(SIGNATURE_WORDS, omissions.signatures, has_signature) {
            omissions.signatures = request.messages.len();
        } else {
            return false;
        }
        (self.omissions, self.history) =
            (omissions, (request.cache_key.to_owned(), request.rewritten));
        true
    }
}

fn has_image(message: &Message) -> bool {
    let content = match message {
        Message::User(message) => &message.content,
        Message::Tool(result) => &result.content,
        Message::Assistant(_) => return false,
    };
    content.iter().any(|part| matches!(part, Content::Image { .. }))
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
