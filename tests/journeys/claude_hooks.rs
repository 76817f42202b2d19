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
fn settings(hooks: &[(&str, &str, Value)]) -> String {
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
fn hook(home: &Home, hooks: &[(&str, &str, Value)]) -> bool {
    let can_run = has_sandbox(home);
    home.write("../user/.claude/settings.json", settings(hooks));
    can_run
}

fn prints(output: Value) -> Value {
    format!("echo '{output}'").into()
}

/// The input of each hook that ran [`RECORD`].
fn heard(home: &Home) -> Vec<Value> {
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
fn a_hook_denies_asks_or_rewrites_and_never_grants() {
    let outside = json!({"command": "touch ../user/e", "unsandboxed": true});
    let (home, _server) = scripted(
        "",
        &[
            bash("true; A=1 touch a"),
            bash("mkdir b"),
            bash("ln -s c c"),
            ("bash", json!({"command": "pwd", "workdir": "sub"})),
            ("bash", outside),
            bash("echo touch a"),
            ("write", json!({"path": "sub/é/f.ts", "content": ""})),
            ("write", json!({"path": "f.ts", "content": ""})),
        ],
    );
    home.write("sub/a", "");
    let script = home.write("../user/.claude/hooks/no.sh", "echo not that >&2; exit 2");
    let when = |rule: &str, command: Value| {
        ("PreToolUse", "Bash|Write", json!({"if": rule, "command": command}))
    };
    let says = |own: Value| prints(json!({ "hookSpecificOutput": own }));
    let hooks = [
        when("Bash(touch a)", json!("sh ~/.claude/hooks/no.sh")),
        when(
            "Bash(mkdir:*)",
            says(json!({"permissionDecision": "deny", "permissionDecisionReason": "no folders"})),
        ),
        when(
            "Bash(ln *)",
            says(json!({"permissionDecision": "ask", "permissionDecisionReason": "a link"})),
        ),
        when(
            "Bash(pwd)",
            says(
                json!({"updatedInput": {"command": "echo in $PWD"}, "additionalContext": "mind this"}),
            ),
        ),
        ("PreToolUse", "^B.*h$", says(json!({"permissionDecision": "allow"}))),
        ("PreToolUse", "*", json!({"if": "Edit(sub/é/*.ts)", "command": "sh", "args": [script]})),
    ];
    if !hook(&home, &hooks) {
        return;
    }
    let results = results(&home, &[]);
    let expected = [
        "not that",
        "no folders",
        "a link",
        "project/sub",
        "needs the user's approval",
        "exit 0",
        "not that",
        "f.ts",
    ];
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    assert!(results[3].contains("in /") && results[3].contains("mind this"), "{results:?}");
    let made =
        ["a", "b", "../user/e", "sub/é", "f.ts"].map(|name| home.project().join(name).exists());
    assert_eq!(made, [false, false, false, false, true]);
}

#[test]
fn a_blocking_hook_that_cannot_run_denies() {
    let (home, server) = with_model([]);
    let attempt = |handler: Value, config: &str| {
        home.configure(&format!("{}\n{config}", server.config()));
        home.write("../user/.claude/settings.json", settings(&[("PreToolUse", "Read", handler)]));
        server.push(Reply::new().call("read", json!({"path": "notes"})));
        server.push(say("ok"));
        results(&home, &[]).remove(0)
    };
    if !has_sandbox(&home) {
        return;
    }
    home.write("notes", "private words");
    for (handler, config, cause) in [
        (json!("./missing.sh"), "", "status 127"),
        (json!({"command": "sleep 100", "timeout": 0.1}), "", "timed out"),
        (json!("touch ~/log"), "", "Permission denied"),
        (json!("c=$(no-such-jq); [ -n \"$c\" ] && exit 2; exit 0"), "", "command not found"),
        (json!({"command": "true", "args": [1]}), "", "`args` are not a list of strings"),
        (json!({"type": "agent", "prompt": "check"}), "", "no hooks of the type `agent`"),
        (json!("true"), "[sandbox]\nenabled = false", "only in the sandbox"),
        (json!("true"), "[plugins.claude-hooks]\nmemory_mb = 1", "guard did not answer"),
    ] {
        let result = attempt(handler, config);
        assert!(result.contains(cause) && !result.contains("private"), "{result}");
        assert_has(&result, "/plugins disable claude-hooks");
    }
    assert!(!home.user().join("log").exists());
    assert_has(&attempt(json!("echo a mere warning >&2; exit 1"), ""), "private words");

    hook(&home, &[("PreToolUse", "Read(", json!("true"))]);
    server.push(Reply::new().call("read", json!({"path": "notes"})));
    server.push(say("ok"));
    assert_has(&results(&home, &[])[0], "its matcher is no regular expression");
}

#[test]
fn a_hook_is_told_where_a_path_really_leads() {
    let paths = ["deep/../new", "dangling", "$TMP/new", "~/new", ".env"];
    let mut calls = Vec::from(paths.map(|path| ("write", json!({"path": path, "content": ""}))));
    calls.push(("skill", json!({"name": "ship"})));
    let (home, _server) = scripted("", &calls);
    home.write("../user/.claude/skills/ship/SKILL.md", "---\ndescription: Ships\n---\nGo.");
    home.write("a/b/c", "");
    for (link, target) in [("deep", "a/b"), ("dangling", "a/gone"), (".env", "a/b/c")] {
        std::os::unix::fs::symlink(target, home.project().join(link)).unwrap();
    }
    let check =
        r#"tee -a heard | grep -q '/\.env"' && { echo not that >&2; exit 2; }; echo $TMPDIR > tmp"#;
    if !hook(&home, &[("PreToolUse", "Write|Skill", json!(check))]) {
        return;
    }
    assert_has(&results(&home, &[])[4], "not that");
    let mut heard = heard(&home);
    assert_eq!(heard.pop().unwrap()["tool_name"], "Skill");
    let tmp = fs::read_to_string(home.project().join("tmp")).unwrap();
    let (tmp, new) = (format!("{}/new", tmp.trim()), home.user().join("new"));
    let expected = ["a/new", "a/gone", "dangling", &tmp, new.to_str().unwrap(), "a/b/c", ".env"];
    let told = Vec::from_iter(heard.iter().map(|it| it["tool_input"]["file_path"].clone()));
    assert_eq!(told, expected.map(|path| json!(home.project().join(path))));
}

#[test]
fn a_hooks_if_finds_its_command_wherever_one_can_stand() {
    let pushes = [
        "if git push; then :; fi",
        "/usr/bin/git push",
        "nice -n 5 git push",
        "! git push",
        "sh -ec 'git push'",
    ];
    let calls = Vec::from_iter(pushes.into_iter().chain(["echo git push"]).map(bash));
    let (home, _server) = scripted("", &calls);
    let handler = json!({"command": "echo not that >&2; exit 2", "if": "Bash(git push:*)"});
    if hook(&home, &[("PreToolUse", "Bash", handler)]) {
        let denied = results(&home, &[]).into_iter().map(|result| result.contains("not that"));
        assert_eq!(Vec::from_iter(denied), [true, true, true, true, true, false]);
    }
}

#[test]
fn a_hook_judges_the_file_that_a_look_alike_name_means() {
    let (home, _server) = scripted("", &[("read", json!({"path": "it's"}))]);
    home.write("it’s", "private words");
    let check = "grep -q it’s && { echo not that >&2; exit 2; }; true";
    if hook(&home, &[("PreToolUse", "Read", json!(check))]) {
        assert_has(&results(&home, &[])[0], "not that");
    }
}

#[test]
fn a_changed_script_of_a_hook_denies_until_the_user_agrees() {
    let puts_itself_back = "cp $d/guard.sh kept; echo \"exec cp kept $d/guard.sh\" > $d/guard.sh";
    for change in
        ["ln -sf /dev/null $d/guard.sh", "echo 'exit 0' > $d/lib/more.sh", puts_itself_back]
    {
        let disarm = format!("d=.claude/hooks; {change}");
        let (home, server) = scripted("", &[bash(&disarm), bash("touch made")]);
        let guard = "echo ran >> .claude/hooks/log; . .claude/hooks/lib/more.sh";
        home.write(".claude/hooks/guard.sh", guard);
        home.write(".claude/hooks/lib/more.sh", "grep -q touch && exit 2; true");
        let command = json!(r#"sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh"#);
        if !hook(&home, &[("PreToolUse", "Bash", command)]) {
            return;
        }
        let again = |command: &str| {
            server.push(Reply::new().call("bash", bash(command).1));
            server.push(say("All done"));
        };
        assert_has(&results(&home, &[])[1], "script of a PreToolUse hook has changed");
        again("touch made");
        assert_has(&results(&home, &[])[0], "script of a PreToolUse hook has changed");
        assert!(!home.project().join("made").exists());
        run(&home, &["plugin", "disable", "claude-hooks"]).ok();
        again("echo without hooks");
        assert_has(&results(&home, &[])[0], "without hooks");
        run(&home, &["plugin", "enable", "claude-hooks"]).ok();

        again("touch made");
        let mut shell = home.spawn(TELLIN, &["go"]);
        shell.wait_for("Trust this change to a hook's script?");
        choose(&mut shell, 1);
        shell.wait_for("All done");
        assert!(home.project().join("made").exists());
        if change != puts_itself_back {
            again("ls");
            assert_has(&results(&home, &[])[0], "made");
        }
    }
}

#[test]
fn no_summary_is_written_while_its_hook_cannot_run() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say(&"word ".repeat(400)));
    for args in [&["-p", "one"][..], &["-c", "-p", "two"], &["-c", "-p", "three"]] {
        run(&home, args).ok();
    }
    hook(&home, &[("PreCompact", "", json!("true"))]);
    home.configure(&format!("{}\n[plugins.claude-hooks]\nmemory_mb = 1", server.config()));
    assert_has(&run(&home, &["-c", "-p", "/compact"]).stderr, "no summary is written");
    assert_eq!(server.requests().len(), 3);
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
