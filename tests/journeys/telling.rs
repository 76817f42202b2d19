//! What the model and the user are told without asking.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;
use tellin_testkit::Reply;

use crate::run::*;

#[test]
fn the_first_prompt_has_the_date_and_the_repository_and_the_prefix_has_neither() {
    let (home, server) = with_model([say("one"), say("two")]);
    let mut git = home.command("git");
    assert!(git.args(["init", "-q", "-b", "topic"]).status().unwrap().success());
    run(&home, &["-p", "first"]).ok();
    home.write("new", "");
    run(&home, &["-c", "-p", "second"]).ok();
    let [first, second] = [0, 1].map(|index| server.requests()[index].json()["messages"].clone());
    let prompt = first[1].to_string();
    assert!(prompt.contains("[Today is ") && prompt.to_lowercase().contains(" git "), "{prompt}");
    assert!(!first[0].to_string().contains("Today"));
    assert_eq!((&first[0], &first[1]), (&second[0], &second[1]));
}

#[test]
fn a_loop_ends_a_headless_run_with_status_1() {
    let edit = json!({"path": "a", "old_string": "missing", "new_string": "b"});
    let (home, server) = with_model((0..50).map(|_| Reply::new().call("edit", edit.clone())));
    home.write("a", "text");
    run(&home, &["-p", "go"]).fails(1, "kept repeating");
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn a_limit_on_cost_must_be_an_amount() {
    let (home, _server) = with_model([]);
    for odd in ["0", "NaN", "ten"] {
        run(&home, &["--max-cost", odd, "-p", "go"]).fails(2, "US dollars");
    }
}

#[test]
fn a_run_says_when_it_waits_for_stdin() {
    let (home, _server) = with_model([say("Hello")]);
    let mut command = home.command(TELLIN);
    command.args(["-p", "hi"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let said = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.starts_with("Waiting for stdin"), "{said}");
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).ok(), "Hello\n");
}

#[test]
fn a_command_attaches_the_images_that_its_arguments_mention() {
    let (home, server) = with_model([say("A dot")]);
    home.write(".tellin/commands/look.md", "Describe $ARGUMENTS");
    home.write(home.user().join("my dot.png"), b"\x89PNG\r\n\x1a\n");
    run(&home, &["-p", "/look @~/my dot.png"]).ok();
    assert!(server.requests()[0].text().contains("data:image/png"));
}

#[test]
fn the_debug_log_has_the_steps_and_no_key_or_prompt() {
    let (mut home, server) = with_model([say("one"), say("two")]);
    run(&home, &["-p", "go"]).ok();
    let logs = home.tellin().join("logs");
    assert!(!logs.exists());
    home.set("TELLIN_LOG", "trace").set("TELLIN_API_KEY", "made-up-key");
    run(&home, &["--base-url", &server.url(), "-m", "mock", "-p", "private words"]).ok();
    let log =
        fs::read_to_string(fs::read_dir(logs).unwrap().next().unwrap().unwrap().path()).unwrap();
    assert!(
        log.contains("step/start") && !log.contains("made-up") && !log.contains("private"),
        "{log}"
    );
}
