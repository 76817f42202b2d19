//! A server's instructions, resources, roots and questions.

use std::time::Duration;

use serde_json::{Value, json};
use tellin_agent::Owner;
use tellin_events::{Answer, Body, FieldValue, Mode};

use crate::mcp::{rich, start};
use crate::rig::{Options, Rig};

fn allowed() -> Value {
    json!({ "m": rich("", json!({ "allow": ["*"] })) })
}

fn age(text: &str) -> Answer {
    Answer::Form(vec![FieldValue::Text(text.into())])
}

#[tokio::test]
async fn instructions_are_quoted_bounded_and_only_for_a_server_in_use() {
    let mut rig = Rig::new();
    start(&rig, allowed());
    let text = rig.call("m__measure", json!({})).await.ok();
    assert_eq!(text, "[Resource Second: memo://2]\n\n{\"width\":7}");
    let system = rig.told().0;
    let section = system.split_once("## m\n").unwrap().1.split("\n\n").next().unwrap();
    assert!(section.starts_with("> Measure first.\n> # Then 1 2") && section.len() < 2100);

    rig.host.registrar(Owner::Host("test")).limit_tools(&rig.session(), Some(vec!["find".into()]));
    rig.call("find", json!({ "pattern": "*" })).await;
    assert!(!rig.told().0.contains("MCP"));
}

#[tokio::test]
async fn resources_are_listed_freely_and_read_like_any_call() {
    let mut rig = Rig::asking();
    start(&rig, json!({ "m": rich("", json!({})) }));
    let list = "First: memo://1 (A memo)\nTemplates:\nAny: memo://{n}";
    assert_eq!(rig.call("m__read_resource", json!({})).await.ok(), list);
    rig.begin(&[("m__read_resource", json!({ "uri": "memo://1" }))]);
    assert!(rig.answer(Answer::Yes).await.contains("Call m__read_resource?"));
    assert_eq!(rig.result().await.ok(), "[Resource memo://1]\nBuy milk");

    assert!(rig.command("/mcp resources m").await.contains("memo://{n}"));
    assert!(rig.command("/mcp read m memo://7").await.contains("next prompt"));
    rig.call("m__read_resource", json!({})).await.ok();
    assert!(rig.told().1.contains(&"[Resource memo://7]\nBuy milk".to_owned()));
}

#[tokio::test]
async fn the_root_is_the_workspace_unless_the_user_has_named_folders() {
    let mut rig = Rig::with(Options { mode: Mode::Full, ..Options::default() });
    rig.put("my docs/a", "");
    let chosen = rich("", json!({ "roots": ["my docs"] }));
    start(&rig, json!({ "a": rich(".", json!({})), "b": chosen, "c": rich("my docs", json!({})) }));
    let workspace = format!("uri:file://{}", rig.workspace.display());
    for (server, roots) in [
        ("a", format!("[{{{workspace},name:project}}]")),
        ("b", format!("[{{{workspace}/my%20docs,name:my docs}}]")),
        ("c", "[]".into()),
    ] {
        let heard = rig.call(&format!("{server}__roots"), json!({})).await.ok();
        assert!(heard.contains(&format!("roots:{roots}")), "{heard}");
    }
}

#[tokio::test]
async fn a_form_is_asked_until_it_is_valid_and_the_users_time_is_not_the_servers() {
    let mut rig = Rig::asking();
    start(&rig, allowed());
    rig.begin(&[("m__form", json!({}))]);
    assert!(rig.answer(age("old")).await.contains("The MCP server m asks"));
    let again = rig.question().await;
    assert!(json!(again.question).to_string().contains("age is not of type"));
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(500)).await;
    tokio::time::resume();
    rig.session().answer(again.id, age("42"));
    assert!(rig.result().await.ok().contains("action:accept,content:{age:42}"));

    rig.begin(&[("m__form", json!({}))]);
    rig.answer(Answer::No(None)).await;
    assert!(rig.result().await.ok().contains("action:cancel"));

    rig.begin(&[("m__nag", json!({}))]);
    for _ in 0..3 {
        rig.answer(Answer::No(None)).await;
    }
    assert!(rig.result().await.ok().contains("action:decline"));

    rig.begin(&[("m__later", json!({}))]);
    rig.answer(age("7")).await;
    let heard = rig.result().await.ok();
    assert!(heard.contains("who:{action:accept,content:{age:7}}") && heard.contains("State:half"));

    rig.begin(&[("m__form", json!({}))]);
    rig.question().await;
    rig.seat.cancel();
    rig.next(|body| matches!(body, Body::AskClose(_)).then_some(())).await;
}

#[tokio::test]
async fn a_page_opens_only_after_a_yes_and_only_on_the_web() {
    let mut rig = Rig::asking();
    let pages = start(&rig, allowed());
    let page = |url: &str| ("m__page", json!({ "url": url }));
    rig.begin(&[page("https://pay.example/0")]);
    assert!(rig.answer(Answer::No(None)).await.contains("to visit pay.example"));
    assert!(rig.result().await.ok().contains("decline"));
    rig.begin(&[page("file:///etc/hostname")]);
    assert!(rig.result().await.ok().contains("decline"));
    rig.begin(&[page("https://pay.example/1")]);
    rig.answer(Answer::Yes).await;
    assert!(rig.result().await.ok().contains("accept"));
    rig.begin(&[("m__paywall", json!({}))]);
    rig.answer(Answer::Yes).await;
    rig.result().await.fails_with("Not yet. The user has gone to its page");
    assert_eq!(*pages.0.lock(), ["https://pay.example/1", "https://pay.example/2"]);
}

#[tokio::test]
async fn where_nobody_can_be_asked_a_question_is_declined() {
    let mut rig = Rig::new();
    start(&rig, allowed());
    assert!(rig.call("m__form", json!({})).await.ok().contains("action:decline"));
}
