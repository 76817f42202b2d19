//! A plugin that loops, hogs, recurses or traps is named, rebuilt, and in the end disabled.

use serde_json::json;
use tellin_plugin::State;
use tellin_testkit::Reply;

use crate::contract::with_frozen;
use crate::rig::{Setup, evaluator, script};
use crate::{assert_has, kind};

/// Short of CPU time, yet with enough for an unoptimised host to load a script.
fn hurried(source: &str) -> Setup {
    Setup::granted(source).with_settings("x", json!({"cpu_ms": 300}))
}

#[tokio::test]
async fn each_fault_is_named_and_the_instance_rebuilt() {
    let [short, ample] = [json!({"cpu_ms": 1000}), json!({})]
        .map(|settings| with_frozen().with_settings("frozen", settings).launch());
    for (how, cause) in [
        ("loop", "more than 1000 ms of CPU time (the limit is cpu_ms under [plugins.frozen]"),
        ("hog", "more than 64 MB of memory (the limit is memory_mb"),
        ("recurse", "stack"),
        ("panic", "it crashed: as told"),
        ("trap", "unreachable"),
        ("huge", "more than 32 MB at once"),
    ] {
        let rig = if how == "loop" { &short } else { &ample };
        let error = rig.command(&format!("/misbehave {how}")).await.unwrap_err();
        assert_has!(error, "Plugin frozen failed in its command", cause, "restarted");
        assert_eq!(rig.command("/misbehave").await.unwrap(), "fine");
    }
}

#[tokio::test]
async fn the_memory_limit_is_set_per_plugin() {
    assert!(with_frozen().launch().command("/misbehave 40mb").await.is_ok());
    let rig = with_frozen().with_settings("frozen", json!({"memory_mb": 16})).launch();
    assert_has!(rig.command("/misbehave 40mb").await.unwrap_err(), "16 MB");
}

#[tokio::test]
async fn three_faults_in_a_row_disable_it_until_the_user_says_otherwise() {
    let rig = with_frozen().launch();
    for _ in 0..3 {
        rig.command("/misbehave trap").await.unwrap_err();
    }
    let error = rig.command("/misbehave").await.unwrap_err();
    assert_has!(error, "disabled after 3 faults in a row", "/plugins enable frozen");
    assert!(rig.session().tools().iter().all(|tool| tool.spec.name != "mirror"));
    rig.command("/plugins enable frozen").await.unwrap();
    assert_eq!(rig.command("/misbehave").await.unwrap(), "fine");
}

#[tokio::test]
async fn a_script_that_hogs_or_recurses_is_stopped() {
    let rig = Setup::granted(&evaluator("")).launch();
    let hog = rig.eval("const all = []; while (true) all.push(new Uint8Array(1 << 22))").await;
    assert_has!(hog.unwrap_err(), "Plugin x", "64 MB");
    assert_has!(rig.eval("(function f() { return f() + 1 })()").await.unwrap_err(), "stack");
    assert_eq!(rig.eval("1 + 1").await.unwrap(), "2");
}

#[tokio::test]
async fn an_endless_loop_at_load_is_skipped() {
    let rig = hurried("while (true) {}").launch();
    assert!(rig.try_a_call().await.is_ok());
    assert_has!(rig.notices(), "Plugin x is not loaded", "300 ms of CPU");
}

#[tokio::test]
async fn a_cancel_ends_an_endless_command_and_is_no_fault() {
    let rig = Setup::granted(&evaluator("")).launch();
    for _ in 0..3 {
        let mark = rig.enter("/eval t.ui.notice('begun'); while (true) {}");
        rig.wait_notice(mark, "begun").await;
        rig.seat.cancel();
        assert_eq!(rig.finished(mark).await.unwrap_err(), "Cancelled.");
        rig.wait_notice(mark, "Plugin x was restarted").await;
    }
    assert_eq!(rig.eval("1 + 1").await.unwrap(), "2");
}

#[tokio::test]
async fn a_cancel_reaches_a_waiting_call_and_spares_the_instance() {
    let rig = Setup::granted(&evaluator("")).launch();
    let mark = rig.enter("/eval globalThis.kept = 7; t.ui.notice('begun'); t.sleep(1e7)");
    rig.wait_notice(mark, "begun").await;
    rig.seat.cancel();
    rig.finished(mark).await.unwrap_err();
    assert_eq!(rig.eval("kept").await.unwrap(), "7");
}

#[tokio::test]
async fn the_agent_does_not_wait_for_an_endless_subscriber() {
    let source = script("", "t.on('turn/start', () => { while (true) {} })");
    let rig = Setup::granted(&source).run().await;
    assert!(rig.try_a_call().await.is_ok());
    assert_eq!(rig.command("/plugins disable x").await.unwrap(), "Plugin x is disabled.");
}

#[tokio::test]
async fn an_endless_subscriber_is_disabled() {
    let rig = hurried(&script("", "t.on('turn/start', () => { while (true) {} })")).launch();
    for _ in 0..3 {
        rig.turn("Hello", [Reply::new().text("Hi")]).await;
        rig.plugins.flush().await;
    }
    assert_has!(rig.notices(), "Plugin x failed in its subscriber", "disabled after 3 faults");
}

#[tokio::test]
async fn a_plugin_that_faults_at_every_start_is_disabled() {
    let rig = hurried(&script("", "t.onStart(() => { while (true) {} })")).run().await;
    assert!(matches!(rig.report("x").state, State::Faulty(_)));
}

#[tokio::test]
async fn a_faulty_guard_denies_until_the_user_decides() {
    let body = "t.guard(() => { while (true) {} }); t.on('*', () => {});";
    let rig = hurried(&script("", body)).launch();
    for _ in 0..3 {
        assert_has!(rig.try_a_call().await.unwrap_err(), "Plugin x failed in its guard", "CPU");
    }
    assert_has!(
        rig.try_a_call().await.unwrap_err(),
        "disabled after 3 faults",
        "/plugins disable x"
    );
    rig.command("/plugins disable x").await.unwrap();
    assert!(rig.try_a_call().await.is_ok());
}

#[tokio::test]
async fn a_guard_that_throws_or_never_answers_denies() {
    let rig = Setup::granted(&script("", "t.guard(() => { throw new Error('oops') })")).launch();
    assert_has!(rig.try_a_call().await.unwrap_err(), "Plugin x failed in its guard: oops");
    let setup = Setup::granted(&script("", "t.guard(() => t.sleep(1e7))"));
    let rig = setup.with_settings("x", json!({"timeout_ms": 3000})).launch();
    assert_has!(rig.try_a_call().await.unwrap_err(), "did not answer within 3000 ms", "timeout_ms");
}

#[tokio::test]
async fn a_cancel_ends_a_turn_that_waits_for_a_guard() {
    let source = script("", "t.guard(() => { t.ui.notice('begun'); while (true) {} })");
    let rig = Setup::granted(&source).launch();
    let mark = rig.begin_call("write", json!({"path": "a", "content": ""}));
    rig.wait_notice(mark, "begun").await;
    assert!(
        rig.all(kind!(PluginWait)).last().is_some_and(|wait| wait.plugin == "x" && wait.waiting)
    );
    rig.seat.cancel();
    assert_has!(rig.result(mark).await.unwrap_err(), "cancelled");
}
