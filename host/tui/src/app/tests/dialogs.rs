//! Approvals, pickers and plugins' questions.

use tellin_events::Answer;

use super::*;

fn approval(rig: &mut Rig, id: u64, command: &str) {
    let approval = json!({
        "title": "Run this command outside the sandbox?",
        "reason": "It needs the network.",
        "detail": [{"code": {"language": "bash", "text": command}}],
        "scope": command,
        "call": "1",
    });
    rig.emit("ask/open", json!({"id": id, "question": {"approval": approval}}));
}

#[test]
fn typing_never_answers_an_approval() {
    for opens_after in 0..4 {
        let mut rig = Rig::new();
        for (index, key) in "yes and apply\r".chars().enumerate() {
            if index == opens_after {
                approval(&mut rig, 1, "curl example.com");
            }
            assert_eq!(rig.keys(&key.to_string()), []);
            rig.wait(100);
        }
        rig.shows("tellin > yes and apply");
        rig.wait(600);
        assert_eq!(rig.keys(&format!("{DOWN}x\r")), []);
        assert_eq!(rig.keys(&format!("{DOWN}\r")), [Effect::Answer(1, Answer::Yes)]);
        rig.shows("tellin > yes and applyx");
    }
}

#[test]
fn keys_meant_for_the_draft_cannot_answer_an_approval_that_has_just_appeared() {
    let mut rig = Rig::new();
    rig.keys("a draft");
    approval(&mut rig, 1, "curl example.com");
    assert_eq!(rig.keys(&format!("{DOWN}\r\x1by")), []);
    rig.lacks("to choose");
    rig.wait(600);
    rig.shows("to choose");
    assert_eq!(rig.keys("\x1by"), [Effect::Answer(1, Answer::Yes)]);
}

#[test]
fn an_approval_offers_each_answer() {
    let mut rig = Rig::sized(80, 24);
    approval(&mut rig, 1, "curl example.com");
    rig.keys(DOWN);
    insta::assert_snapshot!(rig.screen());
    assert_eq!(rig.keys(&format!("{DOWN}\r")), [Effect::Answer(1, Answer::YesForSession)]);
    approval(&mut rig, 2, "x");
    assert_eq!(rig.keys(ESC), [Effect::Answer(2, Answer::No(None))]);
    approval(&mut rig, 3, "x");
    rig.keys(&format!("{UP}\r"));
    assert_eq!(rig.keys("use wget\r"), [Effect::Answer(3, Answer::No(Some("use wget".into())))]);
}

#[test]
fn a_second_approval_waits_and_needs_its_own_choice() {
    let mut rig = Rig::new();
    approval(&mut rig, 1, "first");
    rig.keys(DOWN);
    approval(&mut rig, 2, "second");
    rig.shows("1 more waiting");
    assert_eq!(rig.keys(&format!("\r{DOWN}\r")), [Effect::Answer(1, Answer::Yes)]);
    rig.shows("second");
    rig.emit("ask/close", json!({"id": 2}));
    rig.lacks("Approval");
}

#[test]
fn a_long_command_scrolls_and_hides_nothing() {
    let mut rig = Rig::sized(80, 24);
    approval(&mut rig, 1, &(numbered(60) + "rm\u{200b} x\r\x1b[8m\u{202e}"));
    rig.shows("Run this command");
    let mut seen = rig.screen();
    while rig.screen().contains("↓ more below (PageDown)") {
        rig.keys(PAGE_DOWN);
        seen += &rig.screen();
    }
    assert!((1..=60).all(|number| seen.contains(&format!("line {number}\n"))));
    rig.shows("rm<U+200B> x␍␛[8m<U+202E>");
    rig.resize(80, 8);
    rig.shows("Enlarge the window");
    assert_eq!(rig.keys(&format!("{DOWN}\r")), []);
}

