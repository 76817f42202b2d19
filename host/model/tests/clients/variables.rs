//! The variables that point vendors' own tools at another server.

use serde_json::json;
use tellin_testkit::Vendor;

use crate::conversation::*;

#[tokio::test]
async fn each_is_read_as_its_vendor_reads_it_and_takes_the_key_along() {
    let cases = [
        ("anthropic", "ANTHROPIC_BASE_URL", "/claude", "ANTHROPIC_API_KEY", "/claude/v1/messages"),
        ("anthropic", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_AUTH_TOKEN", "/v1/messages"),
        ("openai", "OPENAI_BASE_URL", "/v1/", "OPENAI_API_KEY", "/v1/responses"),
        ("openai/qwen3", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY", "/v1/chat/completions"),
        ("deepseek", "DEEPSEEK_BASE_URL", "/ds", "DEEPSEEK_API_KEY", "/ds/chat/completions"),
        (
            "gemini",
            "GOOGLE_GEMINI_BASE_URL",
            "",
            "GEMINI_API_KEY",
            "/v1beta/openai/chat/completions",
        ),
        (
            "openrouter",
            "OPENROUTER_BASE_URL",
            "/api/v1",
            "OPENROUTER_API_KEY",
            "/api/v1/chat/completions",
        ),
        ("groq", "GROQ_BASE_URL", "", "GROQ_API_KEY", "/openai/v1/chat/completions"),
    ];
    for (name, variable, below, key, path) in cases {
        let server = server_with(Vendor::Plain, &[]);
        let base = server.url().replace("/v1", below);
        let providers = providers(json!({}), &[(variable, &base), (key, "the-key-itself")]);
        Conversation::new("Go").step(&providers.open(name).unwrap()).await;
        let request = server.requests().pop().unwrap();
        let (header, value) = match key {
            "ANTHROPIC_API_KEY" => ("x-api-key", "the-key-itself"),
            _ => ("authorization", "Bearer the-key-itself"),
        };
        assert_eq!((&*request.path, &*request.headers[header]), (path, value));
    }
}

#[tokio::test]
async fn ollama_is_looked_for_at_its_host() {
    let server = server_with(Vendor::Plain, &[]);
    let host = server.url().replace("http://127.0.0.1", "0.0.0.0").replace("/v1", "");
    let providers = providers(json!({}), &[("OLLAMA_HOST", &host)]);
    assert_eq!(providers.probe_local(&["ollama".into()]).await[0].name, "ollama/mock");
}

#[tokio::test]
async fn the_settings_come_first_and_a_stored_key_stays_at_home() {
    let (set, other) = (server_with(Vendor::Plain, &[]), server_with(Vendor::Plain, &[]));
    let environment = [("OPENAI_BASE_URL", &*other.url()), ("GROQ_BASE_URL", "no address")];
    let with_table = providers(json!({ "openai": { "base_url": set.url() } }), &environment);
    Conversation::new("Go").step(&with_table.open("openai").unwrap()).await;

    let without = providers(json!({}), &environment);
    without.set_key("openai", "stored-for-openai");
    assert!(without.open("openai").err().unwrap().message.contains("Set OPENAI_API_KEY"));
    assert!(without.open("groq").err().unwrap().message.starts_with("GROQ_BASE_URL needs"));
    assert!(other.requests().is_empty() && other.lookups().is_empty());
}
