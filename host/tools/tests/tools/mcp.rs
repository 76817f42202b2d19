//! The MCP client against a scripted server that can also misbehave.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_agent::{Owner, Session};
use tellin_base::redirect::Callback;
use tellin_events::{Answer, Body, Content, Delivery, Mode};
use tellin_mcp::{Browser, Mcp, McpServer, SignIn, SignIns};

use crate::rig::{Options, Rig};

fn shell(script: &str, argument: &str) -> Value {
    json!({ "command": "sh", "args": ["-c", script, "sh", argument], "env": { "GIVEN": "${SERVICE_TOKEN}" } })
}

fn mock() -> Value {
    shell(include_str!("mcp-server.sh"), "")
}

/// The server of `mcp-rich.sh`, with more settings.
pub(crate) fn rich(argument: &str, settings: Value) -> Value {
    let mut server = shell(include_str!("mcp-rich.sh"), argument);
    server.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    server
}

/// The pages that were opened.
#[derive(Default)]
pub(crate) struct Pages(pub Mutex<Vec<String>>);

#[async_trait]
impl Browser for Pages {
    fn open(&self, url: &url::Url) -> bool {
        self.0.lock().push(url.to_string());
        true
    }

    async fn sign_in(&self, _: &Session, _: &SignIn) -> tellin_base::Result<Option<Callback>> {
        Ok(None)
    }
}

pub(crate) fn client(rig: &Rig) -> (Mcp, Arc<Pages>) {
    let pages = Arc::new(Pages::default());
    let options = tellin_mcp::Options {
        toolbox: rig.tools.clone(),
        sign_ins: SignIns::new(&rig.home.join("tellin/sign-ins"), &rig.tools.sandbox),
        browser: pages.clone(),
        added_folders: Vec::new(),
    };
    (Mcp::new(&rig.host.registrar(Owner::Host("mcp")), options), pages)
}

pub(crate) fn start(rig: &Rig, servers: Value) -> Arc<Pages> {
    let (mcp, pages) = client(rig);
    mcp.set(described(rig, servers));
    pages
}

pub(crate) fn described(rig: &Rig, servers: Value) -> BTreeMap<String, McpServer> {
    let mut servers: BTreeMap<String, McpServer> = serde_json::from_value(servers).unwrap();
    // The script's own `${…}` is for the shell, so it goes in a file.
    for (name, server) in &mut servers {
        if let [_, script, _, argument] = server.args.as_slice() {
            server.args = vec![
                rig.put(&format!("../{name}.sh"), script).display().to_string(),
                argument.clone(),
            ];
        }
    }
    servers
}

fn unasked() -> Rig {
    let rig = Rig::with(Options { mode: Mode::Full, ..Options::default() });
    start(&rig, json!({ "m": mock() }));
    rig
}

pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), wait).await.unwrap();
}

pub(crate) fn offers(rig: &Rig, name: &str) -> bool {
    rig.session().tools().iter().any(|tool| tool.spec.name == name)
}

#[tokio::test]
async fn tools_come_from_every_page_with_their_images_and_errors() {
    let mut rig = unasked();
    assert_eq!(rig.call("m__env", json!({})).await.ok(), "made-up-token no key");
    rig.call("m__fail", json!({})).await.fails_with("it went wrong");
    rig.call("m__refuse", json!({})).await.fails_with("not today");
    let seen = rig.call("m__picture", json!({})).await;
    assert!(seen.ok().contains("An image is left out"));
    assert!(
        matches!(&seen.0.content[1..], [Content::Image { media_type, .. }] if media_type == "image/png")
    );

    rig.call("m__grow", json!({})).await.ok();
    until(|| offers(&rig, "m__new")).await;
    assert!(rig.command("/mcp").await.contains("m: ready, 9 tools, 1 prompt"));
}

#[tokio::test]
async fn a_tool_asks_until_it_is_allowed() {
    let mut rig = Rig::asking();
    let mut settled = mock();
    settled["allow"] = json!(["env"]);
    start(&rig, json!({ "m": mock(), "settled": settled }));

    rig.begin(&[("m__env", json!({ "shown": 1 }))]);
    assert!(rig.answer(Answer::YesForSession).await.contains("shown"));
    rig.result().await.ok();
    rig.call("m__env", json!({})).await.ok();
    rig.call("settled__env", json!({})).await.ok();
    rig.begin(&[("settled__fail", json!({}))]);
    rig.answer(Answer::No(None)).await;
    rig.result().await.fails_with("denied");
    rig.command("/mode read-only").await;
    rig.call("m__env", json!({})).await.fails_with("read-only");
}

