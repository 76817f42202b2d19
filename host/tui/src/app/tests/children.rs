//! Child agents and inner calls: their rows, their questions and their transcripts.

use super::*;
use crate::mailbox::Visited;

fn delegate(rig: &mut Rig, call: &str, child: &str, background: bool) {
    rig.emit(
        "tool/call",
        json!({"id": call, "name": "task", "input": {"prompt": "Find it"}, "subject": ["prompt"]}),
    );
    let start = json!({"id": child, "plugin": "task", "within": call, "name": child, "task": "Find it", "model": "m", "background": background});
    rig.emit("child/start", start);
    pass(rig, child, "step/start", json!({"turn": 1, "step": 1, "model": "m"}));
}

fn pass(rig: &mut Rig, child: &str, kind: &str, data: Value) {
    let event = json!({"seq": 1, "time": rig.clock.now(), "type": kind, "data": data});
    rig.emit("child/event", json!({"id": child, "event": event}));
}

fn end(rig: &mut Rig, child: &str) {
    rig.emit("child/end", json!({"id": child, "outcome": "completed", "steps": 3, "usage": {}}));
}

fn in_a_step() -> Rig {
    let mut rig = Rig::new();
    rig.prompt("Go");
    rig
}

#[test]
fn each_child_has_one_row_with_its_own_clock_and_the_line_stays_the_parents() {
    let mut rig = in_a_step();
    delegate(&mut rig, "a", "first", false);
    delegate(&mut rig, "b", "second", false);
    rig.wait(2000);
    pass(&mut rig, "second", "assistant/chunk", json!({"kind": "reasoning"}));
    rig.wait(11_000);
    rig.shows("↳ first  step 1 · Waiting for the first token 13s · no data for 13s");
    rig.shows("↳ second  step 1 · Thinking 11s · total 13s · no data for 11s");
    assert!(rig.line().starts_with("Executing tools 13s") && rig.cell().contents() == "⚙");
    assert!(rig.headers()[0].contains("Tools 13.0s"), "{:?}", rig.headers());
    end(&mut rig, "first");
    rig.shows("↳ first  done · 3 steps");
}

#[test]
fn a_childs_question_is_named_in_the_one_line() {
    let mut rig = in_a_step();
    delegate(&mut rig, "a", "first", false);
    let question = json!({"confirm": {"title": "Sure?", "detail": []}});
    rig.emit("ask/open", json!({"id": 1, "plugin": "p", "child": "first", "question": question}));
    assert!(rig.line().starts_with("Waiting for you (subagent first)"), "{}", rig.line());
    rig.shows("↳ first  step 1 · Waiting for you");
    rig.emit("ask/close", json!({"id": 1}));
    rig.lacks("Waiting for you");
}

#[test]
fn after_a_resume_no_child_runs() {
    let mut rig = in_a_step();
    delegate(&mut rig, "a", "first", false);
    let resumed = rig.resumed();
    resumed.lacks("Waiting");
    assert_eq!(
        (resumed.cell().contents(), resumed.app.next_frame(resumed.clock.now())),
        (">", None)
    );
}

#[test]
fn a_background_child_shows_until_it_ends_though_the_turn_is_over() {
    let mut rig = in_a_step();
    delegate(&mut rig, "a", "first", true);
    rig.result("a", "");
    rig.end_step();
    rig.end_turn();
    rig.wait(3000);
    assert_eq!(rig.line(), "↳ first  step 1 · Waiting for the first token 3s — Find it");
    assert_eq!((rig.cell().contents(), rig.progress()), ("○", true));
    assert_eq!(rig.keys(ESC), [Effect::Cancel]);
    end(&mut rig, "first");
    rig.wait(1000);
    assert_eq!(rig.app.next_frame(rig.clock.now()), None);
}

#[test]
fn inner_calls_are_rows_on_their_card_live_and_resumed() {
    let mut rig = in_a_step();
    rig.emit(
        "tool/call",
        json!({"id": "a", "name": "script", "input": {"code": "go()"}, "subject": ["code"]}),
    );
    for number in 0..30 {
        let id = format!("inner_{number}");
        let call = json!({"id": id, "name": "read", "input": {"path": format!("f{number}")}, "kind": "read", "subject": ["path"]});
        rig.post("inner/call", json!({"plugin": "script", "within": "a", "call": call}));
        rig.post("inner/result", json!({"result": {"id": id, "content": [], "is_error": number == 1, "status": "2 lines"}}));
    }
    rig.result("a", "30");
    for rig in [&rig, &rig.resumed()] {
        rig.shows("… 26 calls before these · 1 failed in all");
        rig.shows("  ● read f29  2 lines");
    }
}

fn a_childs_log() -> Rig {
    let mut child = Rig::new();
    child.exchange("Find it", "It is in the cellar.");
    child
}

#[test]
fn a_childs_transcript_takes_the_screen_until_escape_and_the_own_goes_on_behind() {
    let (mut rig, child) = (in_a_step(), a_childs_log());
    rig.post("child/show", json!({"id": "c"}));
    assert_eq!(rig.keys(""), [Effect::Visit("c".into())]);
    rig.app.receive(Message::Visited(1, Visited::Opened(child.log.pages().clone(), u64::MAX)));
    rig.begin("text", "Meanwhile");
    rig.shows("It is in the cellar.");
    rig.shows("Esc returns");
    rig.lacks("Meanwhile");
    assert_eq!(rig.keys(ESC), []);
    rig.shows("Meanwhile");
    rig.lacks("cellar");
}

#[test]
fn inline_mode_writes_a_childs_transcript_out() {
    let (mut rig, child) = (Rig::inline(100, 24), a_childs_log());
    rig.app.receive(Message::Visited(1, Visited::Opened(child.log.pages().clone(), u64::MAX)));
    rig.draw();
    rig.shows("It is in the cellar.");
    rig.shows("End of the subagent's transcript.");
}

#[test]
fn the_list_of_agents_holds_no_turn_up() {
    let mut rig = in_a_step();
    delegate(&mut rig, "a", "first", false);
    rig.emit("command/run", json!({"id": 1, "name": "agents", "args": "", "plugin": "task"}));
    let question =
        json!({"select": {"title": "Which?", "choices": [{"label": "a", "detail": ""}]}});
    rig.emit("ask/open", json!({"id": 1, "plugin": "task", "question": question}));
    assert!(rig.line().starts_with("Executing tools"), "{}", rig.line());
}
