//! `AGENTS.md`, `CLAUDE.md` and their kin, with their imports and rules.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_testkit::Reply;

use crate::guest::assert_has;
use crate::library::message;
use crate::run::*;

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
fn claude_codes_files_come_once_each_from_the_widest_to_the_most_personal() {
    let (home, server) = with_model([say("ok")]);
    home.write(home.user().join(".claude/CLAUDE.md"), "ONE @~/notes.md");
    home.write(home.user().join("notes.md"), "TWO");
    home.write(home.user().join(".claude/rules/a.md"), "THREE");
    home.write("AGENTS.md", "FOUR");
    home.write(
        "CLAUDE.md",
        "@AGENTS.md\n\n<!-- HIDDEN -->\n\nFIVE, `@x.md`, @.claude/rules/b/c.md.",
    );
    home.write("x.md", "HIDDEN");
    home.write(".claude/rules/b/c.md", "SIX @../../../CLAUDE.md");
    home.write(".claude/CLAUDE.md", "SEVEN");
    home.write(".claude/rules/copy.md", "SEVEN\n");
    home.write("claude.local.md", "EIGHT");
    let ran = run(&home, &["-p", "go"]);
    assert_eq!(ran.stderr, "");
    let system = message(&server, true);
    let words = ["ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT"];
    assert_eq!(words.map(|word| system.matches(word).count()), [1; 8], "{system}");
    assert!(words.map(|word| system.find(word)).is_sorted() && !system.contains("HIDDEN"));
}

#[test]
fn a_file_whose_place_another_takes_is_named_once_unless_its_text_is_there() {
    let (home, server) = with_model([say("ok"), say("ok"), say("ok"), say("ok")]);
    home.write("AGENTS.md", "SHARED");
    symlink("AGENTS.md", home.project().join("CLAUDE.md")).unwrap();
    assert_eq!(run(&home, &["-p", "go"]).stderr, "");
    assert_eq!(message(&server, true).matches("SHARED").count(), 1);

    fs::remove_file(home.project().join("CLAUDE.md")).unwrap();
    home.write("CLAUDE.md", "DIFFERS");
    home.write("../CLAUDE.md", "ABOVE");
    assert_has(&run(&home, &["doctor"]).stdout, "CLAUDE.md: it is above the project");
    assert_has(&run(&home, &["-p", "go"]).stderr, "CLAUDE.md: AGENTS.md takes its place");
    assert_eq!(run(&home, &["-p", "go"]).stderr, "");
    assert_has(&run(&home, &["doctor"]).stdout, "CLAUDE.md: AGENTS.md takes its place");

    home.write("CLAUDE.md", "@AGENTS.md");
    home.write("AGENTS.override.md", "MINE");
    assert_has(&run(&home, &["-p", "go"]).stderr, "AGENTS.md: AGENTS.override.md takes its place");
    assert!(message(&server, true).contains("MINE") && !message(&server, true).contains("SHARED"));
}

#[test]
fn imports_are_bounded_and_never_secret() {
    let (home, server) = with_model([say("ok")]);
    home.write(home.user().join(".ssh/id_ed25519"), "PRIVATE");
    home.write(".env", "MODE=PRIVATE");
    home.write("big.txt", "x".repeat(2 << 20));
    (1..=5)
        .for_each(|hop| drop(home.write(format!("{hop}.md"), format!("HOP{hop} @{}.md", hop + 1))));
    (0..100).for_each(|file| drop(home.write(format!("n/{file}.md"), format!("MANY{file}."))));
    let many: String = (0..100).map(|file| format!(" @n/{file}.md")).collect();
    home.write("CLAUDE.md", format!("@~/.ssh/id_ed25519 @.env @big.txt @gone.md @ann @1.md{many}"));
    run(&home, &["-p", "--trust-project", "go"]).ok();
    let system = message(&server, true);
    let held = ["PRIVATE", "HOP4", "HOP5", "MANY94.", "MANY95."].map(|text| system.contains(text));
    assert_eq!(held, [false, true, false, true, false]);
    let report = run(&home, &["doctor"]).stdout;
    for cause in [
        "@.env is not imported: it may hold credentials",
        "id_ed25519 is not imported: it may hold credentials",
        "big.txt: it is larger than",
        "@gone.md is not imported: there is no such file",
        "4.md: @5.md is not imported: a chain",
        "there may be 100 imports",
    ] {
        assert_has(&report, cause);
    }
    assert!(!report.contains("@ann"));
}

