//! What holds for all three protocols.

use serde_json::json;
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply, ServerOptions};

use crate::conversation::*;

#[tokio::test]
async fn a_tool_using_turn_streams_and_replays() {
    for (api, seed) in Api::ALL.into_iter().flat_map(|api| (0..10).map(move |seed| (api, seed))) {
        let server = ModelServer::with(ServerOptions { seed, ..Default::default() });
        let first = Reply::new()
            .reasoning("Hm, 山")
            .keep_alive()
            .reasoning("川 🐚")
            .text("Look")
            .text("ing\n");
        server.push(
            first.call("read", json!({ "path": "é" })).call("read", json!({})).usage(90, 7, 60),
        );
        server.push(Reply::new().text("Done"));
        let (model, mut conversation) = (open(&server, api), Conversation::new("Go"));

        let reply = conversation.step(&model).await;
        assert_eq!(conversation.streamed(ChunkKind::Reasoning), "Hm, 山川 🐚");
        assert_eq!(conversation.streamed(ChunkKind::Text), "Looking\n");
        assert_eq!((reply.text().as_str(), reply.model.as_str()), ("Looking\n", "local/mock"));
        let calls: Vec<_> = reply.calls().map(|(_, name, arguments)| (name, arguments)).collect();
        assert_eq!(calls, [("read", r#"{"path":"é"}"#), ("read", "{}")]);
        assert_eq!(
            reply.usage,
            Some(Usage { input: 90, output: 7, cache_read: 60, ..Usage::default() })
        );

        assert_eq!(conversation.step(&model).await.text(), "Done");
        let requests = server.requests();
        assert!(requests[1].text().contains("Hm, 山川 🐚"), "{api:?} replays reasoning");
        assert_eq!(server.rejections(), [""; 0]);
        let (before, after) = (requests[0].text(), requests[1].text());
        assert!(after.starts_with(before.strip_suffix("]}").unwrap()), "the prefix is stable");
    }
}

#[tokio::test]
async fn connections_are_reused() {
    for api in Api::ALL {
        let server = ModelServer::with(ServerOptions::fast());
        server.respond_with(|_| Reply::new().text("Hi"));
        let model = open(&server, api);
        for _ in 0..20 {
            Conversation::new("Go").step(&model).await;
        }
        assert!(server.requests().iter().all(|request| request.connection < 10));
    }
}

#[tokio::test]
async fn a_cut_off_call_is_marked_and_goes_back_as_valid_json() {
    for api in Api::ALL {
        let cut = Reply::new().begin_call("re ad").arguments(r#"{"path":"a"#).cut_by_length();
        let server = ModelServer::start([cut, Reply::new().text("No").refuse()]);
        let (model, mut conversation) = (open(&server, api), Conversation::new("Go"));
        let reply = conversation.step(&model).await;
        assert_eq!((reply.stop, reply.calls().next().unwrap().2), (Stop::Length, r#"{"path":"a"#));
        assert_eq!(conversation.step(&model).await.stop, Stop::Refusal);
    }
}

#[tokio::test]
async fn streams_captured_from_llama_cpp_decode() {
    let captured: [(Api, &[u8]); 3] = [
        (Api::Chat, include_bytes!("../fixtures/llamacpp-chat.sse")),
        (Api::Responses, include_bytes!("../fixtures/llamacpp-responses.sse")),
        (Api::Anthropic, include_bytes!("../fixtures/llamacpp-anthropic.sse")),
    ];
    for (api, stream) in captured {
        let server = ModelServer::start([Reply::raw(stream)]);
        let reply = Conversation::new("Go").step(&open(&server, api)).await;
        let calls: Vec<_> =
            reply.calls().map(|(_, name, input)| (name, input.parse().ok())).collect();
        assert_eq!(calls, [("read", Some(json!({ "path": "notes.txt" })))], "{api:?}");
        assert!(reply.usage.is_some_and(|usage| usage.input > 100 && usage.output > 10));
    }
}

#[tokio::test]
async fn effort_takes_each_apis_form() {
    let cases = [
        (
            "openai",
            "gpt-6.2-sol",
            Some("xhigh"),
            "/reasoning",
            json!({ "summary": "auto", "effort": "xhigh" }),
        ),
        ("openai", "gpt-6.2-sol", Some("none"), "/reasoning", json!({ "summary": "auto" })),
        ("openai", "gpt-4.1", Some("high"), "/reasoning", json!(null)),
        ("anthropic", "claude-opus-5-6", Some("max"), "/output_config/effort", json!("max")),
        ("anthropic", "claude-opus-5-6", None, "/thinking/display", json!("summarized")),
        ("anthropic", "claude-opus-5-6", None, "/cache_control/type", json!("ephemeral")),
        ("anthropic", "claude-haiku-4-5", Some("low"), "/thinking/budget_tokens", json!(2048)),
        ("anthropic", "claude-haiku-4-5", None, "/thinking", json!(null)),
        ("deepseek", "deepseek-flash", Some("none"), "/thinking/type", json!("disabled")),
        ("deepseek", "deepseek-flash", Some("max"), "/reasoning_effort", json!("max")),
        ("gemini", "gemini-4-neon", Some("low"), "/reasoning_effort", json!("low")),
        ("openrouter", "set", Some("high"), "/reasoning/effort", json!("high")),
        ("openrouter", "anthropic/claude-x", None, "/cache_control/type", json!("ephemeral")),
        ("vllm", "set", Some("none"), "/chat_template_kwargs/enable_thinking", json!(false)),
    ];
    for (dialect, id, effort, pointer, expected) in cases {
        let server = ModelServer::start([Reply::new().text("Hi")]);
        let settings =
            json!({ "dialect": dialect, "models": { "set": { "efforts": ["none", "high"] } } });
        let model = open_with(&server, &format!("p/{id}"), settings);
        Conversation { effort, ..Conversation::new("Go") }.step(&model).await;
        let sent = server.requests()[0].json().pointer(pointer).cloned().unwrap_or_default();
        assert_eq!(sent, expected, "{dialect} {id} {effort:?}");
    }
}

#[tokio::test]
async fn the_output_limit_leaves_room_for_the_input() {
    let server = ModelServer::start([Reply::new().text("Hi")]);
    let model = open_with(&server, "p/claude-haiku-4-5", json!({ "dialect": "anthropic" }));
    let mut conversation =
        Conversation { input_tokens: 180_000, effort: Some("high"), ..Conversation::new("Go") };
    conversation.step(&model).await;
    assert_eq!(server.requests()[0].json()["max_tokens"], 11_000);
}

#[tokio::test]
async fn a_schema_with_alternatives_at_the_top_is_flattened() {
    for api in Api::ALL {
        let server = ModelServer::start([Reply::new().text("Hi")]);
        let mut conversation = Conversation::new("Go");
        std::sync::Arc::make_mut(&mut conversation.prefix).tools[0].parameters =
            json!({ "anyOf": [{ "properties": { "a": {} } }, { "properties": { "b": {} } }] });
        conversation.step(&open(&server, api)).await;
        assert!(
            server.requests()[0]
                .text()
                .contains(r#"{"type":"object","properties":{"a":{},"b":{}}}"#)
        );
    }
}
