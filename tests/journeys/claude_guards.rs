//! Claude Code's hooks as guards: what they stop, and what happens when they cannot run.

use std::fs;

use serde_json::{Value, json};
use tellin_testkit::Reply;

use crate::claude_hooks::{heard, hook, prints, settings};
use crate::guest::assert_has;
use crate::permissions::has_sandbox;
use crate::run::{TELLIN, run, say, with_model};
use crate::tools::{bash, choose, results, scripted};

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
