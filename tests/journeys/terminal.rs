//! The full screen on a real terminal: its modes, signals, keys and ways out.

use serde_json::json;
use tellin_testkit::{Pty, Reply, Signal};

use crate::run::{TELLIN, say, with_model};
use crate::status::converse;

#[track_caller]
fn assert_restored(pty: &mut Pty) {
    let raw = String::from_utf8(pty.raw()).unwrap();
    let modes = ["1049", "1002", "1006", "1004", "2004"].map(|mode| format!("\x1b[?{mode}"));
    let pairs = modes.map(|mode| (format!("{mode}h"), format!("{mode}l")));
    let others = [("\x1b[>5u", "\x1b[<u"), ("\x1b[?7l", "\x1b[?7h"), ("\x1b]9;4;3", "\x1b]9;4;0")];
    for (set, unset) in pairs.iter().map(|(set, unset)| (&**set, &**unset)).chain(others) {
        assert!(raw.rfind(set) < raw.rfind(unset), "{set:?} is still in force");
    }
    assert!(pty.is_cooked());
}

#[test]
fn every_way_out_restores_the_terminal() {
    type Way = fn(&mut Pty);
    let ways: [(Way, u32); 6] = [
        (|pty| _ = pty.enter("/exit"), 0),
        (|pty| _ = pty.send("\x04"), 0),
        (|pty| _ = pty.send("\x03\x03"), 130),
        (|pty| pty.signal(Signal::TERM), 130),
        (|pty| pty.signal(Signal::HUP), 130),
        (|pty| pty.signal(Signal::INT), 130),
    ];
    for (leave, status) in ways {
        let (home, _server) = with_model([Reply::new().hold()]);
        let mut pty = home.spawn(TELLIN, &["go"]);
        pty.wait_for("Waiting for the first token");
        assert!(!pty.is_cooked());
        leave(&mut pty);
        assert_eq!(pty.wait_exit().exit_code(), status);
        assert_restored(&mut pty);
    }
}

#[test]
fn exit_prints_the_last_answer_and_a_command_that_resumes() {
    let (home, _server) = with_model([say("The **answer**\x1b[2J.")]);
    let mut pty = home.spawn(TELLIN, &[]);
    converse(&mut pty, "go", "The answer");
    pty.enter("/copy");
    pty.wait_bytes("\x1b]52;c;VGhlICoqYW5zd2VyKiobWzJKLg==\x07", 0);
    pty.enter("/exit");
    pty.wait_exit();
    let screen = pty.screen();
    let id = screen.trim_end().strip_prefix("The answer␛[2J.\n\nTo resume: tellin -r ");
    home.spawn(TELLIN, &["-r", id.expect(&screen)]).wait_for("You  go");
}

#[test]
fn a_shell_with_job_control_gets_its_terminal_and_gives_it_back() {
    let (mut home, _server) = with_model([]);
    let mut pty = home.set("PS1", "shell$ ").spawn("sh", &["-i"]);
    pty.send(format!("{TELLIN}\r"));
    pty.wait_for("tellin >");
    pty.send("a draft\x1a");
    pty.wait_for("Stopped");
    assert!(!pty.terminal().alternate_screen());
    pty.send("fg\r");
    pty.wait_for("tellin > a draft");
    assert!(pty.terminal().alternate_screen() && !pty.is_cooked());
    pty.send("\x15\x04");
    pty.wait_gone("tellin >");
}

#[test]
fn keys_typed_before_the_screen_is_up_are_kept() {
    let (home, server) = with_model([say("Got it.")]);
    let script = format!("until [ -e go ]; do sleep 0.02; done; exec {TELLIN}");
    let mut pty = home.spawn("sh", &["-c", &script]);
    pty.send("early\r");
    pty.wait_for("early");
    home.write("go", "");
    pty.wait_for("Got it.");
    assert_eq!(crate::guest::last_said(&server.requests()[0]), "early");
}

