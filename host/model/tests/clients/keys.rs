//! Which key goes where.

use serde_json::json;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply, ServerOptions};

use crate::conversation::*;

const KEY: &str = "sk-test-0123456789";

fn keyed(server: &ModelServer, api: Api, key: &str) -> std::sync::Arc<dyn Model> {
    let settings =
        json!({ "p": { "base_url": server.url(), "api": api.name(), "api_key_env": "P_KEY" } });
    providers(settings, &[("P_KEY", key)]).open("p/mock").unwrap()
}

#[tokio::test]
async fn the_key_is_sent_and_never_repeated_in_a_message() {
    for api in Api::ALL {
        let server =
            ModelServer::with(ServerOptions { key: Some(KEY.into()), ..Default::default() });
        server.push(Reply::new().text("Hi"));
        Conversation::new("Go").step(&keyed(&server, api, &format!("{KEY}\r\n"))).await;
        let error =
            Conversation::new("Go").ask(&keyed(&server, api, "sk-wrong-key")).await.unwrap_err();
        assert_eq!(
            error.message,
            "p refused access (HTTP 401): Incorrect API key provided: [key]. Set P_KEY to a valid key."
        );
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    for api in Api::ALL {
        let other = ModelServer::start([]);
        let server = ModelServer::start([
            Reply::status(307, "").header("location", "/v2/chat/completions"),
            Reply::status(307, "").header("location", &format!("{}/messages", other.url())),
        ]);
        let error = Conversation::new("Go").ask(&keyed(&server, api, KEY)).await.unwrap_err();
        assert_eq!(server.requests()[1].path, "/v2/chat/completions");
        assert!(api != Api::Chat || error.message.contains(&other.url()), "{error}");
        assert!(other.requests().is_empty());
    }
}

#[tokio::test]
async fn a_hosted_providers_key_does_not_follow_its_name_to_another_host() {
    let server = ModelServer::start([]);
    server.respond_with(|_| Reply::new().text("Hi"));
    let providers =
        providers(json!({ "openai": { "base_url": server.url() } }), &[("OPENAI_API_KEY", KEY)]);
    providers.set_key("openai", KEY);
    providers.set_key("custom", KEY);
    let by_url = providers.open_url(&server.url(), None, Some("openai/gpt-oss")).unwrap();
    for model in [providers.open("openai/mock").unwrap(), by_url] {
        Conversation::new("Go").step(&model).await;
    }
    let all = [server.requests(), server.lookups()].concat();
    assert!(all.iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn a_key_in_the_environment_or_the_store_names_the_default_model() {
    let default = |environment| providers(json!({}), environment).default_model();
    assert_eq!(default(&[]), None);
    assert_eq!(default(&[("OPENAI_API_KEY", " ")]), None);
    assert_eq!(default(&[("DEEPSEEK_API_KEY", KEY)]).unwrap(), "deepseek/deepseek-flash");
    let providers = providers(json!({}), &[]);
    providers.set_key("groq", KEY);
    assert_eq!(providers.usable(), ["groq"]);
    assert_eq!(providers.open("Groq").unwrap().info().window, Some(131_072));
}

#[test]
fn mistakes_in_the_settings_name_their_fix() {
    let url = "http://model.invalid/v1";
    let providers = providers(
        json!({
            "bare": {},
            "odd": { "base_url": url, "dialect": "olama" },
            "pasted": { "base_url": url, "api_key_env": KEY },
        }),
        &[],
    );
    for (name, words) in [
        ("gpt-6", "PROVIDER/ID"),
        ("openai/gpt-6", "Set OPENAI_API_KEY"),
        ("bare/m", "http://"),
        ("odd/m", "ollama"),
        ("pasted/m", "not hold a key"),
    ] {
        let message = providers.open(name).err().unwrap().message;
        assert!(message.contains(words) && !message.contains(KEY), "{message}");
    }
}

#[test]
fn every_key_variable_is_listed() {
    let names = providers(json!({ "p": { "api_key_env": "P_KEY" } }), &[]).key_variables();
    for name in ["P_KEY", "TELLIN_API_KEY", "ANTHROPIC_API_KEY"] {
        assert!(names.contains(&name.to_owned()));
    }
}
