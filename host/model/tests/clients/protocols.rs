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
