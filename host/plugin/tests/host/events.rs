//! What a subscriber sees.

use serde_json::json;
use tellin_testkit::Reply;

use crate::rig::{Rig, Setup, script};
use crate::{assert_has, kind};

/// Runs a session that says PRIVATE wherever it can, and gives what a plugin saw live and in the log.
async fn observed(permissions: &str) -> [String; 2] {
    let body = "const live = []; t.on('*', (event) => live.push(event));
        command('live', () => JSON.stringify(live));
        command('logged', () => JSON.stringify([...t.session.events()]));";
    let setup = Setup::granted(&script(permissions, body));
    let other = "command('other', (text) => { t.session.state.set('k', 'OWN'); t.ui.notice(text); throw text })";
    setup.user_plugin("y.ts", script("", other));
    setup.write("project/PRIVATE", "PRIVATE");
    let rig: Rig = setup.launch();
    let reply =
        Reply::new().reasoning("PRIVATE").text("PRIVATE").call("read", json!({"path": "PRIVATE"}));
    rig.turn("PRIVATE", [reply.usage(70, 30, 0), Reply::new().text("PRIVATE ".repeat(300))]).await;
    rig.turn("PRIVATE", [Reply::new().text("PRIVATE ".repeat(300))]).await;
    rig.turn("PRIVATE", [Reply::error(400, "PRIVATE")]).await;
    rig.turn("/compact PRIVATE", [Reply::new().text("PRIVATE")]).await;
    rig.command("/other PRIVATE").await.unwrap_err();
    [rig.command("/live").await.unwrap(), rig.command("/logged").await.unwrap()]
}

#[tokio::test]
async fn without_session_there_is_timing_and_usage_but_no_content() {
    for seen in observed("").await {
        assert_has!(
            seen,
            "turn/start",
            "assistant/chunk",
            "tool/call",
            "tool/result",
            "compact/summary",
            "\"input\":70"
        );
        assert!(!seen.contains("PRIVATE") && !seen.contains("OWN"), "{seen}");
    }
}

#[tokio::test]
async fn with_session_there_is_content_but_no_other_plugins_state() {
    let [live, logged] = observed("session: true").await;
    assert_has!(live, "\"delta\":\"PRIVATE");
    for seen in [live, logged] {
        assert!(seen.contains("user/message") && seen.contains("PRIVATE") && !seen.contains("OWN"));
    }
}

#[tokio::test]
async fn a_run_is_not_over_while_a_subscriber_continues_it() {
    let body = "t.on('turn/end', (event) => event.data.turn == 1 ? t.agent.send('/compact') : t.ui.notice('over'))";
    let rig = Setup::granted(&script("agent: true", body)).launch();
    rig.turn("Hello", [Reply::new().text("One"), Reply::new().text("Two")]).await;
    assert_has!(rig.server.requests()[1].text(), "/compact");
    assert!(rig.all(kind!(CommandRun)).is_empty());
    assert_eq!(rig.notices(), "over\n");
}

#[tokio::test]
async fn the_log_is_paged_to_its_end() {
    let rig = Setup::granted(&script(
        "",
        "command('count', () => String([...t.session.events('step/*')].length))",
    ))
    .launch();
    for step in 0..4500 {
        rig.session().emit(tellin_events::StepEnd {
            turn: 1,
            step,
            outcome: tellin_events::Outcome::Completed,
        });
    }
    assert_eq!(rig.command("/count").await.unwrap(), "4500");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_to_no_event_is_shown_to_the_user() {
    let body = "t.on('tool_call', () => ({ block: true })); t.on('turn/*', () => {});";
    let rig = Setup::granted(&script("", body)).run().await;
    crate::assert_has!(rig.notices(), "Plugin x", "never run: tool_call.", "takes a guard");
    crate::assert_has!(rig.command("/plugins").await.unwrap(), "running, awaits unknown events");
    crate::assert_has!(
        rig.command("/plugins x").await.unwrap(),
        "tool_call: there is no such event"
    );
}
