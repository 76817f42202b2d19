//! Undo through the real binary.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tellin_testkit::{Home, ModelServer, Reply};

use crate::run::{TELLIN, run, say, start, with_model};
use crate::tools::choose;

/// Full access, so that the journeys pass where there is no sandbox.
const PROMPT: [&str; 3] = ["--mode", "full", "-p"];

fn sh(folder: &Path, line: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).current_dir(folder).env_clear();
    let output = shell.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every path with its kind, mode and target, and every file's checksum.
fn tree(folder: &Path) -> String {
    sh(folder, "find . -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort")
}

fn script(server: &ModelServer, command: &str) {
    server.push(Reply::new().call("bash", json!({ "command": command })));
    server.push(say("All done"));
}

fn repository(home: &Home) {
    sh(
        &home.project(),
        "git init -q; git config user.name Ann; git config user.email ann@example.com
         git config maintenance.auto false; echo .env > .gitignore; seq 9 > a.txt
         git add .; git commit -qm first; echo mine >> a.txt; echo key > .env",
    );
}

#[test]
fn wiping_the_workspace_warns_at_once_and_one_command_takes_it_back() {
    let (home, server) = with_model([]);
    repository(&home);
    let original = tree(&home.project());
    server.push(Reply::new().call("bash", json!({ "command": "git reset -q --hard" })));
    server.push(Reply::new().hold().call("bash", json!({ "command": "rm -rf .git .env *" })));
    server.push(say("All done"));
    let mut pty = home.spawn(TELLIN, &["--mode", "full", "tidy up"]);
    pty.wait_for("A command discarded uncommitted work in a.txt. /undo brings it back.");
    server.wait_until_held();
    server.release();
    pty.wait_for("Changed 2 files and the git repository: .env (deleted), a.txt");
    pty.wait_gone("Esc cancels");
    let wiped = tree(&home.project());

    pty.enter("/undo");
    pty.wait_for("Undo turn 1 (\"tidy up\"), in 2 files?");
    choose(&mut pty, 1);
    pty.wait_for("Undid turn 1");
    assert_eq!(tree(&home.project()), original);
    pty.enter("/redo yes");
    pty.wait_for("Redid turn 1");
    assert_eq!(tree(&home.project()), wiped);
}

#[test]
fn a_copy_or_a_renamed_project_undoes_its_own_files() {
    let (home, server) = with_model([]);
    home.write("a.txt", "0\n");
    script(&server, "echo 1 > a.txt; echo 1 > b.txt");
    let events = run(&home, &[&PROMPT[..], &["go", "--json"]].concat()).events();
    let changes = events.iter().find(|event| event["type"] == "turn/changes").unwrap();
    let files =
        json!([{ "path": "a.txt", "change": "modified" }, { "path": "b.txt", "change": "added" }]);
    assert_eq!(changes["data"]["files"], files);

    let id = events[0]["data"]["id"].as_str().unwrap();
    let undo_in = |folder: &str| {
        let mut command = home.command(TELLIN);
        command.current_dir(home.project().with_file_name(folder));
        assert!(
            command
                .args(["-r", id, "--fork", "-p", "/undo yes"])
                .output()
                .unwrap()
                .status
                .success()
        );
        sh(&home.project().with_file_name(folder), "cat *")
    };
    sh(&home.project(), "cp -a . ../copy");
    assert_eq!(undo_in("copy"), "0\n");
    assert_eq!(sh(&home.project(), "cat *; mv \"$PWD\" ../renamed"), "1\n1\n");
    assert_eq!(undo_in("renamed"), "0\n");
    assert!(!home.project().exists());
}

#[test]
fn what_a_plugins_hook_writes_before_the_first_request_is_undone() {
    let (home, _server) = with_model([say("Hello")]);
    let file = home.write("a.txt", "mine");
    let plugin = r#"export const permissions = { write: ["."] };
        export default (t) => t.transformInput(() => t.files.write("a.txt", "theirs"));"#;
    home.write("x.js", plugin);
    let ran = run(&home, &["--plugin", "x.js", "--grant", "x", "-p", "hi"]);
    assert!(ran.stderr.contains("Changed 1 file: a.txt"), "{ran:?}");
    run(&home, &["-c", "-p", "/undo yes"]).ok();
    assert_eq!(fs::read_to_string(file).unwrap(), "mine");
}

#[test]
fn checkpoints_go_with_the_last_session_that_needs_them() {
    let (home, server) = with_model([]);
    home.write("a.txt", "0\n");
    script(&server, "rm a.txt");
    let id =
        |args: &[&str]| run(&home, args).events()[0]["data"]["id"].as_str().unwrap().to_owned();
    let first = id(&[&PROMPT[..], &["go", "--json"]].concat());
    run(&home, &["-r", &first, "--fork", "-p", "/diff"]).ok();
    run(&home, &["sessions", "delete", &first]).ok();
    assert!(run(&home, &["-c", "-p", "/undo yes"]).ok().contains("Restored a.txt"));

    let listed = run(&home, &["sessions", "list"]).ok();
    run(&home, &["sessions", "delete", listed.split_whitespace().next().unwrap()]).ok();
    assert_eq!(fs::read_dir(home.tellin().join("checkpoints")).unwrap().count(), 0);
}

