//! The path of a tool call.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tellin_agent::{CallContext, Hooks, Owner, Session, Verdict};
use tellin_events::{Answer, Stop, ToolCall, ToolResult};

use crate::rig::*;

fn waiting(name: &'static str, text: &str) -> (&'static str, String) {
    (name, json!({"text": text, "wait": true}).to_string())
}

#[tokio::test]
async fn reads_run_together_and_changes_in_order() {
    let calls = vec![
        waiting("look", "a"),
        waiting("look", "b"),
        waiting("change", "c"),
        waiting("look", "d"),
    ];
    let rig = Rig::new([Step::Calls(calls, Stop::Done)]);
    rig.enter("go");
    rig.until("tool/output", 2).await;
    assert_eq!(*rig.runs.lock(), ["a", "b"]);
    rig.permits.add_permits(2);
    rig.until("tool/output", 3).await;
    assert_eq!(*rig.runs.lock(), ["a", "b", "c"]);
    rig.permits.add_permits(2);
    rig.seat.idle().await;
    assert_eq!(rig.data("tool/result").len(), 4);
}

#[tokio::test]
async fn after_a_cancel_each_call_has_one_result_and_no_more_run() {
    let rig =
        Rig::new([Step::Calls(vec![waiting("change", "a"), waiting("change", "b")], Stop::Done)]);
    rig.enter("go");
    rig.until("tool/output", 1).await;
    rig.seat.cancel();
    rig.seat.idle().await;
    rig.run("next").await;
    assert_eq!(
        rig.last_request().texts()[2..4],
        ["stopped", "Not run: the user cancelled the turn."]
    );
    assert_eq!(*rig.runs.lock(), ["a"]);
}

#[tokio::test]
async fn bad_calls_are_never_run_and_the_model_is_told_why() {
    let bad = [("look", "{\"text\":"), ("look", "{\"text\":1.5}"), ("look", ""), ("peek", "{}")];
    let rig = Rig::new([
        Step::Calls(bad.map(|(name, arguments)| (name, arguments.to_owned())).into(), Stop::Done),
        Step::Calls(vec![("change", "{\"text\":\"cut\"}".into())], Stop::Length),
    ]);
    rig.run("go").await;
    let told = rig.last_request().texts().join("\n");
    for reason in [
        "not a JSON object",
        "text is not of type \"string\"",
        "\"text\" is a required",
        "change, look",
        "output limit",
    ] {
        assert!(told.contains(reason), "{reason} is not in {told}");
    }
    assert!(rig.runs.lock().is_empty());
}

#[tokio::test]
async fn a_null_stands_for_a_parameter_left_out() {
    let rig = Rig::new([call("look", json!({"text": "a", "wait": null}))]);
    rig.run("go").await;
    assert_eq!(*rig.runs.lock(), ["a"]);
}

#[tokio::test]
async fn a_yes_for_the_session_covers_its_scope_alone() {
    let asking = |text, scope| call("change", json!({"text": text, "ask": scope}));
    let rig = Rig::new([asking("a", "one"), asking("b", "one"), asking("c", "two")]);
    rig.enter("go");
    rig.until("ask/open", 1).await;
    rig.session().answer(1, Answer::YesForSession);
    rig.until("ask/open", 2).await;
    rig.session().answer(2, Answer::No(Some("too risky".into())));
    rig.seat.idle().await;
    assert_eq!(*rig.runs.lock(), ["a", "b"]);
    assert_eq!(rig.last_request().texts().last().unwrap(), "The user denied this: too risky");
}

#[tokio::test]
async fn a_cancel_closes_an_open_approval() {
    let rig = Rig::new([call("change", json!({"text": "a", "ask": "x"}))]);
    rig.enter("go");
    rig.until("ask/open", 1).await;
    rig.seat.cancel();
    rig.seat.idle().await;
    assert_eq!(rig.data("ask/close").len(), 1);
    assert!(rig.runs.lock().is_empty());
}

#[tokio::test]
async fn headless_what_would_ask_is_denied_with_its_reason() {
    let rig = Rig::with([call("change", json!({"text": "a", "ask": "x"}))], |config| {
        config.can_ask = false
    });
    rig.run("go").await;
    assert!(rig.last_request().texts()[2].ends_with("headless run. It is risky."));
    assert!(rig.runs.lock().is_empty());
}

struct Censor;

#[async_trait]
impl Hooks for Censor {
    async fn guard(&self, _: &ToolCall, context: &CallContext) -> Verdict {
        if context.read_only { Verdict::Pass } else { Verdict::Deny("Only reads.".into()) }
    }

    async fn transform_input(
        &self,
        text: &str,
        _: &Session,
    ) -> tellin_base::Result<Option<String>> {
        Ok(Some(format!("/{text}")))
    }

    async fn transform_result(
        &self,
        _: &ToolCall,
        _: &ToolResult,
        _: &Session,
    ) -> Option<ToolResult> {
        Some(ToolResult::text("redacted"))
    }
}

#[tokio::test]
async fn hooks_restrict_before_anyone_is_asked_and_what_they_make_is_logged() {
    let rig = Rig::new([
        call("change", json!({"text": "a", "ask": "x"})),
        call("look", json!({"text": "b"})),
    ]);
    rig.host.registrar(Owner::Plugin("censor".into())).set_hooks(Some(Arc::new(Censor)));
    rig.run("go").await;
    assert_eq!(rig.last_request().texts(), ["/go", "", "Only reads.", "", "redacted"]);
    assert!(rig.data("ask/open").is_empty());
}
