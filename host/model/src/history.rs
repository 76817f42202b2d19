//! Makes the provider-neutral history valid for one model, and keeps its encoding from one
//! request to the next.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, value::RawValue};
use tellin_events::{AssistantMessage, Block, Content, Message};

use crate::Request;
use crate::images::{Placed, Shown};
use crate::protocol::{Items, Protocol, Target};

/// A prompt, or a reply with the results of its calls.
pub(crate) enum Entry<'a> {
    User {
        parts: Vec<Part<'a>>,
        /// The server demands an answer in words between it and what comes before.
        needs_answer_first: bool,
    },
    Assistant {
        said: Vec<Said<'a>>,
        results: Vec<Outcome<'a>>,
        /// Likewise between the results and a message that holds their images.
        needs_answer_last: bool,
    },
}

/// What the history ends in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Ending {
    #[default]
    Answer,
    Prompt,
    Results,
}

impl Entry<'_> {
    fn ending(&self) -> Ending {
        match self {
            Entry::User { .. } => Ending::Prompt,
            Entry::Assistant { results, .. } if results.is_empty() => Ending::Answer,
            Entry::Assistant { .. } => Ending::Results,
        }
    }
}

/// Text is never blank.
#[derive(Clone)]
pub(crate) enum Part<'a> {
    Text(&'a str),
    Image { media_type: &'a str, base64: &'a str },
}

/// A block of a reply. Reasoning and opaque data are here only for the model that made them.
pub(crate) enum Said<'a> {
    Reasoning { text: &'a str, opaque: &'a Value },
    Text { text: &'a str, opaque: &'a Value },
    Call { id: Cow<'a, str>, name: Cow<'a, str>, arguments: &'a RawValue, opaque: &'a Value },
}

/// A call's result. It has at least one part of text.
pub(crate) struct Outcome<'a> {
    pub id: Cow<'a, str>,
    pub parts: Vec<Part<'a>>,
    pub is_error: bool,
}

impl Part<'_> {
    pub(crate) fn is_image(&self) -> bool {
        matches!(self, Part::Image { .. })
    }

    /// The text parts, joined by blank lines.
    pub(crate) fn text_of<'a>(parts: &[Part<'a>]) -> Cow<'a, str> {
        let texts = parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(*text),
            Part::Image { .. } => None,
        });
        join(texts, "\n\n")
    }
}

pub(crate) fn data_url(media_type: &str, base64: &str) -> String {
    format!("data:{media_type};base64,{base64}")
}

/// Copies only where there are several texts.
pub(crate) fn join<'a>(texts: impl Iterator<Item = &'a str>, separator: &str) -> Cow<'a, str> {
    let joined = texts.map(Cow::Borrowed).reduce(|mut all, next| {
        all.to_mut().extend([separator, &next]);
        all
    });
    joined.unwrap_or_default()
}

/// A call id that every API takes: Mistral wants exactly nine letters or digits.
pub(crate) fn portable_id(mut seed: u64) -> String {
    const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let digit = |_| {
        let digit = DIGITS[(seed % 62) as usize];
        seed /= 62;
        char::from(digit)
    };
    (0..9).map(digit).collect()
}

/// Everything besides the messages that their encoding depends on.
#[derive(Clone, Default, PartialEq)]
struct Conditions {
    model: String,
    dialect: &'static str,
    /// How many leading messages go without their reasoning and signatures.
    unsigned: usize,
    /// A prompt may not directly follow a result, or another prompt.
    answers_results: bool,
    answers_prompts: bool,
}

/// More than a mark for the cache replaces of the last entry.
const ENDING_BYTES: usize = 16;

/// What surrounds the history in a request's body.
pub(crate) struct Frame<'a> {
    /// All that comes before the first entry.
    pub head: &'a [u8],
    /// Asks for all up to the last entry to be cached.
    pub mark: Option<&'a Value>,
}

/// The latest request's body. The next one usually only adds to its history, and does so in place.
#[derive(Default)]
pub(crate) struct Encoded {
    conditions: Conditions,
    /// Holding these keeps their addresses from being reused.
    messages: Vec<Message>,
    images: Vec<Placed>,
    /// After each entry: how many messages and bytes of entries there are so far, and what they end in.
    marks: Vec<(usize, usize, Ending)>,
    body: Bytes,
    head_length: usize,
    /// Where closing the body may have begun to change it, and what was there.
    unclosed: (usize, Vec<u8>),
}

