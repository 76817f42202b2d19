//! Rewrites of a call's arguments, and of old results.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Hooks, Owner, Session, Verdict};
use tellin_events::{Answer, ToolCall};

use crate::rig::*;

/// Takes a call's `text` for the JSON of its new input.
struct Unwrapping;

#[async_trait]
impl Hooks for Unwrapping {
    async fn transform_call(
        &self,
        call: &ToolCall,
        _: &Session,
    ) -> tellin_base::Result<Option<Value>> {
        let text = call.input["text"].as_str().unwrap();
        text.parse().map(Some).map_err(|_| "It broke.".into())
    }
}

struct Guard;

#[async_trait]
impl Hooks for Guard {
    async fn guard(&self, call: &ToolCall, _: &CallContext) -> Verdict {
        if call.input["text"] == "banned" { Verdict::Deny("Banned.".into()) } else { Verdict::Pass }
    }
}

fn rewriting(texts: &[&str]) -> Rig {
    let rig = Rig::new(texts.iter().map(|text| call("change", json!({ "text": text }))));
    // The guard's owner comes first, and must still see the last word.
    rig.host.registrar(Owner::Plugin("a".into())).set_hooks(Some(Arc::new(Guard)));
    rig.host.registrar(Owner::Plugin("z".into())).set_hooks(Some(Arc::new(Unwrapping)));
    rig
}

#[tokio::test]
async fn what_is_logged_approved_and_run_is_the_changed_call() {
    let rig = rewriting(&[r#"{"text": "new", "ask": "the new scope"}"#]);
    rig.enter("go");
    rig.until("ask/open", 1).await;
    let question = &rig.data("ask/open")[0];
    assert_eq!(question["question"]["approval"]["scope"], "the new scope");
    assert_eq!(rig.data("tool/call")[0]["input"]["text"], "new");
    assert_eq!(rig.field("tool/call", "changed_by"), [json!(["z"])]);
    rig.session().answer(question["id"].as_u64().unwrap(), Answer::Yes);
    rig.seat.idle().await;
    assert_eq!(*rig.runs.lock(), ["new"]);
    let told = &rig.last_request().texts()[2];
    assert_eq!(told, "new\n\n[Its arguments were changed by a plugin: z.]");
}

#[tokio::test]
async fn a_changed_call_is_validated_and_guarded_and_a_failed_hook_runs_nothing() {
    let rig = rewriting(&[r#"{"text": "banned"}"#, r#"{"text": "a", "extra": 1}"#, "[]", "{"]);
    rig.run("go").await;
    let texts = rig.last_request().texts();
    assert!(texts[2].starts_with("Banned."), "{texts:?}");
    for invalid in [&texts[4], &texts[6]] {
        assert!(invalid.contains("the plugin z changed the call so that it is not valid"));
    }
    assert_eq!(texts[8], "It broke.");
    assert!(rig.runs.lock().is_empty());
}

#[tokio::test]
async fn a_rewritten_history_is_the_same_after_a_resume_and_the_log_keeps_all() {
    let long = "long ".repeat(1000);
    let rig = Rig::new([&*long, "kept"].map(|text| call("look", json!({ "text": text }))));
    rig.run("go").await;
    let session = rig.session();
    let before = session.history();
    let old = before.old_results();
    assert_eq!((old.len(), old[0].tool, old[0].tokens), (2, "look", 1258));
    assert!(old[0].tokens_after > old[1].tokens_after + old[1].tokens);

    let stub = (old[0].seq, "stub".to_owned());
    let prompt = (before.seqs()[0], "not a result".to_owned());
    assert!(session.rewrite_results("p", [stub.clone(), prompt].into()).is_err());
    assert!(rig.data("context/rewrite").is_empty());
    for _ in 0..2 {
        session.rewrite_results("p", [stub.clone()].into()).unwrap();
    }
    assert_eq!(rig.data("context/rewrite").len(), 1, "the second changed nothing");
    let after = session.history();
    assert_eq!(before.tokens() - after.tokens(), 1249);
    assert_eq!(after.rewritten(), after.messages().len());

    rig.host.close().await;
    let resumed = Rig::open(rig.store().open(session.id()).unwrap(), rig.folder.clone(), |_| {});
    assert_eq!(resumed.session().history().messages(), after.messages());
    resumed.run("next").await;
    assert_eq!(resumed.request(0).texts(), ["go", "", "stub", "", "kept", "ok", "next"]);
    let logged = resumed.session().pages().at(stub.0).unwrap().unwrap();
    assert_eq!(json!(logged.body)["content"][0]["text"], long);
}

#[tokio::test]
async fn a_result_that_the_model_has_yet_to_see_is_not_old() {
    let rig = Rig::new([call("look", json!({"text": "fresh"})), held(say("ok"))]);
    rig.enter("go");
    rig.until("assistant/chunk", 1).await;
    let history = rig.session().history();
    assert!(history.old_results().is_empty());
    let fresh = (*history.seqs().last().unwrap(), String::new());
    assert!(rig.session().rewrite_results("p", [fresh].into()).is_err());
}

#[tokio::test]
async fn a_reply_to_a_request_from_before_a_rewrite_counts_as_rewritten_too() {
    let rig = Rig::new([call("look", json!({"text": "old"})), say("ok"), held(say("late"))]);
    rig.run("go").await;
    rig.enter("next");
    rig.until("step/start", 3).await;
    let session = rig.session();
    let seq = session.history().old_results()[0].seq;
    session.rewrite_results("p", [(seq, "gone".into())].into()).unwrap();
    rig.model.release.notify_one();
    rig.seat.idle().await;
    assert_eq!(session.history().rewritten(), 6);
    rig.run("again").await;
    assert_eq!(session.history().rewritten(), 6);
}
