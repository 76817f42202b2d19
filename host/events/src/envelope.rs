//! The list of event kinds, and the envelope that carries each.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::Value;

use crate::{changes::*, conversation::*, delegation::*, lifecycle::*, ui::*};

/// Something that happened. Cloning is cheap: the data is shared.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Rises within a session. Live-only events take numbers too, so the log has gaps.
    pub seq: u64,
    /// Epoch milliseconds.
    pub time: i64,
    pub body: Body,
}

/// An event of a kind that a later release added.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    pub kind: String,
    pub data: Value,
}

/// One entry of the vocabulary.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub name: &'static str,
    /// False for events that are only ever live.
    pub logged: bool,
}

macro_rules! vocabulary {
    ($(logged = $logged:literal { $($kind:literal => $data:ident,)* })*) => {
        /// An event's kind and data.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Body {
            $($($data(Arc<$data>),)*)*
            Unknown(Arc<Unknown>),
        }

        /// Every kind that this release knows.
        pub const KINDS: &[Kind] = &[$($(Kind { name: $kind, logged: $logged },)*)*];

        /// The schema of each kind's data, in the order of [`KINDS`].
        #[cfg(feature = "schema")]
        pub fn data_schemas(generator: &mut schemars::SchemaGenerator) -> Vec<schemars::Schema> {
            vec![$($(generator.subschema_for::<$data>(),)*)*]
        }

        $($(impl From<$data> for Body {
            fn from(data: $data) -> Self {
                Self::$data(Arc::new(data))
            }
        })*)*

        impl Body {
            /// The envelope's `type`.
            pub fn kind(&self) -> &str {
                match self {
                    $($(Self::$data(_) => $kind,)*)*
                    Self::Unknown(unknown) => &unknown.kind,
                }
            }

            /// Whether the session log keeps this event.
            pub fn is_logged(&self) -> bool {
                match self {
                    Self::AssistantChunk(chunk) if chunk.delta.is_some() => false,
                    $($(Self::$data(_) => $logged,)*)*
                    Self::Unknown(_) => true,
                }
            }
        }

        /// Writes the envelope's `data`.
        impl Serialize for Body {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $($(Self::$data(data) => data.serialize(serializer),)*)*
                    Self::Unknown(unknown) => unknown.data.serialize(serializer),
                }
            }
        }

        impl<'de> DeserializeSeed<'de> for DataOf<'_> {
            type Value = Body;

            fn deserialize<D: Deserializer<'de>>(self, data: D) -> Result<Body, D::Error> {
                Ok(match self.0 {
                    $($($kind => $data::deserialize(data)?.into(),)*)*
                    kind => Body::Unknown(Arc::new(Unknown {
                        kind: kind.to_owned(),
                        data: Value::deserialize(data)?,
                    })),
                })
            }
        }
    };
}

vocabulary! {
    logged = true {
        "session/start" => SessionStart,
        "session/resume" => SessionResume,
        "session/name" => SessionName,
        "session/mode" => SessionMode,
        "request/prefix" => RequestPrefix,
        "turn/start" => TurnStart,
        "turn/end" => TurnEnd,
        "step/start" => StepStart,
        "step/end" => StepEnd,
        "user/queued" => UserQueued,
        "user/withdrawn" => UserWithdrawn,
        "user/message" => UserMessage,
        "assistant/chunk" => AssistantChunk,
        "assistant/message" => AssistantMessage,
        "tool/call" => ToolCall,
        "tool/result" => ToolResult,
        "inner/call" => InnerCall,
        "inner/result" => InnerResult,
        "child/start" => ChildStart,
        "child/end" => ChildEnd,
        "llm/retry" => LlmRetry,
        "llm/usage" => LlmUsage,
        "compact/start" => CompactStart,
        "compact/summary" => CompactSummary,
        "compact/end" => CompactEnd,
        "context/rewrite" => ContextRewrite,
        "command/run" => CommandRun,
        "command/done" => CommandDone,
        "file/read" => FileRead,
        "file/change" => FileChange,
        "file/restore" => FileRestore,
        "checkpoint/save" => CheckpointSave,
        "turn/changes" => TurnChanges,
        "undo/start" => UndoStart,
        "undo/end" => UndoEnd,
        "plugin/state" => PluginState,
        "plugin/usage" => PluginUsage,
        "ui/notice" => UiNotice,
        "ui/card" => UiCard,
    }
    logged = false {
        "session/saving" => SessionSaving,
        "session/usage" => SessionUsage,
        "model/select" => ModelSelect,
        "mode/select" => ModeSelect,
        "turn/cancel" => TurnCancel,
        "tool/output" => ToolOutput,
        "child/event" => ChildEvent,
        "child/show" => ChildShow,
        "job/count" => JobCount,
        "checkpoint/state" => CheckpointState,
        "checkpoint/wait" => CheckpointWait,
        "plugin/wait" => PluginWait,
        "plugin/message" => PluginMessage,
        "wire/request" => WireRequest,
        "wire/response" => WireResponse,
        "wire/event" => WireEvent,
        "ask/open" => AskOpen,
        "ask/close" => AskClose,
        "command/list" => CommandList,
        "ui/panel" => UiPanel,
        "ui/footer" => UiFooter,
        "ui/draft" => UiDraft,
        "ui/notify" => UiNotify,
        "ui/exit" => UiExit,
    }
}

