//! What users bring from other agents: Markdown commands, skills and agents, by name and number.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_testkit::{ModelServer, Reply};

use crate::guest::{assert_has, last_said};
use crate::run::*;

pub(crate) fn message(server: &ModelServer, first: bool) -> String {
    let request = server.requests().pop().unwrap();
    match first {
        true => request.messages()[0]["content"].as_str().unwrap().to_owned(),
        false => last_said(&request),
    }
}

#[test]
fn markdown_files_are_commands_and_a_bad_one_stops_nothing() {
    let (home, server) = with_model([say("one"), say("two")]);
    home.write(
        ".claude/commands/Code Révue.MD",
        "\u{feff}---\r\ndescription: Review: all\r\n---\r\n\r\nCheck $1 for $2.\r\n",
    );
    home.write(".claude/commands/broken.md", "---\ndescription: x\n");
    let elsewhere = home.write("shared/plain.txt", "Explain this.");
    fs::create_dir(home.tellin().join("commands")).unwrap();
    symlink(elsewhere, home.tellin().join("commands/explain.md")).unwrap();

    let ran = run(&home, &["-p", "/code-révue \"a b.rs\" $1"]);
    assert!(
        ran.stderr.contains("broken.md is left out: its front matter is never closed"),
        "{ran:?}"
    );
    assert_eq!(message(&server, false), "Check a b.rs for $1.");
    run(&home, &["-p", "/explain !the loop"]).ok();
    assert_eq!(message(&server, false), "Explain this.\n\n!the loop");
}

#[test]
fn a_clash_with_a_built_in_command_names_the_file() {
    let (home, _server) = with_model([]);
    home.write(".tellin/commands/status.md", "How is it going?");
    assert!(run(&home, &["-p", "/help"]).stderr.contains("commands/status.md is left out"));
}

#[test]
fn a_saved_command_works_without_a_restart() {
    let (home, server) = with_model([say("Done")]);
    let mut shell = home.spawn(TELLIN, &[]);
    shell.enter("/greet");
    shell.wait_for("There is no command /greet");
    home.write(
        ".tellin/commands/greet.md",
        "---\ndescription: Say hello nicely\n---\nGreet $ARGUMENTS",
    );
    shell.send("/gre");
    shell.wait_for("Say hello nicely");
    shell.enter("et Ann");
    shell.wait_for("Done");
    assert_eq!(message(&server, false), "Greet Ann");
}

#[test]
fn only_a_skills_name_and_description_are_in_the_prompt_until_it_is_used() {
    let read = Reply::new().call("read", json!({"path": "~/.agents/skills/pdf/SKILL.md"}));
    let (home, server) = with_model([read, say("one"), say("two")]);
    home.write(
        home.user().join(".agents/skills/pdf/SKILL.md"),
        "---\nname: pdf\ndescription: >\n  Fill in\n  forms\n---\nTHE STEPS cost $1",
    );
    run(&home, &["-p", "go"]).ok();
    assert!(
        message(&server, true).ends_with("- pdf (~/.agents/skills/pdf/SKILL.md): Fill in forms")
    );
    assert!(
        !server.requests()[0].text().contains("THE STEPS")
            && message(&server, false).contains("THE STEPS")
    );
    run(&home, &["-p", "/skill:pdf tax.pdf"]).ok();
    assert!(message(&server, false).ends_with("THE STEPS cost $1\n\ntax.pdf"));
}

#[test]
fn a_short_name_works_where_it_means_one_thing() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say("ok"));
    for name in ["api/test", "web/test", "api/v2/Deploy", "pdf", "git/status"] {
        home.write(format!(".claude/commands/{name}.md"), format!("COMMAND {name}"));
    }
    home.write(".claude/skills/pdf/SKILL.md", "SKILL pdf");
    home.write(
        ".claude/skills/sheets/SKILL.md",
        "---\nname: xlsx\ndescription: d\n---\nSKILL xlsx",
    );
    home.write(".claude/skills/lore/SKILL.md", "---\nuser-invocable: No\n---\nSKILL lore");
    for (line, text) in [
        ("/api:test", "COMMAND api/test"),
        ("/api:v2:deploy", "COMMAND api/v2/Deploy"),
        ("/deploy", "COMMAND api/v2/Deploy"),
        ("/git:status", "COMMAND git/status"),
        ("/pdf", "COMMAND pdf"),
        ("/skill:pdf", "SKILL pdf"),
        ("/xlsx", "SKILL xlsx"),
        ("/sheets", "SKILL xlsx"),
    ] {
        assert_eq!(run(&home, &["-p", line]).stderr, "", "{line}");
        assert!(message(&server, false).ends_with(text), "{line}");
    }
    assert_has(&message(&server, true), "- lore (");
    run(&home, &["-p", "/test"]).fails(1, "There is no command /test");
    run(&home, &["-p", "/lore"]).fails(1, "There is no command /lore");
}

