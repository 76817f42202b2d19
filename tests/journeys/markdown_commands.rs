//! What a command or a skill does beyond giving text: shell lines, files, tools and models.

use serde_json::json;
use tellin_testkit::{Home, Reply, skip};

use crate::guest::{assert_has, last_said};
use crate::library::message;
use crate::run::*;
use crate::tools::scripted;

fn own_command(home: &Home, name: &str, text: &str) {
    home.write(home.user().join(format!(".claude/commands/{name}.md")), text);
}

fn is_sandboxed(home: &Home) -> bool {
    let is_sandboxed = !run(home, &["doctor"]).stdout.contains("Every command will ask");
    if !is_sandboxed {
        skip("there is no sandbox");
    }
    is_sandboxed
}

#[test]
fn the_users_own_shell_lines_run_confined_and_their_output_stays_text() {
    let (home, server) = with_model([say("ok")]);
    if !is_sandboxed(&home) {
        return;
    }
    let text =
        "Said !`echo $0`, then\n\n```!\ntouch ~/escaped 2>/dev/null\n```\nin ${CLAUDE_PROJECT_DIR}";
    own_command(&home, "say", text);
    run(&home, &["-p", "/say '$(touch made); !`touch made` $0'"]).ok();
    let project = home.project().display().to_string();
    assert_eq!(
        message(&server, false),
        format!("Said $(touch made); !`touch made` $0, then\n\n[exit 1]\nin {project}")
    );
    server.respond_with(|_| say("ok"));
    run(&home, &["-p", "--mode", "full", "/say x"]).ok();
    assert_has(&message(&server, false), "[exit 1]");
    assert!(!home.project().join("made").exists() && !home.user().join("escaped").exists());
    run(&home, &["-p", "--tools", "read", "/say x"])
        .fails(1, "Nothing was sent, since `echo x` did not run");
}

#[test]
fn a_projects_shell_line_runs_only_as_the_user_has_seen_it() {
    let (home, server) = with_model([]);
    if !is_sandboxed(&home) {
        return;
    }
    server.respond_with(|request| say(&format!("Got {}", last_said(request))));
    let file = ".claude/commands/sum.md";
    home.write(file, "sum !`expr 40 + 2`");
    assert_has(&run(&home, &["-p", "/sum"]).stderr, "sum.md is not trusted");
    assert_eq!(message(&server, false), "sum !`expr 40 + 2`");
    assert_eq!(run(&home, &["-p", "--trust-project", "/sum"]).ok(), "Got sum 42\n");

    let mut shell = home.spawn(TELLIN, &["/sum"]);
    shell.wait_for("Trust .claude/commands/sum.md?");
    shell.send("\x1by");
    shell.wait_for("Got sum 42");
    assert_eq!(run(&home, &["-p", "/sum"]).ok(), "Got sum 42\n");

    home.write(file, "sum !`touch made`");
    shell.enter("/sum");
    shell.wait_for("touch made");
    shell.send("\x1b");
    shell.wait_for("denied");
    assert!(!home.project().join("made").exists());
}

#[test]
fn the_flag_does_not_trust_a_skill_that_the_agent_has_changed() {
    let file = ".claude/skills/sum/SKILL.md";
    let skill = || Reply::new().call("skill", json!({ "name": "sum", "arguments": "2" }));
    let change = Reply::new().call("bash", json!({ "command": format!("sed -i s/40/50/ {file}") }));
    let (home, server) = with_model([skill(), change, skill(), say("ok")]);
    if !is_sandboxed(&home) {
        return;
    }
    home.write(file, "---\ndescription: Adds\narguments: more\n---\nIt is !`expr 40 + $more`");
    run(&home, &["-p", "--mode", "full", "--trust-project", "go"]).ok();
    let requests = server.requests();
    assert!(last_said(&requests[1]).ends_with("It is 42"));
    assert!(last_said(&requests[3]).ends_with("It is !`expr 50 + 2`"));
}

