//! What a server says of its models.

use std::time::Duration;

use serde_json::{Value, json};

use crate::catalogue::{Efforts, Facts, Prices};
use crate::dialect::{DIALECTS, Dialect, LoadedWindow};
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Kind};
use crate::{Api, Price};

pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
const MOST_PAGES: usize = 20;
/// The default of the releases of Ollama that do not tell the window.
const OLD_OLLAMA_WINDOW: u64 = 4096;

/// Where lists give the window. llama.cpp's `n_ctx_train` is not the loaded one, so it is not here.
const WINDOW_FIELDS: [&str; 6] = [
    "/meta/n_ctx",
    "/max_model_len",
    "/max_input_tokens",
    "/context_length",
    "/context_window",
    "/max_context_length",
];

const OUTPUT_FIELDS: [&str; 4] = [
    "/max_output_tokens",
    "/max_completion_tokens",
    "/max_tokens",
    "/top_provider/max_completion_tokens",
];

/// Every effort that an API takes, lowest first.
const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// Parts of the ids of models that cannot hold a conversation.
const NOT_FOR_CHAT: [&str; 8] =
    ["embed", "whisper", "-tts", "tts-", "dall-e", "moderation", "rerank", "transcribe"];

pub(crate) struct Listed {
    pub id: String,
    pub facts: Facts,
    /// The kind of server, where the entry gives it away.
    pub dialect: Option<&'static Dialect>,
}

/// The server's conversational models, in its own order.
pub(crate) async fn list(endpoint: &Endpoint, patience: Duration) -> Result<Vec<Listed>, Failure> {
    let mut models = Vec::new();
    let mut after: Option<String> = None;
    for _ in 0..MOST_PAGES {
        let mut url = endpoint.url("/models");
        if let Some(id) = &after {
            url.query_pairs_mut().append_pair("after_id", id);
        }
        let page = endpoint.fetch(url, None, patience).await?;
        // Ollama without models writes null, and some servers send the bare array.
        let of_plan = page.get("models").filter(|_| endpoint.dialect.is_plan);
        let Some(entries) = page.get("data").or(of_plan).or(page.is_array().then_some(&page))
        else {
            return Err(Failure::new(Kind::NotAStream, "its answer has no list of models"));
        };
        models.extend(items(entries).filter_map(|entry| listed(entry, endpoint.dialect)));
        after = page["last_id"].as_str().map(str::to_owned);
        if endpoint.api != Api::Anthropic || page["has_more"] != true || after.is_none() {
            break;
        }
    }
    Ok(models)
}

fn listed(entry: &Value, dialect: &Dialect) -> Option<Listed> {
    // A ChatGPT plan's list has a form of its own.
    let slug = entry["slug"].as_str().filter(|_| entry["visibility"] == "list");
    let id = slug.or(entry["id"].as_str())?;
    let id = if dialect.demands_signature { id.trim_start_matches("models/") } else { id };
    if NOT_FOR_CHAT.iter().any(|word| id.contains(word)) {
        return None;
    }
    let number = |path: &&str| entry.pointer(path)?.as_u64().filter(|&tokens| tokens > 0);
    let abilities = &entry["capabilities"];
    let modalities = entry["architecture"]["input_modalities"].as_array();
    let modalities = modalities.or(entry["input_modalities"].as_array());
    let facts = Facts {
        window: WINDOW_FIELDS.iter().find_map(number),
        max_output: OUTPUT_FIELDS.iter().find_map(number),
        images: (abilities["image_input"]["supported"].as_bool())
            .or(abilities["vision"].as_bool())
            .or(modalities.map(|kinds| kinds.iter().any(|kind| kind == "image"))),
        efforts: efforts(entry, dialect),
        prices: price(&entry["pricing"]).filter(|_| dialect.router),
    };
    let owner = entry["owned_by"].as_str();
    let dialect = DIALECTS.iter().find(|dialect| owner.is_some() && dialect.owner == owner);
    Some(Listed { id: id.to_owned(), facts, dialect })
}

