//! `headers`, `api_key_command` and other sources of a request's headers.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply, ServerOptions};

use crate::conversation::*;

fn wanting(key: &str) -> ModelServer {
    let server = ModelServer::with(ServerOptions { key: Some(key.into()), ..Default::default() });
    server.respond_with(|_| Reply::new().text("Hi"));
    server
}

fn table(server: &ModelServer, mut settings: Value) -> Value {
    settings["base_url"] = server.url().into();
    json!({ "p": settings })
}

#[tokio::test]
async fn headers_are_expanded_and_can_move_the_key() {
    let server =
        ModelServer::start([Reply::error(400, "No team blue-team has secret-of-the-gate")]);
    let headers =
        json!({ "X-Team": "${TEAM}", "api-key": "${key}", "x-gate-token": "Bearer ${GATE}" });
    let providers = providers(
        table(&server, json!({ "api_key_env": "P_KEY", "headers": headers })),
        &[("TEAM", "blue-team"), ("P_KEY", "the-key-itself"), ("GATE", "secret-of-the-gate")],
    );
    let error = Conversation::new("Go").ask(&providers.open("p/mock").unwrap()).await.unwrap_err();
    assert!(error.message.contains("No team blue-team has [key]"), "{error}");
    for request in [&server.lookups()[0], &server.requests()[0]] {
        assert_eq!(request.headers["x-team"], "blue-team");
        assert_eq!(request.headers["api-key"], "the-key-itself");
        assert!(!request.headers.contains_key("authorization"));
    }
    let hidden = providers.key_variables();
    assert!(hidden.contains(&"GATE".into()) && !hidden.contains(&"TEAM".into()));
}

#[tokio::test]
async fn a_key_command_runs_once_for_all_models_and_again_after_a_401() {
    let home = tempfile::tempdir().unwrap();
    let server = wanting("token-number-2");
    let script = "echo run >> runs; echo token-number-$(grep -c run runs)";
    let providers = providers(
        table(&server, json!({ "api_key_command": ["sh", "-c", script] })),
        &[("HOME", home.path().to_str().unwrap())],
    );
    let seen = Arc::new(Mutex::new(Vec::new()));
    let watched = seen.clone();
    providers.watch_secrets(move |name, value| watched.lock().push(format!("{name}={value}")));
    let ask = async || Conversation::new("Go").step(&providers.open("p/mock").unwrap()).await;
    tokio::join!(ask(), ask(), ask());
    assert_eq!(std::fs::read_to_string(home.path().join("runs")).unwrap(), "run\nrun\n");
    assert_eq!(*seen.lock(), ["p-key=token-number-1", "p-key=token-number-2"]);
}

#[tokio::test]
async fn what_keeps_headers_from_being_made_is_named_and_nothing_is_sent() {
    let shell = |script| json!({ "api_key_command": ["sh", "-c", script] });
    for (settings, words) in [
        (shell("echo half; echo Log in first >&2; exit 3"), "(exit status: 3): Log in first."),
        (shell("true"), "printed nothing"),
        (shell("echo Your key is abc"), "printed more than a key"),
        (shell("yes"), "printed over 64 KB"),
        (json!({ "api_key_command": ["no-such-program"] }), "could not run no-such-program"),
        (json!({ "api_key_command": [] }), "is empty"),
        (json!({ "api_key_command": ["true"], "api_key_env": "K" }), "Remove one"),
        (
            json!({ "headers": { "x-team": "${TEAM}" } }),
            "x-team in [providers.p], the variable TEAM",
        ),
        (json!({ "headers": { "api-key": "${key}" } }), "there is no key"),
        (json!({ "headers": { "x team": "a" } }), "a name that HTTP does not allow"),
        (json!({ "headers": { "x-team": "a\nb" } }), "a line break in its value (x-team)"),
    ] {
        let server = ModelServer::start([]);
        let error = match providers(table(&server, settings), &[]).open("p/mock") {
            Ok(model) => Conversation::new("Go").ask(&model).await.unwrap_err(),
            Err(error) => error,
        };
        assert!(error.message.contains(words) && error.fault == Fault::Permanent, "{error}");
        assert!(server.requests().is_empty() && server.lookups().is_empty());
    }
}

/// Gives a new token whenever one is refused.
#[derive(Default)]
struct Renewing(Mutex<u32>);

#[async_trait]
impl HeaderSource for Renewing {
    async fn headers(&self, refused: Option<&Headers>) -> Result<Headers, ModelError> {
        let mut renewals = self.0.lock();
        *renewals += u32::from(refused.is_some());
        Ok(vec![("Authorization".into(), format!("Bearer renewed-{renewals}-times"))])
    }
}

#[tokio::test]
async fn a_source_is_asked_afresh_only_once_and_replaces_every_key() {
    let server = wanting("renewed-2-times");
    let providers = providers(json!({}), &[("P_KEY", "renewed-2-times")]);
    let settings = json!({
        "base_url": server.url(), "api_key_env": "P_KEY", "dialect": "groq", "context_window": 9000,
    });
    let settings = serde_json::from_value(settings).unwrap();
    let headers = Arc::new(Renewing::default());
    let offer = PluginProvider { name: "p".into(), settings, models: Vec::new(), headers };
    providers.set_from_plugin("gateway", vec![offer]);
    let model = providers.open_from_plugin("p/mock");
    let error = Conversation::new("Go").ask(&model).await.unwrap_err();
    let end = "provided: [key]. The plugin that offers p gives its headers. See /plugins.";
    assert!(error.message.ends_with(end), "{error}");
    assert_eq!(server.requests().len(), 2);
    Conversation::new("Go").step(&model).await;
}
