//! What carries over from one session or run to the next, and what must not.

use std::fs;

use serde_json::json;
use tellin_testkit::Reply;

use crate::run::*;

#[test]
fn a_shell_line_ends_with_its_session() {
    let (home, server) = with_model([say("Fresh")]);
    let mut shell = home.spawn(TELLIN, &[]);
    shell.enter("!echo $$ >pid; echo beg''un; until [ -e go ]; do sleep 0.05; done; echo STRAY");
    shell.wait_for("begun");
    shell.enter("/new");
    shell.wait_gone("begun");
    home.write("go", "");
    shell.enter("hello");
    shell.wait_for("Fresh");
    assert!(!server.requests()[0].text().contains("STRAY"));
    let pid = fs::read_to_string(home.project().join("pid")).unwrap();
    assert!(
        !home
            .command("sh")
            .args(["-c", &format!("kill -0 {pid}")])
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn a_resume_has_no_more_rights_than_the_session_had_unless_a_flag_says_so() {
    let write = || Reply::new().call("write", json!({"path": "a", "content": "b"}));
    let (home, _server) = with_model([say("one"), write(), say("two"), write(), say("three")]);
    run(&home, &["--mode", "read-only", "-p", "look"]).ok();
    assert!(run(&home, &["-c", "-p", "write"]).stderr.contains("read-only"));
    assert!(!home.project().join("a").exists());
    run(&home, &["-c", "--mode", "workspace", "-p", "write"]).ok();
    assert!(home.project().join("a").exists());
}

#[test]
fn a_fork_that_cannot_be_written_leaves_nothing_to_resume() {
    let (home, _server) = with_model([say(&"word ".repeat(50_000))]);
    run(&home, &["-p", "original"]).ok();
    let before = run(&home, &["sessions", "list"]).ok();
    // Without the trap the limit kills the process, and with it the write fails.
    for trap in ["", "trap '' XFSZ;"] {
        let line = format!("{trap} ulimit -f 100; exec \"$0\" -c --fork -p again </dev/null");
        assert!(!home.command("sh").args(["-c", &line, TELLIN]).output().unwrap().status.success());
        assert_eq!(run(&home, &["sessions", "list"]).ok(), before);
    }
    assert_eq!(fs::read_dir(home.tellin().join("sessions")).unwrap().count(), 1);
}

#[test]
fn a_session_is_found_after_its_folder_is_renamed() {
    let (home, server) = with_model([say("one"), say("two")]);
    run(&home, &["-p", "remember me"]).ok();
    let renamed = home.project().with_file_name("renamed");
    fs::rename(home.project(), &renamed).unwrap();
    let mut command = home.command(TELLIN);
    Ran::from(command.current_dir(renamed).args(["-c", "-p", "go on"]).output().unwrap()).ok();
    assert!(server.requests()[1].text().contains("remember me"));
}

#[test]
fn what_is_typed_while_a_long_session_opens_is_kept_in_order() {
    let long = "A line of the answer.\n\n".repeat(8000);
    let (home, server) = with_model([say(&long), say("The last answer"), say("Heard")]);
    run(&home, &["-p", "first"]).ok();
    run(&home, &["-c", "-p", "second"]).ok();
    let mut shell = home.spawn(TELLIN, &["-c"]);
    shell.send("\x1b[Iac\x1b[Db");
    shell.wait_for("The last answer");
    shell.wait_for("abc");
    shell.send("\r");
    shell.wait_for("Heard");
    assert_eq!(crate::guest::last_said(&server.requests()[2]), "abc");
}

#[test]
fn a_start_that_is_stuck_echoes_and_can_be_interrupted() {
    for signal in [None, Some(rustix::process::Signal::TERM)] {
        let (home, _server) = with_model([]);
        let grants = home.tellin().join("plugin-grants.json");
        assert!(home.command("mkfifo").arg(grants).status().unwrap().success());
        let mut shell = home.spawn(TELLIN, &[]);
        shell.wait_bytes("\x1b[?1049h", 0);
        shell.send("\x1b[Ityped early");
        shell.wait_for("typed early");
        match signal {
            Some(signal) => shell.signal(signal),
            None => drop(shell.send("\x03")),
        }
        assert_eq!(shell.wait_exit().exit_code(), 130);
        assert!(shell.is_cooked());
    }
}
