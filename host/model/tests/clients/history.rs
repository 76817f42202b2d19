//! The history stays valid across providers, cancels and rewrites.

use std::sync::Arc;

use serde_json::json;
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply, ServerOptions, Vendor};

use crate::conversation::*;

const PROVIDERS: [(&str, Vendor); 8] = [
    ("anthropic", Vendor::Plain),
    ("openai", Vendor::Plain),
    ("vllm", Vendor::Plain),
    ("deepseek", Vendor::DeepSeek),
    ("gemini", Vendor::Gemini),
    ("mistral", Vendor::Mistral),
    ("openrouter", Vendor::OpenRouter),
    ("groq", Vendor::Groq),
];

fn image() -> Content {
    Content::Image { media_type: "image/png".into(), blob: "pixels".into() }
}

fn thinker(options: ServerOptions, name: &'static str) -> (ModelServer, Arc<dyn Model>) {
    let server = ModelServer::with(options);
    server.respond_with(move |_| {
        let thought = Reply::new().reasoning("private to ").reasoning(name);
        thought.text(" ").call("read", json!({ "path": "a" })).call("read", json!({ "path": "b" }))
    });
    let model = open_with(&server, &format!("{name}/mock"), json!({}));
    (server, model)
}

#[tokio::test]
async fn any_walk_among_providers_is_accepted_and_shares_no_reasoning() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let all = PROVIDERS.map(|(name, vendor)| {
            thinker(ServerOptions { vendor, seed, ..Default::default() }, name)
        });
        let mut conversation = Conversation::new("Go");
        for _ in 0..24 {
            let content = [
                vec![],
                vec![image()],
                vec![Content::Text(" \n".into())],
                vec![Content::Text("ok".into()), image()],
            ];
            let content = random.choice(content).unwrap();
            let result = ToolResult {
                content: content.clone(),
                is_error: random.bool(),
                ..Default::default()
            };
            conversation.step_with(&all[random.usize(..all.len())].1, |_, _| result.clone()).await;
            if random.bool() {
                conversation
                    .messages
                    .push(Message::User(Arc::new(UserMessage { content, ..Default::default() })));
            }
        }
        for ((server, _), (name, _)) in all.iter().zip(PROVIDERS) {
            assert_eq!(server.rejections(), [""; 0], "{name}, seed {seed}");
            for (earlier, request) in server.requests().iter().enumerate() {
                let thoughts =
                    |of: &str| request.text().matches(&format!("private to {of}")).count();
                assert_eq!(
                    (thoughts(""), thoughts(name)),
                    (earlier, earlier),
                    "{name}, seed {seed}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_cancelled_reply_with_only_reasoning_is_left_out() {
    for (name, vendor) in PROVIDERS {
        let (server, model) = thinker(ServerOptions { vendor, ..Default::default() }, name);
        let mut conversation = Conversation::new("Go");
        let mut reply = conversation.ask(&model).await.unwrap();
        reply.blocks.truncate(2);
        conversation.messages.push(Message::Assistant(Arc::new(reply)));
        conversation.say("Again");
        conversation.step(&model).await;
        assert!(!server.requests()[1].text().contains("private"), "{name}");
    }
}

#[tokio::test]
async fn signatures_from_before_a_rewrite_are_not_sent() {
    let (server, model) = thinker(ServerOptions::default(), "anthropic");
    let mut conversation = Conversation::new("Go");
    conversation.step(&model).await;
    conversation.messages[0] = Message::User(Arc::new(UserMessage::text("A summary")));
    conversation.rewritten = conversation.messages.len();
    conversation.step(&model).await;
    conversation.step(&model).await;
    assert_eq!(server.rejections(), [""; 0]);
    assert_eq!(server.requests()[2].text().matches("signature").count(), 1);
}

#[tokio::test]
async fn a_refused_signature_does_not_block_the_conversation() {
    for name in ["anthropic", "openai"] {
        let (server, model) = thinker(ServerOptions::default(), name);
        let mut conversation = Conversation::new("Go");
        let reply = conversation.step(&model).await;
        let altered = serde_json::to_string(&reply).unwrap().replace("sealed", "broken");
        conversation.messages[1] = Message::Assistant(serde_json::from_str(&altered).unwrap());
        conversation.step(&model).await;
        conversation.step(&model).await;
        assert_eq!(server.rejections().len(), 1, "{name}");
    }
}

#[tokio::test]
async fn images_reach_models_that_take_them_and_are_described_to_others() {
    for (api, images) in Api::ALL.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let server = ModelServer::with(ServerOptions { images, ..Default::default() });
        server.respond_with(|_| Reply::new().call("read", json!({})));
        let (model, mut conversation) = (open(&server, api), Conversation::new("Go"));
        let prompt = UserMessage { content: vec![image()], ..Default::default() };
        conversation.messages.push(Message::User(Arc::new(prompt)));
        conversation
            .step_with(&model, |_, _| ToolResult { content: vec![image()], ..Default::default() })
            .await;
        conversation.step(&model).await;
        let mark = if images { "iVBORw0K" } else { "An image was left out" };
        assert_eq!(server.requests().pop().unwrap().text().matches(mark).count(), 2);
        assert_eq!(server.rejections().len(), if images { 0 } else { 1 });
    }
}

#[tokio::test]
async fn the_cached_encoding_equals_a_fresh_one_after_any_edit() {
    // Claude behind a gateway takes marks for the cache within the history.
    for name in ["mistral/mock", "anthropic/mock", "openai/mock", "local/claude-opus-5"] {
        let mut random = fastrand::Rng::with_seed(7);
        let (server, _) = thinker(ServerOptions::fast(), name.split('/').next().unwrap());
        let model = open_with(&server, name, json!({}));
        let mut conversation = Conversation::new("Go");
        for round in 0..40 {
            let at = random.usize(..conversation.messages.len());
            match (random.u8(..7), &mut conversation.messages[at]) {
                (0, _) => conversation.messages.truncate(at + 1),
                (1, Message::Tool(result)) => {
                    Arc::make_mut(result).content = vec![Content::Text(round.to_string())]
                }
                (2, _) => conversation.rewritten = at,
                (3, _) => conversation.say("More"),
                (4, _) => Arc::make_mut(&mut conversation.prefix).system = "Be brief. ".repeat(at),
                (5, _) => {
                    conversation.effort = random.choice([None, Some("low"), Some("high")]).unwrap()
                }
                _ => {}
            }
            conversation.ask(&open_with(&server, name, json!({}))).await.unwrap();
            conversation.step(&model).await;
            let requests = server.requests();
            assert_eq!(requests[round * 2].text(), requests[round * 2 + 1].text());
        }
    }
}
