//! The flags for scripts and CI: `--schema`, `--effort`, `--tools` and `--append-system-prompt`.

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Reply};

use crate::guest::{assert_has, last_said};
use crate::run::*;

const SCHEMA: &str = "\u{feff}{\r\n\"type\": \"object\", \"required\": [\"count\"],\r\n\
    \"properties\": {\"count\": {\"type\": \"integer\"}, \"day\": {\"format\": \"date\"}}}";

fn with_schema(replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> (Ran, ModelServer) {
    let (home, server) = with_model(replies);
    home.write("schema.json", SCHEMA);
    (run(&home, &[&["-p", "--schema", "schema.json", "count"], flags].concat()), server)
}

fn offered(server: &ModelServer) -> Vec<String> {
    let tools = server.requests()[0].json()["tools"].as_array().cloned().unwrap_or_default();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_valid_answer_is_printed_as_written_and_alone() {
    let look = say("Looking.").call("find", json!({"pattern": "*"}));
    let (ran, server) =
        with_schema([look, say("```json\n{\"count\": 9007199254740993}\n```")], &[]);
    assert_eq!(ran.ok(), "{\"count\": 9007199254740993}\n");
    assert!(server.requests()[0].holds("JSON Schema"));
}

#[test]
fn the_model_is_told_what_is_wrong_and_may_mend_it() {
    let replies = ["There are 3.", r#"{"count":"3","day":"soon"}"#, r#"{"count":3}"#].map(say);
    let (ran, server) = with_schema(replies, &[]);
    assert_eq!(ran.ok(), "{\"count\":3}\n");
    assert_has(&last_said(&server.requests()[1]), "It is not JSON");
    assert_has(&last_said(&server.requests()[2]), "/count is not of type \"integer\"");
    assert_has(&last_said(&server.requests()[2]), "/day");
}

#[test]
fn an_answer_that_stays_wrong_fails_with_nothing_on_stdout() {
    let (ran, server) = with_schema(["{}"; 4].map(say), &[]);
    ran.fails(1, "\"count\" is a required property");
    assert_eq!((&*ran.stdout, server.requests().len()), ("", 3));
}

#[test]
fn a_turn_that_fails_is_not_mended() {
    let (ran, server) = with_schema([say("{\"count\":3}").cut_by_length()], &[]);
    ran.fails(1, "cut off");
    assert_eq!((&*ran.stdout, server.requests().len()), ("", 1));
}

#[test]
fn with_json_the_answer_is_a_card() {
    let events = with_schema([say("{\"count\":3}")], &["--json"]).0.events();
    let card = events.iter().find(|event| event["type"] == "ui/card").unwrap();
    assert_eq!(card["data"], json!({"title": "answer", "card": {"text": "{\"count\":3}"}}));
}

#[test]
fn a_schema_that_cannot_be_used_is_refused_before_any_request() {
    let (home, server) = with_model([]);
    run(&home, &["-p", "--schema", "none.json", "go"]).fails(2, "--schema none.json");
    for (schema, fault) in [
        ("{", "not JSON"),
        (r#"{"type": "thing"}"#, "not a JSON Schema"),
        (r#"{"$ref": "other.json"}"#, "stands on its own"),
    ] {
        home.write("schema.json", schema);
        run(&home, &["-p", "--schema", "schema.json", "go"]).fails(2, fault);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn only_the_listed_tools_are_offered_or_run() {
    let (home, server) =
        with_model([Reply::new().call("bash", json!({"command": "ls"})), say("ok")]);
    run(&home, &["-p", "--tools", "Read, gr*,todo", "go"]).ok();
    assert_eq!(offered(&server), ["grep", "read", "todo"]);
    assert_has(&last_said(&server.requests()[1]), "There is no tool \"bash\"");
    run(&home, &["-p", "--tools", "raed", "go"]).fails(2, "There is no tool raed");

    let (home, server) = with_model([say("ok")]);
    run(&home, &["-p", "--tools", "", "go"]).ok();
    assert!(offered(&server).is_empty());
}

#[test]
fn an_effort_is_sent_or_refused() {
    let home = Home::new();
    let server = ModelServer::start([say("ok"), say("ok")]);
    home.configure(&format!(
        "model = 'local/m'\neffort = 'low'\n[providers.local]\nbase_url = '{}'\n\
         models.m.efforts = ['low', 'high']",
        server.url()
    ));
    run(&home, &["-p", "--effort", "HIGH", "go"]).ok();
    run(&home, &["-p", "--effort", "default", "go"]).ok();
    run(&home, &["-p", "--effort", "max", "go"]).fails(2, "Use one of low, high");
    run(&home, &["-p", "-m", "local/other", "--effort", "low", "go"]).fails(2, "no known effort");
    let sent = server.requests().into_iter().map(|it| it.json()["reasoning_effort"].take());
    assert_eq!(sent.collect::<Vec<_>>(), [json!("high"), json!(null)]);
}

#[test]
fn text_is_appended_to_the_system_prompt() {
    let (home, server) = with_model([say("ok")]);
    let flag = "--append-system-prompt";
    run(&home, &["-p", flag, "- Be terse.", flag, "Use French.", "go"]).ok();
    let system = server.requests()[0].json()["messages"][0]["content"].to_string();
    assert_has(&system, "You are tellin");
    assert_has(&system, "- Be terse.\\n\\nUse French.");
}
