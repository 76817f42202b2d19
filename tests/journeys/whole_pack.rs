//! A Claude Code plugin with every kind of part, installed and at work in the sandbox.

use std::fs;

use serde_json::json;
use tellin_testkit::Reply;

use crate::diagnostics::SERVER;
use crate::example_tools::write;
use crate::guest::{assert_has, last_said, source};
use crate::packages::install;
use crate::run::{run, say, with_model};

/// Leaves a mark in the pack's data folder, and tries to in the home folder and in the pack.
const PROBE: &str = r#"#!/bin/sh
for place in "$CLAUDE_PLUGIN_DATA" ~ "$(dirname "$0")"; do
  (echo > "${place:-/nowhere}/by-$1") 2>/dev/null && writes="$writes+" || writes="$writes-"
done
echo "$1 wrote $writes"
"#;

#[test]
fn each_part_of_an_installed_pack_works_and_is_confined() {
    let call = |tool, input| Reply::new().call(tool, input);
    let (home, server) = with_model([
        call("skill", json!({"name": "kit:greet"})),
        call("bash", json!({"command": "echo never"})),
        call("plugin_kit_db__run", json!({"line": "$CLAUDE_PLUGIN_ROOT/probe server"})),
        write("a.x", "bad"),
        call("task", json!({"agent": "kit:critic", "prompt": "Judge it"})),
        say("It is fine."),
        say("Done."),
    ]);
    let check = "grep -q never || exit 0; ${CLAUDE_PLUGIN_ROOT}/probe hook >&2; exit 2";
    let hook = json!({"type": "command", "command": check});
    let manifest = json!({
        "name": "kit",
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]},
        "mcpServers": {"db": {"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/mcp.sh"]}},
        "lspServers": {"x": {
            "command": "${CLAUDE_PLUGIN_ROOT}/lsp", "extensionToLanguage": {".x": "x"},
            "settings": {"a": {"b": 7}}, "shutdownTimeout": 1,
        }},
    });
    let mcp = fs::read_to_string(source("host/tools/tests/tools/mcp-rich.sh")).unwrap();
    for (file, text) in [
        (".claude-plugin/plugin.json", &*manifest.to_string()),
        ("commands/go.md", "Do $ARGUMENTS: !`${CLAUDE_PLUGIN_ROOT}/probe line`"),
        ("skills/greet/SKILL.md", "---\ndescription: Greets\neffort: low\n---\nBe brief."),
        ("agents/critic.md", "---\ndescription: Judges\n---\nYou are harsh."),
        ("probe", PROBE),
        ("mcp.sh", &mcp),
        ("lsp", SERVER),
    ] {
        home.write(format!("from/{file}"), text);
    }
    let shown = install(&home, "./from").ok();
    for part in [
        "hook PreToolUse",
        "MCP server db",
        "language server x",
        "! lines",
        "`effort`",
        "`shutdownTimeout`",
    ] {
        assert_has(&shown, part);
    }

    assert_eq!(run(&home, &["-p", "/kit:go this"]).ok(), "Done.\n");
    let requests = server.requests();
    let expected = [
        "Do this: line wrote ---",
        "Be brief.",
        "hook wrote +--",
        "server wrote +--",
        "Problems in a.x (1):\n1:3 Bad --+ 7",
        "Judge it",
        "It is fine.",
    ];
    assert_eq!(requests.len(), expected.len());
    requests.iter().zip(expected).for_each(|(request, part)| assert_has(&last_said(request), part));
    assert!(requests[5].holds("You are harsh."));
    assert_eq!(run(&home, &["plugin", "remove", "kit"]).ok(), "Removed kit.\n");
    assert_eq!(fs::read_dir(home.tellin().join("pack-data")).unwrap().count(), 0);
}
