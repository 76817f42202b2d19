//! What each wire protocol provides, and the JSON helpers that they share.

use std::borrow::Cow;
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tellin_events::ToolSpec;

use crate::catalogue::Facts;
use crate::dialect::Dialect;
use crate::failure::{Failure, Kind};
use crate::history::Entry;
use crate::reply::Reply;
use crate::{Api, Request, anthropic, chat, responses};

pub(crate) trait Protocol: Sync {
    /// The request's field that holds the history.
    fn history_field(&self) -> &'static str;

    /// All of the request's other fields, as an object.
    fn fields(&self, target: &Target, request: &Request) -> Value;

    /// Writes what comes before the history's entries.
    fn write_preamble(&self, _system: &str, _out: &mut Items) {}

    /// Writes one entry. The result may depend on earlier entries, never on later ones.
    fn write_entry(&self, dialect: &Dialect, entry: &Entry, out: &mut Items);

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Folds one response's events into a reply.
pub(crate) trait Decoder: Send {
    /// Takes an event's data, and says whether it was the stream's last.
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<bool, Failure>;

    /// Adds whatever was held back for events that did not come.
    fn flush(&mut self, _reply: &mut Reply) {}
}

impl Api {
    pub(crate) fn protocol(self) -> &'static dyn Protocol {
        match self {
            Api::Chat => &chat::Chat,
            Api::Responses => &responses::Responses,
            Api::Anthropic => &anthropic::Anthropic,
        }
    }
}

/// The model that a request is for.
pub(crate) struct Target {
    pub id: String,
    /// `provider/id`.
    pub name: String,
    pub dialect: &'static Dialect,
    pub facts: Facts,
    /// The output limit in the settings. Without one, the server's own applies where it has one.
    pub output_limit: Option<u64>,
    /// Where requests ask for Claude's prompt cache.
    pub cache: crate::CacheLifetime,
}

impl Target {
    /// Cuts an output limit down to the room that the input leaves, since servers count both.
    pub(crate) fn fit(&self, limit: u64, request: &Request) -> u64 {
        let input = request.input_tokens.saturating_add(request.input_tokens / 20);
        let room = self.facts.window.map_or(u64::MAX, |window| window.saturating_sub(input));
        limit.min(room.max(1024))
    }
}

/// The elements of a JSON array, each followed by a comma.
#[derive(Default)]
pub(crate) struct Items(pub Vec<u8>);

impl Items {
    pub(crate) fn push(&mut self, item: &impl Serialize) {
        serde_json::to_writer(&mut self.0, item).expect("request types have only string keys");
        self.0.push(b',');
    }
}

/// Adds the tools, if there are any. `shape` gives each one's name, description and schema the
/// protocol's form.
pub(crate) fn set_tools(
    fields: &mut Value,
    request: &Request,
    schema_field: &str,
    shape: fn(Value) -> Value,
) {
    let described = |tool: &ToolSpec| {
        let mut spec = json!({ "name": tool.name, "description": tool.description });
        spec[schema_field] = object_schema(tool);
        shape(spec)
    };
    if !request.prefix.tools.is_empty() {
        fields["tools"] = request.prefix.tools.iter().map(described).collect();
    }
}

/// A tool's schema in the form that every API takes: an object that lists its properties.
fn object_schema(tool: &ToolSpec) -> Value {
    let mut schema = tool.parameters.as_object().cloned().unwrap_or_default();
    // The agent still checks the input against the whole schema.
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned();
    for combinator in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(branches)) = schema.shift_remove(combinator) else { continue };
        for (name, property) in
            branches.iter().filter_map(|b| b["properties"].as_object()).flatten()
        {
            properties.get_or_insert_default().entry(name).or_insert_with(|| property.clone());
        }
    }
    schema.shift_remove("$schema");
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.unwrap_or_default().into());
    schema.into()
}

/// A JSON string that is copied only if it has escapes. An absent or null one is empty.
#[derive(Default)]
pub(crate) struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);
        Ok(Option::<Borrowed>::deserialize(deserializer)?.map_or_else(Text::default, |t| Text(t.0)))
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A string's text, or the JSON of any other value: servers differ on the type of an index, an id
/// and a call's arguments. An absent or null one is empty.
#[derive(Default)]
pub(crate) struct Spelled<'a>(Text<'a>);

impl<'de: 'a, 'a> Deserialize<'de> for Spelled<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Option::<&RawValue>::deserialize(deserializer)?.map_or("", RawValue::get);
        match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(text) if text.contains('\\') => {
                serde_json::from_str(raw).map(Spelled).map_err(serde::de::Error::custom)
            }
            text => Ok(Spelled(Text(text.unwrap_or(raw).into()))),
        }
    }
}

impl Deref for Spelled<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A parsed value as [`Spelled`] reads it.
pub(crate) fn spelled(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data)
        .map_err(|error| Failure::new(Kind::Broken, format!("an event is malformed ({error})")))
}

/// A string field's text; empty for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A count of tokens; zero for anything else.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
