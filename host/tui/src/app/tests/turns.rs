//! The row that ends a turn, and folding finished turns to it.

use vt100::Color;

use super::*;

const TOOL_OUTPUT: &str = "\x0f";

fn totals() -> Value {
    json!({"steps": 2, "buckets": [6000, 2000, 1000, 1000], "cost": 0.25})
}

/// A turn of `steps` steps that read, and then its answer.
fn turn(rig: &mut Rig, name: &str, steps: usize) {
    rig.prompt(name);
    for _ in 0..steps {
        let call = json!({"tool_call": {"id": "1", "name": "read", "arguments": "{}"}});
        let blocks = json!([{"text": {"text": "Looking."}}, call]);
        rig.post("assistant/message", json!({"model": "m/m", "blocks": blocks, "stop": "done"}));
        rig.call("read", "read", &format!("{name}.rs"), json!({"content": [{"text": "inside"}]}));
        rig.end_step();
        rig.step();
    }
    rig.reply(&[("text", &format!("Answer to {name}."))]);
    rig.end_step();
    rig.emit("turn/end", json!({"turn": 1, "outcome": "completed", "totals": totals()}));
    rig.wait(300);
}

#[test]
fn a_turn_ends_in_one_row_of_steps_time_files_and_cost() {
    let mut rig = Rig::sized(100, 24);
    rig.prompt("go");
    rig.end_step();
    let files =
        json!([{"path": "a.rs", "change": "modified"}, {"path": "b.rs", "change": "added"}]);
    rig.emit("turn/changes", json!({"turn": 1, "files": files}));
    rig.emit("turn/end", json!({"turn": 1, "outcome": "completed", "totals": totals()}));
    rig.wait(300);
    rig.shows("\n  2 steps · 10.0s ━━━━━━━━━━ 60% model wait · Changed 2 files: a.rs, b.rs (new) · $0.25\n");
    let (row, start) = rig.place_of("━");
    let colour = |cell| rig.terminal.screen().cell(row, start + cell).unwrap().fgcolor();
    assert_eq!(
        [5, 6, 7, 8, 9].map(colour),
        [Color::Default, Color::Idx(5), Color::Idx(5), Color::Idx(6), Color::Idx(2)]
    );
    assert_eq!(rig.resumed().screen(), rig.screen());
    rig.resize(50, 24);
    rig.shows("\n  2 steps · 10.0s ━━━━━━━━━━ · Changed 2 … · $0.25\n");
    rig.click("2 steps");
    for detail in ["Thinking 2.0s", "Tools 1.0s", "a.rs, b.rs (new)"] {
        rig.shows(detail);
    }
}

#[test]
fn without_colour_the_bar_has_shades() {
    let around = Surroundings { colours: Colours::None, ..surroundings() };
    let mut rig = Rig::with(80, 24, json!({}), around);
    turn(&mut rig, "one", 0);
    rig.shows("10.0s ░░░░░░▒▒▓█ 60%");
}

#[test]
fn finished_turns_fold_to_their_answer_and_last_row_and_a_running_one_does_not() {
    let mut rig = Rig::sized(100, 40);
    turn(&mut rig, "one", 2);
    turn(&mut rig, "two", 2);
    let unfolded = rig.screen();
    rig.keys(TOOL_OUTPUT);
    rig.shows("inside");
    rig.keys(TOOL_OUTPUT);
    rig.shows("You  one\n\n  Answer to one.\n\n  2 steps");
    rig.shows("You  two\n\n  Answer to two.\n\n  2 steps");
    rig.click("2 steps");
    rig.shows("one.rs");
    rig.lacks("two.rs");
    rig.click("2 steps");
    rig.lacks("one.rs");
    rig.keys(&format!("{TOOL_OUTPUT}\x1b[C"));
    assert_eq!(rig.screen(), unfolded);

    rig.keys(&TOOL_OUTPUT.repeat(2));
    rig.prompt("three");
    rig.call("read", "read", "three.rs", json!({"content": []}));
    rig.end_step();
    rig.shows("three.rs");
    rig.end_turn();
    rig.lacks("three.rs");
}

#[test]
fn a_search_finds_what_a_folded_turn_hides() {
    let mut rig = Rig::with(100, 24, json!({"tool_output": "turns"}), surroundings());
    turn(&mut rig, "one", 1);
    rig.lacks("inside");
    rig.keys("\x13insid");
    rig.shows("│ inside");
}

#[test]
fn a_long_folded_turn_is_not_laid_out() {
    let mut rig = Rig::with(100, 24, json!({"tool_output": "turns"}), surroundings());
    turn(&mut rig, "one", 700);
    for mut rig in [rig.resumed_with(json!({"tool_output": "turns"})), rig] {
        rig.keys("a");
        rig.keys("b");
        rig.shows("You  one\n\n  Answer to one.");
        assert!(rig.app.transcript.cells.laid_out() < 10);
    }
}

#[test]
fn inline_the_key_hides_output_as_written_rows_cannot_fold() {
    let mut rig = Rig::inline(100, 24);
    rig.keys(&TOOL_OUTPUT.repeat(2));
    rig.prompt("go");
    rig.bash("1", "make");
    rig.result("1", "made");
    rig.shows("● bash make");
    rig.lacks("made");
}
