//! The ways in which Chat Completions servers depart from the protocol.

use serde_json::{Value, json};
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply};

use crate::conversation::*;

async fn decode(deltas: impl IntoIterator<Item = Value>) -> AssistantMessage {
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    let stream: String = chunks.map(|chunk| format!("data: {chunk}\n\n")).collect();
    decode_raw(&(stream + r#"data: {"choices":[{"finish_reason":"stop"}]}"#)).await
}

async fn decode_raw(stream: &str) -> AssistantMessage {
    let server = ModelServer::start([Reply::raw(stream)]);
    Conversation::new("Go").ask(&open(&server, Api::Chat)).await.unwrap()
}

/// Each call's name and arguments, from deltas of index, id, name and arguments.
async fn calls(deltas: Value) -> Vec<String> {
    let deltas = deltas.as_array().unwrap().iter().map(|d| {
        json!({ "tool_calls": [{ "index": d[0], "id": d[1], "function": { "name": d[2], "arguments": d[3] } }] })
    });
    let reply = decode(deltas).await;
    let ids: std::collections::HashSet<_> = reply.calls().map(|(id, ..)| id).collect();
    assert!(ids.len() == reply.calls().count() && !ids.contains(""));
    reply.calls().map(|(_, name, arguments)| format!("{name}{arguments}")).collect()
}

#[tokio::test]
async fn calls_are_told_apart_however_they_are_numbered() {
    let ways = [
        json!([[0, "1", "a", "{"], [1, "2", "b", "{"], [0, null, null, "}"], [1, "", "", "}"]]),
        json!([[null, "1", "a", "{"], [null, null, null, "}"], [null, "2", "b", "{}"]]),
        json!([[0, "1", "a", "{}"], [0, "2", "b", "{"], [0, null, null, "}"]]),
        json!([[null, "", "a", "{}"], [null, "", "b", "{}"]]),
        json!([[0, "same", "a", ""], [1, "same", "b", null]]),
        json!([[0, "1", "a", "{"], [0, "1", "a", "}"], [1, null, "b", {}]]),
        json!([[0, "1", "a", "{"], [0, "fresh", null, "}"], [1, "2", "b", "{}"]]),
    ];
    for way in ways {
        assert_eq!(calls(way.clone()).await, ["a{}", "b{}"], "{way}");
    }
}

#[tokio::test]
async fn think_tags_become_reasoning_wherever_they_are_cut() {
    let text = "\n<think>a < b</think>\n\nUse <think> tags";
    for size in 1..text.len() {
        let pieces = text
            .as_bytes()
            .chunks(size)
            .map(|piece| json!({ "content": str::from_utf8(piece).unwrap() }));
        let reply = decode(pieces).await;
        assert_eq!(reply.blocks[0], Block::Reasoning { text: "a < b".into(), opaque: None });
        assert_eq!(reply.text(), "Use <think> tags");
    }
    assert_eq!(decode([json!({ "content": "<thi" })]).await.text(), "<thi");
    assert_eq!(decode([json!({ "content": " <b>" })]).await.text(), " <b>");
}

#[tokio::test]
async fn reasoning_in_both_fields_counts_once() {
    let reply =
        decode([json!({ "reasoning": "r", "reasoning_content": "r", "content": "a" })]).await;
    assert!(matches!(&reply.blocks[0], Block::Reasoning { text, .. } if text == "r"));
}

#[tokio::test]
async fn a_bom_crlf_comments_and_unknown_fields_change_nothing() {
    let reply = decode_raw(concat!(
        "\u{feff}: OPENROUTER PROCESSING\r\n\r\nnews: 1\r\ndata:\r\n\r\n",
        "data:{\"choices\":null,\"usage\":null,\"error\":null}\r\n\r\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\",\"tool_calls\":null,\"new\":[]},\"finish_reason\":\"eos\"}],",
        "\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":2,\"prompt_cache_hit_tokens\":4,\"cost\":0.5}}\r\n\r\n",
    ))
    .await;
    assert_eq!(reply.text(), "Hi");
    assert_eq!(
        reply.usage,
        Some(Usage { input: 9, output: 2, cache_read: 4, cache_write: 0, cost: Some(0.5) })
    );
}

#[tokio::test]
async fn groq_tells_usage_in_a_field_of_its_own() {
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 2 });
    let chunk =
        json!({ "choices": [{ "delta": { "content": "Hi" } }], "x_groq": { "usage": usage } });
    assert_eq!(decode_raw(&format!("data: {chunk}\n\ndata: [DONE]")).await.usage.unwrap().input, 9);
}

#[tokio::test]
async fn a_field_that_the_server_refuses_is_left_out_from_then_on() {
    let refusal = Reply::error(422, "stream_options: Extra inputs are not permitted");
    let server = ModelServer::start([refusal.clone(), Reply::new().text("Hi"), refusal]);
    let (model, mut conversation) = (open(&server, Api::Chat), Conversation::new("Go"));
    assert_eq!(conversation.ask(&model).await.unwrap().text(), "Hi");
    assert_eq!(conversation.ask(&model).await.unwrap_err().fault, Fault::Permanent);
    let sent: Vec<_> =
        server.requests().iter().map(|r| r.text().contains("stream_options")).collect();
    assert_eq!(sent, [true, false, false]);
}
