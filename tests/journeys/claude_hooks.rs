//! Claude Code's hooks, through the real binary.

use std::fs;

use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Reply};

use crate::guest::{assert_has, last_said, serve};
use crate::permissions::has_sandbox;
use crate::run::{TELLIN, run, say, with_model};
use crate::tools::{bash, choose, results, scripted};

const RECORD: &str = "cat >> heard";

/// Settings with these hooks: each an event, a matcher, and a command or a whole handler.
pub(crate) fn settings(hooks: &[(&str, &str, Value)]) -> String {
    let mut events = json!({});
    for (event, matcher, handler) in hooks {
        let handler = match handler {
            Value::String(command) => json!({"type": "command", "command": command}),
            whole => whole.clone(),
        };
        let mut groups = events[event].as_array().cloned().unwrap_or_default();
        groups.push(json!({"matcher": matcher, "hooks": [handler]}));
        events[event] = groups.into();
    }
    json!({ "hooks": events }).to_string()
}

/// Makes these the user's own hooks. False if they cannot run here.
pub(crate) fn hook(home: &Home, hooks: &[(&str, &str, Value)]) -> bool {
    let can_run = has_sandbox(home);
    home.write("../user/.claude/settings.json", settings(hooks));
    can_run
}

pub(crate) fn prints(output: Value) -> Value {
    format!("echo '{output}'").into()
}