/// How a history is to be spelled.
pub(crate) struct Spelling {
    pub images: Vec<Placed>,
    pub unsigned: usize,
    pub alternates: bool,
}

impl Encoded {
    /// It is copied only if the last one is still being sent.
    pub(crate) fn body(
        &mut self,
        protocol: &dyn Protocol,
        target: &Target,
        request: &Request,
        spelling: Spelling,
        frame: Frame,
    ) -> Bytes {
        let mut items = Items(std::mem::take(&mut self.body).into());
        items.0.truncate(self.unclosed.0);
        items.0.extend(&self.unclosed.1);
        if items.0[..self.head_length] != *frame.head {
            items.0.splice(..self.head_length, frame.head.iter().copied());
            self.head_length = frame.head.len();
        }
        self.update(protocol, target, request, spelling, &mut items);

        let kept = items.0.len().saturating_sub(ENDING_BYTES);
        self.unclosed = (kept, items.0[kept..].into());
        if let Some(mark) = frame.mark.filter(|_| items.0.len() > self.head_length) {
            protocol.mark_for_cache(&mut items, mark);
        }
        items.0.pop_if(|last| *last == b',');
        items.0.extend(b"]}");
        self.body = items.0.into();
        self.body.clone()
    }

    /// Makes what follows the head the request's history.
    fn update(
        &mut self,
        protocol: &dyn Protocol,
        target: &Target,
        request: &Request,
        Spelling { images, unsigned, alternates }: Spelling,
        items: &mut Items,
    ) {
        let messages = request.messages;
        let conditions = Conditions {
            model: target.name.clone(),
            dialect: target.dialect.name,
            unsigned,
            answers_results: alternates || target.dialect.demands_reply_to_results,
            answers_prompts: alternates,
        };
        let same = self.messages.iter().zip(messages).take_while(|(a, b)| is_same(a, b)).count();
        let same = if conditions == self.conditions { same } else { 0 };
        let changed = self.images.iter().zip(&images).find(|(old, new)| old != new);
        let same = changed.map_or(same, |(old, new)| same.min(old.message).min(new.message));
        self.images = images;
        self.marks.truncate(self.marks.partition_point(|&(count, ..)| count <= same));
        if self.marks.last().is_some_and(|&(count, ..)| is_result(messages.get(count))) {
            self.marks.pop();
        }
        let (mut done, bytes, mut ending) = self.marks.last().copied().unwrap_or_default();
        self.conditions = conditions;
        items.0.truncate(self.head_length + bytes);
        self.messages.truncate(done);
        self.messages.extend_from_slice(&messages[done..]);

        let source = Source { request, conditions: &self.conditions, images: &self.images };
        while done < messages.len() {
            let results = messages[done + 1..].iter().take_while(|m| is_result(Some(m))).count();
            if let Some(entry) = source.entry(done, results, ending) {
                ending = entry.ending();
                protocol.write_entry(target.dialect, &entry, items);
            }
            done += 1 + results;
            self.marks.push((done, items.0.len() - self.head_length, ending));
        }
    }
}

fn is_same(a: &Message, b: &Message) -> bool {
    match (a, b) {
        (Message::User(a), Message::User(b)) => Arc::ptr_eq(a, b),
        (Message::Assistant(a), Message::Assistant(b)) => Arc::ptr_eq(a, b),
        (Message::Tool(a), Message::Tool(b)) => Arc::ptr_eq(a, b),
        _ => false,
    }
}

fn is_result(message: Option<&Message>) -> bool {
    matches!(message, Some(Message::Tool(_)))
}

struct Source<'a> {
    request: &'a Request<'a>,
    conditions: &'a Conditions,
    images: &'a [Placed],
}

