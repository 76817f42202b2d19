//! Home folders that releases have written, frozen in `tests/fixtures`, open whole.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Reply};

use crate::guest::{assert_has, last_said, source};
use crate::run::*;

/// Where the fixtures' `tellin` and `project` folders were, and their model's server.
const FROZEN_ROOT: &str = "/home/ann";
const FROZEN_URL: &str = "http://127.0.0.1:8123/v1";

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// What is filed under the digest of a path: the project's trust, and its plugin's state.
fn digests(root: &str) -> [String; 2] {
    let hash = |text: String| blake3::hash(text.as_bytes()).to_string();
    let plugin = hash(format!("project:{root}/project/.tellin/plugins/freeze"));
    [hash(format!("{root}/project")), plugin[..32].to_owned()]
}

/// A fixture as it would have been written in a new home. Nothing changes but paths and the URL.
fn thaw(fixture: &str, replies: impl IntoIterator<Item = Reply>) -> (Home, ModelServer) {
    let (home, server) = with_model(replies);
    let root = home.project().parent().unwrap().to_str().unwrap().to_owned();
    let fixture = source(&format!("tests/fixtures/{fixture}"));
    for file in files_below(fixture.as_ref()) {
        let mut path = file.to_str().unwrap().replace(&fixture, &root);
        for (frozen, here) in digests(FROZEN_ROOT).iter().zip(digests(&root)) {
            path = path.replace(frozen, &here);
        }
        let bytes = match String::from_utf8(fs::read(&file).unwrap()) {
            Ok(text) => text.replace(FROZEN_ROOT, &root).into(),
            Err(binary) => binary.into_bytes(),
        };
        home.write(path, bytes);
    }
    let settings = fs::read_to_string(home.tellin().join("config.toml")).unwrap();
    home.configure(&settings.replace(FROZEN_URL, &server.url()));
    (home, server)
}

fn id_of(home: &Home, name: &str) -> String {
    let list = run(home, &["sessions", "list"]).ok();
    let row = list.lines().find(|row| row.ends_with(&format!("  {name}"))).expect(&list);
    row.split(' ').next().unwrap().to_owned()
}

/// Enters a line in the session of this name, which must open without a warning.
#[track_caller]
fn enter(home: &Home, name: &str, line: &str) -> String {
    let ran = run(home, &["-r", &id_of(home, name), "-p", line]);
    assert_eq!(ran.stderr, "");
    ran.ok()
}

fn text_of(home: &Home, path: &str) -> Option<String> {
    fs::read_to_string(home.project().join(path)).ok()
}

fn records(log: &Path) -> Vec<Value> {
    let text = fs::read_to_string(log).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "jsonl") && !path.ends_with("history.jsonl")
}

#[test]
fn every_kind_that_is_logged_is_in_a_frozen_log() {
    let logs = files_below(source("tests/fixtures").as_ref());
    let events = logs.iter().filter(|path| is_log(path)).flat_map(|log| records(log));
    let frozen: BTreeSet<_> = events.map(|it| it["type"].as_str().unwrap().to_owned()).collect();
    let rows = include_str!("../../docs/events.md").lines().filter(|row| row.contains("` | yes |"));
    let logged: BTreeSet<_> = rows.map(|row| row.split('`').nth(1).unwrap().to_owned()).collect();
    assert_eq!(frozen, logged, "Add a fixture that holds the new kind.");
}

#[test]
fn each_frozen_session_is_listed_and_keeps_every_record() {
    for (fixture, names) in
        [("home-0.1", &["edits", "fork", "stories", "plan"][..]), ("home-0.2", &["work", "moved"])]
    {
        let (home, _server) = thaw(fixture, []);
        for id in names.iter().map(|name| id_of(&home, name)) {
            let log = home.tellin().join(format!("sessions/{id}.jsonl"));
            assert_eq!(run(&home, &["sessions", "show", &id, "--json"]).events(), records(&log));
        }
    }
}

#[test]
fn the_turns_of_0_1_are_undone_from_its_copies_in_the_original_and_in_a_fork() {
    let (home, _server) = thaw("home-0.1", []);
    assert_has(&enter(&home, "edits", "/diff"), "+TWO");
    // Its own /undo took the last turn back already.
    assert_has(&enter(&home, "edits", "/undo yes"), "Add a fourth");
    assert_eq!(text_of(&home, "notes.txt").unwrap(), "one\nTWO\nthree\n");
    enter(&home, "edits", "/undo yes");
    assert_eq!(text_of(&home, "notes.txt").unwrap(), "one\ntwo\nthree\n");
    assert_eq!(text_of(&home, "docs/new.txt"), None);
    enter(&home, "edits", "/redo yes");
    assert_eq!(text_of(&home, "docs/new.txt").unwrap(), "new\n");

    let (home, _server) = thaw("home-0.1", []);
    run(&home, &["sessions", "delete", &id_of(&home, "edits")]).ok();
    assert_has(&enter(&home, "fork", "/undo yes"), "Removed fork.txt");
    enter(&home, "fork", "/undo yes");
    assert_eq!(text_of(&home, "notes.txt").unwrap(), "one\nTWO\nthree\n");
}

#[test]
fn a_session_of_0_1_goes_on_from_its_summary_with_its_image_and_the_stored_key() {
    let (home, server) = thaw("home-0.1", [say("Still here")]);
    assert_eq!(enter(&home, "stories", "Go on"), "Still here\n");
    let request = &server.requests()[0];
    assert!(request.holds("Two stories were told.") && !request.holds("Once upon a time"));
    assert!(request.holds("data:image/png;base64,iVBOR") && request.holds("A red dot."));
    assert_eq!(request.headers["authorization"], "Bearer dummy-key");
    assert_has(&enter(&home, "stories", "/stats"), "4 steps in");
}

