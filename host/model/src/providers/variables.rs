//! The variables with which vendors' own tools are pointed at another server.

use url::Url;

use super::Environment;
use crate::dialect::Dialect;
use crate::{Api, ProviderSettings, family};

/// A provider, its variable, and what its SDK adds to that to get the base URL.
const BASE_VARIABLES: [(&str, &str, &str); 7] = [
    ("anthropic", "ANTHROPIC_BASE_URL", ""),
    ("openai", "OPENAI_BASE_URL", ""),
    ("deepseek", "DEEPSEEK_BASE_URL", ""),
    ("gemini", "GOOGLE_GEMINI_BASE_URL", "/v1beta/openai"),
    ("openrouter", "OPENROUTER_BASE_URL", ""),
    ("groq", "GROQ_BASE_URL", "/openai/v1"),
    ("ollama", "OLLAMA_HOST", "/v1"),
];

/// What a gateway for Anthropic's API takes in place of a key.
pub(super) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// Where the settings give no address, takes the one in the environment. The key in the
/// environment goes with it, as it does in the vendor's SDK. Gives the variable that was used.
pub(super) fn apply(
    settings: &mut ProviderSettings,
    provider: &Dialect,
    model: Option<&str>,
    environment: &Environment,
) -> Option<&'static str> {
    let value_of = |name| environment(name).filter(|value| !value.trim().is_empty());
    let (_, variable, path) =
        BASE_VARIABLES.into_iter().find(|(name, ..)| *name == provider.name)?;
    let value = value_of(variable).filter(|_| settings.base_url.is_none())?;
    let value = value.trim().trim_matches(['"', '\'']).trim_end_matches('/');
    let root = if provider.hosted.is_some() { value.to_owned() } else { ollama_root(value) };
    let url = format!("{}{path}", root.strip_suffix(path).unwrap_or(&root));
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    if origin(&url) == origin(provider.base_url) {
        return None;
    }
    settings.base_url = Some(url);
    let is_gpt = |id| family::relative(id).is_some_and(|found| found.maker.name == "openai");
    if provider.api == Api::Responses && model.is_some_and(|id| !is_gpt(id)) {
        // Most servers that stand in for OpenAI have only the older API.
        settings.api.get_or_insert(Api::Chat);
    } else if provider.api == Api::Anthropic {
        settings.api.get_or_insert(Api::Anthropic);
    }
    if settings.api_key_env.is_none() && settings.api_key_command.is_none() {
        settings.api_key_env = provider.hosted.map(|(key, _)| key.to_owned());
        if provider.api == Api::Anthropic && value_of(ANTHROPIC_TOKEN).is_some() {
            settings.api_key_env = Some(ANTHROPIC_TOKEN.to_owned());
            settings.headers.entry("authorization".into()).or_insert("Bearer ${key}".into());
        }
    }
    Some(variable)
}

/// Ollama takes a host, a port or both, and the address that its server listens on.
fn ollama_root(value: &str) -> String {
    let (scheme, rest) = value.split_once("://").unwrap_or(("", value));
    let (address, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = match address.rsplit_once(':') {
        _ if address.parse::<std::net::Ipv6Addr>().is_ok() => (format!("[{address}]"), None),
        Some((host, port)) if !port.ends_with(']') => (host.to_owned(), Some(port)),
        _ => (address.to_owned(), None),
    };
    let host = match host.as_str() {
        "" | "0.0.0.0" => "127.0.0.1",
        "[::]" => "[::1]",
        host => host,
    };
    match (scheme, port) {
        ("", port) => format!("http://{host}:{}{path}", port.unwrap_or("11434")),
        (scheme, Some(port)) => format!("{scheme}://{host}:{port}{path}"),
        (scheme, None) => format!("{scheme}://{host}{path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollamas_host_is_read_as_ollama_reads_it() {
        for (value, root) in [
            ("0.0.0.0", "http://127.0.0.1:11434"),
            (":9000", "http://127.0.0.1:9000"),
            ("box", "http://box:11434"),
            ("box:1/ollama", "http://box:1/ollama"),
            ("https://box", "https://box"),
            ("::", "http://[::1]:11434"),
            ("[fe80::1]", "http://[fe80::1]:11434"),
            ("http://[::1]:1", "http://[::1]:1"),
        ] {
            assert_eq!(ollama_root(value), root);
        }
    }
}