impl<'a> Source<'a> {
    /// The message at `index`, with the `results` that follow it. Nothing, if it says nothing.
    fn entry(&self, index: usize, results: usize, after: Ending) -> Option<Entry<'a>> {
        let messages = self.request.messages;
        match &messages[index] {
            Message::User(message) => {
                let parts = self.parts(index, &message.content, "(empty)");
                let needs_answer_first = match after {
                    Ending::Answer => false,
                    Ending::Prompt => self.conditions.answers_prompts,
                    Ending::Results => self.conditions.answers_results,
                };
                Some(Entry::User { parts, needs_answer_first })
            }
            Message::Assistant(message) => {
                self.reply(index, message, &messages[index + 1..][..results])
            }
            Message::Tool(_) => None,
        }
    }

    fn reply(
        &self,
        index: usize,
        message: &'a AssistantMessage,
        following: &'a [Message],
    ) -> Option<Entry<'a>> {
        let own = message.model == self.conditions.model;
        let signed = own && index >= self.conditions.unsigned;
        let kept =
            |opaque: &'a Option<Value>| opaque.as_ref().filter(|_| signed).unwrap_or(&Value::Null);
        let (mut said, mut results) = (Vec::new(), Vec::new());
        for block in &message.blocks {
            match block {
                Block::Reasoning { text, opaque: Some(opaque) } if signed => {
                    said.push(Said::Reasoning { text, opaque });
                }
                Block::Text { text, opaque } if !text.trim().is_empty() => {
                    said.push(Said::Text { text, opaque: kept(opaque) });
                }
                Block::ToolCall { id, name, arguments, opaque } => {
                    let answers = |message: &Message| matches!(message, Message::Tool(result) if result.id == *id);
                    let result = following.iter().position(answers).map(|at| index + 1 + at);
                    let id = if own { Cow::from(id) } else { foreign_id(id, index).into() };
                    results.push(self.outcome(id.clone(), result));
                    let (name, arguments) = (valid_name(name), valid_arguments(arguments));
                    said.push(Said::Call { id, name, arguments, opaque: kept(opaque) });
                }
                Block::Reasoning { .. } | Block::Text { .. } | Block::Other(_) => {}
            }
        }
        // APIs refuse reasoning that leads to nothing, as after a cancel.
        while matches!(said.last()?, Said::Reasoning { .. }) {
            said.pop();
        }
        Some(Entry::Assistant { said, results, needs_answer_last: self.conditions.answers_results })
    }

    /// The result that is the message at `index`.
    fn outcome(&self, id: Cow<'a, str>, index: Option<usize>) -> Outcome<'a> {
        let found = index.map(|index| (index, &self.request.messages[index]));
        let Some((index, Message::Tool(result))) = found else {
            return Outcome { id, parts: vec![Part::Text("(no result)")], is_error: true };
        };
        let mut parts = self.parts(index, &result.content, "(no output)");
        if parts.iter().all(Part::is_image) {
            parts.insert(0, Part::Text("(an image)"));
        }
        Outcome { id, parts, is_error: result.is_error }
    }

    fn parts(&self, index: usize, content: &'a [Content], if_empty: &'static str) -> Vec<Part<'a>> {
        let first = self.images.partition_point(|image| image.message < index);
        let mut images = self.images[first..].iter().map(|image| &image.shown);
        let mut parts = Vec::new();
        for part in content {
            match part {
                Content::Text(text) if text.trim().is_empty() => {}
                Content::Text(text) => parts.push(Part::Text(text)),
                Content::Image { .. } => parts.extend(images.next().into_iter().flat_map(image)),
                Content::Other(_) => {
                    parts.push(Part::Text("[Content of an unknown kind was left out.]"));
                }
            }
        }
        if parts.is_empty() { vec![Part::Text(if_empty)] } else { parts }
    }
}

/// An image, with what the model is told about it.
fn image(shown: &Shown) -> impl Iterator<Item = Part<'_>> {
    let parts = match shown {
        Shown::Picture(picture) => [
            Some(Part::Image { media_type: picture.media_type, base64: &picture.base64 }),
            picture.note.as_deref().map(Part::Text),
        ],
        Shown::LeftOut(reason) => [Some(Part::Text(reason.note())), None],
    };
    parts.into_iter().flatten()
}

/// Another model's ids may be too long, have other characters, or repeat from reply to reply.
fn foreign_id(id: &str, index: usize) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(id.as_bytes());
    hasher.write_usize(index);
    portable_id(hasher.finish())
}

fn valid_name(name: &str) -> Cow<'_, str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match name.len() {
        0 => "unnamed".into(),
        1..=64 if name.chars().all(is_allowed) => name.into(),
        _ => name.chars().take(64).map(|c| if is_allowed(c) { c } else { '_' }).collect(),
    }
}

/// Servers refuse a history in which a call's arguments are not a JSON object.
fn valid_arguments(text: &str) -> &RawValue {
    // Reading raw JSON does not check that escapes make whole characters.
    let is_whole = || !text.contains("\\u") || serde_json::from_str::<Value>(text).is_ok();
    match serde_json::from_str::<&RawValue>(text) {
        Ok(raw) if raw.get().starts_with('{') && is_whole() => raw,
        _ => serde_json::from_str("{}").expect("an empty object is JSON"),
    }
}
