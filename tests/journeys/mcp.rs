//! MCP servers through the real binary. The `interop` tests run other people's servers, which
//! `cargo xtask interop` installs.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::json;
use tellin_testkit::Home;

use crate::run::{TELLIN, run, say};
use crate::tools::{choose, results, scripted};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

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
    ];
    assert_eq!(results.len(), expected.len());
    for (result, words) in results.iter().zip(expected) {
        assert!(result.contains(words), "{words}: {result}");
    }

    server.push(say("Sunny"));
    assert_eq!(run(&home, &["-p", "/everything:args-prompt 'New York' NY"]).ok(), "Sunny\n");
    assert!(server.requests().last().unwrap().text().contains("What's weather in New York, NY?"));
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_everything_over_stdio() {
    exercise_everything(&stdio("everything", "stdio"));
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_everything_over_http() {
    struct Running(Child);
    impl Drop for Running {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).ok();
        }
    }

    let mut home = Home::new();
    find_node(&mut home);
    let mut node = home.command("node");
    node.args([
        "--import",
        &format!("{PEERS}/loopback.mjs"),
        &script("everything"),
        "streamableHttp",
    ]);
    let mut peer = Running(node.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(peer.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let port = lines.find_map(|line| line.strip_prefix("port ").map(String::from)).unwrap();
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
