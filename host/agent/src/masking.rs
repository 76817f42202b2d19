//! Where secrets are taken out of what a session shows, logs and sends. What the user typed, the
//! instructions and the model's own words stay as they are.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tellin_events::{Body, Card, Content, Question, Source, ToolCall, ToolResult, UserMessage};

use crate::{Registrar, Session};

/// Knows which text is secret. It runs before any hook, and must not use the session.
pub trait Masker: Send + Sync {
    /// Programs may have changed what is secret, as in this call.
    fn catch_up(&self, call: Option<&ToolCall>);

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str>;

    /// For text that comes in pieces. It gives what can be shown of them so far.
    fn stream(&self) -> MaskPieces;
}

pub type MaskPieces = Box<dyn FnMut(&str) -> String + Send>;

/// By the id of the call whose output it is.
#[derive(Default)]
struct Streams(Mutex<HashMap<String, MaskPieces>>);

impl Registrar {
    /// Sets the host's one masker, for good.
    pub fn set_masker(&self, masker: Arc<dyn Masker>) {
        if let Some(host) = self.host.upgrade() {
            host.masker.get_or_init(|| masker);
        }
    }
}

impl Session {
    fn masker(&self) -> Option<&dyn Masker> {
        self.0.host.masker.get().map(Arc::as_ref)
    }

    /// For data that joins the user's own words.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.masker().map_or(text.into(), |masker| {
            masker.catch_up(None);
            masker.mask(text)
        })
    }

    pub(crate) fn mask_output(&self, id: &str, text: String) -> String {
        let Some(masker) = self.masker() else { return text };
        masker.catch_up(None);
        let streams = self.local::<Streams>();
        streams.0.lock().entry(id.into()).or_insert_with(|| masker.stream())(&text)
    }

    pub(crate) fn mask_result(&self, call: &ToolCall, mut result: ToolResult) -> ToolResult {
        let Some(masker) = self.masker() else { return result };
        self.local::<Streams>().0.lock().remove(&call.id);
        masker.catch_up(Some(call));
        mask_content(masker, &mut result.content);
        if let Some(status) = &mut result.status {
            mask_text(masker, status);
        }
        if let Some(card) = &mut result.card {
            mask_card(masker, card);
        }
        result
    }

    pub(crate) fn mask_message(&self, message: &mut UserMessage) {
        let Some(masker) = self.masker() else { return };
        let untyped = match message.source {
            Source::Instructions(_) => return,
            // What follows the user's own words is attached to them.
            Source::User => message.content.get_mut(1..).unwrap_or_default(),
            _ => &mut message.content[..],
        };
        if untyped.iter().any(|part| matches!(part, Content::Text(_))) {
            masker.catch_up(None);
            mask_content(masker, untyped);
        }
        if let (Source::Host | Source::Plugin(_), Some(display)) =
            (&message.source, &mut message.display)
        {
            mask_text(masker, display);
        }
    }

    /// Masks what commands and plugins show. An approval is left whole, since a mask could hide
    /// what is being approved.
    pub(crate) fn mask_event(&self, body: &mut Body) {
        let Some(masker) = self.masker() else { return };
        let mask_shown = |card: &mut Card| {
            if matches!(card, Card::Diff { .. }) {
                masker.catch_up(None);
            }
            mask_card(masker, card);
        };
        match body {
            Body::UiNotice(notice) => mask_text(masker, &mut Arc::make_mut(notice).text),
            Body::UiNotify(notice) => mask_text(masker, &mut Arc::make_mut(notice).text),
            Body::UiCard(shown) => mask_shown(&mut Arc::make_mut(shown).card),
            Body::CommandDone(done) => {
                let done = Arc::make_mut(done);
                if let Some(card) = &mut done.output {
                    mask_shown(card);
                }
                if let Some(error) = &mut done.error {
                    mask_text(masker, error);
                }
            }
            Body::AskOpen(ask) => {
                if let Question::Confirm { detail, .. } = &mut Arc::make_mut(ask).question {
                    for card in detail.iter_mut().filter(|card| matches!(card, Card::Diff { .. })) {
                        mask_shown(card);
                    }
                }
            }
            _ => {}
        }
    }
}

fn mask_text(masker: &dyn Masker, text: &mut String) {
    if let Cow::Owned(masked) = masker.mask(text) {
        *text = masked;
    }
}

fn mask_content(masker: &dyn Masker, content: &mut [Content]) {
    for part in content {
        if let Content::Text(text) = part {
            mask_text(masker, text);
        }
    }
}

fn mask_card(masker: &dyn Masker, card: &mut Card) {
    match card {
        Card::Text(text)
        | Card::Markdown(text)
        | Card::Code { text, .. }
        | Card::Diff { unified: text, .. } => {
            mask_text(masker, text);
        }
        Card::Table { header, rows } => {
            for cell in header.iter_mut().chain(rows.iter_mut().flatten()) {
                mask_text(masker, cell);
            }
        }
        Card::Other(value) => mask_json(masker, value),
    }
}

fn mask_json(masker: &dyn Masker, value: &mut Value) {
    let inner: Vec<_> = match value {
        Value::String(text) => return mask_text(masker, text),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return,
    };
    for value in inner {
        mask_json(masker, value);
    }
}
