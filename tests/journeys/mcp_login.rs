//! Signing in to an MCP server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;
use tellin_testkit::{GuardedMcp, Home, ModelServer, Reply};

use crate::login::add_browser_that;
use crate::run::{Ran, TELLIN, run, say};
use crate::tools::{results, scripted};

fn with_server(more: &str) -> (Home, ModelServer, GuardedMcp) {
    let server = GuardedMcp::start();
    let settings = format!("[mcp.notes]\nurl = \"{}/mcp\"\nallow = [\"*\"]\n{more}", server.origin);
    let settings = settings.replace("ORIGIN", &server.origin);
    let (mut home, model) = scripted(&settings, &[("notes__whoami", json!({}))]);
    home.set("SSH_CONNECTION", "far away");
    (home, model, server)
}

/// Pastes what `approve` makes of the page, as over SSH.
pub(crate) fn sign_in(home: &Home, name: &str, approve: impl FnOnce(&str) -> String) -> Ran {
    let mut command = home.command(TELLIN);
    command.args(["login", "mcp", name]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    if let Some(page) = lines.find(|line| line.starts_with("http")) {
        writeln!(child.stdin.take().unwrap(), "{}", approve(&page)).unwrap();
    }
    Ran { stdout: lines.collect(), ..child.wait_with_output().unwrap().into() }
}

fn report(home: &Home) -> String {
    run(home, &["-p", "/mcp"]).ok()
}

#[test]
fn a_sign_in_is_private_masked_renewed_and_for_one_address_until_logout() {
    let (home, model, server) = with_server("[mcp.other]\nurl = \"ORIGIN/other\"");
    assert!(report(&home).contains("`tellin login mcp notes`"));
    assert!(sign_in(&home, "notes", |page| server.approve(page)).ok().contains("Signed in"));
    assert_eq!(server.state().visit["scope"], "notes");
    let file = home.tellin().join("sign-ins/mcp.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    for renewals in 0..3 {
        assert!(results(&home, &[])[0].contains("[secret:MCP_TOKEN:"));
        assert_eq!(server.state().renewals, renewals);
        server.state().access_token = None;
        model.push(Reply::new().call("notes__whoami", json!({})));
        model.push(say("Again"));
    }
    assert!(model.requests().iter().all(|request| !request.holds("9c1e77b0")));
    assert!(server.state().bearers.iter().all(|(path, _)| path == "/mcp"));

    server.state().refresh_token = None;
    assert!(report(&home).contains("notes: failed: it needs a sign-in"));
    assert!(run(&home, &["logout", "mcp", "notes"]).ok().contains("Signed out"));
    assert!(!fs::read_to_string(file).unwrap().contains("token"));
    assert!(run(&home, &["logout", "mcp", "notes"]).ok().contains("not signed in"));
}

#[test]
fn a_configured_client_signs_in_at_its_port_without_registering() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let client = format!(
        "oauth = {{ client_id = \"mine\", client_secret = \"${{SECRET}}\", callback_port = {port}, scopes = [\"a\", \"b\"] }}"
    );
    let (mut home, _model, server) = with_server(&client);
    home.set("SECRET", GuardedMcp::CLIENT_SECRET);
    let refuse = |page: &str| server.approve(page).replace("code=granted", "error=access_denied");
    sign_in(&home, "notes", refuse).fails(1, "access_denied");
    sign_in(&home, "notes", |page| server.approve(page)).ok();
    let visit = server.state().visit.clone();
    assert_eq!([&visit["client_id"], &visit["scope"]], ["mine", "a b"]);
    assert_eq!(visit["redirect_uri"], format!("http://localhost:{port}/callback"));
    assert_eq!(server.state().registrations, 0);
    assert!(report(&home).contains("notes: ready"));
}

#[test]
fn a_sign_in_within_a_session_brings_the_tools_at_once() {
    let (mut home, _model, server) = with_server("");
    let user_signs_in = add_browser_that(&mut home, move |page| server.approve(page));
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("needs a sign-in");
    pty.enter("/mcp login notes");
    user_signs_in();
    pty.wait_for("notes: ready, 1 tool");
    pty.enter("/mcp logout notes");
    pty.wait_for("Signed out");
}

#[test]
fn the_first_stored_form_still_opens_and_its_expired_token_is_renewed() {
    let (home, _model, server) = with_server("");
    let saved = include_str!("../fixtures/mcp-sign-ins-v1.json").replace("ORIGIN", &server.origin);
    home.write(home.tellin().join("sign-ins/mcp.json"), saved);
    server.state().refresh_token = Some("refresh-4d2a81f6-0".into());
    assert!(report(&home).contains("notes: ready"));
    assert_eq!(server.state().renewals, 1);
    home.configure("");
    assert!(run(&home, &["logout", "mcp", "notes"]).ok().contains("Signed out"));
}

#[test]
fn what_cannot_be_signed_in_to_is_refused_with_its_cause() {
    let more = "headers = { Authorization = \"x\" }\n[mcp.local]\ncommand = \"true\"";
    let (home, _model, _server) = with_server(more);
    run(&home, &["login", "mcp"]).fails(2, "Add the server's name");
    run(&home, &["login", "mcp", "nobody"]).fails(2, "There is no MCP server");
    run(&home, &["login", "mcp", "local"]).fails(1, "only a server at a url");
    run(&home, &["login", "mcp", "notes"]).fails(1, "Authorization header");
}
