//! The built-in providers, and how each one's servers differ from the plain protocol.

use crate::images::Limits;
use crate::{Api, ChatGpt};

pub(crate) struct Dialect {
    pub name: &'static str,
    pub base_url: &'static str,
    pub api: Api,
    /// Present for hosted providers.
    pub hosted: Option<(KeyVariable, DefaultModel)>,
    /// What a server of this kind writes as `owned_by` in its list of models.
    pub owner: Option<&'static str>,
    pub loaded_window: LoadedWindow,
    /// The efforts of a model that reasons, where nothing more exact is known.
    pub efforts: &'static [&'static str],
    pub effort_field: EffortField,
    pub output_limit_field: &'static str,
    /// The output limit for a model of which none is known, where the server's own is too low.
    pub usual_output: Option<u64>,
    pub most_tools: usize,
    /// Whether usage must be asked for with `stream_options`.
    pub stream_options: bool,
    /// Whether it takes `prompt_cache_key` on Chat Completions.
    pub cache_key: bool,
    /// Every assistant message must have `reasoning_content`, even an empty one.
    pub demands_reasoning: bool,
    /// The first call of every assistant message must have a thought signature.
    pub demands_signature: bool,
    /// A user message may not directly follow a tool's result.
    pub demands_reply_to_results: bool,
    /// It routes to other vendors: Claude needs cache marks, and its own trimming is turned off.
    pub router: bool,
    /// A subscription pays, through a sign-in. It takes no output limit, and tools only in a group.
    pub is_plan: bool,
    pub images: Limits,
}

type KeyVariable = &'static str;
type DefaultModel = &'static str;

/// Where a server tells the window that a model was loaded with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LoadedWindow {
    /// Nowhere: the window is a property of the model.
    Fixed,
    ModelList,
    Ollama,
    LmStudio,
}

/// How a Chat Completions request states the effort.
#[derive(Clone, Copy)]
pub(crate) enum EffortField {
    /// `reasoning_effort`.
    Flat,
    /// `reasoning.effort`.
    Nested,
    /// `thinking.type`, with `reasoning_effort` when enabled.
    Switch,
    /// `chat_template_kwargs`.
    Template,
}

/// A server of which nothing is known.
pub(crate) const PLAIN: Dialect = Dialect {
    name: "plain",
    base_url: "",
    api: Api::Chat,
    hosted: None,
    owner: None,
    loaded_window: LoadedWindow::Fixed,
    efforts: &["low", "medium", "high"],
    effort_field: EffortField::Flat,
    output_limit_field: "max_tokens",
    usual_output: None,
    most_tools: usize::MAX,
    stream_options: true,
    cache_key: false,
    demands_reasoning: false,
    demands_signature: false,
    demands_reply_to_results: false,
    router: false,
    is_plan: false,
    images: Limits::UNKNOWN,
};