#[test]
fn hundreds_of_files_take_a_bounded_share_and_each_is_within_reach() {
    let skill = |name: &str| Reply::new().call("skill", json!({ "name": name }));
    let (home, server) = with_model([
        say("ok"),
        skill("a zebra"),
        skill("skill-299"),
        say("ok"),
        say("ok"),
        say("ok"),
    ]);
    run(&home, &["-p", "go"]).ok();
    let long = "Use it for a thing. ".repeat(20);
    for number in 0..300 {
        let last = if number == 299 { "Zebras too." } else { "" };
        let text = format!(
            "---\ndescription: {long}{last}\nmodel: sonnet\n---\nBODY-{number} in ${{CLAUDE_SKILL_DIR}}"
        );
        home.write(format!(".claude/skills/skill-{number}/SKILL.md"), &text);
        home.write(format!(".claude/commands/command-{number}.md"), &text);
        home.write(format!(".claude/agents/agent-{}.md", number % 170), &text);
    }
    let said = run(&home, &["-p", "go"]).stderr;
    assert!(said.contains("and 467 more: `model` is not") && said.lines().count() == 2, "{said}");
    let requests = server.requests();
    assert!(requests[1].text().len() < requests[0].text().len() + (26 << 10));
    assert!(requests[1].holds("skill-299: Use it") && requests[1].holds("agent-169: Use it"));
    assert_has(&last_said(&requests[2]), "- skill-299 (.claude/skills/skill-299/SKILL.md)");
    assert!(last_said(&requests[3]).ends_with(".claude/skills/skill-299"));
    run(&home, &["-p", "/command-7"]).ok();
    assert_has(&message(&server, false), "BODY-7 in");
    assert_has(&run(&home, &["-p", "--json", "go"]).stdout, "\"command-299\"");
}

#[test]
fn an_agent_is_held_to_its_patterns_and_to_what_it_disallows() {
    let task = |agent: &str| Reply::new().call("task", json!({ "prompt": "Do", "agent": agent }));
    let bash = |line: &str| Reply::new().call("bash", json!({ "command": line }));
    let (home, server) = with_model([
        task("teller"),
        bash("echo PASSED"),
        bash("echo a; touch made"),
        say("Told."),
        task("careful"),
        bash("true && touch made"),
        bash("true"),
        say("Done."),
    ]);
    home.write(
        ".claude/agents/teller.md",
        "---\ndescription: d\ntools: Read, Bash(echo:*)\n---\nTell.",
    );
    let careful =
        "---\ndescription: d\ndisallowedTools: Write, Bash(touch *)\nmaxTurns: 2\n---\nMind.";
    home.write(".claude/agents/careful.md", careful);
    run(&home, &["-p", "--mode", "full", "go"]).ok();
    let requests = server.requests();
    assert_eq!(last_said(&requests[2]), "PASSED");
    assert_has(&last_said(&requests[3]), "the agent teller may use only Read, Bash(echo:*)");
    assert!(requests[5].holds("\"name\":\"edit\"") && !requests[5].holds("\"name\":\"write\""));
    assert_has(&last_said(&requests[6]), "the agent careful disallows Bash(touch *)");
    assert_has(&last_said(&requests[7]), "Stopped after 2 steps");
    assert!(!home.project().join("made").exists());
}

#[test]
fn a_projects_agent_chooses_its_model_only_once_it_is_trusted() {
    let (home, server) = with_model([]);
    let provider = server.config().split('"').nth(1).unwrap().split('/').next().unwrap().to_owned();
    let agent = format!("---\ndescription: d\nmodel: {provider}/elsewhere\n---\nTell.");
    home.write(".claude/agents/teller.md", agent);
    let delegate = || {
        server.push(Reply::new().call("task", json!({ "prompt": "Do", "agent": "teller" })));
        server.push(say("Told."));
        server.push(say("All done"));
    };
    let went_elsewhere = || {
        let requests = server.requests();
        requests[requests.len() - 2].holds(r#""model":"elsewhere""#)
    };
    delegate();
    assert_has(&run(&home, &["-p", "go"]).stderr, "teller.md is not trusted");
    assert!(!went_elsewhere());

    delegate();
    let mut shell = home.spawn(TELLIN, &["go"]);
    shell.wait_for(&format!("Uses the model {provider}/elsewhere"));
    crate::tools::choose(&mut shell, 1);
    shell.wait_for("All done");
    assert!(went_elsewhere());
}

#[test]
fn a_link_out_of_the_project_asks_once_unless_it_plainly_shares_a_command_or_skill() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say("Answered"));
    for (link, file, text, is_to_folder) in [
        ("skills/pdf", "team/pdf/SKILL.md", "SHARED", true),
        ("skills/spy/SKILL.md", "diary.md", "DIARY", false),
        ("commands/team", "team/commands/go.md", "Go.", true),
        ("commands/notes", "notes/memo.md", "MEMO", true),
    ] {
        let file = home.write(home.user().join(file), text);
        let link = home.project().join(".claude").join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(if is_to_folder { file.parent().unwrap() } else { &file }, link).unwrap();
    }
    let sent = || ["SHARED", "DIARY"].map(|text| message(&server, true).contains(text));
    assert_has(&run(&home, &["-p", "/go"]).stderr, "~/diary.md is outside the project");
    assert_eq!(sent(), [true, false]);
    run(&home, &["-p", "/memo"]).fails(1, "There is no command /memo");

    let mut shell = home.spawn(TELLIN, &[]);
    shell.wait_for("link to files outside it?");
    shell.send("\x1by");
    shell.wait_gone("link to files outside it?");
    shell.send("/mem");
    shell.wait_for("MEMO");
    assert_eq!(run(&home, &["-p", "/memo"]).stderr, "");
    assert_eq!(sent(), [true, true]);
}

#[test]
fn a_file_that_is_reached_twice_is_named_once() {
    let (home, _server) = with_model([say("ok")]);
    home.write(".claude/skills/a/SKILL.md", "---\neffort: low\n---\nGo.");
    symlink(".claude", home.project().join(".agents")).unwrap();
    assert_eq!(run(&home, &["-p", "go"]).stderr.matches("SKILL.md").count(), 1);
}
