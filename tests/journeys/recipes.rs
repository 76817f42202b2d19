//! The manual's settings for Azure, Bedrock and Vertex, with a server on loopback as the cloud.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Recorded, Reply, ServerOptions, Vendor};

use crate::run::{run, say};

const KEY: &str = "key-of-the-cloud";

/// The last request of a tool-using turn with the recipe whose address has this origin.
fn follow(origin: &str, model: &str) -> Recorded {
    let blocks = include_str!("../../docs/providers.md").split("```toml").skip(1);
    let mut blocks = blocks.filter_map(|block| block.split("```").next());
    let recipe = blocks.find(|block| block.contains(origin)).unwrap();
    let vendor = if model.contains("gemini") { Vendor::Gemini } else { Vendor::Plain };
    let server =
        ModelServer::with(ServerOptions { key: Some(KEY.into()), vendor, ..Default::default() });
    server.push(Reply::new().reasoning("Hm").call("read", json!({ "path": "notes.txt" })));
    server.push(say("Read it"));

    let mut home = Home::new();
    home.configure(&recipe.replace(origin, server.url().trim_end_matches("/v1")));
    home.write("notes.txt", "Notes");
    for program in ["az", "gcloud"] {
        let path = home.user().join(program);
        std::fs::write(&path, format!("#!/bin/sh\necho {KEY}\n")).unwrap();
        std::fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", home.user().display());
    home.set("PATH", path).set("AZURE_OPENAI_API_KEY", KEY).set("AWS_BEARER_TOKEN_BEDROCK", KEY);
    assert_eq!(run(&home, &["-m", model, "-p", "Go"]).ok(), "Read it\n");
    assert_eq!(server.requests().len(), 2);
    server.requests().pop().unwrap()
}

#[test]
fn azure_takes_a_key_or_a_token() {
    let origin = "https://RESOURCE.openai.azure.com";
    let by_key = follow(origin, "azure/gpt-6.2-sol");
    assert_eq!((&*by_key.path, &*by_key.headers["api-key"]), ("/openai/v1/responses", KEY));
    let by_token = follow(origin, "entra/my-deployment");
    assert_eq!(by_token.headers["authorization"], format!("Bearer {KEY}"));
    assert!(by_token.holds("encrypted_content"));
}

#[test]
fn bedrock_serves_claude_with_thinking() {
    let sent =
        follow("https://bedrock-mantle.us-east-1.api.aws", "bedrock/anthropic.claude-opus-5-6");
    assert_eq!(sent.path, "/anthropic/v1/messages");
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(sent.json()["thinking"]["type"], "adaptive");
}

#[test]
fn vertex_serves_gemini() {
    let server_path = "/v1/projects/PROJECT/locations/global/endpoints/openapi/chat/completions";
    let sent = follow("https://aiplatform.googleapis.com", "vertex/google/gemini-3.8-flash");
    assert_eq!(sent.path, server_path);
    assert!(sent.holds("thought_signature"));
}