#[test]
fn plan_mode_and_the_todo_list_of_0_1_still_hold() {
    let write = || Reply::new().call("write", json!({"path": "tidy.txt", "content": "x"}));
    let (home, server) = thaw("home-0.1", [write(), say("I cannot"), write(), say("Done")]);
    let id = id_of(&home, "plan");
    assert_eq!(run(&home, &["-r", &id, "-p", "/todo"]).ok(), "[x] Read\n[>] Tidy\n");
    run(&home, &["-r", &id, "-p", "Just do it"]).ok();
    assert_has(&last_said(&server.requests()[1]), "Plan mode is on");
    assert_eq!(text_of(&home, "tidy.txt"), None);
    run(&home, &["-r", &id, "-p", "/plan accept"]).ok();
    assert_eq!(text_of(&home, "tidy.txt").unwrap(), "x");
}

#[test]
fn the_plugins_of_0_1_keep_their_grants_pins_and_state() {
    let write = Reply::new().call("write", json!({"path": "dot.png", "content": ""}));
    let (home, server) = thaw("home-0.1", [write, say("It is frozen")]);
    assert_eq!(enter(&home, "edits", "/count"), "Call 2, 4 notes\n");
    assert_eq!(enter(&home, "stories", "/freeze a"), "Frozen so far: dot.png, a\n");
    run(&home, &["-r", &id_of(&home, "edits"), "-p", "Empty the dot"]).ok();
    assert_has(&last_said(&server.requests()[1]), "The user froze this file");
    run(&home, &["-p", "/export"]).fails(1, "no command /export");

    home.write(home.tellin().join("plugins/counter/more.ts"), "export {};");
    run(&home, &["-p", "/count"]).fails(1, "no command /count");
}

#[test]
fn the_shell_asks_nothing_in_a_project_that_0_1_trusted_and_recalls_its_prompts() {
    let (home, server) = thaw("home-0.1", []);
    server.respond_with(|request| {
        Reply::new().call("find", json!({"pattern": request.body.len().to_string()}))
    });
    let mut shell = home.spawn(TELLIN, &["-r", &id_of(&home, "edits")]);
    shell.wait_for("Frozen so far: dot.png");
    shell.send("\x1b[A\x1b[A\x1b[A\x1b[A");
    shell.wait_for("tellin > /count");
    shell.enter("");
    shell.wait_for("Call 2, 4 notes");
    // The project's settings have `max_steps = 7`.
    shell.enter("Never stop");
    shell.wait_for("Stopped after 7 step");
    assert!(!String::from_utf8_lossy(&shell.raw()).contains("Approval needed"));
}

#[test]
fn the_checkpoints_of_0_2_redo_and_undo_what_commands_did() {
    let (home, _server) = thaw("home-0.2", []);
    let id = id_of(&home, "work");
    let enter = |line| run(&home, &["-r", &id, "--mode", "workspace", "-p", line]).ok();
    enter("/redo yes");
    assert_eq!(text_of(&home, "notes.txt"), None);
    enter("/undo yes");
    enter("/undo yes");
    assert_eq!(text_of(&home, "notes.txt").unwrap(), "one\ntwo\nthree\n");
    assert_eq!(text_of(&home, "docs/old.txt").unwrap(), "A long passage. ".repeat(20) + "\n");
    assert_has(&enter("/undo yes"), "Removed count.txt");
}

#[test]
fn a_session_of_0_2_keeps_its_rewrite_its_mode_and_its_subagents_log() {
    let write = Reply::new().call("write", json!({"path": "a", "content": ""}));
    let (home, server) = thaw("home-0.2", [write, say("I cannot")]);
    let mut shell = home.spawn(TELLIN, &["-r", &id_of(&home, "work")]);
    shell.wait_for("Dear diary");
    shell.enter("/agents 1");
    shell.wait_for("There are three.");
    drop(shell);

    run(&home, &["-r", &id_of(&home, "work"), "-p", "Write"]).ok();
    let requests = server.requests();
    assert!(requests[0].holds("[Forgotten]") && !requests[0].holds("A long passage"));
    assert!(!requests[0].holds("\"ping"), "a plugin handled that prompt");
    assert_has(&last_said(&requests[1]), "read-only");
}

#[test]
fn a_plugin_of_0_2_keeps_its_grant_its_assets_and_its_data_folder() {
    let (home, _server) = thaw("home-0.2", []);
    assert_has(&enter(&home, "moved", "/diary Tuesday"), "Dear diary\nMonday\nTuesday");
    home.write(home.tellin().join("plugins/diary/heading.txt"), "Changed");
    run(&home, &["-p", "/diary"]).fails(1, "no command /diary");
}

#[test]
fn deleting_a_frozen_session_takes_its_lines_out_of_the_editors_history() {
    for (fixture, name, line) in
        [("home-0.1", "edits", "Add a fourth"), ("home-0.2", "work", "Tidy up")]
    {
        let (home, _server) = thaw(fixture, []);
        let history = || fs::read_to_string(home.tellin().join("history.jsonl")).unwrap();
        assert_has(&history(), line);
        run(&home, &["sessions", "delete", &id_of(&home, name)]).ok();
        assert!(!history().contains(line), "{}", history());
    }
}
