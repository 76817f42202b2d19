//! Many tools wait outside the request, and are found and called through two that stay in it.

use serde_json::{Value, json};
use tellin_agent::Owner;
use tellin_events::{Answer, Body, Mode};

use crate::mcp::{offers, rich, start, until};
use crate::rig::{Options, Rig};

fn many(settings: Value) -> Value {
    json!({ "m": rich("many", settings) })
}

fn full() -> Options {
    Options { mode: Mode::Full, ..Options::default() }
}

fn wrapped(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

fn prefix(rig: &Rig) -> String {
    json!(**rig.session().history().prefix()).to_string()
}

#[tokio::test]
async fn no_search_call_new_tool_or_resume_changes_the_prefix() {
    let mut rig = Rig::with(full());
    start(&rig, many(json!({})));
    let found = rig.call("search_tools", json!({ "query": "shelf number137" })).await.ok();
    assert!(found.starts_with("m__fetch_record_137\n") && found.contains("Follow its links"));
    let first = prefix(&rig);
    assert!(!first.contains("Follow its links") && first.contains("fetch_record_1 "));

    let call = wrapped("m__fetch_record_137", json!({ "id": "7" }));
    assert_eq!(rig.call("call_tool", call.clone()).await.ok(), "record of fetch_record_137");
    rig.call("m__grow", json!({})).await.ok();
    until(|| offers(&rig, "m__added")).await;
    assert!(rig.call("search_tools", json!({ "query": "added" })).await.ok().contains("m__added"));
    assert_eq!(prefix(&rig), first);

    let mut rig = rig.resumed(full()).await;
    start(&rig, many(json!({})));
    rig.call("call_tool", call).await.ok();
    assert_eq!(prefix(&rig), first);
}

#[tokio::test]
async fn a_wrapped_call_is_checked_approved_and_logged_as_the_real_tool() {
    let mut rig = Rig::asking();
    start(&rig, many(json!({})));
    rig.begin(&[("call_tool", wrapped("m__fetch_record_2", json!(r#"{"id": 7}"#)))]);
    let logged =
        rig.next(|body| if let Body::ToolCall(it) = body { Some(it.clone()) } else { None }).await;
    assert_eq!((&*logged.name, &logged.input), ("m__fetch_record_2", &json!({ "id": 7 })));
    assert!(rig.answer(Answer::No(None)).await.contains("Call m__fetch_record_2?"));
    rig.result().await.fails_with("denied");

    for (input, refusal) in [
        (json!({ "name": "m__fetch_record_2" }), "The record to fetch"),
        (json!({ "name": "m__fetch_record_2", "id": 7 }), "no parameter \"id\""),
        (wrapped("call_tool", wrapped("m__run", json!({}))), "Name the tool itself"),
        (wrapped("m__nothing", json!({})), "write, search_tools, call_tool."),
    ] {
        rig.call("call_tool", input).await.fails_with(refusal);
    }
}

#[tokio::test]
async fn a_limit_holds_for_the_search_and_for_wrapped_calls() {
    let mut rig = Rig::with(full());
    start(&rig, many(json!({})));
    let limit = |rig: &Rig, count: usize| {
        let names = (1..=count).map(|n| format!("m__fetch_record_{n}")).collect();
        rig.host.registrar(Owner::Host("test")).limit_tools(&rig.session(), Some(names));
    };
    limit(&rig, 100);
    let all = rig.call("search_tools", json!({ "query": "" })).await.ok();
    assert_eq!(all.split(' ').count(), 100);
    for name in ["m__fetch_record_101", "bash"] {
        rig.call("call_tool", wrapped(name, json!({ "id": 1 }))).await.fails_with("no tool");
    }
    limit(&rig, 3);
    rig.call("m__fetch_record_3", json!({ "id": 1 })).await.ok();
    assert!(prefix(&rig).contains("number3") && !prefix(&rig).contains("search_tools"));
}

#[tokio::test]
async fn always_load_keeps_tools_in_and_a_long_name_stays_out() {
    let mut rig = Rig::with(full());
    let long = "x".repeat(62);
    start(
        &rig,
        json!({ "m": rich("many", json!({ "always_load": true })), &long: rich("", json!({})) }),
    );
    rig.call("call_tool", json!({ "name": format!("{long}__measure") })).await.ok();
    let tools = rig.session().history().prefix().tools.clone();
    assert!(tools.len() > 200 && tools.iter().all(|tool| tool.name.len() <= 64));
}