#[test]
fn a_huge_paste_reaches_the_model_whole() {
    let (home, server) = with_model([say("Got it.")]);
    home.configure(&format!("{}context_window = 9000000\n", server.config()));
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("tellin >");
    pty.paste(&"0123456789 é\r".repeat(350_000));
    pty.wait_for("tellin > [Paste 1: 350000 lines]");
    converse(&mut pty, "", "Got it.");
    assert_eq!(server.requests()[0].text().matches("0123456789 é\\n").count(), 350_000);
}

#[test]
fn the_draft_goes_through_the_users_editor() {
    let (mut home, _server) = with_model([]);
    home.write("edit.sh", r#"read more; echo "$(cat "$1") $more" > "$1""#);
    let mut pty = home.set("EDITOR", "sh edit.sh").spawn(TELLIN, &[]);
    pty.wait_for("tellin >");
    pty.send("one\x07");
    pty.wait_gone("tellin >");
    pty.send("two\n");
    pty.wait_for("tellin > one two");
}

#[test]
fn a_cancel_hands_queued_prompts_back() {
    let (home, server) = with_model([Reply::new().hold()]);
    let mut pty = home.spawn(TELLIN, &["go"]);
    server.wait_until_held();
    pty.enter("steer");
    pty.wait_for("1 queued");
    pty.send("later\x1b\r");
    pty.wait_for("Waiting, for the next turn: later");
    pty.send("\x1b");
    pty.wait_for("tellin > steer\n\n         later");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn only_a_deliberate_choice_approves() {
    let call = Reply::new().hold().call("bash", json!({"command": ": > ran", "unsandboxed": true}));
    let (home, server) = with_model([call, say("Finished.")]);
    let mut pty = home.spawn(TELLIN, &["go"]);
    server.wait_until_held();
    pty.wait_for("tellin ◍");
    pty.send("y");
    pty.wait_for("tellin ◍ y");
    server.release();
    pty.wait_for("Approval needed");
    pty.send("es and apply\r");
    pty.wait_until("the draft", |s| s.contains("yes and apply") && s.contains("to choose"));
    assert!(!home.project().join("ran").exists());
    pty.send("\x1b[B\r");
    pty.wait_for("Finished.");
    pty.wait_for("tellin > yes and apply");
    assert!(home.project().join("ran").exists());
}

#[test]
fn help_lists_the_registry_and_a_shell_line_reaches_the_model() {
    let (home, server) = with_model([say("Seen.")]);
    let mut pty = home.spawn(TELLIN, &["--mode", "full"]);
    pty.enter("!echo $((6 * 7))x");
    pty.wait_for("42x");
    converse(&mut pty, "look", "Seen.");
    assert!(server.requests()[0].text().contains("42x"));
    pty.enter("/help");
    pty.wait_until("help", |screen| screen.contains("/model") && screen.contains("/compact"));
}

#[test]
fn the_manuals_settings_take_effect() {
    let manual = include_str!("../../docs/terminal.md");
    let example = manual.split("```toml").nth(1).and_then(|rest| rest.split("```").next());
    let (home, server) = with_model([]);
    home.configure(&format!("{}{}", server.config(), example.unwrap()));
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("Alt+J new line");
    pty.send("\x06");
    pty.wait_for("Search:");
}

#[test]
fn plain_terminals_get_no_colour_or_a_clear_refusal() {
    let (mut home, server) = with_model([Reply::error(401, "Bad key")]);
    home.configure(&format!("{}\n[ui]\nmouse = false\n", server.config()));
    let mut pty = home.set("NO_COLOR", "1").spawn(TELLIN, &["go"]);
    pty.wait_for("Bad key");
    let raw = String::from_utf8(pty.raw()).unwrap();
    let styles = raw.split("\x1b[0").skip(1).flat_map(|rest| rest.split('m').next());
    assert!(styles.flat_map(|style| style.split(';')).all(|code| code.len() < 2));
    assert!(!raw.contains("\x1b[?1002h"));

    let mut pty = home.set("TERM", "dumb").spawn(TELLIN, &[]);
    assert_eq!(pty.wait_exit().exit_code(), 2);
    assert!(pty.screen().contains("tellin -p") && !pty.raw().contains(&0x1b));
}
