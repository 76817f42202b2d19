//! Leaving while a job runs never loses what the user has changed in git's files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Pty, has_program, skip};

use crate::run::{TELLIN, run};
use crate::tools::{bash, choose, scripted};

const HOOK: &str = ".git/hooks/pre commit";

fn shell(home: &Home, line: &str) {
    assert!(home.command("/bin/sh").args(["-ec", line]).status().unwrap().success(), "{line}");
}

/// A repository in which the model starts a job, and then makes these calls.
fn repository(calls: &[(&str, Value)]) -> Option<(Home, ModelServer)> {
    let job = ("bash", json!({ "command": "sleep 300", "background": true }));
    let (home, server) = scripted("", &[&[job], calls].concat());
    if !has_program("git") || !run(&home, &["-p", "/mode"]).stdout.contains("Landlock ABI") {
        skip("there is no git, or no sandbox");
        return None;
    }
    shell(&home, "git init -q; git config user.name A; git config user.email a@example.com");
    Some((home, server))
}

fn with_job_running(home: &Home) -> Pty {
    let mut pty = home.spawn(TELLIN, &["go"]);
    pty.wait_for("All done");
    pty
}

/// Runs the lines that `printed` offers.
fn restore(home: &Home, printed: &str) {
    let offers = printed.split("restore it with:").skip(1);
    for line in offers.filter_map(|offer| offer.lines().nth(1)) {
        shell(home, line);
    }
}

#[test]
fn a_hook_that_appears_beside_a_job_is_put_back_while_it_runs() {
    let Some((home, _server)) = repository(&[]) else { return };
    let mut pty = with_job_running(&home);
    for _ in 0..2 {
        let hook = home.write(HOOK, "planted");
        pty.wait_for("Keep this change");
        assert!(!hook.exists());
        home.write(HOOK, "planted again");
        pty.wait_until("the hook to be put back again", |_| !hook.exists());
        pty.send("\x1b");
        pty.wait_gone("Keep this change");
    }
}

#[test]
fn the_user_is_asked_before_leaving() {
    for keys in ["\x04", "/exit\r", "\x03\x03"] {
        let Some((home, _server)) = repository(&[]) else { return };
        let mut pty = with_job_running(&home);
        let hook = home.write(HOOK, "mine");
        match keys.strip_suffix('\r') {
            Some(line) => pty.enter(line),
            None => pty.send(keys),
        };
        pty.wait_for("Keep this change");
        choose(&mut pty, 1);
        pty.wait_exit();
        assert_eq!(fs::read_to_string(hook).unwrap(), "mine");
    }
}

#[test]
fn the_user_is_asked_before_a_new_session_ends_the_job() {
    let Some((home, _server)) = repository(&[]) else { return };
    let mut pty = with_job_running(&home);
    let hook = home.write(HOOK, "mine");
    pty.enter("/new");
    pty.wait_for("Keep this change");
    choose(&mut pty, 1);
    pty.wait_gone("All done");
    pty.send("\x04");
    pty.wait_exit();
    assert_eq!(fs::read_to_string(hook).unwrap(), "mine");
}

#[test]
fn leaving_past_the_question_prints_the_way_to_restore_it() {
    let Some((home, _server)) = repository(&[]) else { return };
    let mut pty = with_job_running(&home);
    home.write(HOOK, "mine");
    pty.send("\x04");
    pty.wait_for("to choose");
    pty.send("\x04");
    pty.wait_bytes("tellin: A change to .git/hooks/pre commit was put back", 0);
}

#[test]
fn after_a_signal_the_way_to_restore_it_is_printed() {
    let Some((home, _server)) = repository(&[]) else { return };
    home.write(".git/hooks/old", "");
    let mut pty = with_job_running(&home);
    // So that it does not come upon half of the changes.
    pty.signal(Signal::STOP);
    let hook = home.write(HOOK, "mine");
    shell(
        &home,
        "git config alias.s status; cd .git/hooks; chmod 750 pre?commit; rm old; ln -s a b",
    );
    pty.signal(Signal::TERM);
    pty.signal(Signal::CONT);
    pty.wait_bytes("pre commit'", 0);
    pty.wait_exit();
    assert!(!hook.exists());

    restore(&home, &String::from_utf8_lossy(&pty.raw()));
    assert_eq!(fs::read_to_string(&hook).unwrap(), "mine");
    assert_eq!(hook.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    shell(&home, "git s >/dev/null; test -L .git/hooks/b; test ! -e .git/hooks/old");
}

#[test]
fn a_headless_run_prints_the_way_to_restore_it() {
    let Some((home, _server)) = repository(&[bash("git config core.pager less")]) else { return };
    let ran = run(&home, &["-p", "go"]);
    shell(&home, "! git config --local core.pager");
    restore(&home, &ran.stderr);
    shell(&home, "git config --local core.pager >/dev/null");
}

#[test]
fn a_change_of_branch_stays_however_tellin_ends() {
    for signal in [None, Some(Signal::HUP)] {
        let Some((home, _server)) = repository(&[]) else { return };
        let hook = home.write("hooks/pre-push", "old");
        shell(&home, "git config core.hooksPath hooks; git add .; git commit -qm a; git tag old");
        shell(&home, "echo new > hooks/pre-push; git commit -qam b");
        let mut pty = with_job_running(&home);
        shell(&home, "git checkout -q old");
        match signal {
            Some(signal) => pty.signal(signal),
            None => drop(pty.send("\x04")),
        }
        pty.wait_exit();
        assert_eq!(fs::read_to_string(hook).unwrap(), "old");
    }
}