#[test]
fn what_a_project_takes_from_outside_it_asks_and_is_remembered() {
    let (home, server) = with_model([]);
    server.respond_with(|_| say("Answered"));
    home.write(home.user().join("mine.md"), "IMPORTED");
    let linked = home.write(home.user().join("team/rule.md"), "LINKED");
    home.write(".claude/rules/own.md", "@~/mine.md");
    symlink(linked, home.project().join(".claude/rules/team.md")).unwrap();
    let sent = || ["IMPORTED", "LINKED"].map(|text| message(&server, true).contains(text));
    assert_has(&run(&home, &["-p", "go"]).stderr, "~/mine.md is outside the project");
    assert_eq!(sent(), [false; 2]);
    run(&home, &["-p", "--trust-project", "go"]).ok();
    assert_eq!(sent(), [true; 2]);

    let mut shell = home.spawn(TELLIN, &["go"]);
    shell.wait_for("team/rule.md");
    shell.send("\x1b");
    shell.wait_for("Answered");
    assert_has(&run(&home, &["doctor"]).stdout, "you refused ~/mine.md");
    assert_eq!(sent(), [false; 2]);
    shell.enter("/trust");
    shell.wait_for("asked again");
    let before = server.requests().len();
    shell.enter("again");
    shell.wait_for("bring in files from outside");
    shell.send("\x1by");
    server.wait_for_requests(before + 1);
    run(&home, &["-p", "go"]).ok();
    assert_eq!(sent(), [true; 2]);
}

#[test]
fn a_rule_with_paths_joins_once_when_one_of_them_is_touched() {
    let read = |path: &str| Reply::new().call("read", json!({ "path": path }));
    let paths = ["docs/a.md", "src/deep/a.tsx", "src/b.ts", "a.md"];
    let (home, server) =
        with_model(paths.map(read).into_iter().chain([say("ok"), read("src/b.ts"), say("ok")]));
    paths.iter().for_each(|path| drop(home.write(path, "text")));
    home.write(
        ".claude/rules/ts.md",
        "\u{feff}---\r\npaths:\r\n  - \"a[\"\r\n  - \"src/**/*.{ts,tsx}\"\r\n---\r\nTYPED",
    );
    home.write(home.user().join(".claude/rules/top.md"), "---\npaths: \"*.md\"\n---\nTOPMOST");
    assert_has(&run(&home, &["-p", "go"]).stderr, "a[ is not a valid pattern");
    run(&home, &["-c", "-p", "again"]).ok();
    let counts = |text| {
        server.requests().iter().map(|it| it.text().matches(text).count()).collect::<Vec<_>>()
    };
    assert_eq!(counts("TYPED"), [0, 0, 1, 1, 1, 1, 1]);
    assert_eq!(counts("TOPMOST"), [0, 0, 0, 0, 1, 1, 1]);
    assert_has(&run(&home, &["doctor"]).stdout, ".claude/rules/ts.md, for src/**/*.{ts,tsx}");
}

#[test]
fn the_users_right_to_import_does_not_pass_to_a_file_that_the_agent_can_write() {
    let (home, server) = with_model([say("ok")]);
    home.write(home.user().join("far.md"), "FAR");
    home.write(home.user().join("open/notes.md"), "OPEN @~/far.md");
    let inside = home.write("notes.md", "INSIDE @~/far.md");
    home.write(
        home.user().join(".claude/CLAUDE.md"),
        format!("@{} @~/open/notes.md", inside.display()),
    );
    let open = home.user().join("open");
    let ran = run(&home, &["-p", "--add-dir", open.to_str().unwrap(), "go"]);
    assert_has(&ran.stderr, "~/far.md is outside the project");
    let sent = ["INSIDE", "OPEN", "FAR"].map(|text| message(&server, true).contains(text));
    assert_eq!(sent, [true, true, false]);
}

#[test]
fn a_link_named_as_markdown_does_not_unmask_its_file() {
    let (home, server) = with_model([say("ok")]);
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    home.write("settings.json", format!("LINKED {token}"));
    symlink("settings.json", home.project().join("AGENTS.md")).unwrap();
    run(&home, &["-p", "go"]).ok();
    assert!(server.requests()[0].holds("LINKED") && !server.requests()[0].holds(&token));
}

#[test]
fn mentions_and_rules_are_bounded_and_a_linked_folder_is_judged_whole() {
    let (home, _server) = with_model([]);
    home.write("CLAUDE.md", "@a ".repeat(1001));
    for name in ["a", "b"] {
        home.write(format!(".claude/rules/{name}.md"), name.repeat(600 << 10));
    }
    let far = home.write(home.user().join("far/private.md"), "x");
    symlink(far.parent().unwrap(), home.project().join(".claude/rules/far")).unwrap();
    let report = run(&home, &["doctor"]).stdout;
    for cause in ["after the first 1000", "b.md: it and later rules", "~/far: it is outside"] {
        assert_has(&report, cause);
    }
    assert!(!report.contains("private.md"));
}
