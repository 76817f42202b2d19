//! The examples of awaited hooks, rewrites and completions, through the real binary.

use serde_json::json;
use tellin_testkit::Reply;

use crate::examples::{commit_a_file, headless, set, shell};
use crate::guest::{assert_has, data_of, last_said};
use crate::run::{say, with_model};

#[test]
fn memory_carries_notes_and_lessons_to_the_next_session() {
    let replies = ["It uses tabs.", "- The code uses tabs", "Sure.", "Nothing new."];
    let (home, server) = with_model(replies.map(say));
    let kept = headless(&home, "memory.ts", &["Remember: deploy on Fridays"]);
    assert_has(&kept.stderr, "Handled by the plugin memory");
    kept.ok();
    assert!(server.requests().is_empty());

    headless(&home, "memory.ts", &["look around"]).ok();
    headless(&home, "memory.ts", &["write some code"]).ok();
    let requests = server.requests();
    assert_has(requests[1].text(), "It uses tabs.");
    assert_has(requests[2].text(), r"- deploy on Fridays\n- The code uses tabs");
    let notes = headless(&home, "memory.ts", &["/memory"]).ok();
    assert_eq!(notes, "deploy on Fridays\nThe code uses tabs\n");
}

#[test]
fn memory_at_work_on_a_closed_session_does_not_hold_the_next_prompt() {
    let (home, server) = with_model([say("First."), Reply::new().hold().text("- A fact")]);
    let mut shell = shell(&home, "memory.ts", &["one"]);
    shell.wait_for("Completed");
    shell.enter("/new");
    server.wait_until_held();
    server.push(say("Second."));
    shell.enter("two");
    shell.wait_for("Second.");
}

#[test]
fn drop_repeats_keeps_only_the_latest_result_of_a_call() {
    let read = |path| Reply::new().call("read", json!({ "path": path }));
    let (home, server) = with_model([read("a"), read("b"), read("a"), read("b"), say("ok")]);
    set(&home, &server, "drop-repeats", "batch_tokens = 200");
    home.write("a", "apple ".repeat(200));
    home.write("b", "berry ".repeat(200));
    let ran = headless(&home, "drop-repeats.ts", &["--json", "go"]);
    assert_eq!(data_of(&ran, "context/rewrite").len(), 1);
    let last = server.requests().pop().unwrap();
    assert_eq!(["apple", "berry"].map(|word| last.text().matches(word).count()), [200, 400]);
    assert_has(last.text(), "This result is at tellin://result/");
}

#[test]
fn keep_green_sends_the_model_back_and_asks_before_a_new_session() {
    let fix = Reply::new().call("write", json!({"path": "fixed", "content": ""}));
    let (home, server) = with_model([say("Done."), fix, say("Now it passes.")]);
    set(&home, &server, "keep-green", "check = ['ls', 'fixed']");
    assert_has(&headless(&home, "keep-green.ts", &["fix it"]).ok(), "Now it passes.");
    let told = last_said(&server.requests()[1]);
    assert!(told.starts_with("The check fails:") && told.contains("fixed"), "{told}");

    std::fs::remove_file(home.project().join("fixed")).unwrap();
    let mut shell = shell(&home, "keep-green.ts", &["/todo"]);
    shell.wait_for("The task list is empty");
    shell.enter("/new");
    shell.wait_for("Leave this session anyway?");
    shell.send("\x1b");
    shell.wait_for("keeps you in this session: The check fails.");
}

#[test]
fn prefer_pnpm_changes_the_command_that_runs() {
    let command = json!({"command": "pnpm() { echo pnpm got $1; }; npm test"});
    let (home, server) = with_model([Reply::new().call("bash", command), say("ok")]);
    let ran = headless(&home, "prefer-pnpm.ts", &["--json", "go"]);
    assert_eq!(data_of(&ran, "tool/call")[0]["changed_by"], json!(["prefer-pnpm"]));
    assert_has(&last_said(&server.requests()[1]), "pnpm got test");
}

#[test]
fn a_verdict_ends_the_turn() {
    let verdict = json!({"approve": false, "reason": "no tests"});
    let (home, server) = with_model([Reply::new().call("verdict", verdict)]);
    let ran = headless(&home, "verdict.ts", &["--json", "review it"]);
    assert_eq!(data_of(&ran, "tool/result")[0]["card"]["markdown"], "**Rejected:** no tests");
    ran.ok();
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn todo_marks_completes_a_word_of_a_prompt_and_leaves_enter_alone() {
    let (home, server) = with_model([say("ok")]);
    home.write("lib.rs", "\n// TODO: handle tabs\n");
    commit_a_file(&home);
    let mut shell = shell(&home, "todo-marks.ts", &["/todos nothing"]);
    shell.wait_for("There are none.");
    shell.send("do #tab");
    shell.wait_for("#lib.rs:2 handle tabs");
    shell.send("\t");
    shell.wait_for("do #lib.rs:2");
    shell.wait_gone("handle tabs");
    shell.send("not #");
    shell.wait_for("handle tabs");
    shell.send("\r");
    assert_eq!(last_said(&server.wait_for_requests(1)[0]), "do #lib.rs:2 not #");
}
