//! `tellin login` and `logout`, and the same sign-in on the first run.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;
use tellin_testkit::{Habit, Home, Issuer, ModelServer, Reply, ServerOptions};

use crate::run::{Ran, TELLIN, run, run_piped, say, start};

/// A home that knows no model, and OpenAI's two servers.
pub(crate) fn with_plan() -> (Home, Issuer, ModelServer) {
    let issuer = Issuer::start();
    let api = ModelServer::with(ServerOptions { habits: vec![Habit::Plan], ..Default::default() });
    api.route("/v1/models", json!({ "models": [{ "slug": "gpt-6.2-sol", "visibility": "list" }] }));
    let gate = issuer.clone();
    api.respond_with(move |request| match gate.admits(request) {
        true => say("On the plan"),
        false => Reply::error(401, "Unauthorized"),
    });
    let mut home = Home::new();
    home.set("TELLIN_CHATGPT_ISSUER", issuer.url()).set("TELLIN_CHATGPT_API", api.url());
    // Keeps a Mac's own browser shut.
    home.set("SSH_CONNECTION", "far away").configure("local_servers = []");
    (home, issuer, api)
}

/// Gives the home a browser. The function that is returned waits for it to open, and signs in.
pub(crate) fn add_browser(home: &mut Home, issuer: &Issuer) -> impl FnOnce() + use<> {
    let issuer = issuer.clone();
    add_browser_that(home, move |page| issuer.approve(page))
}

/// `approve` gives the address to which a page sends the browser.
pub(crate) fn add_browser_that<F: Fn(&str) -> String>(
    home: &mut Home,
    approve: F,
) -> impl FnOnce() + use<F> {
    let (program, pipe) = (home.user().join("browser"), home.user().join("page"));
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fs::write(&program, "#!/bin/sh\necho \"$1\" > page\n").unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    home.set("BROWSER", program);
    let (opened, page) = mpsc::channel();
    std::thread::spawn(move || opened.send(fs::read_to_string(pipe).unwrap()));
    move || {
        let page = page.recv_timeout(Duration::from_secs(60)).expect("the browser opens");
        assert!(Issuer::visit(&approve(&page)).contains("go back to tellin"));
    }
}

fn sign_in_over_ssh(home: &Home, issuer: &Issuer) -> Ran {
    let mut command = home.command(TELLIN);
    command
        .args(["login", "chatgpt"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let page = lines.find(|line| line.starts_with("http")).unwrap();
    writeln!(child.stdin.take().unwrap(), "a slip\n{}\r", issuer.approve(&page)).unwrap();
    Ran { stdout: lines.collect(), ..child.wait_with_output().unwrap().into() }
}

#[test]
fn a_pasted_address_signs_in_until_logout() {
    let (home, issuer, _api) = with_plan();
    run(&home, &["-m", "chatgpt", "-p", "Go"]).fails(2, "Run `tellin login chatgpt`");
    let login = sign_in_over_ssh(&home, &issuer);
    assert!(login.stderr.contains("That is not the address"), "{login:?}");
    let told = login.ok();
    assert!(
        told.contains("Signed in as ada@example.com") && told.contains("now starts with chatgpt"),
        "{told}"
    );
    let file = fs::metadata(home.tellin().join("sign-ins/chatgpt.json")).unwrap();
    assert_eq!(file.permissions().mode() & 0o077, 0);
    assert_eq!(run(&home, &["-p", "Go"]).ok(), "On the plan\n");

    assert_eq!(run(&home, &["logout"]).ok(), "Signed out of ChatGPT.\n");
    assert!(issuer.state().refresh_tokens.is_empty());
    run(&home, &["-m", "chatgpt", "-p", "Go"]).fails(2, "not signed in");
}

#[test]
fn processes_that_start_together_renew_the_token_once() {
    let (home, issuer, _api) = with_plan();
    sign_in_over_ssh(&home, &issuer).ok();
    issuer.state().access_tokens.clear();
    for child in [(); 4].map(|()| start(&home, &["-p", "Go"], "")) {
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).ok(), "On the plan\n");
    }
    assert_eq!(issuer.state().renewals, 1);
}

#[test]
fn the_first_run_offers_chatgpt_and_no_tool_reads_its_tokens() {
    let (mut home, issuer, api) = with_plan();
    let sign_in = add_browser(&mut home, &issuer);
    let file = home.tellin().join("sign-ins/chatgpt.json");
    api.push(Reply::new().call("bash", json!({ "command": format!("cat {}", file.display()) })));
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("Continue with ChatGPT");
    pty.send("chatgpt\r");
    pty.wait_for("Waiting for the browser");
    sign_in();
    pty.wait_for("Using chatgpt/gpt-6.2-sol");
    pty.wait_gone("Waiting for the browser");
    if !crate::permissions::has_sandbox(&home) {
        return;
    }
    pty.enter("Go");
    pty.wait_for("On the plan");
    let last = api.requests().pop().unwrap();
    assert!(last.holds("Permission denied") && !last.holds("refresh-token"), "{}", last.text());
    api.push(Reply::new().call("read", json!({ "path": file })));
    pty.enter("Again");
    pty.wait_for("Let the model read this?");
    assert!(run(&home, &["logout", "ChatGPT"]).ok().contains("Choose another with `tellin login`"));
}

#[test]
fn a_key_is_entered_unseen_and_can_be_deleted() {
    let server =
        ModelServer::with(ServerOptions { key: Some("sk-typed-in".into()), ..Default::default() });
    server.push(say("Let in"));
    let home = Home::new();
    home.configure(&server.config());
    let mut pty = home.spawn(TELLIN, &["login", "local"]);
    pty.wait_for("The key for local");
    pty.send("sk-typed-in\r");
    pty.wait_for("now starts with local");
    assert!(pty.wait_exit().success() && !pty.screen().contains("sk-typed-in"));
    assert_eq!(run(&home, &["-p", "Go"]).ok(), "Let in\n");

    assert!(run(&home, &["logout", "local"]).ok().contains("is deleted"));
    assert!(run(&home, &["logout", "local"]).ok().contains("No key for local"));
    run(&home, &["-p", "Go"]).fails(1, "refused access");
    run(&home, &["login", "nobody"]).fails(2, "Use one of chatgpt, anthropic");
}

#[test]
fn the_editors_login_succeeds_only_with_a_model() {
    let (home, server) = (Home::new(), ModelServer::start([say("Found")]));
    home.configure("local_servers = []");
    run_piped(&home, &["acp", "--login"], "99\n").fails(1, "Nothing was set up");
    let login = run_piped(
        &home,
        &["acp", "--mode", "read-only", "--login"],
        &format!("2\n{}\n", server.url()),
    );
    assert!(login.stderr.contains("1  Continue with ChatGPT"), "{login:?}");
    login.ok();
    assert_eq!(run(&home, &["-p", "Go"]).ok(), "Found\n");
}
