//! The built-in tools through the real binary.

use std::fs;

use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Pty, Reply};

use crate::run::{TELLIN, run, say, with_model};

/// A home whose model makes these calls, one a step, and then says `All done`.
pub(crate) fn scripted(settings: &str, calls: &[(&str, Value)]) -> (Home, ModelServer) {
    let replies = calls.iter().map(|(tool, input)| Reply::new().call(tool, input.clone()));
    let (home, server) = with_model(replies.chain([say("All done")]));
    home.configure(&format!("{}\n{settings}", server.config()));
    (home, server)
}

pub(crate) fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

/// Runs headless, and returns the data of each `tool/result` as JSON text.
pub(crate) fn results(home: &Home, args: &[&str]) -> Vec<String> {
    let ran = run(home, &[&["-p", "go", "--json"], args].concat());
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let results = ran.events().into_iter().filter(|event| event["type"] == "tool/result");
    results.map(|event| event["data"].to_string()).collect()
}

/// Picks the `option`th answer, from 1, of the question that is about to open.
pub(crate) fn choose(pty: &mut Pty, option: usize) {
    pty.wait_for("to choose");
    pty.send("\x1b[B".repeat(option));
    pty.send("\r");
}

#[test]
fn an_edit_is_shown_and_undone_after_a_resume() {
    let edit = json!({ "path": "a.txt", "old_string": "one\ntwo", "new_string": "one\nsecond" });
    let (home, _server) = scripted("", &[("read", json!({ "path": "a.txt" })), ("edit", edit)]);
    let file = home.write("a.txt", "one\r\ntwo\r\n");
    results(&home, &[]);
    assert_eq!(fs::read(&file).unwrap(), b"one\r\nsecond\r\n");

    let mut pty = home.spawn(TELLIN, &["-c"]);
    pty.wait_for("All done");
    pty.enter("/diff");
    pty.wait_for("Lines");
    assert_eq!(pty.screen().lines().filter(|line| line.trim() == "a.txt").count(), 1);
    pty.enter("/undo");
    pty.wait_for("in 1 file?");
    choose(&mut pty, 1);
    pty.wait_for("Restored a.txt");
    assert_eq!(fs::read(&file).unwrap(), b"one\r\ntwo\r\n");
}

#[test]
fn a_shell_line_is_shown_and_goes_with_the_next_prompt() {
    let (home, server) = scripted("", &[]);
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("mock");
    pty.enter("!echo $((6 * 7000))");
    pty.wait_for("42000");
    pty.enter("go");
    pty.wait_for("All done");
    let requests = server.requests();
    assert!(requests.len() == 1 && requests[0].text().contains("42000"));
}

#[test]
fn the_users_own_line_streams_and_is_then_shown_once() {
    let (home, _server) = scripted("", &[]);
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("mock");
    pty.enter("!echo up$((1+1)); until test -e go; do sleep 0.01; done; exit 3");
    pty.wait_for("up2");
    fs::write(home.project().join("go"), "").unwrap();
    pty.wait_until("only the finished card", |screen| {
        screen.contains("[exit 3]") && screen.matches("up2").count() == 1
    });
}

#[test]
fn a_failed_command_shows_its_status_once_and_tells_the_model() {
    let (home, server) = scripted("", &[bash("echo no$((1+1)); false")]);
    let mut pty = home.spawn(TELLIN, &["--mode", "full", "go"]);
    pty.wait_for("All done");
    pty.wait_until("one status", |screen| {
        screen.contains("no2") && screen.matches("exit 1").count() == 1
    });
    assert!(server.requests()[1].text().contains("[exit 1]"));
}

#[test]
fn commands_find_tellin_on_their_path() {
    let (home, _server) = scripted("", &[bash("tellin --version")]);
    assert!(results(&home, &["--mode", "full"])[0].contains(env!("CARGO_PKG_VERSION")));
}

#[cfg(target_os = "linux")]
mod ending {
    use std::time::{Duration, Instant};

    use rustix::process::Signal;

    use super::*;

    const STUBBORN: &str =
        "trap '' TERM HUP; sleep 300 & echo $$ $! >> pids; echo up$((1+1)); wait";

    fn survivors(home: &Home, count: usize) -> Vec<String> {
        let pids = fs::read_to_string(home.project().join("pids")).unwrap();
        assert_eq!(pids.split_whitespace().count(), count);
        let stats =
            pids.split_whitespace().flat_map(|pid| fs::read_to_string(format!("/proc/{pid}/stat")));
        stats.filter(|stat| !stat.contains(") Z ")).collect()
    }

    fn assert_ended(home: &Home, count: usize) {
        assert_eq!(survivors(home, count), [""; 0]);
    }

    #[test]
    fn commands_end_when_tellin_is_killed() {
        let daemon = format!("(setsid sleep 300 & echo $! >> pids); {STUBBORN}");
        for (mode, command, count) in [("full", STUBBORN, 2), ("workspace", &daemon, 3)] {
            let (home, _server) = scripted("", &[bash(command)]);
            let mut pty = home.spawn(TELLIN, &["--mode", mode, "go"]);
            pty.wait_until("output or a question", |screen| {
                screen.contains("up2") || screen.contains("to choose")
            });
            if !pty.screen().contains("up2") {
                return tellin_testkit::skip("there is no sandbox");
            }
            pty.signal(Signal::KILL);
            let deadline = Instant::now() + Duration::from_secs(60);
            while !survivors(&home, count).is_empty() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(20));
            }
            assert_ended(&home, count);
        }
    }

    #[test]
    fn escape_ends_a_command_that_ignores_term() {
        let (home, _server) = scripted("", &[bash(STUBBORN)]);
        let mut pty = home.spawn(TELLIN, &["--mode", "full", "go"]);
        pty.wait_for("up2");
        pty.send("\x1b");
        pty.wait_for("unsandboxed cancelled");
        assert_ended(&home, 2);
    }

    #[test]
    fn a_hangup_ends_the_command_and_the_jobs_and_saves_the_session() {
        let job = ("bash", json!({ "command": STUBBORN, "background": true }));
        let after_job = format!("until test -s pids; do sleep 0.01; done; {STUBBORN}");
        let (home, _server) = scripted("", &[job, bash(&after_job)]);
        let mut pty = home.spawn(TELLIN, &["--mode", "full", "go"]);
        pty.wait_for("up2");
        pty.wait_for("1 job");
        pty.signal(Signal::HUP);
        pty.wait_exit();
        assert_ended(&home, 4);
        home.spawn(TELLIN, &["-c"]).wait_for("unsandboxed cancelled");
    }
}