fn efforts(entry: &Value, dialect: &Dialect) -> Option<Efforts> {
    let abilities = &entry["capabilities"];
    let has = |ability: &Value| ability["supported"] == true;
    let those = |is_taken: &dyn Fn(&str) -> bool| {
        Some(Efforts::levels(EFFORTS.into_iter().filter(|level| is_taken(level))))
    };
    let routed = &entry["reasoning"];
    if let Some(listed) = routed.get("supported_efforts") {
        // OpenRouter writes null where it takes them all.
        those(&|level| match level {
            "none" => routed["mandatory"] != true,
            level => listed.is_null() || items(listed).any(|name| name == level),
        })
    } else if let Some(listed) = entry["supported_reasoning_levels"].as_array() {
        those(&|level| listed.iter().any(|item| item["effort"] == level))
    } else if has(&abilities["thinking"]["types"]["adaptive"]) {
        those(&|level| has(&abilities["effort"][level]))
    } else if has(&abilities["thinking"]["types"]["enabled"]) {
        Some(Efforts::Budget)
    } else {
        let reasons = items(&entry["supported_parameters"]).any(|name| name == "reasoning");
        reasons.then(|| Efforts::levels(dialect.efforts.iter().copied()))
    }
}

/// OpenRouter writes dollars per token, as strings, and -1 where the price varies.
fn price(pricing: &Value) -> Option<Prices> {
    let per_million = |name: &str| {
        let dollars: f64 = pricing[name].as_str()?.parse().ok()?;
        (dollars >= 0.0).then_some(dollars * 1e6)
    };
    let base = Price {
        input: per_million("prompt")?,
        output: per_million("completion")?,
        cache_read: per_million("input_cache_read"),
        cache_write: per_million("input_cache_write"),
    };
    Some(Prices { base, above: None })
}

/// Whether a server that did not give itself away in its list is Ollama.
pub(crate) async fn is_ollama(endpoint: &Endpoint) -> bool {
    let running = endpoint.fetch(endpoint.native_url("/api/ps"), None, PATIENCE).await;
    running.is_ok_and(|running| running["models"].is_array())
}

/// What Ollama says that a model can do.
pub(crate) async fn ollama_abilities(endpoint: &Endpoint, dialect: &Dialect, id: &str) -> Facts {
    let url = endpoint.native_url("/api/show");
    let shown =
        endpoint.fetch(url, Some(json!({ "model": id })), PATIENCE).await.unwrap_or_default();
    let Some(abilities) = shown["capabilities"].as_array() else { return Facts::default() };
    let can = |name: &str| abilities.iter().any(|ability| ability == name);
    let efforts =
        Some(Efforts::levels(dialect.efforts.iter().copied().filter(|_| can("thinking"))));
    Facts { images: Some(can("vision")), efforts, ..Facts::default() }
}

/// Has Ollama load a model, which is the only way to learn its window. A request without a
/// prompt does that.
pub(crate) async fn ollama_load(endpoint: &Endpoint, id: &str, patience: Duration) {
    let body = json!({ "model": id, "stream": false });
    // The real request that follows reports whatever is wrong.
    let _ = endpoint.fetch(endpoint.native_url("/api/generate"), Some(body), patience).await;
}

/// The window that a model is loaded with just now, on a server that loads models on demand.
pub(crate) async fn loaded_window(endpoint: &Endpoint, dialect: &Dialect, id: &str) -> Option<u64> {
    let fetch = async |path| endpoint.fetch(endpoint.native_url(path), None, PATIENCE).await.ok();
    let window = match dialect.loaded_window {
        LoadedWindow::Fixed | LoadedWindow::ModelList => None,
        LoadedWindow::Ollama => {
            let running = fetch("/api/ps").await?;
            let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
            let is_it = |model: &&Value| model["name"].as_str().map(untagged) == Some(untagged(id));
            items(&running["models"]).find(is_it)?["context_length"]
                .as_u64()
                .or(Some(OLD_OLLAMA_WINDOW))
        }
        LoadedWindow::LmStudio => {
            let all = fetch("/api/v1/models").await?;
            items(&all["models"]).find_map(|model| {
                let is_it = |instance: &&Value| instance["id"] == id || model["key"] == id;
                items(&model["loaded_instances"]).find(is_it)?["config"]["context_length"].as_u64()
            })
        }
    };
    window.filter(|&tokens| tokens > 0)
}

/// The elements of an array; none for anything else.
pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
