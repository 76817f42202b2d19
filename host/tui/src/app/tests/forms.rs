//! Plugins' forms, timeouts, desktop notices and requests to exit.

use tellin_events::{Answer, FieldValue};

use super::*;
use crate::Exit;

const SHIFT_TAB: &str = "\x1b[Z";

fn choices(labels: &[&str]) -> Value {
    labels.iter().map(|label| json!({"label": label, "detail": ""})).collect()
}

fn open(rig: &mut Rig, text: &str, fields: &[(&str, Value)]) {
    let fields: Vec<_> =
        fields.iter().map(|(label, kind)| json!({"label": label, "kind": kind})).collect();
    let form = json!({"title": "Release", "text": text, "fields": fields});
    rig.emit("ask/open", json!({"id": 1, "plugin": "ship", "question": {"form": form}}));
}

/// Sends each in a burst of its own, and gives what the last leads to.
fn press(rig: &mut Rig, keys: &[&str]) -> Vec<Effect> {
    keys.iter().flat_map(|key| rig.keys(key)).collect()
}

fn answered(values: impl Into<Vec<FieldValue>>) -> [Effect; 1] {
    [Effect::Answer(1, Answer::Form(values.into()))]
}

fn every_kind() -> [(&'static str, Value); 5] {
    [
        ("Version", json!({"line": "1."})),
        ("Draft", json!({"toggle": false})),
        ("Channel", json!({"one": {"choices": choices(&["beta", "stable"]), "other": false}})),
        ("Targets", json!({"many": {"choices": choices(&["arm", "x86", "wasm"]), "chosen": [0]}})),
        ("Notes", json!({"text": "First"})),
    ]
}

#[test]
fn a_form_gives_a_value_for_each_field() {
    use FieldValue::*;
    let mut rig = Rig::new();
    open(&mut rig, "", &every_kind());
    let keys = ["2", "\r", " ", "\t", DOWN, "\r", " ", "wa", " ", "\r", "\n", "Second"];
    assert_eq!(press(&mut rig, &keys), []);
    for row in ["Version: 1.2", "Draft: yes", "Channel: stable", "Targets: wasm"] {
        rig.shows(row);
    }
    let notes = Text("First\nSecond".into());
    let values = [Text("1.2".into()), Flag(true), Choice(1), Choices(vec![2]), notes];
    assert_eq!(rig.keys("\r"), answered(values));
}

#[test]
fn a_field_without_an_answer_holds_the_form_back() {
    let mut rig = Rig::new();
    open(&mut rig, "", &every_kind()[2..4]);
    assert_eq!(press(&mut rig, &["zzz", "\r", SHIFT_TAB, "\r"]), []);
    rig.shows("> zzz");
}

#[test]
fn typing_gives_an_answer_of_ones_own() {
    let mut rig = Rig::new();
    let field = [("", json!({"one": {"choices": choices(&["beta"]), "other": true}}))];
    open(&mut rig, "", &field);
    assert_eq!(press(&mut rig, &[DOWN, "\r"]), []);
    let own = FieldValue::Text("nightly".into());
    assert_eq!(press(&mut rig, &[UP, "nightly", "\r"]), answered([own]));
}

#[test]
fn the_external_editor_opens_on_a_forms_text_and_not_on_the_draft() {
    let mut rig = Rig::new();
    open(&mut rig, "", &every_kind()[4..]);
    assert_eq!(rig.keys("\x07"), [Effect::EditExternally]);
    assert_eq!(rig.app.text_to_edit().text(), "First");
}

#[test]
fn a_long_text_can_be_read_to_its_end() {
    let mut rig = Rig::new();
    let text: String = (1..=40).map(|line| format!("line {line}.\n")).collect();
    open(&mut rig, &text, &every_kind()[..1]);
    rig.shows("line 1.");
    rig.lacks("line 40.");
    press(&mut rig, &[PAGE_DOWN; 8]);
    rig.shows("line 40.");
}

#[test]
fn a_form_is_drawn_as_text_at_every_size() {
    for (columns, rows) in [(1, 1), (8, 4), (20, 8), (40, 12), (200, 60)] {
        let mut rig = Rig::sized(columns, rows);
        let mut fields = every_kind().to_vec();
        fields.push(("\x1b]0;x\x07", json!({"line": "\x1b[2J\n"})));
        open(&mut rig, "\x1b]0;x\x07", &fields);
        press(&mut rig, &["\t", "\t", "\t", "\t", "\t", "山"]);
        assert!(!rig.output.contains("\x1b]0;x"));
        assert_eq!(rig.keys(ESC), [Effect::Answer(1, Answer::No(None))]);
    }
}

#[test]
fn a_timeout_counts_down() {
    let mut rig = Rig::new();
    let question = json!({"confirm": {"title": "Deploy?", "detail": []}});
    let deadline = rig.clock.now() + 3000;
    rig.emit(
        "ask/open",
        json!({"id": 1, "plugin": "p", "question": question, "deadline": deadline}),
    );
    rig.shows("closes in 3s");
    rig.wait(2000);
    rig.shows("closes in 1s");
    rig.wait(1000);
    assert_eq!(rig.app.next_frame(rig.clock.now()), None);
}

#[test]
fn a_plugin_cannot_exit_over_a_draft() {
    let mut rig = Rig::new();
    rig.keys("a");
    rig.emit("ui/exit", json!({"plugin": "p"}));
    assert_eq!(rig.keys("\x7f"), []);
    rig.emit("ui/exit", json!({"plugin": "p"}));
    assert_eq!(rig.app.effects, [Effect::Exit(Exit::Done)]);
}
