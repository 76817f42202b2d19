//! Windows, prices and models that come from the server.

use serde_json::{Value, json};
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply};

use crate::conversation::*;

fn serving(routes: Value) -> ModelServer {
    let server = ModelServer::start([]);
    server.respond_with(|_| Reply::new().text("Hi").usage(1000, 100, 0));
    for (path, document) in routes.as_object().unwrap() {
        server.route(path, document.clone());
    }
    server
}

async fn discovered(server: &ModelServer, name: &str, settings: Value) -> ModelInfo {
    let model = open_with(server, name, settings);
    model.discover().await;
    model.info()
}

#[tokio::test]
async fn llama_cpp_tells_its_model_and_the_loaded_window() {
    let models: Value = include_str!("../fixtures/llamacpp-models.json").parse().unwrap();
    let server = serving(json!({ "/v1/models": models }));
    let model = providers(json!({}), &[]).open_url(&server.url(), None, None).unwrap();
    assert_eq!((model.info().window, server.lookups().len()), (None, 0));
    assert_eq!(Conversation::new("Go").step(&model).await.model, "custom/smol.gguf");
    assert_eq!(model.info().window, Some(2048));
    let larger = discovered(&server, "p/any", json!({ "context_window": 8192 })).await;
    assert_eq!(larger.window, Some(2048));
}

#[tokio::test]
async fn the_catalogue_spares_the_question_and_unknown_stays_unknown() {
    let server = serving(json!({ "/v1/models": "no list here" }));
    assert_eq!(discovered(&server, "openai/gpt-4o", json!({})).await.window, Some(128_000));
    assert!(server.lookups().is_empty());

    let model = open(&server, Api::Chat);
    for _ in 0..2 {
        assert_eq!(Conversation::new("Go").step(&model).await.usage.unwrap().cost, None);
    }
    assert_eq!((model.info().window, server.lookups().len()), (None, 1));
}

#[tokio::test]
async fn cost_comes_from_settings_then_discovery_then_the_catalogue() {
    let pricing = json!({ "prompt": "0.000002", "completion": "0.00001" });
    let server = serving(json!({ "/v1/models": { "data": [{ "id": "m", "pricing": pricing }] } }));
    let set = json!({ "models": { "m": { "price": { "input": 1, "output": 10 } } } });
    for (name, settings, dollars) in [
        ("openrouter/m", set, 0.002),
        ("openrouter/m", json!({}), 0.003),
        ("anthropic/claude-opus-5-6", json!({}), 0.006),
    ] {
        let reply = Conversation::new("Go").step(&open_with(&server, name, settings)).await;
        assert!((reply.usage.unwrap().cost.unwrap() - dollars).abs() < 1e-9, "{name}");
    }
}

#[tokio::test]
async fn anthropics_list_is_read_page_by_page() {
    let yes = json!({ "supported": true });
    let capabilities = json!({ "thinking": { "types": { "adaptive": yes } }, "effort": { "low": yes, "max": yes } });
    let server = serving(json!({
        "/v1/models": { "data": [{ "id": "a" }], "has_more": true, "last_id": "a" },
        "/v1/models?after_id=a": { "data": [{ "id": "b", "max_input_tokens": 500, "capabilities": capabilities }] },
    }));
    let info = discovered(&server, "anthropic/b", json!({})).await;
    assert_eq!((info.window, info.efforts), (Some(500), vec!["low".into(), "max".into()]));
}

#[tokio::test]
async fn ollama_is_recognised_and_never_sent_more_than_it_has_loaded() {
    let loaded =
        |window: u64| json!({ "models": [{ "name": "qwen:latest", "context_length": window }] });
    let server = serving(json!({
        "/v1/models": { "data": [{ "id": "qwen:latest", "owned_by": "library" }] },
        "/api/show": { "capabilities": ["tools", "thinking"] },
        "/api/ps": { "models": [] },
    }));
    let model = open_with(&server, "p/qwen", json!({}));
    model.discover().await;
    assert_eq!((model.info().window, model.info().efforts.len()), (None, 4));

    server.route("/api/ps", loaded(32_768));
    let mut conversation = Conversation { input_tokens: 5000, ..Conversation::new("Go") };
    conversation.ask(&model).await.unwrap();
    assert!(server.lookups().iter().any(|lookup| lookup.path == "/api/generate"));

    server.route("/api/ps", loaded(4096));
    let error = conversation.ask(&model).await.unwrap_err();
    assert!(error.fault == Fault::Overflow && error.message.contains("OLLAMA_CONTEXT_LENGTH"));
    assert_eq!((model.info().window, server.requests().len()), (Some(4096), 1));
}

#[tokio::test]
async fn lm_studio_tells_the_window_once_the_model_is_loaded() {
    let server = serving(
        json!({ "/v1/models": { "data": [{ "id": "m", "owned_by": "organization_owner" }] } }),
    );
    let model = open_with(&server, "p/m", json!({}));
    model.discover().await;
    let instances = json!([{ "id": "m", "config": { "context_length": 6000 } }]);
    let entry = json!({ "key": "m", "max_context_length": 99_000, "loaded_instances": instances });
    server.route("/api/v1/models", json!({ "models": [entry] }));
    Conversation::new("Go").step(&model).await;
    assert_eq!(model.info().window, Some(6000));
}

#[tokio::test]
async fn the_probe_lists_the_chat_models_of_the_servers_that_answer() {
    let ollama = serving(
        json!({ "/v1/models": { "data": [{ "id": "nomic-embed-text" }, { "id": "qwen" }] } }),
    );
    let web_app = serving(json!({ "/v1/models": { "hello": "world" } }));
    let settings =
        json!({ "ollama": { "base_url": ollama.url() }, "vllm": { "base_url": web_app.url() } });
    let found = providers(settings, &[]).probe_local(&["vllm".into(), "ollama".into()]).await;
    assert_eq!(found.iter().map(|offer| &offer.name).collect::<Vec<_>>(), ["ollama/qwen"]);
}
