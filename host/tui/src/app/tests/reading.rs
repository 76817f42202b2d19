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
        rig.shows("● edit a.rs\n    1 - old\n    1 + new\n\n✗ The key was refused.");
        assert_eq!(rig.cell_of("new").fgcolor() == vt100::Color::Idx(2), colours == Colours::True);
        assert_eq!(rig.output.contains("\x1b[0;31m"), colours == Colours::True);
    }
}

#[test]
fn code_shows_at_once_and_is_coloured_later() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.begin("text", "```rust\nlet a = \"one\nlines\";");
    rig.shows("let a");
    let colour = |rig: &Rig, text| rig.cell_of(text).fgcolor();
    assert_eq!(colour(&rig, "let a"), vt100::Color::Default);
    rig.receive_until(|rig| colour(rig, "let a") == vt100::Color::Idx(5));
    rig.delta("text", "\nlet b");
    assert_eq!(colour(&rig, "lines"), vt100::Color::Idx(2));
    rig.receive_until(|rig| colour(rig, "let b") == vt100::Color::Idx(5));
}

#[test]
fn addresses_and_paths_are_links_and_nothing_else_is() {
    let mut rig = Rig::new();
    let answer = "See [docs](https://a.test/x), https://b.test/y. In `src/a b.rs`, `src/a.rs:12` and \
        (docs/c.md), `~/notes/b.md`, ~/d/e.md and/or [this](javascript:alert(1)) [that](<https://c.test/\x07&#27;>).";
    rig.exchange("go", answer);
    rig.call("read", "read", "c d.rs", json!({"content": []}));
    let opened = rig.output.split("\x1b]8;;").skip(1).filter_map(|rest| rest.split('\x1b').next());
    let opened: std::collections::BTreeSet<_> = opened.filter(|url| !url.is_empty()).collect();
    let expected = [
        "file:///home/you/app/c%20d.rs",
        "file:///home/you/app/docs/c.md",
        "file:///home/you/app/src/a.rs",
        "file:///home/you/notes/b.md",
        "https://a.test/x",
        "https://b.test/y",
        "https://c.test/",
    ];
    assert_eq!(opened, expected.into());
    rig.shows("See docs (https://a.test/x), https://b.test/y. In");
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
        rig.shows(&before[2][..7]);
    }
    assert_eq!(rig.rows(), before);
    rig.keys("\x1b[1;5F");
    rig.shows("line 500");
    rig.keys("\x1b[1;5H");
    assert_eq!(rig.rows()[0], "You  go");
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
    assert_eq!(drag(&mut rig, (1, 4), (80, 5)), [Effect::Copy(item)]);
    assert!(highlighted(&rig).starts_with("an item that"));
    assert_eq!(drag(&mut rig, (80, 8), (1, 7)), [Effect::Copy(format!("\t{code}"))]);
    assert_eq!(drag(&mut rig, (1, 1), (6, 4)), [Effect::Copy("go\n- an".into())]);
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
