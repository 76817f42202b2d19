//! MCP servers through the real binary. The `interop` tests run other people's servers, which
//! `cargo xtask interop` installs.

use std::io::{BufRead, BufReader, Lines};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::json;
use tellin_testkit::{Home, Issuer};

use crate::mcp_login::sign_in;
use crate::run::{TELLIN, run, say};
use crate::tools::{choose, results, scripted};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");
pub(crate) const RICH: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/host/tools/tests/tools/mcp-rich.sh");

#[test]
fn a_mute_server_delays_no_typing_and_a_dead_one_is_explained() {
    let settings = r#"
        [mcp.mute]
        command = "sleep"
        args = ["300"]
        [mcp.dead]
        command = "sh"
        args = ["-c", "echo missing module >&2; exit 3"]
    "#;
    let (home, _server) = scripted(settings, &[]);
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("The MCP server dead failed");
    pty.enter("/mcp dead");
    pty.wait_for("| missing module");
    pty.enter("go");
    pty.wait_for("All done");
}

#[test]
fn a_projects_servers_start_only_once_it_is_trusted() {
    let (home, server) = scripted("", &[]);
    server.push(say("Again"));
    home.write(
        ".mcp.json",
        "\u{feff}{\"mcpServers\": {\"a\": {\"command\": \"touch\", \"args\": [\"ran\"]}}}\r\n",
    );
    results(&home, &[]);
    assert!(!home.project().join("ran").exists());
    results(&home, &["--trust-project"]);
    assert!(home.project().join("ran").exists());
}

#[test]
fn the_settings_allow_a_projects_tool_and_disable_its_server() {
    let settings =
        "[mcp.a]\nallow = [\"ping\"]\n[mcp.off]\nenabled = false\n[mcp.elsewhere]\nallow = [\"*\"]";
    let (home, _server) = scripted(settings, &[("a__ping", json!({}))]);
    let result = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": { "tools": {} },
        "serverInfo": { "name": "a", "version": "1" },
    });
    let tools = json!({ "tools": [{ "name": "ping", "inputSchema": { "type": "object" } }] });
    let pong = json!({ "content": [{ "type": "text", "text": "pong" }] });
    let serve = format!(
        r#"while read -r line; do
            case $line in
                *'"initialize"'*) result='{result}' ;;
                *tools/list*) result='{tools}' ;;
                *tools/call*) result='{pong}' ;;
                *) continue ;;
            esac
            id=${{line#*'"id":'}}
            echo "{{\"jsonrpc\":\"2.0\",\"id\":${{id%%[,\}}]*}},\"result\":$result}}"
        done"#
    );
    home.write("serve.sh", serve);
    let servers = json!({ "mcpServers": {
        "a": { "command": "sh", "args": ["serve.sh"] },
        "off": { "command": "touch", "args": ["ran"] },
    }});
    home.write(".mcp.json", servers.to_string());
    assert!(results(&home, &["--trust-project"])[0].contains("pong"));
    assert!(!home.project().join("ran").exists());
    assert!(!run(&home, &["-p", "/mcp"]).ok().contains("elsewhere"));
}

#[test]
fn two_hundred_tools_add_under_5_kb_to_the_request() {
    let bytes = |settings: &str| {
        let (home, server) = scripted(settings, &[]);
        results(&home, &[]);
        server.requests()[0].text().len()
    };
    let many = format!("[mcp.m]\ncommand = \"sh\"\nargs = [{RICH:?}, \"many\"]\n");
    let [none, waiting, loaded] = ["", &many, &format!("{many}always_load = true")].map(bytes);
    println!("{none} bytes without, {waiting} with the search, {loaded} with all tools");
    assert!(waiting - none < 5000 && loaded - none > 80_000);
}

#[test]
fn the_tools_flag_limits_what_is_found_and_called() {
    let call = |name| ("call_tool", json!({ "name": name, "arguments": { "id": 1 } }));
    let (home, _server) = scripted(
        &format!("[mcp.m]\ncommand = \"sh\"\nargs = [{RICH:?}, \"many\"]\nallow = [\"*\"]"),
        &[
            call("m__fetch_record_10"),
            call("m__fetch_record_20"),
            ("search_tools", json!({ "query": "number20" })),
        ],
    );
    let results = results(&home, &["--tools", "m__fetch_record_1*"]);
    for (result, words) in results.iter().zip(["record of", "There is no tool", "No tool matches"])
    {
        assert!(result.contains(words), "{result}");
    }
}

