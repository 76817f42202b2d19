//! What users bring from other agents: instructions, Markdown commands and skills.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_testkit::{ModelServer, Reply};

use crate::run::*;

fn message(server: &ModelServer, first: bool) -> String {
    let request = server.requests().pop().unwrap();
    match first {
        true => request.messages()[0]["content"].as_str().unwrap().to_owned(),
        false => crate::guest::last_said(&request),
    }
}

#[test]
fn instructions_come_from_the_user_and_from_the_root_down() {
    let (home, server) = with_model([say("ok")]);
    fs::write(home.tellin().join("AGENTS.md"), "USER RULE").unwrap();
    home.write(".git/HEAD", "ref: refs/heads/main\n");
    home.write("Agents.md", "\u{feff}ROOT\r\nRULE\r\n");
    home.write("CLAUDE.md", "SHADOWED");
    home.write("app/CLAUDE.md", "APP RULE");
    home.write("app/deep/AGENTS.md", "NOT YET");
    let output =
        home.command(TELLIN).current_dir(home.project().join("app")).args(["-p", "go"]).output();
    Ran::from(output.unwrap()).ok();
    let system = message(&server, true);
    let places =
        ["USER RULE", "\nROOT\nRULE\n", "APP RULE"].map(|rule| system.find(rule).expect(rule));
    assert!(places.is_sorted() && !system.contains("SHADOWED") && !system.contains("NOT YET"));
}

#[test]
fn instructions_that_would_fill_the_window_are_cut_and_both_sides_are_told() {
    let (home, server) = with_model([say("ok")]);
    fs::write(home.tellin().join("AGENTS.md"), "USER RULE").unwrap();
    home.write("AGENTS.md", format!("{}LAST", "A rule.\n".repeat(120_000)));
    let ran = run(&home, &["-p", "go"]);
    assert!(ran.stderr.contains("AGENTS.md is too long for this model's window"), "{ran:?}");
    let system = message(&server, true);
    assert!(system.contains("USER RULE") && system.contains("A rule.\n[Cut to fit the context."));
    assert!(!system.contains("LAST"));
}

#[test]
fn a_nested_file_joins_once_when_its_folder_is_touched_and_survives_compaction() {
    let read = || Reply::new().call("read", json!({"path": "lib/sub/a.txt"}));
    let (home, server) =
        with_model([read(), say(&"Long. ".repeat(200)), say("In short."), read(), say("ok")]);
    home.write("lib/sub/a.txt", "text");
    home.write("lib/AGENTS.md", "NESTED RULE");
    run(&home, &["-p", "go"]).ok();
    run(&home, &["-c", "-p", "/compact"]).ok();
    run(&home, &["-c", "-p", "again"]).ok();
    let counts =
        server.requests().into_iter().map(|request| request.text().matches("NESTED RULE").count());
    assert_eq!(counts.collect::<Vec<_>>(), [0, 1, 1, 1, 1]);
    assert!(run(&home, &["-c", "-p", "/status"]).ok().contains("lib/AGENTS.md"));
}

#[test]
fn a_link_to_a_secret_is_never_sent() {
    let (home, server) = with_model([say("ok")]);
    let key = home.write(home.user().join(".ssh/id_ed25519"), "PRIVATE");
    symlink(key, home.project().join("AGENTS.md")).unwrap();
    assert!(run(&home, &["-p", "go"]).stderr.contains("may hold credentials"));
    assert!(!server.requests()[0].text().contains("PRIVATE"));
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
