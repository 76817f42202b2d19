//! A `[providers.NAME]` table of the settings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// A server that answers model requests. A built-in provider's name changes that provider.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    /// The address before `/chat/completions`, such as `http://127.0.0.1:8080/v1`.
    pub base_url: Option<String>,
    /// The protocol: `chat` (the default), `responses` or `anthropic`.
    pub api: Option<Api>,
    /// The built-in provider whose habits this server has, such as `ollama`. Otherwise detected.
    pub dialect: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// A program and its arguments, which print the key. It runs again when the key is refused.
    pub api_key_command: Option<Vec<String>>,
    /// More headers for each request. `${NAME}` stands for a variable, and `${key}` for the key.
    pub headers: BTreeMap<String, String>,
    /// The context window of its models, in tokens. Otherwise discovered.
    pub context_window: Option<u64>,
    /// How long Claude's prompt cache lasts: `5m` (the default), or `1h`, for which writes cost more.
    pub cache: crate::CacheLifetime,
    /// Seconds to wait for the response's headers: 300, or 1800 for a local server.
    pub response_timeout: Option<f64>,
    /// Seconds that a stream may send nothing at all: 300, or 1800 for a local server.
    pub idle_timeout: Option<f64>,
    /// Seconds that a stream may send only keep-alives: 900, or 1800 for a local server.
    pub content_timeout: Option<f64>,
    /// Facts about single models, by id. They override discovery and the catalogue.
    pub models: BTreeMap<String, ModelSettings>,
}

/// Facts about one model.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The context window, in tokens.
    pub context_window: Option<u64>,
    /// The longest reply to ask for, in tokens.
    pub max_output_tokens: Option<u64>,
    /// Whether it takes images.
    pub images: Option<bool>,
    /// The reasoning efforts that it takes, lowest first.
    pub efforts: Option<Vec<String>>,
    /// US dollars per million tokens.
    pub price: Option<Price>,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For input that is not cached.
    pub input: f64,
    /// For output, reasoning included.
    pub output: f64,
    /// For input read from the cache. Otherwise as `input`.
    pub cache_read: Option<f64>,
    /// For input written to the cache. Otherwise as `input`.
    pub cache_write: Option<f64>,
}

/// A wire protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// OpenAI Chat Completions, which most servers speak.
    #[default]
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
}

impl Api {
    pub const ALL: [Api; 3] = [Api::Chat, Api::Responses, Api::Anthropic];

    pub fn name(self) -> &'static str {
        match self {
            Api::Chat => "chat",
            Api::Responses => "responses",
            Api::Anthropic => "anthropic",
        }
    }

    /// Where requests go, below the base URL.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Api::Chat => "/chat/completions",
            Api::Responses => "/responses",
            Api::Anthropic => "/messages",
        }
    }
}

impl std::str::FromStr for Api {
    type Err = String;

    fn from_str(name: &str) -> Result<Api, String> {
        let found = Api::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(name));
        found
            .ok_or_else(|| format!("There is no API \"{name}\". Use chat, responses or anthropic."))
    }
}
