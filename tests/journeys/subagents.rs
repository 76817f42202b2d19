//! `task`, `script`, `/agents` and `/review`.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use tellin_testkit::{Home, Recorded, Reply};

use crate::guest::{assert_has, data_of, last_said};
use crate::run::{TELLIN, run, say, start, with_model};

fn task(prompt: &str, agent: &str) -> Reply {
    Reply::new().call("task", json!({"prompt": prompt, "agent": agent}))
}

fn tools_of(request: &Recorded) -> Vec<String> {
    let tools = request.json()["tools"].as_array().unwrap().clone();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().to_owned()).collect()
}

fn git(home: &Home, line: &str) {
    let mut git = home.command("git");
    let who = ["-c", "user.name=a", "-c", "user.email=a@example.com"];
    assert!(git.args(who).args(line.split(' ')).output().unwrap().status.success(), "git {line}");
}

#[test]
fn the_first_request_stays_under_8_kb_with_every_bundled_tool() {
    let (home, server) = with_model([say("Hello there")]);
    home.spawn(TELLIN, &["hi"]).wait_for("Hello there");
    let request = &server.requests()[0];
    assert!(
        ["task", "script", "todo"].iter().all(|name| tools_of(request).contains(&(*name).into()))
    );
    assert!(request.body.len() < 8000, "{} bytes: {}", request.body.len(), request.text());
}

#[test]
fn a_subagent_shows_on_its_card_and_its_transcript_opens_live_and_after_a_resume() {
    let child = Reply::new().reasoning("Pondering").hold().text("It is in the cellar.");
    let (home, server) = with_model([task("Find the key", "explorer"), child, say("Found it.")]);
    let mut shell = home.spawn(TELLIN, &["Where is it?"]);
    shell.wait_for("↳ explorer  step 1 · Thinking");
    shell.wait_for("Executing tools");
    shell.enter("/agents 1");
    shell.wait_for("Esc returns");
    shell.wait_gone("Where is it?");
    server.release();
    shell.wait_for("It is in the cellar.");
    shell.send("\x1b");
    shell.wait_for("Found it.");
    shell.wait_for("↳ explorer  done · 1 step");
    assert_eq!(last_said(&server.requests()[2]), "It is in the cellar.");
    shell.enter("/exit");
    shell.wait_exit();

    assert_has(&run(&home, &["-c", "-p", "/stats"]).ok(), "Subagents: 1\nexplorer");
    let mut shell = home.spawn(TELLIN, &["-c"]);
    shell.wait_for("Found it.");
    shell.enter("/agents 1");
    shell.wait_for("Pondering");
}