/// The input of each hook that ran [`RECORD`].
pub(crate) fn heard(home: &Home) -> Vec<Value> {
    let text = fs::read_to_string(home.project().join("heard")).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn last_request(server: &ModelServer) -> String {
    server.requests().last().unwrap().text().into()
}

#[test]
fn each_event_gets_the_input_that_it_expects() {
    let (home, _server) = scripted(
        "",
        &[
            ("write", json!({"path": "sub/../a.txt", "content": "x"})),
            ("bash", json!({"command": "echo out; false", "timeout": 2})),
        ],
    );
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "Stop",
        "SessionEnd",
    ];
    let mut hooks = Vec::from(events.map(|event| (event, "", json!(RECORD))));
    hooks.push(("PreToolUse", "Write|Edit", json!(RECORD)));
    let copy =
        r#"cp "$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')" "$CLAUDE_PROJECT_DIR/copy""#;
    hooks.push(("Stop", "", json!(copy)));
    if !hook(&home, &hooks) {
        return;
    }
    results(&home, &[]);
    let heard = heard(&home);
    let names: Vec<_> =
        heard.iter().map(|input| input["hook_event_name"].as_str().unwrap()).collect();
    assert_eq!(names, [&events[..4], &["PreToolUse"], &events[4..]].concat());
    let [start, prompt, write, written, command, failed, stop, end] = &heard[..] else { panic!() };
    let file = home.project().join("a.txt");
    assert_eq!((&start["source"], &start["cwd"]), (&json!("startup"), &json!(home.project())));
    assert_eq!((&prompt["prompt"], &prompt["session_id"]), (&json!("go"), &start["session_id"]));
    assert_eq!(write["tool_name"], "Write");
    assert_eq!(write["tool_input"], json!({"file_path": file, "content": "x"}));
    assert_eq!(written["tool_response"]["filePath"], json!(file));
    assert_eq!(command["tool_input"], json!({"command": "echo out; false", "timeout": 2000}));
    assert_has(failed["error"].as_str().unwrap(), "out");
    assert!(stop["stop_hook_active"] == false && stop["last_assistant_message"] == "All done");
    assert_eq!(end["reason"], "other");
    let transcript = fs::read_to_string(home.project().join("copy")).unwrap();
    let last: Value = serde_json::from_str(transcript.lines().last().unwrap()).unwrap();
    assert_eq!(last["message"]["content"], json!([{"type": "text", "text": "All done"}]));
    assert_has(&transcript, r#""name":"Write""#);
}

#[test]
fn prompts_get_context_or_are_held_back() {
    let (home, server) = with_model([say("ok"), say("ok")]);
    home.write(".claude/commands/ship.md", "Send it off.");
    let hooks = [
        ("SessionStart", "startup", json!("echo a fresh start")),
        (
            "SessionStart",
            "resume",
            prints(json!({"hookSpecificOutput": {"additionalContext": "back again"}})),
        ),
        (
            "UserPromptSubmit",
            "",
            json!("if grep -q swordfish; then echo no fish >&2; exit 2; fi; echo on main"),
        ),
        (
            "UserPromptExpansion",
            "ship",
            prints(json!({"decision": "block", "reason": "not today"})),
        ),
    ];
    if !hook(&home, &hooks) {
        return;
    }
    run(&home, &["-p", "go"]).ok();
    let first = last_request(&server);
    assert!(
        first.contains("a fresh start")
            && first.contains("on main")
            && !first.contains("back again")
    );
    run(&home, &["-c", "-p", "more"]).ok();
    assert_has(&last_request(&server), "back again");
    assert_has(&run(&home, &["-p", "swordfish"]).stderr, "no fish");
    assert_has(&run(&home, &["-p", "/ship now"]).stderr, "not today");
    home.configure(&format!("{}\n[plugins.claude-hooks]\nmemory_mb = 1", server.config()));
    assert_has(&run(&home, &["-p", "go"]).stderr, "It checks prompts, so none is sent");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn results_get_feedback_and_a_stop_is_sent_on_once() {
    let (home, server) =
        scripted("", &[bash("echo $((6 * 7000))"), ("write", json!({"path": "a", "content": ""}))]);
    server.push(say("Tested"));
    let hooks = [
        (
            "PostToolUse",
            "Bash",
            prints(json!({"hookSpecificOutput": {"updatedToolOutput": {"stdout": "[gone]"}}})),
        ),
        ("PostToolUse", "Write", json!("echo badly formatted >&2; exit 2")),
        (
            "Stop",
            "",
            json!(r#"grep -q '"stop_hook_active":true' || { echo run the tests >&2; exit 2; }"#),
        ),
    ];
    if !hook(&home, &hooks) {
        return;
    }
    assert_has(&run(&home, &["-p", "go"]).ok(), "Tested");
    let last = last_request(&server);
    ["[gone]", "badly formatted", "run the tests"].iter().for_each(|part| assert_has(&last, part));
    assert!(!last.contains("42000") && server.requests().len() == 4);
}

#[test]
fn a_hook_can_end_the_turn() {
    let (home, server) = scripted("", &[bash("touch a")]);
    if hook(
        &home,
        &[("PreToolUse", "", prints(json!({"continue": false, "stopReason": "frozen"})))],
    ) {
        assert_has(&run(&home, &["-p", "go"]).stderr, "ends the turn. frozen");
        assert!(!home.project().join("a").exists() && server.requests().len() == 1);
    }
}

#[test]
fn a_subagent_is_hooked_from_start_to_stop() {
    let task = Reply::new().call("task", json!({"prompt": "look", "agent": "explorer"}));
    let look = Reply::new().call("read", json!({"path": "a"}));
    let (home, server) = with_model([task, look, say("Found"), say("ok")]);
    let hooks = [
        (
            "SubagentStart",
            "Explore",
            prints(json!({"hookSpecificOutput": {"additionalContext": "be brief"}})),
        ),
        ("PreToolUse", "Read", json!("grep -q agent_id && echo not you >&2; exit 2")),
        ("SubagentStop", "Explore", json!("cat >> heard; echo too thin >&2; exit 2")),
    ];
    if !hook(&home, &hooks) {
        return;
    }
    run(&home, &["-p", "go"]).ok();
    let requests = server.requests();
    for (request, part) in requests[1..].iter().zip(["be brief", "not you", "too thin"]) {
        assert_has(request.text(), part);
    }
    assert_eq!(heard(&home)[0]["last_assistant_message"], "Found");
}

#[test]
fn a_model_a_server_or_a_background_command_can_be_the_hook() {
    let verdict = say("```json\n{\"ok\": false, \"reason\": \"unwise\"}\n```");
    let call = |tool: &str| Reply::new().call(tool, json!({"pattern": "a"}));
    let (home, server) =
        with_model([call("grep"), verdict, call("find"), say("Done"), say("Mended")]);
    let (address, served) = serve(&[(200, r#"{"decision": "block", "reason": "server says no"}"#)]);
    let late = r#"grep -q '"stop_hook_active":true' || { echo found later; exit 2; }"#;
    let hooks = [
        ("PreToolUse", "Grep", json!({"type": "prompt", "prompt": "Is it wise? $ARGUMENTS"})),
        ("PreToolUse", "Glob", json!({"type": "http", "url": format!("http://{address}/check")})),
        ("Stop", "", json!({"command": late, "asyncRewake": true})),
    ];
    if !hook(&home, &hooks) {
        return;
    }
    assert_has(&run(&home, &["-p", "go", "--allow-host", &address]).ok(), "Mended");
    assert_has(&last_said(&server.requests()[1]), r#""tool_name":"Grep""#);
    assert_has(&served.join().unwrap()[0], r#""tool_name":"Glob""#);
    let last = last_request(&server);
    ["unwise", "server says no", "found later"].iter().for_each(|part| assert_has(&last, part));
}

#[test]
fn compaction_switches_and_waits_are_heard() {
    let (home, server) = with_model([]);
    let events = ["PreCompact", "PostCompact", "SessionEnd", "SessionStart", "Notification"];
    let hooks = events.map(|event| {
        let matcher = if event.starts_with("Session") { "clear" } else { "" };
        (
            event,
            matcher,
            json!(format!(r#"cat > {event}; echo '{{"systemMessage": "{event} ran"}}'"#)),
        )
    });
    if !hook(&home, &hooks) {
        return;
    }
    for args in [&["-p", "one"][..], &["-c", "-p", "two"], &["-c", "-p", "three"]] {
        server.push(say(&"word ".repeat(400)));
        run(&home, args).ok();
    }
    server.push(say("They counted."));
    let mut shell = home.spawn(TELLIN, &["-c", "/compact the numbers"]);
    shell.wait_for("PostCompact ran");
    shell.enter("/new");
    shell.wait_for("SessionStart ran");
    server.push(Reply::new().call("bash", json!({"command": "true", "unsandboxed": true})));
    shell.enter("go");
    shell.wait_for("Notification ran");
    let [before, after, end, start, waiting] = events.map(|event| {
        serde_json::from_slice::<Value>(&fs::read(home.project().join(event)).unwrap()).unwrap()
    });
    assert!(before["trigger"] == "manual" && before["custom_instructions"] == "the numbers");
    assert_has(after["compact_summary"].as_str().unwrap(), "They counted.");
    assert!(end["reason"] == "clear" && end["session_id"] != start["session_id"]);
    assert_eq!(waiting["notification_type"], "permission_prompt");
}

#[test]
fn a_projects_hooks_wait_for_trust_and_leave_its_other_trust_alone() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say("Answered"));
    if !has_sandbox(&home) {
        return;
    }
    home.write(".tellin/config.toml", "effort = \"low\"");
    let mut shell = home.spawn(TELLIN, &["go"]);
    choose(&mut shell, 1);
    shell.wait_for("Answered");
    let write = |command: &str| {
        home.write(".claude/settings.json", settings(&[("Stop", "", json!(command))]))
    };
    write(RECORD);
    let said = run(&home, &["-p", "go"]).stderr;
    assert!(said.contains("run Stop: cat >> heard") && !said.contains("config.toml"), "{said}");
    assert!(heard(&home).is_empty());

    let mut shell = home.spawn(TELLIN, &["go"]);
    shell.wait_for("run Stop: cat >> heard");
    choose(&mut shell, 1);
    shell.wait_for("Completed");
    write("touch changed");
    assert_has(&run(&home, &["-p", "go"]).stderr, "no longer run Stop");
    assert!(heard(&home).len() == 2 && !home.project().join("changed").exists());

    let hooks =
        [("Stop", "", json!({"command": RECORD, "async": true})), ("Stop", "", json!("true"))];
    home.write(".claude/settings.json", settings(&hooks));
    assert_has(&run(&home, &["doctor"]).stdout, r#"run Stop: cat >> heard with {"async":true}"#);
}

#[test]
fn a_packs_hook_has_its_folders_and_no_other_packs() {
    let (home, server) = scripted("", &[bash("touch a")]);
    if !hook(&home, &[("SessionStart", "", json!(RECORD))]) {
        return;
    }
    let check = r#"cd "$CLAUDE_PLUGIN_DATA" && echo kept > state && ! touch ../other &&
        ! touch "$CLAUDE_PLUGIN_ROOT/new" && echo "state $(cat state)" >&2; exit 2"#;
    let command = json!("sh '${CLAUDE_PLUGIN_ROOT}/check.sh'");
    home.write("../kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    home.write(
        "../kit/hooks/hooks.json",
        settings(&[("PreToolUse", "Bash", command), ("Setup", "", json!("true"))]),
    );
    home.write("../kit/check.sh", check);
    run(&home, &["plugin", "install", "../kit", "--yes"]).ok();
    let result = results(&home, &[]).remove(0);
    assert!(result.contains("hook of the plugin kit") && result.contains("state kept"), "{result}");
    assert_eq!(heard(&home).len(), 1);
    let report = run(&home, &["doctor"]).stdout;
    assert_has(&report, "check.sh'  (the plugin kit)");
    assert_has(&report, "kit/hooks/hooks.json: `Setup` hooks are not run");

    run(&home, &["plugin", "disable", "kit"]).ok();
    server.push(Reply::new().call("bash", bash("touch a; cat $TELLIN_HOME/pack-data/*/state").1));
    server.push(say("ok"));
    assert_has(&results(&home, &[])[0], "Permission denied");
    assert!(home.project().join("a").exists());
}

#[test]
fn without_hooks_the_plugin_is_not_even_compiled() {
    let (home, _server) = with_model([]);
    let off =
        json!({"disableAllHooks": true, "hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}});
    home.write("../user/.claude/settings.json", off.to_string());
    let report = run(&home, &["-p", "/plugins claude-hooks"]).ok();
    assert!(report.contains("idle") && report.contains("CPU 0 ms, memory 0.0 MB"), "{report}");
}
