//! Writing a prompt: keys, history, completion, and the rows around the editor.

use tellin_events::Delivery;

use super::*;
use crate::Exit;
use crate::commands::ScreenCommand;

fn entered(line: &str) -> Effect {
    Effect::Enter(line.into(), Delivery::Steer)
}

fn list_commands(rig: &mut Rig) {
    let commands = json!([
        {"name": "compact", "description": "Summarise", "hint": "[keep]", "plugin": "tidy"},
        {"name": "mode", "description": "Set the mode", "key": "ctrl+a"},
        {"name": "model", "description": "Pick a model", "key": "ctrl+alt+m"},
    ]);
    rig.emit("command/list", json!({"commands": commands}));
}

#[test]
fn the_real_cursor_is_at_the_caret_after_every_frame() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.keys("山川x\x1b[D");
    for _ in 0..10 {
        assert_eq!(rig.terminal.screen().cursor_position(), (rig.prompt_row() as u16, 9 + 4));
        rig.wait(50);
    }
}

#[test]
fn a_key_sends_only_its_own_cell() {
    let mut rig = Rig::new();
    rig.exchange("go", &numbered(100));
    rig.keys("ab");
    rig.output.clear();
    rig.keys("c");
    assert_eq!(rig.output, "\x1b[?2026h\x1b[23;1H\x1b[12Gc\x1b[23;13H\x1b[?2026l");
}

#[test]
fn pasted_lines_make_a_draft_and_no_request() {
    for burst in ["red\rgreen\rblue", "\x1b[200~red\r\ngreen\rblue\x1b[201~"] {
        let mut rig = Rig::new();
        assert_eq!(rig.keys(burst), []);
        rig.shows("tellin > red\n         green\n         blue");
    }
    assert_eq!(Rig::new().keys("hi\r"), [entered("hi")]);
}

#[test]
fn newline_keys_work_and_can_be_rebound() {
    let mut rig = Rig::new();
    rig.shows("Ctrl+J new line");
    rig.keys("\x1b[?5u");
    rig.shows("Shift+Enter new line");
    ["a", "\n", "b", "\x1b[13;2u", "c"].into_iter().for_each(|key| drop(rig.keys(key)));
    assert_eq!(rig.keys("\x1b\r"), [Effect::Enter("a\nb\nc".into(), Delivery::FollowUp)]);

    let keys = json!({"keys": {"newline": ["enter"], "submit": ["ctrl+s"]}});
    let mut rig = Rig::with(120, 60, keys, surroundings());
    assert_eq!(rig.keys("a\r\x13"), [entered("a\n")]);
    rig.prompt("go");
    rig.shows("Ctrl+S sends steering");
    rig.app.receive(Message::Command(ScreenCommand::Help, String::new()));
    rig.draw();
    assert!(rig.rows().iter().any(|row| row.starts_with("  Ctrl+S") && row.contains("Send;")));
    rig.lacks("Search the transcript");
}

#[test]
fn interrupt_cancels_or_clears_and_twice_exits() {
    let mut rig = Rig::new();
    assert_eq!(rig.keys("draft\x03"), []);
    rig.lacks("draft");
    rig.keys("\x1f");
    rig.prompt("go");
    assert_eq!(rig.keys("\x03"), [Effect::Cancel]);
    rig.shows("◍ draft");
    assert_eq!(rig.keys("\x03"), [Effect::Exit(Exit::Interrupted)]);
    assert_eq!(rig.keys("\x04\x15\x04"), [Effect::Exit(Exit::Done)]);
}

#[test]
fn text_handed_back_goes_before_the_draft() {
    let mut rig = Rig::new();
    assert_eq!(rig.keys("typed\x1b[1;3A"), [Effect::Withdraw]);
    rig.emit("ui/draft", json!({"text": "queued"}));
    assert_eq!(rig.keys("\r"), [entered("queued\ntyped")]);
}