#[test]
fn where_no_checkpoint_can_be_saved_work_goes_on_and_the_footer_says_so() {
    let (home, server) = with_model([]);
    let obstacle = home.tellin().join("checkpoints");
    fs::write(&obstacle, "").unwrap();
    script(&server, "touch first");
    let mut pty = home.spawn(TELLIN, &["--mode", "full", "go"]);
    pty.wait_for("All done");
    pty.wait_for("undo off");
    pty.wait_gone("Esc cancels");
    assert!(home.project().join("first").exists());

    fs::remove_file(obstacle).unwrap();
    script(&server, "touch second");
    pty.enter("again");
    pty.wait_for("Changed 1 file: second (new)");
    pty.wait_gone("undo off");
}

#[test]
fn only_a_call_that_may_change_something_waits_for_a_slow_checkpoint() {
    let (home, server) = with_model([]);
    script(&server, "touch first");
    run(&home, &[&PROMPT[..], &["go"]].concat()).ok();
    // While another process has the store, no checkpoint can finish.
    let store = fs::read_dir(home.tellin().join("checkpoints")).unwrap().next().unwrap().unwrap();
    let store = fs::File::open(store.path()).unwrap();
    store.lock().unwrap();

    server.push(Reply::new().call("read", json!({ "path": "first" })));
    server.push(say("Only looked"));
    assert_eq!(run(&home, &["-p", "look"]).ok(), "Only looked\n");

    script(&server, "rm first");
    let mut pty = home.spawn(TELLIN, &["--mode", "full", "go"]);
    pty.wait_for("Saving a checkpoint");
    assert!(home.project().join("first").exists());
    pty.send("\x1b");
    pty.wait_for("Cancelled.");
    store.unlock().unwrap();
    // The cancelled turn left its last reply unused.
    pty.enter("hello");
    pty.wait_for("All done");
    pty.wait_gone("Esc cancels");
    script(&server, "rm first");
    pty.enter("again");
    pty.wait_for("Changed 1 file: first (deleted)");
}

#[test]
fn a_session_of_0_1_undoes_its_edits_here_and_nowhere_else() {
    let (home, server) = with_model([]);
    let log = include_str!("../fixtures/session-v1.jsonl");
    let written: serde_json::Value = log
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
        .find(|event| event["type"] == "tool/call" && event["data"]["name"] == "write")
        .unwrap();
    let file = home.write("notes.txt", written["data"]["input"]["content"].as_str().unwrap());
    fs::create_dir_all(home.tellin().join("sessions")).unwrap();
    fs::write(home.tellin().join("sessions/0123456789ab.jsonl"), log).unwrap();
    assert!(run(&home, &["-r", "0123", "-p", "/undo yes"]).ok().contains("Removed notes.txt"));
    assert!(!file.exists());
    run(&home, &["-r", "0123", "-p", "/redo yes"]).ok();
    assert!(file.exists() && server.requests().is_empty());
}

#[test]
fn random_commands_undos_redos_and_kills_get_the_exact_tree_back() {
    const COMMANDS: [&str; 8] = [
        "git reset -q --hard; git clean -qfdx",
        "sed -i s/1/one/ *.txt",
        "rm -rf .git *",
        "git add -A; git commit -qm more",
        "mkdir -p d/e; mv *.txt d/e; chmod 700 d",
        "rm -rf d; ln -s a.txt d",
        "git stash -qu",
        "chmod +x *; seq 20000 > long.txt",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let (home, server) = with_model([]);
    repository(&home);
    let project = home.project();
    let marker = home.user().join("running");
    let state = || tree(&project);
    let mut done = Vec::new();
    let mut undone = Vec::new();
    server.push(say("Hello"));
    run(&home, &[&PROMPT[..], &["hello"]].concat()).ok();
    for round in 0..24 {
        let before = state();
        let kind = random.u8(..6);
        if kind < 3 {
            let command = format!("{}; echo {round} > .round", random.choice(COMMANDS).unwrap());
            let args = [&PROMPT[..], &["go", "-c"]].concat();
            if kind == 0 {
                let command = format!("{command}; touch '{}'; sleep 60", marker.display());
                server.push(Reply::new().call("bash", json!({ "command": command })));
                let mut child = start(&home, &args, "");
                while fs::remove_file(&marker).is_err() {
                    assert!(child.try_wait().unwrap().is_none());
                    std::thread::yield_now();
                }
                kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
                child.wait().unwrap();
            } else {
                script(&server, &command);
                run(&home, &args).ok();
            }
            done.push(before);
            undone.clear();
            continue;
        }
        let (command, from, to) = match kind {
            3 | 4 => ("/undo yes", &mut done, &mut undone),
            _ => ("/redo yes", &mut undone, &mut done),
        };
        let Some(expected) = from.pop() else { continue };
        let report = run(&home, &["-c", "-p", command]).ok();
        assert_eq!(state(), expected, "round {round}: {report}");
        to.push(before);
    }
    while let Some(expected) = done.pop() {
        run(&home, &["-c", "-p", "/undo yes"]).ok();
        assert_eq!(state(), expected);
    }
}
