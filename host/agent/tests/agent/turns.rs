//! Turns, steering, cancelling and retries.

use serde_json::json;
use tellin_events::Delivery;
use tellin_model::Fault;

use crate::rig::*;

#[tokio::test]
async fn a_turn_logs_each_record_before_what_it_announces() {
    let rig = Rig::new([call("change", json!({"text": "done"})), say("Finished")]);
    rig.run("go").await;
    assert_eq!(
        rig.logged(),
        "session/start user/queued turn/start user/message request/prefix \
         step/start assistant/message tool/call tool/result step/end \
         step/start assistant/chunk assistant/message step/end turn/end"
    );
    assert_eq!(rig.request(1).texts(), ["go", "", "done"]);
}

#[tokio::test]
async fn steering_joins_the_next_step_and_a_follow_up_gets_its_own_turn() {
    let rig = Rig::new([held(say("one")), say("two"), say("three")]);
    rig.enter("go");
    rig.until("assistant/chunk", 1).await;
    rig.seat.enter("later", Delivery::FollowUp);
    rig.enter("steer");
    rig.until("user/queued", 3).await;
    rig.model.release.notify_one();
    rig.seat.idle().await;
    assert_eq!(rig.request(1).texts(), ["go", "one", "steer"]);
    assert_eq!(rig.request(2).texts(), ["go", "one", "steer", "two", "later"]);
    assert_eq!(rig.field("step/start", "turn"), [1, 1, 2]);
}

#[tokio::test]
async fn a_cancel_keeps_what_was_shown_and_hands_waiting_prompts_back() {
    let rig = Rig::new([held(say("never"))]);
    rig.enter("go");
    rig.until("assistant/chunk", 2).await;
    rig.enter("steer");
    rig.until("user/queued", 2).await;
    rig.seat.cancel();
    rig.seat.idle().await;
    assert_eq!(rig.field("turn/end", "outcome"), ["cancelled"]);
    assert_eq!(rig.field("ui/draft", "text"), ["steer"]);
    rig.run("again").await;
    assert_eq!(rig.last_request().texts(), ["go", "so far", "again"]);
}

#[tokio::test]
async fn a_cancel_right_after_enter_stops_that_turn() {
    let rig = Rig::new([held(say("never"))]);
    rig.enter("go");
    rig.seat.cancel();
    rig.seat.idle().await;
    assert_eq!(rig.field("turn/end", "outcome"), ["cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn a_retried_attempt_leaves_nothing_in_the_history() {
    let rig = Rig::new([Step::Fail(BUSY), say("whole")]);
    rig.run("go").await;
    assert_eq!(rig.field("step/start", "step"), [1, 1]);
    assert_eq!(rig.field("llm/retry", "reason"), ["overloaded"]);
    rig.run("more").await;
    assert_eq!(rig.last_request().texts(), ["go", "whole", "more"]);
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_and_the_prompt_is_kept() {
    let rig = Rig::new((0..6).map(|_| Step::Fail(BUSY)));
    rig.run("go").await;
    assert_eq!(rig.field("llm/retry", "attempt"), [1, 2, 3, 4, 5]);
    assert_eq!(rig.field("turn/end", "error"), ["the provider's words"]);
    rig.session().retry().unwrap();
    rig.seat.idle().await;
    assert_eq!(rig.last_request().texts(), ["go"]);
}

#[tokio::test]
async fn a_long_wait_stops_the_turn_and_names_the_reset_time() {
    let retry_after = Some(std::time::Duration::from_secs(30_000));
    let rig = Rig::new([Step::Fail(Fault::Transient { reason: "rate limited", retry_after })]);
    rig.run("go").await;
    assert!(rig.field("turn/end", "error")[0].as_str().unwrap().contains("wait until 20"));
}

#[tokio::test]
async fn max_steps_ends_a_turn_that_would_go_on() {
    let calls = (0..3).map(|_| call("look", json!({"text": "x"})));
    let rig = Rig::with(calls, |config| config.max_steps = Some(2));
    rig.run("go").await;
    assert_eq!(rig.field("step/end", "step"), [1, 2]);
    assert_eq!(rig.field("turn/end", "outcome"), ["max_steps"]);
}

#[tokio::test]
async fn a_request_waits_for_what_is_loading_and_a_cancel_does_not() {
    let rig = Rig::new([]);
    let loading = rig.host.registrar(tellin_agent::Owner::Files).loading("guard");
    rig.enter("go");
    rig.until("plugin/wait", 1).await;
    rig.seat.cancel();
    rig.seat.idle().await;
    assert!(rig.model.requests.lock().is_empty());
    assert_eq!(rig.field("ui/draft", "text"), ["go"]);
    rig.enter("again");
    drop(loading);
    rig.seat.idle().await;
    assert_eq!(rig.request(0).texts(), ["again"]);
}

#[tokio::test]
async fn the_prefix_is_logged_only_when_it_changes() {
    let rig = Rig::new([]);
    rig.run("one").await;
    rig.run("two").await;
    rig.host
        .registrar(tellin_agent::Owner::Files)
        .limit_tools(&rig.session(), Some(vec!["look".into()]));
    rig.run("three").await;
    let counts = rig
        .field("request/prefix", "tools")
        .into_iter()
        .map(|tools| tools.as_array().unwrap().len());
    assert_eq!(counts.collect::<Vec<_>>(), [2, 1]);
}