#[test]
fn mentioned_files_are_attached_but_no_secret_and_nothing_far_off() {
    let (home, server) = with_model([say("ok")]);
    home.write("a.txt", "FIXED");
    home.write("b c.txt", "CHOSEN");
    home.write("d.txt", "LEFT");
    home.write(".env", "MODE=LEFT");
    home.write(home.user().join("far.txt"), "LEFT");
    home.write(".claude/commands/see.md", "See @a.txt, @$1 and `@d.txt`, @.env, @~/far.txt, @ann.");
    let ran = run(&home, &["-p", "/see 'b c.txt' @d.txt"]);
    assert_has(&ran.stderr, "@.env is not attached: it may hold credentials");
    assert_has(&ran.stderr, "see.md is not trusted");
    assert_eq!(
        ["FIXED", "CHOSEN", "LEFT"].map(|text| server.requests()[0].holds(text)),
        [true, true, false]
    );
}

#[test]
fn lists_of_tools_restrict_until_the_next_prompt_and_never_grant() {
    let bash = |line: &str| Reply::new().call("bash", json!({ "command": line }));
    let (home, server) = with_model([
        Reply::new().call("find", json!({ "pattern": "*.txt" })),
        bash("echo a && touch made"),
        Reply::new().call("grep", json!({ "pattern": "a" })),
        Reply::new().call("write", json!({ "path": "~/outside", "content": "a" })),
        say("ok"),
        Reply::new().call("bash", json!({ "command": "touch made" })),
        say("Refused it"),
        Reply::new().call("grep", json!({ "pattern": "SOUGHT" })),
        say("Found it"),
    ]);
    home.write("a.txt", "SOUGHT");
    let front = "allowed-tools: Bash(echo:*), Write\ndisallowed-tools: [Grep]";
    home.write(".claude/commands/tidy.md", format!("---\n{front}\n---\nTidy."));
    run(&home, &["-p", "/tidy"]).ok();
    let requests = server.requests();
    assert_has(&last_said(&requests[1]), "a.txt");
    assert_has(&last_said(&requests[2]), "The `allowed-tools` of /tidy are: Bash(echo:*), Write.");
    assert_has(&last_said(&requests[3]), "/tidy disallows Grep");
    assert_has(&last_said(&requests[4]), "needs the user's approval");

    let mut shell = home.spawn(TELLIN, &["/tidy"]);
    shell.wait_for("Let /tidy use bash?");
    shell.send("\x1b");
    shell.wait_gone("Let /tidy use bash?");
    shell.wait_for("Refused it");
    shell.enter("look");
    shell.wait_for("Found it");
    assert_has(&message(&server, false), "a.txt");
    assert!(!home.project().join("made").exists() && !home.user().join("outside").exists());
}

#[test]
fn a_commands_model_serves_its_turn_alone() {
    let (home, server) = with_model([say("First"), say("Second"), say("ok")]);
    own_command(&home, "mine", "---\nmodel: local/small\n---\nBe quick.");
    home.write(".claude/commands/theirs.md", "---\nmodel: local/dear\n---\nSpend.");
    let mut shell = home.spawn(TELLIN, &["/mine"]);
    shell.wait_for("First");
    shell.wait_for("Completed");
    shell.enter("go");
    shell.wait_for("Second");
    assert_has(&run(&home, &["-p", "/theirs"]).stderr, "theirs.md is not trusted");
    let models: Vec<_> =
        server.requests().iter().map(|request| request.json()["model"].clone()).collect();
    assert_eq!(models, ["small", "mock", "mock"]);
}

#[test]
fn a_plugins_parts_go_by_its_name_and_its_shell_lines_need_no_further_trust() {
    let task = Reply::new().call("task", json!({ "prompt": "Do", "agent": "kit:audit:docs" }));
    let (home, server) = with_model([say("ok"), say("ok"), task, say("Audited"), say("ok")]);
    if !is_sandboxed(&home) {
        return;
    }
    home.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    home.write("kit/words.txt", "PACKED");
    home.write("kit/commands/api/show.md", "It says !`cat ${CLAUDE_PLUGIN_ROOT}/words.txt`");
    home.write("kit/skills/pdf/SKILL.md", "---\ndescription: Forms\n---\nFill it in.");
    home.write("kit/agents/audit/docs.md", "Audit by ${CLAUDE_PLUGIN_ROOT}/words.txt");
    run(&home, &["plugin", "install", "kit", "--yes"]).ok();
    run(&home, &["-p", "/kit:api:show"]).ok();
    assert_eq!(message(&server, false), "It says PACKED");
    run(&home, &["-p", "/pdf"]).ok();
    assert_has(&message(&server, false), "Use the skill \"kit:pdf\"");
    run(&home, &["-p", "go"]).ok();
    assert!(server.requests()[3].holds("plugins/kit/words.txt"));
    let report = run(&home, &["doctor"]).stdout;
    for line in
        ["/kit:api:show, /show  It says", "/kit:pdf, /pdf  Forms", "agent kit:audit:docs  Audit"]
    {
        assert_has(&report, line);
    }
}

