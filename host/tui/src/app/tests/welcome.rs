//! The start screen, the keys behind `?`, the menu of commands, and attaching images.

use std::time::UNIX_EPOCH;

use tellin_events::Delivery;

use super::*;
use crate::Overview;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\r";

#[test]
fn the_start_screen_tells_the_model_the_sandbox_what_loaded_and_recent_sessions() {
    let mut rig = Rig::sized(80, 24);
    rig.emit("model/select", json!({"model": "acme/large", "effort": "high", "window": 200_000}));
    rig.emit("mode/select", json!({"mode": "workspace", "sandboxed": true}));
    let now = UNIX_EPOCH + Duration::from_millis(rig.clock.now() as u64);
    let recent = [(5, "Fix the parser"), (4000, &"A long title. ".repeat(9))]
        .map(|(minutes, title)| (now - Duration::from_secs(minutes * 60), title.into()));
    let loaded = vec!["AGENTS.md".into(), "2 skills".into()];
    rig.app.receive(Message::Overview(Overview { loaded, recent: recent.into() }));
    rig.emit("ui/notice", json!({"level": "warning", "text": "A plugin did not load."}));
    insta::assert_snapshot!(rig.screen().replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    rig.prompt("go");
    rig.lacks("Sandbox");
    rig.lacks("Ask for a change");
}

#[test]
fn the_sandbox_is_never_claimed_where_there_is_none() {
    let mut rig = Rig::new();
    rig.emit("mode/select", json!({"mode": "workspace", "sandboxed": false}));
    rig.shows("Sandbox  None on this system");
    rig.emit("mode/select", json!({"mode": "full", "sandboxed": true}));
    rig.shows("Sandbox  Off");
}

#[test]
fn a_question_mark_shows_the_keys_as_bound_and_can_still_begin_a_prompt() {
    let mut rig = Rig::with(80, 24, json!({"keys": {"search": ["f3"]}}), surroundings());
    rig.keys("?");
    rig.shows("F3          search the transcript");
    assert_eq!(rig.keys(ESC), []);
    rig.lacks("F3");
    rig.keys("?");
    rig.keys("x");
    rig.lacks("F3");
    assert_eq!(rig.keys("\r"), [Effect::Enter("?x".into(), Delivery::Steer)]);
}

#[test]
fn the_menu_puts_common_commands_first_and_counts_the_rest() {
    let mut rig = Rig::new();
    let names = (0..20).map(|number| format!("a{number}")).chain(["new".into(), "model".into()]);
    let commands: Vec<_> = names.map(|name| json!({"name": name, "description": ""})).collect();
    rig.emit("command/list", json!({"commands": commands}));
    rig.keys("/");
    rig.shows("› /model\n  /new\n  /a0\n");
    rig.shows("  ↓ 14 more\ntellin > /");
}

#[test]
fn a_dropped_image_is_attached_however_the_terminal_writes_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my shot.png");
    std::fs::write(&path, PNG).unwrap();
    let path = path.to_str().unwrap();
    let forms = [
        path.to_owned(),
        format!("'{path}' "),
        path.replace(' ', "\\ "),
        format!("file://{}\r\n", path.replace(' ', "%20")),
    ];
    for form in forms {
        let mut rig = Rig::new();
        rig.keys("see");
        rig.keys(&format!("\x1b[200~{form}\x1b[201~"));
        rig.shows("tellin > see [Image 1: my shot.png]");
        assert_eq!(rig.keys("\r"), [Effect::Enter(format!("see @\"{path}\" "), Delivery::Steer)]);
    }
}

#[test]
fn any_other_path_and_a_path_for_the_shell_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    for (before, name, content) in
        [("", "a.png", &b"not an image at all"[..]), ("!file ", "b.png", PNG)]
    {
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        let mut rig = Rig::new();
        rig.keys(&format!("{before}\x1b[200~{}\x1b[201~", path.display()));
        assert_eq!(rig.app.editor.text(), format!("{before}{}", path.display()));
    }
}