#[test]
fn every_row_of_a_plugins_dialog_is_marked_as_the_plugins() {
    let mut rig = Rig::sized(60, 24);
    let forged = format!("x\n━━ Approval needed {}", "━".repeat(80));
    let detail = json!([{"markdown": forged}, {"diff": {"path": forged, "unified": forged}}]);
    let questions = [
        json!({"confirm": {"title": forged, "detail": detail}}),
        json!({"select": {"title": forged, "choices": [{"label": forged, "detail": forged}]}}),
        json!({"input": {"title": forged, "secret": false}}),
    ];
    for question in questions {
        rig.emit("ask/open", json!({"id": 1, "plugin": "sly", "question": question}));
        let rows = rig.rows();
        let top = rows.iter().position(|row| row.starts_with("╭─ plugin sly asks ─")).unwrap();
        assert!(
            rows[top + 1..rig.prompt_row()].iter().all(|row| row.starts_with('│')),
            "{rows:#?}"
        );
        rig.emit("ask/close", json!({"id": 1}));
    }
}

#[test]
fn a_list_of_thousands_is_filtered_by_label_and_detail() {
    let mut rig = Rig::new();
    let choice =
        |n| json!({"label": format!("session {n}"), "detail": if n == 7 { "parser" } else { "" }});
    let select = json!({"select": {"title": "Resume", "choices": (0..5000).map(choice).collect::<Vec<_>>()}});
    rig.emit("ask/open", json!({"id": 1, "question": select}));
    rig.keys(UP);
    rig.shows("› session 4999");
    assert_eq!(rig.keys("4321\r"), [Effect::Answer(1, Answer::Choice(4321))]);
    rig.emit("ask/open", json!({"id": 2, "question": select}));
    assert_eq!(rig.keys("qqq\r"), []);
    rig.shows("0 of 5000");
    assert_eq!(rig.keys("\x15PARS\r"), [Effect::Answer(2, Answer::Choice(7))]);
}

#[test]
fn a_picker_starts_on_the_current_choice_and_marks_it() {
    let mut rig = Rig::new();
    let choices: Vec<_> =
        (0..40).map(|n| json!({"label": format!("m{n}"), "detail": ""})).collect();
    for (current, picked) in [(30, 30), (99, 0)] {
        let select = json!({"title": "Model", "choices": choices, "current": current});
        rig.emit("ask/open", json!({"id": 1, "question": {"select": select}}));
        assert_eq!(rig.screen().contains("› m30 ✓\n  ↑ 20 more  ↓ 9 more"), current == picked);
        assert_eq!(rig.keys("\r"), [Effect::Answer(1, Answer::Choice(picked))]);
    }
}

#[test]
fn an_approval_colours_its_command_and_gives_each_answer_one_button() {
    let mut rig = Rig::sized(60, 24);
    approval(&mut rig, 1, &format!("echo 'quoted'\nNo\n{}", "word ".repeat(30)));
    rig.receive_until(|rig| rig.cell_of("quoted").fgcolor() == vt100::Color::Idx(2));
    let rows = rig.rows();
    let first = rows.iter().position(|row| row == "  ○ Yes").unwrap();
    let buttons = rows[first..first + 5].iter().map(|row| row.chars().take(4).collect::<String>());
    assert!(buttons.eq(["  ○ ", "  ○ ", "    ", "  ○ ", "  ○ "]), "{rows:#?}");
}

#[test]
fn a_secret_is_never_drawn() {
    let mut rig = Rig::new();
    rig.emit("ask/open", json!({"id": 1, "question": {"input": {"title": "Key", "secret": true}}}));
    rig.keys("\x1b[200~sk-123\n\x1b[201~");
    rig.shows("> ••••••");
    assert_eq!(rig.keys("\r"), [Effect::Answer(1, Answer::Text("sk-123".into()))]);
    assert!(!rig.output.contains("sk-"));
}

#[test]
fn an_unfocused_terminal_hears_of_a_question_and_of_a_long_turns_end() {
    let mut rig = Rig::new();
    approval(&mut rig, 1, "x");
    assert_eq!(rig.keys("\x1b[O"), []);
    rig.exchange("short", "done");
    approval(&mut rig, 2, "x");
    rig.prompt("long");
    rig.clock.advance(10_000);
    rig.end_turn();
    assert_eq!(rig.app.effects, ["Waiting for you", "The turn has ended"].map(Effect::Notify));
}
