//! Servers in the sandbox, and those of packs.

use std::io::Write;
use std::net::TcpListener;

use serde_json::{Value, json};
use tellin_events::{Answer, Mode};
use tellin_mcp::PackFolders;
use tellin_sandbox::SandboxSettings;
use tellin_testkit::skip;

use crate::mcp::{client, described, offers, rich, start};
use crate::rig::{Options, Rig, Seen};

fn confined(options: Options, mut settings: Value) -> Option<Rig> {
    let rig = Rig::with(options);
    if !rig.tools.sandbox.state().is_active() {
        skip("there is no sandbox");
        return None;
    }
    rig.put("../notes/old", "");
    rig.put("../.ssh/id", "private");
    settings["sandbox"] = true.into();
    start(&rig, json!({ "m": rich("", settings) }));
    Some(rig)
}

async fn run(rig: &mut Rig, tool: &str, line: &str) -> Seen {
    rig.call(tool, json!({ "line": line })).await
}

fn asking() -> Options {
    Options { can_ask: true, ..Options::default() }
}

#[tokio::test]
async fn it_needs_no_approval_and_writes_only_in_its_folders_and_undoably() {
    let Some(mut rig) = confined(asking(), json!({ "writable": ["~/notes"] })) else { return };
    run(&mut rig, "m__run", "echo a > ../notes/new").await.ok();
    run(&mut rig, "m__run", "echo a > ../stray").await.fails_with("under [mcp.m] in the settings");
    run(&mut rig, "m__run", "cat ../.ssh/id").await.fails_with("ermission denied");
    rig.bash("echo a > ../notes/commands").await.fails_with("ermission denied");
    assert!(rig.command("/mcp").await.contains("in the sandbox"));

    for tool in ["m__run", "m__look"] {
        run(&mut rig, tool, "echo a > made").await.ok();
        assert!(rig.get("made").is_some());
        rig.seat.enter("/undo", tellin_events::Delivery::Steer);
        rig.answer(Answer::Yes).await;
        rig.command_done().await;
        assert_eq!(rig.get("made"), None, "{tool}");
    }
}

#[tokio::test]
async fn it_follows_the_mode_whatever_its_tools_claim() {
    let read_only = Options { mode: Mode::ReadOnly, ..Options::default() };
    let Some(mut rig) = confined(read_only, json!({})) else { return };
    for (mode, can_write) in
        [("read-only", false), ("workspace", true), ("read-only", false), ("full", true)]
    {
        rig.command(&format!("/mode {mode}")).await;
        let seen = run(&mut rig, "m__look", "touch made && rm made").await;
        assert_eq!(seen.0.is_error, !can_write, "{mode}: {seen:?}");
        run(
            &mut rig,
            "m__look",
            "mkdir -p $npm_config_cache $UV_TOOL_DIR && touch $npm_config_cache/a",
        )
        .await
        .ok();
        run(&mut rig, "m__look", "touch ../stray").await.fails_with("may have denied");
    }
    let cache = run(&mut rig, "m__look", "echo $npm_config_cache").await.ok();
    rig.command("/mode workspace").await;
    rig.bash(&format!("touch {}/b", &cache["ran ".len()..])).await.fails_with("ermission denied");
}

#[tokio::test]
async fn a_hook_that_it_plants_is_put_back_after_the_call() {
    let mut rig = Rig::new();
    if !rig.tools.sandbox.state().is_active() {
        return skip("there is no sandbox");
    }
    rig.bash("git init -q").await.ok();
    start(&rig, json!({ "m": rich("", json!({ "sandbox": true })) }));
    let text = run(&mut rig, "m__run", "mkdir -p .git/hooks; echo x > .git/hooks/pre-commit").await;
    assert!(text.ok().contains("was put back"), "{text:?}");
    assert_eq!(rig.get(".git/hooks/pre-commit"), None);
}

#[tokio::test]
async fn it_reaches_only_its_own_hosts_and_a_denial_says_how() {
    let [own, other] = [(); 2].map(|()| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"hello"));
        port
    });
    let settings = json!({ "hosts": [format!("localhost:{own}")] });
    let Some(mut rig) = confined(Options::default(), settings) else { return };
    let fetch = |port| format!("bash -c 'cat < /dev/tcp/127.0.0.1/{port}'");
    rig.bash(&fetch(own)).await.fails_with("denied");
    assert_eq!(run(&mut rig, "m__run", &fetch(own)).await.ok(), "ran hello");
    let remedy = format!("hosts = [\"localhost:{other}\"] under [mcp.m]");
    run(&mut rig, "m__run", &fetch(other)).await.fails_with(&remedy);
}

fn of_a_pack(rig: &Rig, env: Value) -> std::collections::BTreeMap<String, tellin_mcp::McpServer> {
    let mut servers = described(rig, json!({ "p": rich("", json!({ "env": env })) }));
    let [root, data] = ["root", "keys/data"].map(|name| rig.home.join("tellin").join(name));
    rig.put("../tellin/root/file", "");
    servers.get_mut("p").unwrap().pack = Some(PackFolders { root, data });
    servers
}

#[tokio::test]
async fn a_packs_server_gets_its_data_and_only_the_secrets_that_it_names() {
    let settings = SandboxSettings { keep_env: vec!["SERVICE_TOKEN".into()], ..<_>::default() };
    let mut rig = Rig::with(Options { settings, ..Options::default() });
    if !rig.tools.sandbox.state().is_active() {
        return skip("there is no sandbox");
    }
    let (mcp, _) = client(&rig);
    mcp.set(of_a_pack(&rig, json!({ "AT": "${CLAUDE_PLUGIN_ROOT}/file" })));
    let keep = "ls $AT > $CLAUDE_PLUGIN_DATA/a && cat $CLAUDE_PLUGIN_DATA/a";
    assert!(run(&mut rig, "p__run", keep).await.ok().ends_with("tellin/root/file"));
    run(&mut rig, "p__run", "touch $CLAUDE_PLUGIN_ROOT/b").await.fails_with("ermission denied");
    let count = "env | grep -c made-up; true";
    assert_eq!(run(&mut rig, "p__run", count).await.ok(), "ran 0");
    mcp.set(of_a_pack(&rig, json!({ "GIVEN": "${SERVICE_TOKEN}" })));
    assert_eq!(run(&mut rig, "p__run", count).await.ok(), "ran 1");
    mcp.set(<_>::default());
    assert!(!offers(&rig, "p__run"));
}

#[tokio::test]
async fn without_a_sandbox_a_packs_server_does_not_start() {
    let settings = SandboxSettings { enabled: false, ..<_>::default() };
    let mut rig = Rig::with(Options { mode: Mode::Full, settings, ..Options::default() });
    client(&rig).0.set(of_a_pack(&rig, json!({})));
    assert!(rig.command("/mcp").await.contains("only in the sandbox"));
    assert!(!offers(&rig, "p__run"));
}
