//! The user's shell, and many jobs, through the real binary.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::run::{TELLIN, run};
use crate::tools::scripted;

#[test]
fn the_users_line_runs_in_their_shell() {
    let (mut home, _server) = scripted("", &[]);
    let shell = home.user().join("own shell");
    symlink("/bin/sh", &shell).unwrap();
    home.set("SHELL", &shell);
    assert!(run(&home, &["-p", "!echo $0"]).stdout.ends_with("/own shell\n"));
    assert!(run(&home, &["-p", "!-x 2>/dev/null; echo ran"]).stdout.ends_with("ran\n"));

    symlink("/bin/sh", home.project().join("planted")).unwrap();
    for odd in ["", "/missing/zsh", "/bin/false", "/bin", "./planted", "/bin/sh -l"] {
        home.set("SHELL", odd);
        let ran = run(&home, &["-p", "!echo $0"]);
        assert!(ran.stdout.ends_with("sh\n"), "{ran:?}");
        assert_eq!(ran.stderr.contains("which cannot run a command"), !odd.is_empty(), "{ran:?}");
    }
}

#[test]
fn finished_jobs_hold_no_descriptor_and_old_ones_are_forgotten() {
    let job =
        |number| ("bash", json!({ "command": format!("seq {number} 20000"), "background": true }));
    let mut calls = Vec::new();
    for number in 1..=80 {
        calls.push(job(number));
        // Reading a job would empty it, so another command paces the jobs.
        calls.push(("bash", json!({ "command": format!("seq {number} 20000 | tail -{number}") })));
    }
    calls.push(("job", json!({ "id": 80, "wait": 60 })));
    calls.push(("job", json!({ "id": 1 })));
    let (home, server) = scripted("", &calls);
    let mut pty = home.spawn(TELLIN, &["--mode", "full", "go"]);
    pty.wait_for("All done");
    let open = fs::read_dir(format!("/proc/{}/fd", pty.pid())).unwrap().count();
    assert!(open < 60, "{open} descriptors");
    assert!(server.requests().last().unwrap().text().contains("only the last 64 are kept"));
}
