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
use crate::recovery::FEWEST_OUTPUT_TOKENS;
use crate::reply::Reply;
use crate::{Api, Request, anthropic, chat, responses};

pub(crate) trait Protocol: Sync {
    /// The request's field that holds the history.
    fn history_field(&self) -> &'static str;

    /// All of the request's other fields, as an object. The output limit stays within `ceiling`.
    fn fields(
        &self,
        target: &Target,
        request: &Request,
        tools: Vec<Offered>,
        ceiling: Option<u64>,
    ) -> Value;

    /// Writes what comes before the history's entries.
    fn write_preamble(&self, _system: &str, _out: &mut Items) {}

    /// Writes one entry. The result may depend on earlier entries, never on later ones.
    fn write_entry(&self, dialect: &Dialect, entry: &Entry, out: &mut Items);

    /// Asks for all up to the end of the last message written to be cached.
    fn mark_for_cache(&self, _out: &mut Items, _mark: &Value) {}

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
    /// Behind a gateway of which nothing is known, that of the model's maker.
    pub dialect: &'static Dialect,
    pub is_behind_gateway: bool,
    pub is_claude: bool,
    pub facts: Facts,
    /// The output limit in the settings.
    pub output_limit: Option<u64>,
    /// Where requests ask for Claude's prompt cache.
    pub cache: crate::CacheLifetime,
}

impl Target {
    /// Cuts an output limit down to the room that the input leaves, since servers count both.
    pub(crate) fn fit(
        &self,
        limit: Option<u64>,
        ceiling: Option<u64>,
        request: &Request,
    ) -> Option<u64> {
        let limit = limit.into_iter().chain(ceiling).min()?;
        let input = request.input_tokens.saturating_add(request.input_tokens / 20);
        let room = self.facts.window.map_or(u64::MAX, |window| window.saturating_sub(input));
        Some(limit.min(room.max(FEWEST_OUTPUT_TOKENS)))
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

    /// Adds `cache_control` to the object whose closing brace begins the last element's `ending`.
    pub(crate) fn add_cache_control(&mut self, ending: &str, mark: &Value) {
        debug_assert!(self.0.ends_with(ending.as_bytes()));
        self.0.truncate(self.0.len() - ending.len());
        self.0.extend(format!(",\"cache_control\":{mark}{ending}").bytes());
    }
}

/// A tool, with its schema as this server takes it.
pub(crate) struct Offered<'a> {
    pub spec: &'a ToolSpec,
    pub schema: Value,
}

/// Adds the tools, if there are any. `shape` gives each one's name, description and schema the
/// protocol's form.
pub(crate) fn set_tools(
    fields: &mut Value,
    tools: Vec<Offered>,
    schema_field: &str,
    shape: impl Fn(Value) -> Value,
) {
    let described = |Offered { spec, schema }: Offered| {
        let mut tool = json!({ "name": spec.name, "description": spec.description });
        tool[schema_field] = schema;
        shape(tool)
    };
    if !tools.is_empty() {
        fields["tools"] = tools.into_iter().map(described).collect();
    }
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
