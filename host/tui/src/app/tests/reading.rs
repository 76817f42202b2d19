//! Reading the transcript: cards, scrolling, search, selection and copying.

use super::*;
use crate::commands::ScreenCommand;

/// Drags between two places, each a column and a row counted from 1.
fn drag(rig: &mut Rig, (x, y): (usize, usize), (to_x, to_y): (usize, usize)) -> Vec<Effect> {
    rig.keys(&format!("\x1b[<0;{x};{y}M\x1b[<32;{to_x};{to_y}M\x1b[<0;{to_x};{to_y}m"))
}

fn highlighted(rig: &Rig) -> String {
    let places = (0..24).flat_map(|row| (0..120).map(move |column| (row, column)));
    let cells = places.filter_map(|(row, column)| rig.terminal.screen().cell(row, column));
    cells.filter(|cell| cell.inverse()).map(vt100::Cell::contents).collect()
}

#[test]
fn tool_output_cycles_between_collapsed_expanded_and_hidden() {
    let mut rig = Rig::sized(80, 24);
    rig.prompt("go");
    rig.bash("1", "seq 9");
    rig.emit("tool/output", json!({"id": "1", "text": "so far"}));
    rig.shows("so far");
    rig.result("1", &numbered(9));
    rig.shows("● bash  seq 9\n… 9 lines in all · Ctrl+O expands\nline 5\n");
    rig.keys("\x0f");
    rig.shows("● bash  seq 9\nline 1\n");
    rig.keys("\x0f");
    rig.shows("● bash  seq 9\n\n");
    rig.keys("\x0f");
    rig.shows("expands");
}

#[test]
fn a_diff_and_an_error_can_be_told_without_colour() {
    for colours in [Colours::True, Colours::None] {
        let mut rig = Rig::with(40, 24, json!({}), Surroundings { colours, ..surroundings() });
        rig.prompt("go");
        rig.emit(
            "tool/call",
            json!({"id": "1", "name": "edit", "subject": ["path"], "input": {"path": "a.rs"}}),
        );
        let card = json!({"diff": {"path": "a.rs", "unified": "@@ -1 +1 @@\n-old\n+new\n"}});
        rig.emit("tool/result", json!({"id": "1", "content": [], "card": card}));
        rig.emit(
            "turn/end",
            json!({"turn": 1, "outcome": "failed", "error": "The key was refused."}),
        );
        rig.shows("● edit  a.rs\n@@ -1 +1 @@\n-old\n+new\n\n✗ The key was refused.");
        assert_eq!(rig.output.contains("\x1b[0;32m+new"), colours == Colours::True);
        assert_eq!(rig.output.contains("\x1b[0;31m"), colours == Colours::True);
    }
}

#[test]
fn reasoning_folds() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.keys("\x14");
    rig.begin("reasoning", "a thought");
    rig.shows("Reasoning is folded · Ctrl+T shows it");
    rig.keys("\x14");
    rig.shows("a thought");
}

#[test]
fn code_shows_at_once_and_is_coloured_later() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.begin("text", "```rust\nlet a = \"one\nlines\";");
    rig.shows("let a");
    let colour = |rig: &Rig, row| rig.terminal.screen().cell(row, 0).unwrap().fgcolor();
    assert_eq!(colour(&rig, 5), vt100::Color::Default);
    rig.receive_until(|rig| colour(rig, 5) == vt100::Color::Idx(5));
    rig.delta("text", "\nlet b");
    assert_eq!(colour(&rig, 6), vt100::Color::Idx(2));
    rig.receive_until(|rig| colour(rig, 7) == vt100::Color::Idx(5));
}

#[test]
fn the_view_holds_still_while_output_arrives_and_through_a_resize() {
    let mut rig = Rig::sized(100, 24);
    rig.prompt("go");
    let paragraphs: String = (0..200).map(|n| format!("p{n} {}\n", "word ".repeat(15))).collect();
    rig.begin("text", &paragraphs);
    rig.keys(&"\x1b[<64;1;1M".repeat(20));
    let before = rig.rows();
    rig.delta("text", &numbered(500));
    assert_eq!(rig.rows(), before);
    rig.shows("Ctrl+End goes to the end");
    for columns in [50, 33, 70, 100] {
        rig.resize(columns, 24);
        rig.shows(&before[2][..5]);
    }
    assert_eq!(rig.rows(), before);
    rig.keys("\x1b[1;5F");
    rig.shows("line 500");
    rig.keys("\x1b[1;5H");
    assert_eq!(rig.rows()[0], "You");
}

#[test]
fn search_finds_any_case_and_unfolds_what_hides_a_match() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.bash("1", "make");
    rig.result("1", &format!("an ÉCLAIR\n{}", numbered(50)));
    rig.begin("text", &format!("one éclair\n{}", numbered(50)));
    rig.keys("\x13Éclair");
    assert_eq!(highlighted(&rig), "éclair");
    rig.keys("\r");
    assert_eq!(highlighted(&rig), "ÉCLAIR");
    rig.keys(UP);
    assert_eq!(highlighted(&rig), "éclair");
    rig.keys("s");
    rig.shows("no match");
    assert_eq!(rig.keys(ESC), []);
    rig.lacks("Search:");
}

#[test]
fn dragging_copies_the_source_without_gutters_or_added_breaks() {
    let mut rig = Rig::sized(80, 24);
    let (item, code) = (format!("an **item** {}end", "that wraps ".repeat(8)), "x".repeat(100));
    let answer = format!("- {item}\n\n```\n\t{code}\n```");
    rig.exchange("go", &answer);
    assert_eq!(drag(&mut rig, (1, 5), (80, 6)), [Effect::Copy(item)]);
    assert!(highlighted(&rig).starts_with("an item that"));
    assert_eq!(drag(&mut rig, (80, 10), (1, 9)), [Effect::Copy(format!("\t{code}"))]);
    assert_eq!(drag(&mut rig, (1, 1), (4, 5)), [Effect::Copy("go\n- an".into())]);
    rig.app.receive(Message::Command(ScreenCommand::Copy, String::new()));
    assert_eq!(rig.app.effects, [Effect::Copy(answer)]);
}

#[test]
fn clear_empties_the_view_and_keeps_a_running_step() {
    let mut rig = Rig::new();
    rig.exchange("first", "old answer");
    rig.prompt("second");
    rig.app.receive(Message::Command(ScreenCommand::Clear, String::new()));
    rig.begin("text", "new answer");
    rig.keys(PAGE_UP);
    rig.lacks("old answer");
    rig.shows("new answer");
}