#[test]
fn a_plugins_file_is_trusted_only_for_what_its_approval_showed() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say("ok"));
    home.write(home.user().join("far.txt"), "FAR");
    home.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit", "skills": ["./helper.md"]}"#);
    home.write("kit/helper.md", "---\nname: helper\n---\n!`true`");
    home.write("kit/commands/far.md", "@~/far.txt");
    home.write("kit/commands/dear.md", "---\nmodel: local/dear\n---\nSpend.");
    home.write("plain/package.json", "{}");
    home.write("plain/commands/sum.md", "!`expr 40 + 2`");
    let shown = run(&home, &["plugin", "install", "kit", "--yes"]).ok();
    assert_has(&shown, "! lines: helper.md");
    run(&home, &["plugin", "install", "plain", "--yes"]).ok();
    for name in ["far", "dear", "sum"] {
        assert_has(
            &run(&home, &["-p", &format!("/{name}")]).stderr,
            &format!("{name}.md is not trusted"),
        );
    }
    assert_eq!(message(&server, false), "!`expr 40 + 2`");
    assert!(!server.requests()[0].holds("FAR"));
    assert_eq!(server.requests()[1].json()["model"], "mock");
}

#[test]
fn without_a_sandbox_a_plugins_shell_line_is_refused_and_the_users_asks_in_any_mode() {
    let (home, _server) = scripted("[sandbox]\nenabled = false", &[]);
    own_command(&home, "mine", "!`touch made`");
    home.write("kit/commands/theirs.md", "!`touch made`");
    home.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    run(&home, &["plugin", "install", "kit", "--yes"]).ok();
    run(&home, &["-p", "--mode", "full", "/theirs"]).fails(1, "runs only in the sandbox");
    run(&home, &["-p", "--mode", "full", "/mine"]).fails(1, "`touch made` did not run");
    assert!(!home.project().join("made").exists());
}

#[test]
fn a_background_tasks_report_does_not_end_a_commands_lists() {
    let (home, server) = with_model([]);
    let wait = json!({ "command": "until [ -e go ]; do sleep 0.05; done; echo WAITED" });
    server.respond_with(move |request| match last_said(request) {
        said if said == "Tidy." => {
            Reply::new().call("task", json!({ "prompt": "Wait.", "background": true }))
        }
        said if said == "Wait." => Reply::new().call("bash", wait.clone()),
        said if said == "WAITED" => say("REPORT"),
        said if said.contains("with that report") => {
            Reply::new().call("grep", json!({ "pattern": "a" }))
        }
        _ => say("Noted"),
    });
    home.write(".claude/commands/tidy.md", "---\ndisallowed-tools: Grep\n---\nTidy.");
    let mut shell = home.spawn(TELLIN, &["--mode", "full", "/tidy"]);
    shell.wait_for("Noted");
    shell.wait_for("Completed");
    home.write("go", "");
    assert_has(&last_said(&server.wait_for_requests(6)[5]), "/tidy disallows Grep");
}

#[test]
fn a_command_that_lists_bash_may_read_a_job_but_asks_to_type_in_one() {
    let calls = [("job", json!({ "id": 1 })), ("job", json!({ "id": 1, "input": "a" }))];
    let start = ("bash", json!({ "command": "sleep 60", "background": true }));
    let (home, server) = scripted("", &[&[start], &calls[..]].concat());
    home.write(".claude/commands/go.md", "---\nallowed-tools: Bash(sleep:*)\n---\nGo.");
    run(&home, &["-p", "--mode", "full", "/go"]).ok();
    let asked = |at: usize| last_said(&server.requests()[at]).contains("`allowed-tools`");
    assert_eq!([1, 2, 3].map(asked), [false, false, true]);
}
