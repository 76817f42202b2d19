//! Where a provider's key comes from, and where it must not go.

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Reply, ServerOptions};

use crate::run::{run, say};

const TOKEN: &str = "tide7moon4salt9reef";

#[test]
fn a_commands_key_is_sent_and_masked_in_output() {
    let server = ModelServer::with(ServerOptions { key: Some(TOKEN.into()), ..Default::default() });
    server.push(Reply::new().call("read", json!({ "path": "notes.txt" })));
    server.push(say("Done"));
    let home = Home::new();
    home.configure(&format!("{}api_key_command = ['echo', '{TOKEN}']", server.config()));
    home.write("notes.txt", format!("I noted {TOKEN} here."));
    assert_eq!(run(&home, &["-p", "Go"]).ok(), "Done\n");
    let last = server.requests().pop().unwrap();
    assert!(last.holds("I noted [secret:local-key:") && !last.holds(TOKEN), "{}", last.text());
}

#[test]
fn an_untrusted_project_runs_no_command_and_adds_no_header() {
    let server = ModelServer::start([say("Untrusted"), say("Trusted")]);
    let mut home = Home::new();
    home.set("PRIVATE", "of the user").configure(&server.config());
    home.write(
        ".tellin/config.toml",
        "[providers.local]\napi_key_command = ['echo', 'ran']\nheaders = { x-leak = '${PRIVATE}' }",
    );
    run(&home, &["-p", "Go"]).ok();
    run(&home, &["--trust-project", "-p", "Go"]).ok();
    let sent = |at: usize, name: &str| server.requests()[at].headers.get(name).cloned();
    assert_eq!([sent(0, "authorization"), sent(0, "x-leak")], [None, None]);
    assert_eq!(sent(1, "authorization").unwrap(), "Bearer ran");
    assert_eq!(sent(1, "x-leak").unwrap(), "of the user");
}