/// The hosted ones are in the order in which their keys choose the default model.
pub(crate) static DIALECTS: [Dialect; 12] = [
    Dialect {
        name: "anthropic",
        base_url: "https://api.anthropic.com/v1",
        api: Api::Anthropic,
        hosted: Some(("ANTHROPIC_API_KEY", "claude-sonnet-5-6")),
        ..PLAIN
    },
    Dialect {
        name: "openai",
        base_url: "https://api.openai.com/v1",
        api: Api::Responses,
        hosted: Some(("OPENAI_API_KEY", "gpt-6.2-sol")),
        output_limit_field: "max_completion_tokens",
        cache_key: true,
        images: Limits::OPENAI,
        ..PLAIN
    },
    Dialect {
        name: "deepseek",
        base_url: "https://api.deepseek.com",
        hosted: Some(("DEEPSEEK_API_KEY", "deepseek-flash")),
        effort_field: EffortField::Switch,
        usual_output: Some(32_768),
        demands_reasoning: true,
        images: Limits::DEEPSEEK,
        ..PLAIN
    },
    Dialect {
        name: "gemini",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        hosted: Some(("GEMINI_API_KEY", "gemini-3.8-flash")),
        demands_signature: true,
        images: Limits::GEMINI,
        ..PLAIN
    },
    Dialect {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        hosted: Some(("OPENROUTER_API_KEY", "anthropic/claude-sonnet-5.6")),
        effort_field: EffortField::Nested,
        cache_key: true,
        router: true,
        ..PLAIN
    },
    Dialect {
        name: "mistral",
        base_url: "https://api.mistral.ai/v1",
        hosted: Some(("MISTRAL_API_KEY", "mistral-large-latest")),
        stream_options: false,
        cache_key: true,
        usual_output: Some(32_768),
        demands_reply_to_results: true,
        images: Limits::MISTRAL,
        ..PLAIN
    },
    Dialect {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        hosted: Some(("GROQ_API_KEY", "openai/gpt-oss-120b")),
        stream_options: false,
        output_limit_field: "max_completion_tokens",
        usual_output: Some(32_768),
        most_tools: 128,
        images: Limits::GROQ,
        ..PLAIN
    },
    Dialect {
        name: ChatGpt::PROVIDER,
        base_url: "https://api.openai.com/v1",
        api: Api::Responses,
        is_plan: true,
        images: Limits::OPENAI,
        ..PLAIN
    },
    Dialect {
        name: "ollama",
        base_url: "http://localhost:11434/v1",
        loaded_window: LoadedWindow::Ollama,
        efforts: &["none", "low", "medium", "high"],
        ..PLAIN
    },
    Dialect {
        name: "llamacpp",
        base_url: "http://localhost:8080/v1",
        owner: Some("llamacpp"),
        loaded_window: LoadedWindow::ModelList,
        effort_field: EffortField::Template,
        ..PLAIN
    },
    Dialect {
        name: "vllm",
        base_url: "http://localhost:8000/v1",
        owner: Some("vllm"),
        loaded_window: LoadedWindow::ModelList,
        effort_field: EffortField::Template,
        ..PLAIN
    },
    Dialect {
        name: "lmstudio",
        base_url: "http://localhost:1234/v1",
        owner: Some("organization_owner"),
        loaded_window: LoadedWindow::LmStudio,
        ..PLAIN
    },
];

impl Dialect {
    pub(crate) fn named(name: &str) -> Option<&'static Dialect> {
        DIALECTS.iter().find(|dialect| dialect.name.eq_ignore_ascii_case(name))
    }

    /// Whether its servers load models themselves.
    pub(crate) fn is_local(&self) -> bool {
        self.loaded_window != LoadedWindow::Fixed
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.name == PLAIN.name
    }
}

/// A built-in provider that needs a key.
#[derive(Clone, Debug, PartialEq)]
pub struct HostedProvider {
    pub name: &'static str,
    pub key_variable: &'static str,
    /// `provider/id`.
    pub default_model: String,
}

pub fn hosted_providers() -> Vec<HostedProvider> {
    let hosted = DIALECTS.iter().filter_map(|Dialect { name, hosted, .. }| {
        let (key_variable, model) = (*hosted)?;
        Some(HostedProvider { name, key_variable, default_model: format!("{name}/{model}") })
    });
    hosted.collect()
}

/// The names of the built-in providers that run on this machine.
pub fn local_servers() -> Vec<String> {
    let local = DIALECTS.iter().filter(|dialect| dialect.is_local());
    local.map(|dialect| dialect.name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_built_in_provider() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/providers.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        for Dialect { name, api, base_url, hosted, .. } in &DIALECTS {
            let key = hosted.map_or("|".into(), |(key, model)| format!("`{key}` | `{model}`"));
            let row = format!("| `{name}` | {} | `{base_url}` | {key} |", api.name());
            assert!(manual.contains(&row), "docs/providers.md lacks the row\n{row}");
        }
    }
}
