//! A turn that goes nowhere ends, and all that it spends is booked.

use serde_json::json;
use tellin_events::{Answer, CommandRun, Stop, Usage};

use crate::rig::*;

fn repeating(steps: usize) -> impl Iterator<Item = Step> {
    (0..steps).map(|_| call("look", json!({"text": "same"})))
}

fn progressing(steps: usize) -> impl Iterator<Item = Step> {
    (0..steps).map(|step| call("look", json!({"text": step.to_string()})))
}

fn last_error(rig: &Rig) -> String {
    rig.field("turn/end", "error").last().unwrap().as_str().unwrap_or_default().into()
}

#[tokio::test]
async fn headless_the_model_is_told_and_then_stopped() {
    let cut_off = (0..50).map(|step| Step::Calls(vec![("change", "x".repeat(step))], Stop::Length));
    for steps in [repeating(50).collect::<Vec<_>>(), cut_off.collect()] {
        let rig = Rig::with(steps, |config| config.can_ask = false);
        rig.run("go").await;
        assert!(rig.request(3).texts().last().unwrap().starts_with("You have made these calls"));
        assert_eq!(rig.model.requests.lock().len(), 6);
        assert!(last_error(&rig).contains("kept repeating"));
    }
}

#[tokio::test]
async fn the_user_can_let_it_go_on() {
    let rig = Rig::new(repeating(12));
    rig.enter("go");
    rig.until("ask/open", 1).await;
    rig.session().answer(1, Answer::Yes);
    rig.seat.idle().await;
    assert_eq!((rig.runs.lock().len(), &*last_error(&rig)), (12, ""));
}

#[tokio::test]
async fn a_call_written_as_text_is_asked_for_once_more_and_never_run() {
    let written = || say("<function=change><parameter=text>a</parameter></function>");
    let rig = Rig::new([written(), written(), written()]);
    rig.run("go").await;
    assert!(rig.last_request().texts()[2].starts_with("You wrote a call to change as text"));
    assert_eq!((rig.model.requests.lock().len(), rig.runs.lock().len()), (2, 0));
    assert_eq!(rig.field("ui/notice", "level"), ["warning"]);
}

#[tokio::test]
async fn each_prompt_may_spend_up_to_the_limit() {
    let rig = Rig::with(progressing(50), |config| config.max_cost = Some(1.0));
    *rig.model.usage.lock() = Some(Usage { cost: Some(0.4), ..Usage::default() });
    for requests in [3, 6] {
        rig.run("go").await;
        assert_eq!(rig.model.requests.lock().len(), requests);
        assert!(last_error(&rig).starts_with("Stopped at $1.2000"));
    }
    *rig.model.usage.lock() = None;
    rig.run("go").await;
    assert!(last_error(&rig).contains("costs is unknown"));
}

#[tokio::test]
async fn a_rejected_summary_is_booked() {
    let rig = Rig::new([say("word ".repeat(100)), say("longer ".repeat(1000))]);
    *rig.model.usage.lock() = Some(Usage { output: 7, ..Usage::default() });
    rig.run("go").await;
    rig.session().compact("").unwrap();
    rig.seat.idle().await;
    assert!(rig.field("compact/end", "error")[0].is_string());
    assert_eq!(rig.session().snapshot().usage.output, 14);
}

#[tokio::test]
async fn a_command_during_a_turn_does_not_renew_the_limit() {
    let steps = progressing(50).enumerate();
    let steps = steps.map(|(index, step)| if index == 2 { held(step) } else { step });
    let rig = Rig::with(steps, |config| config.max_cost = Some(1.0));
    *rig.model.usage.lock() = Some(Usage { cost: Some(0.4), ..Usage::default() });
    rig.enter("go");
    rig.until("step/start", 3).await;
    rig.session().emit(CommandRun::of_shell(99, "ls"));
    rig.model.release.notify_one();
    rig.seat.idle().await;
    assert_eq!(rig.model.requests.lock().len(), 3);
}
