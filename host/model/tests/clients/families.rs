//! Models that the catalogue lacks, and settings that cannot be applied.

use serde_json::json;
use tellin_testkit::{Habit, Vendor};

use crate::conversation::*;

#[tokio::test]
async fn a_new_model_has_its_familys_habits_on_any_host() {
    let anthropic = || json!({ "api": "anthropic" });
    let cases = [
        ("openai/gpt-7.1-nova", json!({}), "/include/0", json!("reasoning.encrypted_content")),
        ("openai/gpt-7.1-nova", json!({}), "/reasoning/effort", json!("high")),
        ("openai/o9", json!({}), "/reasoning/summary", json!("auto")),
        ("anthropic/claude-opus-7", json!({}), "/thinking/type", json!("adaptive")),
        ("gateway/us.anthropic.claude-opus-7-v1:0", anthropic(), "/max_tokens", json!(128_000)),
        (
            "gateway/us.anthropic.claude-opus-7-v1:0",
            anthropic(),
            "/output_config/effort",
            json!("high"),
        ),
        ("gateway/claude-haiku-4.5", anthropic(), "/thinking/budget_tokens", json!(24_576)),
        ("gateway/openai/gpt-7", json!({}), "/max_completion_tokens", json!(128_000)),
        ("gateway/deepseek-v5-pro", json!({}), "/thinking/type", json!("enabled")),
        ("vllm/claude-opus-5-distilled", json!({}), "/cache_control", json!(null)),
    ];
    for (name, settings, pointer, expected) in cases {
        let server = server_with(Vendor::Plain, &[]);
        let mut conversation = Conversation { effort: Some("high"), ..Conversation::new("Go") };
        let reply = conversation.step(&open_with(&server, name, settings)).await;
        assert_eq!(
            last_sent(&server).pointer(pointer).cloned().unwrap_or_default(),
            expected,
            "{name}"
        );
        assert_eq!(
            (reply.usage.unwrap().cost, conversation.told()),
            (None, String::new()),
            "{name}"
        );
    }
}

#[tokio::test]
async fn the_servers_window_comes_before_the_familys() {
    let server = server_with(Vendor::Plain, &[]);
    server.route("/v1/models", json!({ "data": [{ "id": "gpt-5.1", "context_length": 64_000 }] }));
    for (name, window) in [("gateway/gpt-5.1", 64_000), ("gateway/gpt-5.2", 272_000)] {
        let model = open_with(&server, name, json!({}));
        model.discover().await;
        assert_eq!(model.info().window, Some(window));
    }
}

#[tokio::test]
async fn a_setting_that_cannot_be_applied_is_named_once() {
    let limited =
        json!({ "dialect": "chatgpt", "models": { "mock": { "max_output_tokens": 2000 } } });
    let cases = [
        ("openai/gpt-4.1", json!({}), vec![], r#"has no effort "max""#),
        ("openai/gpt-5.1", json!({}), vec![], "/effort takes none, low, medium, high."),
        (
            "p/mock",
            json!({}),
            vec![Habit::LacksField("reasoning_effort")],
            "refuses reasoning_effort",
        ),
        ("vllm/mock", json!({ "context_window": 200_000 }), vec![], "loaded with 128000 tokens"),
        ("p/mock", limited, vec![Habit::Plan], "max_output_tokens does not apply"),
    ];
    for (name, settings, habits, words) in cases {
        let server = server_with(Vendor::Plain, &habits);
        let model = open_with(&server, name, settings);
        let mut conversation = Conversation { effort: Some("max"), ..Conversation::new("Go") };
        for _ in 0..2 {
            conversation.ask(&model).await.unwrap();
        }
        assert_eq!(
            conversation.told().matches(words).count(),
            1,
            "{name}: {}",
            conversation.told()
        );
    }
}