/// Reads the `data` of the named kind.
struct DataOf<'a>(&'a str);

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut envelope = serializer.serialize_struct("Event", 4)?;
        envelope.serialize_field("seq", &self.seq)?;
        envelope.serialize_field("time", &self.time)?;
        envelope.serialize_field("type", self.body.kind())?;
        envelope.serialize_field("data", &self.body)?;
        envelope.end()
    }
}

/// Written out because the derived form buffers every record before reading it.
impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EnvelopeVisitor)
    }
}

struct EnvelopeVisitor;

#[derive(serde::Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Field {
    Seq,
    Time,
    Type,
    Data,
    #[serde(other)]
    Other,
}

#[derive(serde::Deserialize)]
struct KindName<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> de::Visitor<'de> for EnvelopeVisitor {
    type Value = Event;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an event with seq, time, type and data")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Event, A::Error> {
        let (mut seq, mut time, mut body) = (None, None, None);
        let (mut kind, mut early_data) = (None::<KindName>, None::<Value>);
        while let Some(field) = map.next_key()? {
            match (field, &kind) {
                (Field::Seq, _) => seq = Some(map.next_value()?),
                (Field::Time, _) => time = Some(map.next_value()?),
                (Field::Type, _) => kind = Some(map.next_value()?),
                (Field::Data, Some(kind)) => body = Some(map.next_value_seed(DataOf(&kind.0))?),
                (Field::Data, None) => early_data = Some(map.next_value()?),
                (Field::Other, _) => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let kind = kind.ok_or_else(|| de::Error::missing_field("type"))?;
        let body = match (body, early_data) {
            (Some(body), _) => body,
            (None, Some(data)) => DataOf(&kind.0).deserialize(data).map_err(de::Error::custom)?,
            (None, None) => return Err(de::Error::missing_field("data")),
        };
        Ok(Event {
            seq: seq.ok_or_else(|| de::Error::missing_field("seq"))?,
            time: time.ok_or_else(|| de::Error::missing_field("time"))?,
            body,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Event {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn an_event_has_the_documented_shape() {
        let json = r#"{"seq":7,"time":1798880000123,"type":"compact/end","data":{"turn":null}}"#;
        let event = read(json);
        assert_eq!(event.body, CompactEnd { turn: None, error: None }.into());
        assert_eq!(serde_json::to_string(&event).unwrap(), json);
    }

    #[test]
    fn unknown_kinds_survive_a_round_trip() {
        let json = r#"{"seq":1,"time":2,"type":"later/kind","data":{"a":[1]}}"#;
        assert_eq!(serde_json::to_string(&read(json)).unwrap(), json);
    }

    #[test]
    fn every_stored_enum_takes_a_case_from_a_later_release() {
        let event = |kind: &str, data: &str| {
            let json = format!(r#"{{"seq":1,"time":2,"type":"{kind}","data":{data}}}"#);
            (read(&json), json)
        };
        for (kind, data) in [
            ("tool/result", r#"{"id":"a","content":[{"audio":{"b":1}}],"card":{"chart":[1]}}"#),
            ("user/message", r#"{"content":[{"text":"a"}],"source":{"child":"b"}}"#),
            ("user/message", r#"{"content":[],"source":"timer"}"#),
            ("assistant/message", r#"{"model":"m","blocks":[{"cite":{}}],"stop":"done"}"#),
        ] {
            let (event, json) = event(kind, data);
            assert_eq!(serde_json::to_string(&event).unwrap(), json);
        }
        for (kind, data, taken_for) in [
            ("assistant/chunk", r#"{"kind":"new"}"#, "tool_call"),
            ("assistant/message", r#"{"model":"m","blocks":[],"stop":"new"}"#, "failed"),
            ("session/mode", r#"{"mode":"new"}"#, "read-only"),
            ("session/start", r#"{"version":1,"id":"a","cwd":"/","mode":"new"}"#, "read-only"),
            ("tool/call", r#"{"id":"a","name":"n","input":{},"kind":"new"}"#, "input"),
            ("turn/end", r#"{"turn":1,"outcome":"new"}"#, "failed"),
            ("ui/notice", r#"{"level":"new","text":""}"#, "info"),
            ("user/queued", r#"{"id":1,"delivery":"new","message":{"content":[]}}"#, "context"),
        ] {
            let written = serde_json::to_string(&event(kind, data).0).unwrap();
            assert!(written.contains(taken_for) && !written.contains("new"), "{written}");
        }
    }

    #[test]
    fn fields_may_be_unknown_or_in_any_order() {
        let event =
            read(r#"{"data":{"turn":3,"new":1},"x":[],"type":"turn/start","time":2,"seq":1}"#);
        assert_eq!(event.body, TurnStart { turn: 3 }.into());
    }

    #[test]
    fn a_block_start_is_logged_and_a_delta_is_not() {
        let chunk = |delta| Body::from(AssistantChunk { kind: ChunkKind::Text, delta });
        assert!(chunk(None).is_logged());
        assert!(!chunk(Some("hi".into())).is_logged());
    }
}
