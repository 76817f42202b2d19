//! The compaction transaction, from each of its triggers.

use serde_json::{Value, json};
use tellin_agent::CompactRefusal;
use tellin_events::{Delivery, Source, UserMessage};
use tellin_model::Fault;

use crate::rig::*;

fn long(tag: &str, tokens: usize) -> String {
    format!("{tag} {}", "abc ".repeat(tokens))
}

/// Turns of about 200 tokens each.
async fn conversation(turns: usize) -> Rig {
    let rig = Rig::new((0..turns).map(|turn| say(long(&format!("answer{turn}"), 180))));
    for turn in 0..turns {
        rig.run(&format!("prompt{turn}")).await;
    }
    rig
}

async fn compact(rig: &Rig, step: Step) {
    rig.push([step]);
    rig.session().compact("").unwrap();
    rig.seat.idle().await;
}

fn starts(texts: Vec<String>) -> Vec<String> {
    texts.iter().map(|text| text.split_whitespace().next().unwrap_or_default().to_owned()).collect()
}

#[tokio::test]
async fn the_summary_request_replays_the_prefix_and_recent_turns_stay() {
    let rig = conversation(5).await;
    let before = rig.session().snapshot().context;
    compact(&rig, say("In short.")).await;
    let (last, summary) = (rig.request(4), rig.request(5));
    assert_eq!(summary.prefix, last.prefix);
    assert_eq!(summary.messages[..6], last.messages[..6]);
    assert!(rig.logged().ends_with("compact/start compact/summary compact/end"));
    assert!(rig.session().snapshot().context < before / 2);
    rig.run("next").await;
    assert_eq!(
        starts(rig.last_request().texts()),
        ["[Summary", "prompt3", "answer3", "prompt4", "answer4", "next"]
    );
}

#[tokio::test]
async fn one_short_turn_compacts_too_and_keeps_its_request() {
    let rig = conversation(1).await;
    compact(&rig, say("In short.")).await;
    rig.run("next").await;
    assert_eq!(starts(rig.last_request().texts()), ["prompt0", "[Summary", "next"]);
}

#[tokio::test]
async fn with_nothing_to_compact_or_during_a_turn_it_is_refused_and_writes_nothing() {
    let rig = Rig::new([held(say("x"))]);
    assert_eq!(rig.session().compact(""), Err(CompactRefusal::NothingToCompact));
    rig.enter("go");
    rig.until("step/start", 1).await;
    assert_eq!(rig.session().compact(""), Err(CompactRefusal::Busy));
    assert!(!rig.logged().contains("compact"));
}

#[tokio::test]
async fn an_unusable_summary_changes_nothing() {
    let rig = conversation(3).await;
    let before = rig.session().history().messages().to_vec();
    for step in [say(" \n"), say(long("longer", 2000)), Step::Fail(Fault::Permanent)] {
        compact(&rig, step).await;
    }
    let errors = [
        "the summary was blank",
        "the summary was no shorter than what it would replace",
        "the provider's words",
    ];
    assert_eq!(rig.field("compact/end", "error"), errors);
    assert_eq!(rig.session().history().messages(), before);
}

#[tokio::test]
async fn prompts_sent_meanwhile_run_afterwards_in_order() {
    let rig = conversation(1).await;
    rig.push([held(say("In short."))]);
    rig.session().compact("the plan").unwrap();
    rig.enter("first");
    rig.enter("second");
    rig.until("user/queued", 3).await;
    rig.model.release.notify_one();
    rig.seat.idle().await;
    assert!(rig.request(1).texts().last().unwrap().ends_with("keep: the plan"));
    assert_eq!(starts(rig.request(2).texts()), ["prompt0", "[Summary", "first", "second"]);
}

#[tokio::test]
async fn a_cancel_closes_the_bracket_and_hands_prompts_back() {
    let rig = conversation(1).await;
    rig.push([held(say("In short."))]);
    rig.session().compact("").unwrap();
    rig.enter("first");
    rig.until("user/queued", 2).await;
    rig.seat.cancel();
    rig.seat.idle().await;
    assert_eq!(rig.data("compact/end"), [json!({"turn": null, "error": "cancelled"})]);
    assert_eq!(rig.field("ui/draft", "text"), ["first"]);
}

#[tokio::test]
async fn instructions_and_the_current_request_survive_repeated_compaction() {
    let rig = Rig::new([]);
    *rig.model.window.lock() = Some(1000);
    let source = Source::Instructions("a/AGENTS.md".into());
    rig.session().send(UserMessage { source, ..UserMessage::text("RULES") }, Delivery::Context);
    let step = |number: u32| call("look", json!({"text": long(&format!("output{number}"), 250)}));
    rig.push([step(0)]);
    for number in 1..=3 {
        rig.push([step(number), say("In short.")]);
    }
    rig.run("REQUEST").await;
    assert_eq!(rig.field("compact/start", "turn"), [1, 1, 1]);
    assert_eq!(rig.field("compact/end", "error"), [Value::Null, Value::Null, Value::Null]);
    assert_eq!(starts(rig.last_request().texts()), ["RULES", "REQUEST", "[Summary", "", "output3"]);
}

#[tokio::test]
async fn a_full_context_that_cannot_shrink_does_not_loop_or_continue_a_finished_turn() {
    let steps = [call("look", json!({"text": "a"})), say(long("final", 900))];
    let rig = Rig::with(steps, |config| config.system_prompt = long("rules", 900));
    *rig.model.window.lock() = Some(1000);
    rig.run("go").await;
    assert_eq!(rig.model.requests.lock().len(), 2);
    assert!(rig.data("compact/start").is_empty());
}

#[tokio::test]
async fn a_history_larger_than_the_window_is_summarised_in_pieces_oldest_first() {
    let rig = conversation(30).await;
    *rig.model.capacity.lock() = Some(1500);
    rig.run("next").await;
    assert_eq!(rig.field("turn/end", "outcome").last().unwrap(), "completed");
    assert_eq!(rig.field("compact/start", "turn"), [31]);
    assert!(rig.request(30).texts()[0].starts_with("The conversation:\n\nUser: prompt0"));
    assert!(rig.request(31).texts()[0].starts_with("A summary of its start"));
    assert_eq!(rig.last_request().texts().last().unwrap(), "next");
}

#[tokio::test]
async fn on_overflow_pruning_needs_no_model() {
    let big = || call("look", json!({"text": long("output", 1000)}));
    let rig =
        Rig::new([big(), Step::Fail(Fault::Overflow), Step::Fail(Fault::Permanent), say("done")]);
    rig.run("go").await;
    assert_eq!(rig.field("turn/end", "outcome"), ["completed"]);
    assert!(rig.last_request().texts()[2].contains("older output removed"));
}

#[tokio::test]
async fn an_overflow_with_nothing_to_compact_is_reported() {
    let rig = Rig::new([]);
    *rig.model.capacity.lock() = Some(10);
    rig.run(&long("huge", 100)).await;
    assert!(rig.field("turn/end", "error")[0].as_str().unwrap().contains("too long"));
}
