//! `-p` and `--json`.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tellin_testkit::Reply;

use crate::run::*;

#[test]
fn a_turn_with_tools_prints_the_answer_alone() {
    let edit = json!({"path": "a.txt", "old_string": "old", "new_string": "new"});
    let (home, server) = with_model([
        say("Looking.").call("read", json!({"path": "a.txt"})),
        Reply::new().call("edit", edit),
        Reply::new().reasoning("Hm.").text("Changed it."),
    ]);
    let file = home.write("a.txt", "old\n");
    assert_eq!(run(&home, &["-p", "change it"]).ok(), "Changed it.\n");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "new\n");
    assert!(server.rejections().is_empty());
}

#[test]
fn json_has_every_event_in_order() {
    let (home, _server) = with_model([Reply::new().text_in_deltas("abcd", 2)]);
    let events = run(&home, &["-p", "--json", "go"]).events();
    assert_eq!(events[0]["type"], "session/start");
    assert!(events.is_sorted_by_key(|event| event["seq"].as_u64()));
    let deltas: Vec<_> =
        events.iter().filter_map(|event| event["data"]["delta"].as_str()).collect();
    assert_eq!(deltas.concat(), "abcd");
    assert!(events.iter().any(|event| event["type"] == "turn/end"));
}

#[test]
fn piped_text_is_appended_and_is_never_a_command() {
    let (home, server) = with_model([say("one"), say("two")]);
    run_piped(&home, &["-p", "explain"], "\u{feff}this text").ok();
    run_piped(&home, &["-p"], "!touch made").ok();
    let prompts = server.requests().into_iter().map(|request| crate::guest::last_said(&request));
    assert_eq!(prompts.collect::<Vec<_>>(), ["explain\n\nthis text", "!touch made"]);
    assert!(!home.project().join("made").exists());
}

#[test]
fn a_command_waits_for_the_work_it_started_and_its_failure_is_status_1() {
    let long = "A long answer. ".repeat(40);
    let (home, server) = with_model([
        say(&long),
        Reply::error(400, "no summaries today"),
        say("In short."),
        say("ok"),
    ]);
    run(&home, &["-p", "first"]).ok();
    let failed = run(&home, &["-c", "-p", "/compact"]);
    failed.fails(1, "Compaction failed: ");
    failed.fails(1, "no summaries today");
    run(&home, &["-c", "-p", "/compact"]).ok();
    run(&home, &["-c", "-p", "next"]).ok();
    let last = server.requests().pop().unwrap();
    assert!(last.text().contains("In short.") && !last.text().contains("A long answer"));
}

#[test]
fn without_its_plugin_there_is_no_compact() {
    let (home, server) = with_model([]);
    home.configure(&format!("{}\n[plugins.compact]\nenabled = false", server.config()));
    run(&home, &["-p", "/compact"]).fails(1, "There is no command /compact.");
    assert!(server.requests().is_empty());
}

#[test]
fn failures_and_misuse_have_their_exit_statuses() {
    let looking = Reply::new().call("find", json!({"pattern": "*"}));
    let (home, _server) = with_model([Reply::error(401, "That key is revoked"), looking]);
    run(&home, &["-p", "go"]).fails(1, "That key is revoked");
    run(&home, &["-p", "go", "--max-steps", "1"]).fails(1, "--max-steps");
    run(&home, &["-p"]).fails(2, "There is no prompt");
    run(&home, &["-p", "go", "--plugin", "gaurd.ts"]).fails(2, "gaurd.ts");
    run(&home, &["hello"]).fails(2, "tellin -p");
    run(&home, &["-p", "go", "-m", "nobody/x"]).fails(2, "There is no provider");
    run(&home, &["-p", "go", "-r", "zzz"]).fails(1, "There is no session \"zzz\"");
    home.configure("");
    run(&home, &["-p", "go"]).fails(2, "No model is set");
}

#[test]
fn an_interrupt_closes_the_turn_and_is_status_130() {
    let (home, server) = with_model([say("half").hold()]);
    let child = start(&home, &["-p", "--json", "go"], "");
    server.wait_until_held();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(130));
    assert!(
        ran.events()
            .iter()
            .any(|event| event["type"] == "turn/end" && event["data"]["outcome"] == "cancelled")
    );
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let (home, server) = with_model([Reply::new().hold().text("more").hold()]);
    let mut child = start(&home, &["-p", "--json", "go"], "");
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    server.release();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
}

#[test]
fn an_interrupt_that_also_ends_the_reader_is_status_130() {
    let (home, server) = with_model([say("half").hold()]);
    let mut child = start(&home, &["-p", "--json", "go"], "");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("half")).unwrap();
    server.wait_until_held();
    drop(lines);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn one_signal_ends_a_run_whose_reader_has_stalled() {
    let (home, server) = with_model([say(&"word ".repeat(40_000)).hold()]);
    let mut child = start(&home, &["-p", "--json", "go"], "");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("assistant/chunk")).unwrap();
    server.wait_until_held();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn help_and_status_know_what_plugins_add() {
    let (home, _server) = with_model([]);
    assert!(run(&home, &["-p", "/help"]).ok().contains("/compact"));
    assert!(run(&home, &["-p", "/status"]).ok().contains("task, todo, write"));
}

#[test]
fn the_demo_needs_nothing_and_reads_the_real_folder() {
    let home = tellin_testkit::Home::new();
    home.write("README.md", "# Periwinkle\n");
    let ran = run(&home, &["--demo", "-p", "--json", "what is here?"]);
    assert!(ran.events().iter().any(|event| event["type"] == "tool/result" && event.to_string().contains("Periwinkle")));
    ran.ok();
}
