//! The fields that a request can do without.

use serde_json::Value;

use crate::failure::Failure;

#[derive(PartialEq)]
pub(super) struct Optional {
    /// With dots between its steps. `*` is each element of an array.
    pub path: &'static str,
    /// What an error that is about it says, if it has no `param`.
    words: &'static [&'static str],
    /// What the user loses with it, if they would notice.
    pub loss: Option<&'static str>,
}

const fn quiet(path: &'static str, words: &'static [&'static str]) -> Optional {
    Optional { path, words, loss: None }
}

const fn effort(path: &'static str, words: &'static [&'static str]) -> Optional {
    Optional { path, words, loss: Some("so the provider's default effort applies") }
}

/// Where several fit an error, the first goes first.
static OPTIONAL: [Optional; 18] = [
    quiet("stream_options", &["stream_options"]),
    quiet("prompt_cache_key", &["prompt_cache_key"]),
    quiet("session_id", &["session_id"]),
    quiet("cache_control", &["cache_control"]),
    quiet("tools.*.eager_input_streaming", &["eager_input_streaming"]),
    quiet("thinking.display", &["display"]),
    quiet("include", &["encrypted content is not supported", "reasoning.encrypted_content"]),
    Optional {
        path: "reasoning.summary",
        words: &["summar"],
        loss: Some("so its reasoning is not shown"),
    },
    effort("reasoning.effort", &["effort"]),
    effort("reasoning_effort", &["effort", "support thinking"]),
    effort("output_config", &["effort", "output_config"]),
    effort("chat_template_kwargs", &["effort", "chat_template_kwargs"]),
    effort("reasoning", &["'reasoning'", "`reasoning`", "reasoning:", "support reasoning"]),
    Optional { path: "thinking", words: &["thinking"], loss: Some("so the model may not think") },
    Optional { path: "max_tokens", words: &["max_tokens"], loss: Some(OWN_LIMIT) },
    Optional {
        path: "max_completion_tokens",
        words: &["max_completion_tokens"],
        loss: Some(OWN_LIMIT),
    },
    Optional { path: "max_output_tokens", words: &["max_output_tokens"], loss: Some(OWN_LIMIT) },
    quiet("plugins", &["context-compression"]),
];

const OWN_LIMIT: &str = "so its own output limit applies";

impl Optional {
    /// The field that the error's `param` is, or is within.
    pub(super) fn at_fault(failure: &Failure, fields: &Value) -> Option<&'static Optional> {
        let param = format!("{}.", failure.param);
        Self::sent(fields).find(|field| param.starts_with(&format!("{}.", field.path)))
    }

    pub(super) fn mentioned(failure: &Failure, fields: &Value) -> Option<&'static Optional> {
        Self::sent(fields).find(|field| failure.says(field.words))
    }

    fn sent(fields: &Value) -> impl Iterator<Item = &'static Optional> {
        let pointer = |path: &str| format!("/{}", path.replace('.', "/").replace('*', "0"));
        OPTIONAL.iter().filter(move |field| fields.pointer(&pointer(field.path)).is_some())
    }

    /// Whether it holds the effort, which may be refused at one level and taken at another.
    pub(super) fn is_effort(&self) -> bool {
        self.words.contains(&"effort")
    }
}

pub(crate) fn remove(value: &mut Value, path: &str) {
    match (value, path.split_once('.')) {
        (Value::Array(items), Some(("*", rest))) => {
            for item in items {
                remove(item, rest);
            }
        }
        (Value::Object(fields), Some((name, rest))) => {
            if let Some(inner) = fields.get_mut(name) {
                remove(inner, rest);
            }
        }
        (Value::Object(fields), None) => drop(fields.shift_remove(path)),
        _ => {}
    }
}