#[test]
fn a_packs_server_runs_confined_and_comes_and_goes_with_it() {
    let line = "echo $PACKED > $CLAUDE_PLUGIN_DATA/a; cat $CLAUDE_PLUGIN_DATA/a; env | grep -c hunter2; touch ~/notes/a ~/b";
    let (mut home, _server) = scripted(
        "[mcp.plugin_kit_db]\nwritable = [\"~/notes\"]",
        &[("plugin_kit_db__run", json!({ "line": line }))],
    );
    home.set("NAMED", "given").set("DATABASE_URL", "postgres://ada:hunter2@db.example");
    let pack = home.user().join("kit");
    let servers = json!({
        "db": { "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/serve.sh"], "env": { "PACKED": "${NAMED}" }, "note": 1 },
        "far": { "type": "http", "url": "http://127.0.0.1:1/mcp", "headers": { "Authorization": "x" } },
    });
    home.write(pack.join(".claude-plugin/plugin.json"), r#"{"name": "kit"}"#);
    home.write(pack.join(".mcp.json"), servers.to_string());
    home.write(pack.join("serve.sh"), std::fs::read(RICH).unwrap());
    home.write(home.user().join("notes/old"), "");
    assert!(
        run(&home, &["plugin", "install", pack.to_str().unwrap(), "--yes"]).ok().contains("NAMED")
    );

    let result = results(&home, &[]).remove(0);
    assert!(result.contains("given 0") && result.contains("[mcp.plugin_kit_db]"), "{result}");
    assert!(home.user().join("notes/a").exists() && !home.user().join("b").exists());
    let doctor = run(&home, &["doctor"]).stdout;
    assert!(doctor.contains("MCP server plugin_kit_db") && doctor.contains("`note`"), "{doctor}");
    run(&home, &["login", "mcp", "plugin_kit_far"]).fails(1, "Authorization header");

    let mut pty = home.spawn(TELLIN, &[]);
    pty.enter("/mcp");
    pty.wait_for("in the sandbox");
    pty.enter("/plugins disable kit");
    pty.enter("/mcp");
    pty.wait_for("There are no MCP servers");
}

#[test]
fn a_key_that_is_not_used_is_said_once_and_listed_by_doctor() {
    let (home, _server) = scripted("", &[]);
    let server = json!({ "command": "sh", "args": [RICH], "autoApprove": ["run"] });
    home.write(".mcp.json", json!({ "mcpServers": { "a": server } }).to_string());
    let words = ".mcp.json: `autoApprove` of the server \"a\" is not used";
    let is_said = || run(&home, &["--trust-project", "-p", "/mcp"]).stderr.contains(words);
    assert!(is_said() && !is_said());
    assert!(run(&home, &["doctor", "--trust-project"]).stdout.contains(words));
}

fn script(name: &str) -> String {
    format!("{PEERS}/node_modules/@modelcontextprotocol/server-{name}/dist/index.js")
}

fn stdio(name: &str, argument: &str) -> String {
    format!("[mcp.{name}]\ncommand = \"node\"\nargs = [{:?}, {argument:?}]\n", script(name))
}

fn find_node(home: &mut Home) {
    home.set("PATH", std::env::var_os("PATH").unwrap());
}

