//! Each script in examples/, through the real binary.

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Pty, Reply};

use crate::guest::{assert_has, data_of, last_said, name_of, serve, source, try_out};
use crate::run::{Ran, TELLIN, run, say, with_model};

fn example(file: &str) -> String {
    source(&format!("examples/{file}"))
}

pub(crate) fn headless(home: &Home, file: &str, args: &[&str]) -> Ran {
    run(home, &[&["--plugin", &example(file), "--grant", name_of(file), "-p"], args].concat())
}

pub(crate) fn shell(home: &Home, file: &str, args: &[&str]) -> Pty {
    home.spawn(TELLIN, &[&["--plugin", &example(file), "--grant", name_of(file)], args].concat())
}

pub(crate) fn set(home: &Home, server: &ModelServer, plugin: &str, settings: &str) {
    home.configure(&format!("{}\n[plugins.{plugin}.settings]\n{settings}", server.config()));
}

/// Commits `a.txt` on the branch `trunk`.
pub(crate) fn commit_a_file(home: &Home) {
    home.write("a.txt", "one\n");
    let script = "git init -qb trunk && git add . && git -c user.name=Ada -c user.email=a@b commit -qm First";
    assert!(home.command("sh").args(["-c", script]).status().unwrap().success());
}

#[test]
fn hello_has_a_command_a_tool_a_subscription_and_a_guard() {
    let (branch, secrets) = (json!({}), json!({"path": ".env"}));
    let calls = [Reply::new().call("branch", branch), Reply::new().call("read", secrets)];
    let (home, server) = with_model(calls.into_iter().chain([say("ok")]));
    commit_a_file(&home);
    assert_eq!(headless(&home, "hello.ts", &["/hello you"]).ok(), "Hello, you\n");
    assert_has(&headless(&home, "hello.ts", &["go"]).stderr, "[hello] Turn 1 is done");
    assert_eq!(last_said(&server.requests()[1]), "trunk\n");
    assert_has(&last_said(&server.requests()[2]), "It holds secrets");
}

#[test]
fn the_permission_gate_asks_before_a_risky_command() {
    let (home, _server) = with_model([Reply::new().call("bash", json!({"command": "rm -rf old"}))]);
    let kept = home.write("old/file", "");
    let harmless = r#"bash {"command":"rm -f one-file"}"#;
    assert_has(&try_out(&home, &example("permission-gate.ts"), &[harmless]).ok(), "passed");
    shell(&home, "permission-gate.ts", &["tidy up"]).wait_for("It deletes a folder");
    assert!(kept.exists());
}

