//! Language servers, through the bundled diagnostics plugin.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tellin_testkit::{Home, Reply};

use crate::example_tools::{edit, with_packages, write};
use crate::guest::{assert_has, last_said};
use crate::run::{Ran, run, say, with_model};

/// Finds fault with a text that has `bad` in it, and ends at one that has `crash`. Its message
/// tells which process it is, where it could write, and the setting that it asked for. With the
/// argument `pull`, it waits to be asked.
pub(crate) const SERVER: &str = r##"#!/bin/sh
send() { printf 'Content-Length: %s\r\n\r\n%s' "${#1}" "$1"; }
field() { printf %s "$body" | sed -n "s/.*\"$1\":\"*\([^\",}]*\).*/\1/p"; }
for place in . ~ "$CLAUDE_PLUGIN_DATA"; do
  (echo > "${place:-/nowhere}/by-server") 2>/dev/null && writes="$writes+" || writes="$writes-"
done
[ "$1" = pull ] && offer='"diagnosticProvider":{}'
while read -r _ length && read -r _; do
  body=$(dd bs=1 count="${length%?}" 2>/dev/null)
  case $body in
    *'"initialize"'*)
      send '{"id":"s","method":"workspace/configuration","params":{"items":[{"section":"a.b"}]}}'
      first=$(field id);;
    *'"id":"s"'*)
      setting=$(printf %s "$body" | sed 's/.*\[\(.*\)\].*/\1/')
      send "{\"id\":$first,\"result\":{\"capabilities\":{$offer}}}";;
    *crash*) echo "It broke" >&2; exit 1;;
    *didOpen*|*didChange\"*)
      at='"range":{"start":{"line":0,"character":2}}' found=
      case $body in *bad*) found="{$at,\"message\":\"Bad $writes $setting $$\"},{$at,\"severity\":4,\"message\":\"Hint\"}";; esac
      [ "$offer" ] || send "{\"method\":\"textDocument/publishDiagnostics\",\"params\":{\"uri\":\"$(field uri)\",\"diagnostics\":[$found]}}";;
    *textDocument/diagnostic*) send "{\"id\":$(field id),\"result\":{\"items\":[$found]}}";;
  esac
done
"##;

/// Runs one turn in which the model makes these calls, and gives their results.
fn results(settings: &str, calls: &[Reply], prepare: impl Fn(&mut Home)) -> (Ran, Vec<String>) {
    let (mut home, server) = with_model(calls.iter().cloned().chain([say("ok")]));
    home.configure(&format!("{}\n[plugins.diagnostics.settings]\n{settings}", server.config()));
    fs::set_permissions(home.write("server", SERVER), fs::Permissions::from_mode(0o755)).unwrap();
    prepare(&mut home);
    let ran = run(&home, &["-p", "go"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    (ran, server.requests()[1..].iter().map(last_said).collect())
}

fn problem(result: &str) -> Option<&str> {
    Some(result.split_once("\n\nProblems in ")?.1)
}

#[test]
fn with_no_server_the_plugin_is_never_started() {
    let (home, _server) = with_model([]);
    assert_has(&run(&home, &["-p", "/plugins diagnostics"]).ok(), "idle\nCPU 0 ms, memory 0.0 MB");
}

#[test]
fn one_confined_server_checks_each_change_whether_it_pushes_or_is_asked() {
    let calls = [
        write("a é.X", "bad"),
        edit("a é.X", "bad", "good"),
        write("b.txt", "bad"),
        write("c.x", "bad"),
    ];
    for (args, writes) in [("[]", "---"), ("['pull']\nreadOnly = false", "+--")] {
        let settings = format!(
            "[plugins.diagnostics.settings.servers.stub]\ncommand = './server'\nargs = {args}\n\
             extensionToLanguage = {{ '.x' = 'x' }}\nsettings.a.b = 7"
        );
        let (_, results) = results(&settings, &calls, |_| {});
        let [Some(first), None, None, Some(last)] = [0, 1, 2, 3].map(|at| problem(&results[at]))
        else {
            panic!("{results:?}")
        };
        assert_has(first, &format!("a é.X (1):\n1:3 Bad {writes} 7 "));
        assert_eq!(first.lines().nth(1), last.lines().nth(1));
    }
}

#[test]
fn a_server_that_is_missing_wrong_or_crashes_is_named_once_and_costs_no_result() {
    let settings = "servers.gone = { command = 'gopls', extensionToLanguage = { go = 'go' } }
        servers.unneeded = { command = 'clangd', extensionToLanguage = { c = 'c' } }
        servers.wrong = { command = '../a', extensionToLanguage = { x = 'x' } }
        command = ['./server']\nlanguages = { x = 'x' }";
    let calls = [
        write("a.go", ""),
        write("b.go", ""),
        write("a.x", "crash"),
        write("b.x", "crash"),
        write("c.x", "bad"),
    ];
    let (ran, results) = results(settings, &calls, |_| {});
    for (part, count) in [
        ("gopls is not on PATH. Install it with `go install", 1),
        ("The language server wrong is left out", 1),
        ("has ended. It broke", 1),
        ("clangd", 0),
    ] {
        assert_eq!(ran.stderr.matches(part).count(), count, "{part}: {ran:?}");
    }
    assert!(results[..4].iter().all(|result| result.starts_with("Created")), "{results:?}");
    assert_has(&results[4], "Problems in c.x");
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_the_projects_typescript_checks_each_edit() {
    let calls = [
        write("a é.ts", "// 山\nexport const a: number = 'one';\n"),
        edit("a é.ts", "'one'", "1"),
        write("b.ts", "import { a } from './a é';\na.trim();\n"),
    ];
    let (_, results) = results("languages = { ts = 'typescript' }", &calls, with_packages);
    assert_has(&results[0], "Problems in a é.ts (1):\n2:14 Type 'string' is not assignable");
    assert_eq!(problem(&results[1]), None);
    assert_has(&results[2], "2:3 Property 'trim' does not exist on type 'number'");
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_oxlint_serves_as_another_language_server() {
    let calls = [write("a.js", "debugger;\n"), edit("a.js", "debugger", "export {}")];
    let settings = "command = ['node_modules/.bin/oxlint', '--lsp']";
    let (_, results) = results(settings, &calls, with_packages);
    assert_has(&results[0], "1:1 `debugger` statement");
    assert!(!results[1].contains("debugger` statement"), "{results:?}");
}