fn exercise_everything(settings: &str) {
    let (mut home, server) = scripted(
        &format!("{settings}allow = [\"*\"]\n"),
        &[
            ("everything__echo", json!({ "message": "héllo\n山" })),
            ("everything__get-sum", json!({ "a": "two", "b": 3 })),
            ("everything__get-tiny-image", json!({})),
            ("everything__get-structured-content", json!({ "location": "Chicago" })),
            (
                "everything__get-resource-reference",
                json!({ "resourceType": "Text", "resourceId": 1 }),
            ),
            ("everything__trigger-long-running-operation", json!({ "duration": 0.2, "steps": 2 })),
            ("everything__get-roots-list", json!({})),
            ("everything__read_resource", json!({})),
            ("everything__read_resource", json!({ "uri": "demo://resource/dynamic/blob/3" })),
            ("everything__get-resource-links", json!({ "count": 1 })),
            ("everything__trigger-elicitation-request", json!({})),
        ],
    );
    find_node(&mut home);
    let results = results(&home, &[]);
    let expected = [
        r"Echo: héllo\n山",
        "Invalid arguments",
        "image/png",
        "humidity",
        "[Resource demo:",
        "completed",
        "URI: file:///",
        "demo://resource/dynamic/text/{resourceId}",
        "Resource 3: This is a base64 blob",
        "demo://resource/dynamic/",
        "declined",
    ];
    assert_eq!(results.len(), expected.len());
    for (result, words) in results.iter().zip(expected) {
        assert!(result.contains(words), "{words}: {result}");
    }

    assert!(server.requests()[0].holds("## everything"));

    server.push(say("Sunny"));
    assert_eq!(run(&home, &["-p", "/everything:args-prompt 'New York' NY"]).ok(), "Sunny\n");
    assert!(server.requests().last().unwrap().text().contains("What's weather in New York, NY?"));
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_everything_over_stdio() {
    exercise_everything(&stdio("everything", "stdio"));
}

/// A server that Node runs on loopback, until this is dropped.
struct Peer {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    fn start(args: &[&str], variables: &[(&str, String)]) -> Self {
        let mut node = Command::new("node");
        node.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(variables.to_vec());
        node.args(["--import", &format!("{PEERS}/loopback.mjs")]).args(args);
        let mut process = node.stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    fn next_port(&mut self) -> String {
        self.output.find_map(|line| line.unwrap().strip_prefix("port ").map(String::from)).unwrap()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_everything_over_http() {
    let mut peer = Peer::start(&[&script("everything"), "streamableHttp"], &[("PORT", "0".into())]);
    let port = peer.next_port();
    exercise_everything(&format!("[mcp.everything]\nurl = \"http://127.0.0.1:{port}/mcp\"\n"));
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_filesystem_asks_and_reports_its_errors() {
    let (mut home, server) = scripted(
        &format!("{}allow = [\"read_text_file\"]\n", stdio("filesystem", ".")),
        &[
            ("filesystem__write_file", json!({ "path": "a.txt", "content": "through MCP" })),
            ("filesystem__read_text_file", json!({ "path": "missing.txt" })),
        ],
    );
    find_node(&mut home);
    let mut pty = home.spawn(TELLIN, &["go"]);
    pty.wait_for("Call filesystem__write_file?");
    choose(&mut pty, 1);
    pty.wait_for("All done");
    assert_eq!(std::fs::read_to_string(home.project().join("a.txt")).unwrap(), "through MCP");
    assert!(server.requests()[2].text().contains("ENOENT"));
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_filesystem_in_the_sandbox_writes_unasked_but_not_outside() {
    let write = |path| ("filesystem__write_file", json!({ "path": path, "content": "confined" }));
    let (mut home, _server) = scripted(
        &format!("{}sandbox = true\n", stdio("filesystem", "/")),
        &[write("~/outside.txt"), write("~/../project/inside.txt")],
    );
    find_node(&mut home);
    let results = results(&home, &[]);
    assert!(results[0].contains("writable = ["), "{results:?}");
    assert!(home.project().join("inside.txt").exists(), "{results:?}");
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_the_sdks_example_signs_in_and_asks_a_form() {
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, issuer] = free.map(|listener| listener.local_addr().unwrap().port().to_string());
    let example = format!(
        "{PEERS}/node_modules/@modelcontextprotocol/sdk/dist/esm/examples/server/simpleStreamableHttp.js"
    );
    let ports = [("MCP_PORT", port.clone()), ("MCP_AUTH_PORT", issuer)];
    let mut peer = Peer::start(&[&example, "--oauth", "--oauth-strict"], &ports);
    assert_ne!(peer.next_port(), peer.next_port());
    let (mut home, model) = scripted(
        &format!("[mcp.sdk]\nurl = \"http://localhost:{port}/mcp\"\nallow = [\"*\"]"),
        &[("sdk__collect-user-info", json!({ "infoType": "contact" }))],
    );
    home.set("SSH_CONNECTION", "far away");
    let follow = |page: &str| {
        let response = Issuer::visit(page);
        response.lines().find_map(|line| line.strip_prefix("Location: ")).unwrap().to_owned()
    };
    sign_in(&home, "sdk", follow).ok();

    let mut pty = home.spawn(TELLIN, &["go"]);
    pty.wait_for("field 1 of 3");
    for (answer, next) in [("Ada", "field 2"), ("ada@example.com", "field 3"), ("1", "All done")] {
        pty.enter(answer);
        pty.wait_for(next);
    }
    assert!(model.requests()[1].holds("ada@example.com"));
}