#[tokio::test]
async fn a_cancel_reaches_the_server_and_frees_the_turn() {
    let mut rig = unasked();
    rig.begin(&[("m__hang", json!({}))]);
    rig.next(|body| {
        matches!(body, Body::ToolOutput(output) if output.text == "1 of 2\n").then_some(())
    })
    .await;
    rig.seat.cancel();
    rig.result().await.fails_with("cancelled");
    rig.call("m__env", json!({})).await.ok();
    until(|| rig.get("heard").unwrap().contains("notifications/cancelled")).await;
}

#[tokio::test]
async fn a_silent_call_times_out() {
    let mut rig = unasked();
    rig.begin(&[("m__hang", json!({}))]);
    rig.next(|body| matches!(body, Body::ToolOutput(_)).then_some(())).await;
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(121)).await;
    tokio::time::resume();
    rig.result().await.fails_with("did not answer within 120 s");
}

#[tokio::test]
async fn noise_is_ignored_and_a_long_result_is_cut() {
    let text = unasked().call("m__flood", json!({})).await.ok();
    assert!(text.len() < 40_000 && text.contains("bytes omitted"), "{text}");
}

#[tokio::test]
async fn a_server_that_dies_loses_its_tools_until_it_is_restarted() {
    let mut rig = unasked();
    rig.begin(&[("m__die", json!({}))]);
    rig.result().await.fails_with("See /mcp");
    until(|| !offers(&rig, "m__env")).await;
    let mut report = String::new();
    while !report.contains("failed") {
        report = rig.command("/mcp").await;
    }
    assert!(report.contains("exit 7") && report.contains("my last words"), "{report}");
    assert!(rig.command("/mcp restart m").await.contains("m__env"));
    rig.call("m__env", json!({})).await.ok();
}

#[tokio::test]
async fn each_failure_is_named_and_the_other_servers_work() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let refusing = std::thread::spawn(move || {
        let (mut stream, mut request) = (listener.accept().unwrap().0, Vec::new());
        while !request.ends_with(b"}") {
            let mut buffer = [0; 4096];
            let length = stream.read(&mut buffer).unwrap();
            request.extend(&buffer[..length]);
        }
        stream
            .write_all(b"HTTP/1.1 401 No\r\nwww-authenticate: Bearer\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        String::from_utf8(request).unwrap()
    });
    let mut rig = Rig::with(Options { mode: Mode::Full, ..Options::default() });
    start(
        &rig,
        json!({
            "good": mock(),
            "modern": shell(include_str!("mcp-server.sh"), "modern"),
            "mute": shell("exec sleep 300", ""),
            "crash": shell("echo no such module >&2; exit 3", ""),
            "missing": { "command": "no-such-program -y" },
            "unset": { "command": "${UNSET}" },
            "neither": {},
            "open": { "command": "sh", "hosts": ["example.com"] },
            "far": { "url": "http://127.0.0.1:1", "sandbox": true },
            "off": { "command": "sh", "enabled": false },
            "web": { "url": url, "headers": { "Authorization": "Bearer ${SERVICE_TOKEN}" } },
        }),
    );
    rig.call("good__env", json!({})).await.ok();
    rig.call("modern__env", json!({})).await.ok();
    let report = rig.command("/mcp").await;
    for words in [
        "mute: starting",
        "(exit 3)",
        "| no such module",
        "Put its arguments in args",
        "UNSET is not set",
        "either a command or a url",
        "off: disabled",
        "open: failed: hosts and writable hold only in the sandbox",
        "far: failed: a server at a url cannot be sandboxed",
        "web: failed: it refused its Authorization header",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    assert!(refusing.join().unwrap().contains("authorization: Bearer made-up-token"));
    rig.tools.sandbox.shutdown().await;
}

#[tokio::test]
async fn a_prompt_is_a_command_whose_text_is_only_text() {
    let mut rig = unasked();
    assert!(rig.command("/m:review").await.contains("Use /m:review <file> [focus]"));
    rig.seat.enter("/m:review 'a b.rs' speed and size", Delivery::Steer);
    let message = rig
        .next(
            |body| if let Body::UserMessage(message) = body { Some(message.clone()) } else { None },
        )
        .await;
    assert_eq!(Content::text_of(&message.content), "/review it");
    assert!(rig.get("heard").unwrap().contains(r#"{"file":"a b.rs","focus":"speed and size"}"#));
}