#[test]
fn protected_paths_denies_by_its_settings() {
    let (home, server) = with_model([]);
    set(&home, &server, "protected-paths", "names = ['vendor']");
    let check = |step| try_out(&home, &example("protected-paths.ts"), &[step]);
    check(r#"edit {"path":"src/../Vendor/a.rs"}"#).fails(1, "vendor is protected");
    assert_has(&check(r#"write {"path":"vendors.txt"}"#).ok(), "passed");
    assert_has(&check(r#"read {"path":"vendor/a.rs"}"#).ok(), "passed");
}

#[test]
fn the_git_tools_give_text_and_cards() {
    let calls = Reply::new().call("git_log", json!({})).call("git_diff", json!({"path": "a.txt"}));
    let (home, _server) = with_model([calls, say("ok")]);
    commit_a_file(&home);
    home.write("a.txt", "two\n");
    assert_eq!(try_out(&home, &example("git-tools"), &["git_status"]).ok(), " M a.txt\n");
    let results = data_of(&headless(&home, "git-tools", &["--json", "go"]), "tool/result");
    // The calls overlap, so either may end first.
    let card = |kind| results.iter().find_map(|result| result["card"].get(kind)).unwrap();
    assert_eq!(card("table")["rows"][0][2], "First");
    assert_eq!(card("diff")["unified"], "@@ -1 +1 @@\n-one\n+two");
}

#[test]
fn the_api_tool_retries_and_never_sees_its_secret() {
    let (mut home, server) = with_model([]);
    let (address, api) =
        serve(&[(503, ""), (200, r#"{"title":"Crash","body":"By s3cret-token"}"#)]);
    set(&home, &server, "github-issue", &format!("api = 'http://{address}'"));
    home.set("GITHUB_TOKEN", "s3cret-token");
    let ran =
        try_out(&home, &example("github-issue.ts"), &[r#"github_issue {"repo":"a/b","number":7}"#]);
    assert_has(&ran.stderr, "GitHub answered 503; trying once more");
    assert_eq!(ran.ok(), "Crash\n\nBy ************\n");
    let request = &api.join().unwrap()[1];
    assert_has(request, "GET /repos/a/b/issues/7 ");
    assert_has(request, "authorization: Bearer s3cret-token");
}

#[test]
fn the_summarizer_writes_the_summary() {
    let long = "word ".repeat(400);
    let (home, server) = with_model([say(&long), say(&long), say("Goal: tests")]);
    run(&home, &["-p", "the first prompt"]).ok();
    run(&home, &["-c", "-p", "two"]).ok();
    let ran = headless(&home, "summarizer.ts", &["-c", "--json", "/compact the names"]);
    assert_has(data_of(&ran, "compact/summary")[0]["summary"].as_str().unwrap(), "Goal: tests");
    for part in ["terse notes", "the first prompt", "Keep: the names"] {
        assert_has(server.requests()[2].text(), part);
    }
}

#[test]
fn the_cost_footer_shows_the_latest_turn() {
    let (home, server) = with_model([say("a").usage(1000, 100, 0), say("b").usage(2000, 100, 0)]);
    home.configure(&format!("{}{PRICES}", server.config()));
    let mut shell = shell(&home, "cost-footer.ts", &["one"]);
    shell.wait_for("last turn $0.0120");
    shell.enter("two");
    shell.wait_for("last turn $0.0220");
    shell.enter("/costs");
    shell.wait_until("both turns", |screen| screen.contains("Cost") && screen.contains("$0.0120"));
}

const PRICES: &str = "[providers.local.models.mock]\nprice = { input = 10, output = 20 }\n";

#[test]
fn shorthand_rewrites_only_questions() {
    let (home, server) = with_model([say("a"), say("b")]);
    headless(&home, "shorthand.ts", &["? why"]).ok();
    headless(&home, "shorthand.ts", &["why?"]).ok();
    let said: Vec<_> = server.requests().iter().map(last_said).collect();
    assert_eq!(said, ["Answer briefly, and change nothing: why", "why?"]);
}

#[test]
fn redact_keeps_a_token_from_the_model_and_the_log() {
    let (home, server) = with_model([Reply::new().call("read", json!({"path": "a"})), say("ok")]);
    home.write("a", "key = sk-0123456789abcdefgh");
    assert!(!headless(&home, "redact.ts", &["--json", "go"]).ok().contains("0123456789abcdefgh"));
    assert_has(&last_said(&server.requests()[1]), "key = [redacted]");
}

#[test]
fn a_second_compaction_trigger_lights_the_same_indicator() {
    let long = "word ".repeat(400);
    let (home, server) = with_model([say(&long), say(&long), Reply::new().hold().text("Summary")]);
    set(&home, &server, "auto-compact", "tokens = 10");
    run(&home, &["-p", "one"]).ok();
    let mut shell = shell(&home, "auto-compact.ts", &["-c", "two"]);
    shell.wait_for("Context being compacted");
    shell.wait_for("tellin ⊙");
    server.release();
    shell.wait_for("… earlier context was compacted …");
}

#[test]
fn a_preset_sets_the_model_the_tools_and_the_instructions() {
    let (home, server) = with_model([say("Reviewed"), say("ok")]);
    set(&home, &server, "preset", "other = { model = 'local/other' }");
    let mut shell = shell(&home, "preset.ts", &["/preset normal"]);
    shell.wait_for("The preset is normal.");
    shell.send("\x1b\x10");
    shell.wait_for("review");
    shell.enter("review");
    shell.wait_for("The preset is review.");
    shell.enter("look");
    shell.wait_for("Completed");
    let request = server.requests()[0].json();
    let tools = request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]);
    let tools: Vec<_> = tools.filter_map(|name| name.as_str()).collect();
    assert!(
        tools.contains(&"read") && !tools.contains(&"write") && !tools.contains(&"bash"),
        "{tools:?}"
    );
    assert_has(&request["messages"][0].to_string(), "Report faults; fix nothing.");

    shell.enter("/preset other");
    shell.wait_for("The preset is other.");
    shell.enter("again");
    assert_eq!(server.wait_for_requests(2)[1].json()["model"], "other");
}

#[test]
fn the_time_limit_cancels_a_turn() {
    let (home, server) = with_model([Reply::new().hold().text("late")]);
    set(&home, &server, "time-limit", "seconds = 0.05");
    let ran = headless(&home, "time-limit.ts", &["go"]);
    ran.fails(1, "cancelled");
    assert_has(&ran.stdout, "cancelled after **0.05 s**");
}

#[test]
fn every_example_is_tested_and_listed() {
    let tests = [
        include_str!("examples.rs"),
        include_str!("compiled.rs"),
        include_str!("example_tools.rs"),
        include_str!("hooked.rs"),
        include_str!("plugin_providers.rs"),
        include_str!("plugin_sessions.rs"),
    ]
    .concat();
    for entry in std::fs::read_dir(source("examples")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".ts") {
            assert_has(&tests, &name);
            assert_has(include_str!("../../docs/writing-plugins.md"), &name);
        }
    }
}
