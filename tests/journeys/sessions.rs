//! Sessions outlive their process, and are named, forked, rewound and listed.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tellin_testkit::{Home, Reply};

use crate::run::*;

const DOWN: &str = "\x1b[B";

fn ids(home: &Home) -> Vec<String> {
    let listing = run(home, &["sessions", "list"]).ok();
    listing.lines().map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
}

#[test]
fn a_resume_sends_the_same_prefix_byte_for_byte() {
    let (home, server) =
        with_model([say("Looking.").call("find", json!({"pattern": "*"})), say("one"), say("two")]);
    run(&home, &["-p", "first"]).ok();
    run(&home, &["-p", "second", "-r", &ids(&home)[0][..4]]).ok();
    let requests = server.requests();
    let (before, after) = (&requests[1], &requests[2]);
    assert_eq!(before.json()["tools"].to_string(), after.json()["tools"].to_string());
    assert_eq!(
        json!(before.messages()).to_string(),
        json!(after.messages()[..before.messages().len()]).to_string()
    );
}

#[test]
fn sessions_are_listed_shown_and_deleted_only_when_asked() {
    let (home, _server) = with_model([say("The answer"), say("Another")]);
    run(&home, &["-c", "-p", "go"]).fails(1, "There is no session in");
    run(&home, &["-p", "the   question"]).ok();
    let id = ids(&home).remove(0);
    let log = fs::File::open(home.tellin().join(format!("sessions/{id}.jsonl"))).unwrap();
    log.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    run(&home, &["-p", "other"]).ok();
    run(&home, &["-c", "-p", "/name A better title"]).ok();

    let listing = run(&home, &["sessions", "list"]).ok();
    assert!(
        listing.lines().next().unwrap().ends_with("A better title")
            && listing.ends_with("the question\n"),
        "{listing}"
    );
    assert_eq!(
        run(&home, &["sessions", "show", &id]).ok(),
        "You\nthe   question\n\nAssistant\nThe answer\n\n"
    );
    run(&home, &["sessions", "delete", &id]).ok();
    assert_eq!(ids(&home).len(), 1);
}

#[test]
fn a_second_process_is_offered_a_fork_and_the_lock_dies_with_its_owner() {
    let (home, server) =
        with_model([say("From the first"), say("From the fork"), say("From the third")]);
    let mut first = home.spawn(TELLIN, &["begin"]);
    first.wait_for("Completed");
    let id = ids(&home).remove(0);
    run(&home, &["-c", "-p", "x"]).fails(1, "--fork");

    let mut second = home.spawn(TELLIN, &["-c"]);
    second.wait_for("to choose");
    second.send(format!("{DOWN}\r"));
    second.wait_for("From the first");
    second.enter("fork's own");
    second.wait_for("From the fork");

    first.signal(tellin_testkit::Signal::KILL);
    first.wait_exit();
    run(&home, &["-r", &id, "-p", "again"]).ok();
    assert!(!server.requests()[2].text().contains("fork's own"));
}

#[test]
fn new_and_resume_switch_sessions_in_one_process() {
    let (home, server) = with_model([say("About apples"), say("About pears"), say("Apples again")]);
    let mut shell = home.spawn(TELLIN, &["apples"]);
    shell.wait_for("Completed");
    shell.enter("/new");
    shell.wait_gone("About apples");
    shell.enter("pears");
    shell.wait_for("Completed");
    shell.enter("/resume");
    shell.wait_for("Resume a session of this folder");
    shell.send("appl\r");
    shell.wait_for("About apples");
    shell.enter("more");
    shell.wait_for("Apples again");
    assert!(
        !server.requests()[1].text().contains("apples")
            && !server.requests()[2].text().contains("pears")
    );
}

