//! The lifetime of Claude's prompt cache.

use serde_json::json;
use tellin_testkit::{ModelServer, Reply};

use crate::conversation::*;

#[tokio::test]
async fn an_hour_is_asked_for_at_every_mark_and_its_writes_cost_twice_the_input() {
    let usage =
        json!({ "input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1_000_000 });
    let events = [
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "a" } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } }),
        json!({ "type": "message_stop" }),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    for (cache, mark, dollars) in [
        ("5m", json!({ "type": "ephemeral" }), 1.25),
        ("1h", json!({ "type": "ephemeral", "ttl": "1h" }), 2.0),
    ] {
        let server = ModelServer::start([Reply::raw(&*stream)]);
        let settings = json!({ "api": "anthropic", "dialect": "anthropic", "cache": cache });
        let model = open_with(&server, "local/claude-haiku-4-5", settings);
        let reply = Conversation::new("Go").ask(&model).await.unwrap();
        let sent = server.requests()[0].json();
        assert_eq!([&sent["cache_control"], &sent["system"][0]["cache_control"]], [&mark, &mark]);
        assert_eq!(reply.usage.unwrap().cost, Some(dollars));
    }
}
