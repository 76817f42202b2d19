//! Any text at any size, and costs that stay level.

use std::rc::Rc;

use proptest::prelude::*;
use tellin_events::Delivery;

use super::*;
use crate::document::tests::awkward_text;

/// Sends `text` through everything that shows outside text.
fn show_everywhere(rig: &mut Rig, text: &str) {
    let table = json!({"table": {"header": [text, "b"], "rows": [[text], ["a", text, text]]}});
    rig.emit("model/select", json!({"model": text, "effort": text}));
    rig.prompt(text);
    rig.begin("text", "");
    text.chars().for_each(|character| drop(rig.delta("text", &character.to_string())));
    rig.emit("tool/call", json!({"id": "1", "name": text, "input": {text: text}}));
    rig.emit("tool/output", json!({"id": "1", "text": text}));
    rig.emit("tool/result", json!({"id": "1", "content": [], "card": table, "status": text}));
    rig.edit(text, &format!("@@ -1 +1 @@\n-{text}\n+{text}a\n{text}"));
    rig.call(
        text,
        "execute",
        text,
        json!({"content": [{"text": text}], "is_error": true, "status": text}),
    );
    rig.begin("reasoning", text);
    rig.emit("ui/notice", json!({"plugin": text, "level": "error", "text": text}));
    rig.emit("ui/panel", json!({"plugin": text, "key": "", "card": {"markdown": text}}));
    rig.emit("ui/footer", json!({"plugin": text, "key": "", "text": text}));
    rig.emit("ui/draft", json!({"text": text}));
    rig.queue(1, text);
    rig.keys(
        &[UP, "\x1b[D", DOWN, "\x17", PAGE_UP, "\x1bo", "\x0f", "\x13a", UP, "\x1b[27u"].concat(),
    );
    rig.keys("\x1b[<0;2;1M\x1b[<32;9;3M\x1b[<0;9;3m");
    let select = json!({"select": {"title": text, "choices": [{"label": text, "detail": text}]}});
    let confirm = json!({"confirm": {"title": text, "detail": [table]}});
    for question in [select, confirm] {
        rig.emit("ask/open", json!({"id": 1, "question": question}));
    }
}

/// `output` without the sequences that the screens themselves use.
fn without_own_sequences(output: &str) -> String {
    let parts = output.split('\x1b').map(|part| match part.as_bytes() {
        [b'[', ..] => {
            let (parameters, rest) = part.split_at(part.find(char::is_alphabetic).unwrap());
            assert!(
                parameters == "[?2026" || rest.starts_with(['m', 'H', 'G', 'K', 'A', 'C', 'J'])
            );
            &rest[1..]
        }
        [b']', b'8', b';', b';', url @ ..] if url.iter().all(u8::is_ascii_graphic) => "",
        [] | [b'\\', ..] | [b']', b'2', b';', ..] | b"]9;4;3" => part,
        _ => panic!("a foreign sequence: {part:?}"),
    });
    parts.collect::<String>().replace(['\r', '\n'], "")
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn any_text_at_any_size_stays_text(
        text in awkward_text(12), columns in 1..50usize, rows in 1..20usize, inline: bool,
    ) {
        let mut rig = Rig::with(columns, rows, json!({"inline": inline}), surroundings());
        rig.terminal.set_size(nonzero(40), nonzero(200));
        show_everywhere(&mut rig, &text);
        let shown = without_own_sequences(&rig.output);
        prop_assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'), "{shown:?}");
    }

    #[test]
    fn patched_rows_end_up_as_freshly_drawn_ones(text in "[a-c 山川\n*`é]{0,60}") {
        let mut rig = Rig::sized(24, 20);
        rig.keys(DARK);
        show_everywhere(&mut rig, &text);
        let tints = |rig: &Rig| {
            let places = (0..20).flat_map(|row| (0..24).map(move |column| (row, column)));
            let cells = places.filter_map(|(row, column)| rig.terminal.screen().cell(row, column));
            cells.filter(|cell| !cell.is_wide_continuation()).map(vt100::Cell::bgcolor).collect::<Vec<_>>()
        };
        let patched = (rig.rows(), tints(&rig));
        rig.resize(24, 20);
        prop_assert_eq!(patched, (rig.rows(), tints(&rig)));
    }
}

#[test]
fn a_huge_paste_folds_and_can_be_expanded_edited_and_sent() {
    let mut rig = Rig::new();
    for paste in ["x".repeat(1 << 20), numbered(450_000)] {
        rig.keys(&format!("see \x1b[200~{paste}\x1b[201~"));
        rig.shows("see [Paste 1: ");
        rig.keys(&format!("\x1be{UP}{DOWN}\x05!"));
        rig.lacks("[Paste");
        let whole = format!("see {paste}!");
        assert!(rig.keys("\r") == [Effect::Enter(whole.clone(), Delivery::Steer)]);
        rig.prompt(&whole);
        rig.shows("in all · Ctrl+O expands");
    }
}

#[test]
fn a_delta_lays_out_only_the_end_of_a_giant_block() {
    let rows: String = (0..20_000).map(|n| format!("| {n} | cell |\n")).collect();
    let giants = [
        "word ".repeat(200_000),
        "山".repeat(300_000),
        format!("```\n{}", numbered(100_000)),
        format!("| a | b |\n|---|---|\n{rows}"),
        (0..1000).map(|depth| format!("{}- deep\n", "  ".repeat(depth))).collect(),
        format!("{}deep\n", "> ".repeat(1000)).repeat(300),
    ];
    for giant in giants {
        let mut rig = Rig::sized(80, 24);
        rig.prompt("go");
        rig.begin("text", &giant);
        let cells = &mut rig.app.transcript.cells;
        let speech = cells.before(cells.end()).unwrap();
        let earlier = cells.parts(speech) - 4;
        let before = cells.rows(speech, earlier);
        assert!(cells.body(speech).unwrap().pieces_laid_out() < 30);
        rig.delta("text", "\nfinal");
        rig.shows("final");
        assert!(Rc::ptr_eq(&before, &rig.app.transcript.cells.rows(speech, earlier)));
    }
}

#[test]
fn a_long_session_lays_out_only_what_is_in_view() {
    let mut turn = Rig::new();
    turn.exchange("go", "an answer");
    let mut rig = Rig::new();
    rig.replay(turn.events.iter().cycle().take(turn.events.len() * 5000));
    rig.keys("\x1b[1;5H");
    rig.resize(70, 24);
    assert!(rig.app.transcript.cells.in_memory() < 1500);
    assert!(rig.app.transcript.cells.laid_out() < 48);
}