#[test]
fn rewind_takes_files_and_conversation_back_and_keeps_the_original() {
    let write = |content| Reply::new().call("write", json!({"path": "a.txt", "content": content}));
    let (home, server) =
        with_model([write("one"), say("Wrote one"), write("two"), say("Wrote two"), say("Anew")]);
    run(&home, &["-p", "first"]).ok();
    let mut shell = home.spawn(TELLIN, &["-c", "second"]);
    shell.wait_for("Wrote two");
    shell.wait_gone("Esc cancels");
    let original = ids(&home).remove(0);
    shell.enter("/rewind");
    shell.wait_for("before which prompt?");
    shell.send("\r");
    shell.wait_for("What goes back?");
    shell.send("\r");
    shell.wait_for("to choose");
    shell.send(format!("{DOWN}\r"));
    shell.wait_for("This is a new branch");
    shell.wait_for("> second");
    assert_eq!(fs::read_to_string(home.project().join("a.txt")).unwrap(), "one");

    shell.enter(" thoughts");
    shell.wait_for("Anew");
    let last = server.requests().pop().unwrap();
    assert!(last.text().contains("Wrote one") && !last.text().contains("Wrote two"));
    assert_eq!(
        last.text().matches("second").count(),
        server.requests()[0].text().matches("second").count() + 1
    );
    assert!(run(&home, &["sessions", "show", &original]).ok().contains("Wrote two"));
}

#[test]
fn the_frozen_log_of_format_1_opens_whole() {
    let log = include_str!("../fixtures/session-v1.jsonl");
    let (home, server) = with_model([say("Still here")]);
    fs::create_dir(home.tellin().join("sessions")).unwrap();
    fs::write(home.tellin().join("sessions/frozen.jsonl"), log).unwrap();
    let recorded: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(run(&home, &["sessions", "show", "frozen", "--json"]).events(), recorded);

    let ran = run(&home, &["-r", "frozen", "-p", "go on"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("Still here\n", ""));
    let request = server.requests().remove(0);
    assert!(
        request.text().contains("The notes were written.")
            && !request.text().contains("Once upon a time")
    );
}

/// Each round is killed after a seeded number of its events, which lands anywhere in the work that
/// follows them, and the next round resumes it.
#[test]
fn nothing_is_lost_or_run_twice_across_200_kills() {
    use std::io::{BufRead, BufReader};
    let (home, server) = with_model([]);
    let calls = AtomicUsize::new(0);
    server.respond_with(move |request| {
        let mark =
            || json!({"command": format!("echo {} >> ran", calls.fetch_add(1, Ordering::Relaxed))});
        match request.messages().pop().unwrap()["role"].as_str() {
            Some("user") => Reply::new()
                .reasoning("Hm.")
                .text("On it.")
                .call("bash", mark())
                .call("bash", mark()),
            _ => Reply::new().text_in_deltas("All done.", 3),
        }
    });
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..10 {
        run(&home, &["-p", "begin"]).ok();
        let mut seen = Vec::new();
        for round in 0..20 {
            let mut child = start(&home, &["-c", "-p", "--json", &format!("round {round}")], "");
            let mut lines =
                BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
            let mut printed: Vec<_> = lines.by_ref().take(random.usize(..50)).collect();
            child.kill().unwrap();
            printed.extend(lines);
            child.wait().unwrap();
            seen.extend(printed.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        }
        run(&home, &["-c", "-p", "last"]).ok();
        let log = run(&home, &["sessions", "show", &ids(&home)[0], "--json"]).events();
        let is_kept = |event: &&Value| {
            ["user/queued", "assistant/message", "tool/result"]
                .contains(&event["type"].as_str().unwrap())
        };
        seen.iter().filter(is_kept).for_each(|event| assert!(log.contains(event), "lost {event}"));
        let count = |kind: &str| log.iter().filter(|event| event["type"] == kind).count();
        assert_eq!(count("user/queued"), count("user/message"));
        assert_eq!(count("tool/call"), count("tool/result"));
    }
    assert_eq!(server.rejections(), Vec::<String>::new());
    let mut runs = BTreeMap::new();
    let ran = fs::read_to_string(home.project().join("ran")).unwrap();
    ran.lines().for_each(|line| *runs.entry(line).or_insert(0) += 1);
    assert!(runs.len() > 40 && runs.values().all(|count| *count == 1));
}