#[test]
fn history_is_kept_across_runs_and_searched() {
    let folder = tempfile::tempdir().unwrap();
    let history = Some(folder.path().join("state/history.jsonl"));
    let run = || {
        Rig::with(80, 24, json!({}), Surroundings { history: history.clone(), ..surroundings() })
    };
    let mut first = run();
    for line in ["fix the parser\r", "two\rlines\r", "/mode\r", "two\rlines\r"] {
        first.keys(line);
    }
    let mut rig = run();
    list_commands(&mut rig);
    rig.keys(&format!("draft{UP}{UP}{UP}{UP}"));
    assert_eq!(rig.app.editor.text(), "fix the parser");
    rig.keys(&DOWN.repeat(3));
    assert_eq!(rig.app.editor.text(), "draft");
    assert_eq!(rig.keys("\x12prsr\r"), []);
    assert_eq!(rig.app.editor.text(), "fix the parser");
}

#[test]
fn commands_complete_and_enter_runs_only_what_was_meant() {
    let mut rig = Rig::new();
    list_commands(&mut rig);
    rig.keys("/co");
    rig.shows("› /compact  Summarise  [keep]  (plugin tidy)");
    assert_eq!(rig.keys("\r"), [entered("/compact")]);
    for typed in ["/mode", "/mdl", "/usr/bin is full"] {
        rig.keys(typed);
        assert_eq!(rig.keys("\r"), [entered(typed)]);
    }
    assert_eq!(rig.keys("/co\r"), [entered("/co")]);

    let [Effect::Complete(request)] = &rig.keys("/mdl\t")[..] else { panic!() };
    rig.app.receive(Message::Candidates(request.clone(), vec!["a/one".into(), "b/two".into()]));
    assert_eq!(rig.keys(&format!("{DOWN}\r")), [entered("/model b/two")]);
}

#[test]
fn a_command_gets_only_a_key_that_is_free() {
    let mut rig = Rig::new();
    list_commands(&mut rig);
    assert_eq!(rig.keys("\x01\x1b[109;7u"), [entered("/model")]);
}

#[test]
fn files_complete_without_what_git_ignores() {
    let folder = tempfile::tempdir().unwrap();
    for path in ["src/parser.rs", "target/parser.o", ".git/parser", ".gitignore"] {
        std::fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(path), "target\n").unwrap();
    }
    let around = Surroundings { cwd: folder.path().into(), ..surroundings() };
    let mut rig = Rig::with(80, 24, json!({}), around);
    rig.keys("read @prsr");
    rig.receive_until(|rig| rig.screen().contains("› src/parser.rs"));
    assert_eq!(rig.screen().matches("parser").count(), 1);
    assert_eq!(rig.keys("\r"), []);
    assert_eq!(rig.app.editor.text(), "read @src/parser.rs ");
}

#[test]
fn the_footer_and_panels_show_what_holds() {
    let mut rig = Rig::sized(100, 12);
    rig.emit("model/select", json!({"model": "demo/script", "scripted": true}));
    rig.emit("mode/select", json!({"mode": "read-only", "sandboxed": false}));
    let total = json!({"input": 2_500_000, "output": 999, "cost": 1.256});
    rig.emit("session/usage", json!({"total": total, "context": 1500}));
    rig.emit("job/count", json!({"running": 2}));
    rig.emit("session/saving", json!({"error": "the disk is full"}));
    rig.emit("ui/footer", json!({"plugin": "todo", "key": "a", "text": "2/5"}));
    rig.emit("ui/panel", json!({"plugin": "todo", "key": "a", "card": {"text": numbered(9)}}));
    insta::assert_snapshot!(rig.screen());
    rig.emit("ui/footer", json!({"plugin": "todo", "key": "a", "text": null}));
    rig.emit("ui/panel", json!({"plugin": "todo", "key": "a", "card": null}));
    rig.lacks("todo");
}

#[test]
fn the_title_follows_the_session() {
    let mut rig = Rig::new();
    assert!(rig.output.contains("\x1b]2;tellin · app\x1b\\"));
    rig.exchange("fix\x07 it\nplease", "ok");
    assert!(rig.output.contains("\x1b]2;tellin · fix␇ it\x1b\\"));
    assert!(rig.emit("session/name", json!({"name": "Parser"})).contains("\x1b]2;tellin · Parser"));
}