#[test]
fn after_a_kill_each_call_and_each_child_has_one_ending() {
    let both = task("One", "worker").call("task", json!({"prompt": "Two"}));
    let (home, server) = with_model([both, Reply::new().hold(), Reply::new().hold()]);
    let mut killed = start(&home, &["-p", "--json", "Go"], "");
    let lines = BufReader::new(killed.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut lines = lines
        .filter(|line| line.contains(r#""type":"child/event""#) && line.contains("step/start"));
    assert!(lines.nth(1).is_some());
    server.wait_for_requests(3);
    killed.kill().unwrap();
    killed.wait().unwrap();

    server.push(say("Back."));
    let ran = run(&home, &["-c", "-p", "--json", "Again"]);
    let outcomes: Vec<Value> =
        data_of(&ran, "child/end").iter().map(|end| end["outcome"].clone()).collect();
    assert_eq!(outcomes, ["interrupted", "interrupted"]);
    assert_eq!((data_of(&ran, "tool/result").len(), server.requests().len()), (2, 4));
    assert!(server.rejections().is_empty());
}

#[test]
fn an_agent_in_markdown_has_its_prompt_and_its_tools_however_the_file_is_saved() {
    let (home, server) = with_model([
        task("Check", "Docs-Checker"),
        say("Fine."),
        task("x", "nobody"),
        say("Done."),
    ]);
    let text = "\u{feff}---\nname: docs-checker\ndescription: Checks the docs\ntools: Read, Glob\nmodel: sonnet\n---\nCompare claims.";
    home.write(".claude/agents/Checker.MD", text.replace('\n', "\r\n"));
    home.write(".claude/agents/bad.md", "No description");
    let ran = run(&home, &["-p", "Go"]);
    assert_has(&ran.stderr, "bad.md is left out");
    let requests = server.requests();
    assert!(
        requests[0].holds("- docs-checker: Checks the docs")
            && !requests[0].holds("Compare claims.")
    );
    assert!(requests[1].holds("Compare claims.") && !requests[1].holds("# Agents"));
    assert_eq!(tools_of(&requests[1]), ["find", "read"]);
    assert_has(&last_said(&requests[3]), "The agents are: explorer, worker, docs-checker.");
}

#[test]
fn a_headless_run_waits_for_a_background_task_and_max_cost_covers_a_child() {
    let (home, server) = with_model([]);
    server.respond_with(|request| match last_said(request) {
        _ if request.holds("> The slow answer") => say("All in."),
        last if last.starts_with("Slow") => say("The slow answer"),
        last if last.starts_with("Go") => {
            Reply::new().call("task", json!({"prompt": "Slow", "background": true}))
        }
        _ => say("Waiting."),
    });
    assert_has(&run(&home, &["-p", "Go"]).ok(), "All in.");

    let price = "[providers.local.models.mock]\nprice = { input = 1.0, output = 1.0 }\n";
    home.configure(&(server.config() + price));
    server.push(task("Spend", "worker").usage(1, 1, 0));
    server.push(Reply::new().call("find", json!({"pattern": "*"})).usage(100, 2_000_000, 0));
    let before = server.requests().len();
    run(&home, &["-p", "--max-cost", "1", "Go"]).fails(1, "past the limit of --max-cost");
    assert_eq!(server.requests().len(), before + 2);
}

#[test]
fn plan_mode_allows_a_subagent_and_a_script_and_holds_both_to_reading() {
    let write = json!({"path": "a", "content": ""});
    let (home, server) = with_model([
        task("Write", "worker"),
        Reply::new().call("write", write.clone()),
        say("I could not."),
        Reply::new().call("script", json!({"code": format!("await tools.write({write})")})),
        say("A plan."),
    ]);
    run(&home, &["-p", "/plan Write a file"]).ok();
    for request in [2, 4] {
        assert_has(&last_said(&server.requests()[request]), "Plan mode is on");
    }
    assert!(!home.project().join("a").exists());
}

#[test]
fn review_shows_a_read_only_child_the_right_change_and_tells_the_model_its_findings() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say("- **high** `a.txt:1` It is wrong."));
    run(&home, &["-p", "/review"]).fails(1, "needs a git repository");
    git(&home, "init -q -b main");
    home.write("a.txt", "first\n");
    git(&home, "add .");
    git(&home, "commit -qm one");
    run(&home, &["-p", "/review"]).fails(1, "There is no change");
    run(&home, &["-p", "/review no/such"]).fails(1, "is no commit or branch");
    git(&home, "checkout -qb feature");
    home.write("a.txt", "second\n");
    git(&home, "commit -qam two");
    home.write("a.txt", "third\n");
    home.write("new.txt", "");

    for (line, parts) in [
        ("/review main", ["feature against main", "-first\n+second"]),
        ("/review feature", ["feature against main", "+second"]),
        ("/review HEAD~1", ["commit HEAD~1", "+first"]),
        ("/review mind the spelling", ["The user adds: mind the spelling", "-second\n+third"]),
        ("/review", ["uncommitted work", "so read them:\nnew.txt"]),
    ] {
        assert_has(&run(&home, &["-p", line]).ok(), "a.txt:1");
        let request = server.requests().pop().unwrap();
        parts.iter().for_each(|part| assert_has(&last_said(&request), part));
        assert_eq!(tools_of(&request), ["bash", "find", "grep", "read"]);
    }
    run(&home, &["-c", "-p", "Fix it"]).ok();
    assert!(server.requests().pop().unwrap().holds("A reviewer's findings"));
}

#[test]
fn the_users_own_names_win_over_the_newer_bundled_ones_without_a_word() {
    let (home, _server) = with_model([Reply::new().call("script", json!({})), say("Done.")]);
    let plugins = home.tellin().join("plugins");
    let own = |body| tellin_testkit::script("", body);
    home.write(plugins.join("task.ts"), own("command('mine', () => 'my task')"));
    home.write(
        plugins.join("pack.ts"),
        own("t.tool('script', { description: '' }, () => 'my script')"),
    );
    let ran = run(&home, &["-p", "--json", "Go"]);
    assert_eq!(
        (&data_of(&ran, "tool/result")[0]["content"][0]["text"], &*ran.stderr),
        (&json!("my script"), "")
    );
    assert_eq!(run(&home, &["-p", "/mine"]).ok(), "my task\n");
}
