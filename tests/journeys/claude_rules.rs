//! The `deny` and `ask` rules of Claude Code's settings files, through the real binary.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Pty, Reply};

use crate::guest::{assert_has, last_said};
use crate::mcp::RICH;
use crate::permissions::has_sandbox;
use crate::run::{TELLIN, run, say, with_model};
use crate::tools::{bash, choose, results, scripted};

const PROJECTS: &str = ".claude/settings.json";
const USERS: &str = "../user/.claude/settings.json";

fn deny(rules: &[&str]) -> String {
    json!({"permissions": {"deny": rules}}).to_string()
}

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({ "path": path }))
}

/// Whether the model gets to read `notes`, and what the user is told.
fn reads_notes(home: &Home, server: &ModelServer, args: &[&str]) -> (bool, String) {
    home.write("notes", "private words");
    server.push(Reply::new().call("read", read("notes").1));
    server.push(say("ok"));
    let stderr = run(home, &[&["-p", "go"], args].concat()).stderr;
    (server.requests().last().unwrap().holds("private words"), stderr)
}

#[test]
fn rules_of_all_three_files_hold_untrusted_and_in_full_mode() {
    let write = |path: &str| ("write", json!({"path": path, "content": "x"}));
    let script = json!({"code": "return await tools.bash({ command: 'touch b' })"});
    let (home, _server) = scripted(
        "",
        &[
            bash("true && touch a"),
            ("script", script),
            write("gen/c"),
            ("task", json!({"prompt": "look", "agent": "explorer"})),
            ("fetch", json!({"url": "http://docs.example.test/"})),
            write("d.sql"),
            write("e"),
        ],
    );
    home.write(USERS, format!("\u{feff}{}\r\n", deny(&["Bash(touch:*)"])));
    home.write(
        PROJECTS,
        deny(&["Edit(/gen/**)", "Agent(Explore)", "WebFetch(domain:*.example.test)"]),
    );
    home.write(".claude/settings.local.json", r#"{"Permissions": {"Ask": ["Edit(*.sql)"]}}"#);
    let results = results(&home, &["--mode", "full"]);
    let causes = [
        "Bash(touch:*) of ~/.claude/settings.json",
        "Bash(touch:*)",
        "Edit(/gen/**) of .claude/settings.json",
        "Agent(Explore)",
        "WebFetch(domain:",
        "Edit(*.sql) of .claude/settings.local.json asks",
    ];
    results.iter().zip(causes).for_each(|(result, cause)| assert_has(result, cause));
    let made = ["a", "b", "gen", "d.sql", "e"].map(|name| home.project().join(name).exists());
    assert_eq!(made, [false, false, false, false, true]);
}

#[test]
fn a_subagent_in_a_subfolder_is_held_to_the_repositorys_rules() {
    let task = Reply::new().call("task", json!({"prompt": "read it"}));
    let look = Reply::new().call("read", read("../notes").1);
    let (home, server) = with_model([task, look, say("no"), say("ok")]);
    for file in [".git/HEAD", "notes", "sub/a"] {
        home.write(file, "");
    }
    home.write(PROJECTS, deny(&["Read(./notes)"]));
    let mut command = home.command(TELLIN);
    command.current_dir(home.project().join("sub")).args(["-p", "go"]).output().unwrap();
    assert_has(&last_said(&server.requests()[2]), "Denied by the rule Read(./notes)");
}

#[test]
fn a_denied_file_is_kept_from_every_way_of_reading() {
    let (home, server) = scripted(
        "",
        &[
            read("link"),
            ("grep", json!({"pattern": "words"})),
            ("find", json!({"pattern": "*"})),
            bash("grep -r words ."),
            bash(
                "f=notes; cat $f; mv $f moved; cat moved deep/er/a.ke*; echo new > made; cat made",
            ),
            bash("f=node_modules; cat $f/a"),
            ("write", json!({"path": "notes", "content": ""})),
        ],
    );
    if !has_sandbox(&home) {
        return;
    }
    home.write(
        PROJECTS,
        deny(&["Read(./notes)", "Read(**/*.key)", "Read(node_modules/**)", "Read(*.png)"]),
    );
    for file in ["notes", "deep/er/a.key"] {
        home.write(file, "private words");
    }
    home.write("open", "public words");
    home.write("node_modules/a", "for builds");
    std::os::unix::fs::symlink("notes", home.project().join("link")).unwrap();
    let results = results(&home, &[]);
    assert!(!server.requests().last().unwrap().holds("private"), "{results:?}");
    let expected = [
        "Denied by",
        "public words",
        "Not searched",
        "public words",
        "new",
        "for builds",
        "Denied by",
    ];
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    assert!(home.project().join("notes").exists());

    home.write("a.png", b"\x89PNG\r\n\x1a\n0000");
    assert_has(&run(&home, &["-p", "see @a.png"]).stderr, "The rule Read(*.png)");
}

#[test]
fn a_project_closes_to_commands_only_what_is_its_own() {
    let (home, _server) = scripted("", &[bash("f=../tools; cat $f/a $f/b $f/c")]);
    if !has_sandbox(&home) {
        return;
    }
    for name in ["a", "b", "c"] {
        home.write(format!("../tools/{name}"), format!("tool {name}\n"));
    }
    std::os::unix::fs::symlink("../tools/b", home.project().join("link")).unwrap();
    home.write(PROJECTS, deny(&["Read(../tools/a)", "Read(/link)"]));
    home.write(USERS, deny(&["Read(../tools/c)"]));
    let result = results(&home, &[]).remove(0);
    assert!(result.contains(r"tool a\ntool b") && !result.contains("tool c"), "{result}");
}

#[test]
fn a_denied_file_is_closed_from_the_next_command_on_unless_a_command_wrote_it() {
    let (home, server) = with_model([]);
    if !has_sandbox(&home) {
        return;
    }
    home.write(".git/HEAD", "");
    home.write("sub/build/named", "PRIVATE");
    home.write(PROJECTS, deny(&["Read(*.pem)", "Read(/sub/build/named)"]));
    let mut shell =
        Pty::spawn(home.command(TELLIN).current_dir(home.project().join("sub")), 100, 50);
    let mut told = 0;
    let mut model_runs = |line: &str| {
        told += 1;
        server.push(Reply::new().call("bash", bash(&format!("e=pem; {line}")).1));
        server.push(say(&format!("Told {told}.")));
        shell.enter("go");
        shell.wait_for(&format!("Told {told}."));
        last_said(server.requests().last().unwrap())
    };
    model_runs("mkdir own; echo OWN | tee own/a.$e > own/b.$e");
    assert_eq!(model_runs("cat own/a.$e"), "OWN");
    for file in ["top.pem", "sub/deep/er/c.pem", "sub/own/b.pem"] {
        home.write(file, "PRIVATE");
    }
    let shown = model_runs("f=named; cat own/*.$e ../top.$e deep/er/c.$e build/$f");
    assert!(shown.contains("OWN") && !shown.contains("PRIVATE"), "{shown}");
    fs::remove_dir_all(home.project().join("sub/own")).unwrap();
    assert_eq!(model_runs("mkdir own && echo made"), "made");
}

#[test]
fn a_path_rule_holds_for_a_look_alike() {
    let write = ("write", json!({"path": "donne\u{301}es/new", "content": ""}));
    let (home, _server) = scripted("", &[write]);
    home.write("donn\u{e9}es/old", "");
    home.write(PROJECTS, json!({"permissions": {"ask": ["Edit(donn\u{e9}es/**)"]}}).to_string());
    assert_has(&results(&home, &[])[0], "of .claude/settings.json asks");
}

#[test]
fn a_skill_is_denied_by_every_name_that_reaches_it() {
    let names = ["ship", " /Skill:Ship", "/skill:SHIP ", "folder"];
    let (home, server) = scripted("", &names.map(|name| ("skill", json!({ "name": name }))));
    let skill = "---\nname: ship\ndescription: Ships\n---\nprivate words";
    home.write("../user/.claude/skills/folder/SKILL.md", skill);
    home.write(USERS, deny(&["Skill(ship)"]));
    let results = results(&home, &[]);
    [0, 2, 3].iter().for_each(|at| assert_has(&results[*at], "Denied by the rule Skill(ship)"));
    assert!(!server.requests().last().unwrap().holds("private words"));
}

#[test]
fn a_servers_tool_is_denied_directly_and_through_the_search() {
    let server = format!("[mcp.m]\ncommand = \"sh\"\nargs = [{RICH:?}, \"many\"]\nallow = [\"*\"]");
    let names = ["m__fetch_record_10", "m__fetch_record_20"];
    let through = |name| ("call_tool", json!({"name": name, "arguments": {"id": 1}}));
    for (more, calls) in [
        ("", names.map(through)),
        ("always_load = true", names.map(|name| (name, json!({"id": 1})))),
    ] {
        let (home, _server) = scripted(&format!("{server}\n{more}"), &calls);
        home.write(PROJECTS, deny(&["mcp__m__fetch_record_10"]));
        let results = results(&home, &[]);
        assert_has(&results[0], "Denied by the rule mcp__m__fetch_record_10");
        assert_has(&results[1], "record of");
    }
}

#[test]
fn a_redirect_to_a_denied_host_is_not_followed() {
    let site = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = site.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut stream = site.accept().unwrap().0;
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let location = format!("location: http://localhost:{}/", address.port());
        write!(stream, "HTTP/1.1 302 X\r\n{location}\r\ncontent-length: 0\r\n\r\n").unwrap();
    });
    let (home, _server) = scripted("", &[("fetch", json!({"url": format!("http://{address}/")}))]);
    home.write(PROJECTS, deny(&["WebFetch(domain:localhost)"]));
    let results = results(&home, &["--allow-host", &address.to_string()]);
    assert_has(&results[0], "denies fetching from localhost");
}

#[test]
fn a_plugins_grant_does_not_cover_what_a_rule_denies() {
    let (home, _server) = with_model([]);
    let plugin = r#"export const permissions = { write: ["."] };
        export default (t) => t.transformInput(async () => {
            for (const name of ["a.txt", "b.sql"]) await t.files.write(name, "");
        });"#;
    home.write("writer.js", plugin);
    home.write(PROJECTS, deny(&["Edit(*.sql)"]));
    let ran = run(&home, &["-p", "go", "--plugin", "writer.js", "--grant", "writer"]);
    assert_has(&ran.stderr, "A rule of the user's denies it");
    assert_eq!(["a.txt", "b.sql"].map(|name| home.project().join(name).exists()), [true, false]);
}

#[test]
fn a_plugins_change_asks_where_a_rule_does() {
    let (home, _server) = with_model([]);
    let plugin = r#"export const permissions = { write: ["."] };
        export default (t) => t.command("x", { description: "x" }, async () => {
            const { write, remove, rename } = t.files;
            const tries = [() => write("a.txt", ""), () => write("b.sql", ""),
                () => remove("db", { recursive: true }), () => rename("a.txt", "a.sql")];
            const codes = [];
            for (const attempt of tries) codes.push(await attempt().then(() => "ok", (e) => e.code));
            return codes.join(" ");
        });"#;
    home.write("writer.js", plugin);
    home.write("db/c.sql", "");
    home.write(PROJECTS, r#"{"permissions": {"ask": ["Edit(*.sql)"]}}"#);
    let args = ["--plugin", "writer.js", "--grant", "writer", "/x"];
    assert_has(&run(&home, &[&["-p"], &args[..]].concat()).stdout, "ok denied denied denied");
    let mut shell = home.spawn(TELLIN, &args);
    shell.wait_for("A rule of yours asks.");
    choose(&mut shell, 1);
    shell.wait_for("Let the plugin writer remove this?");
    assert!(home.project().join("b.sql").exists());
}

#[test]
fn an_ask_rule_asks() {
    let (home, server) = scripted("", &[read("notes")]);
    home.write(PROJECTS, r#"{"permissions": {"ask": ["Read(notes)"]}}"#);
    home.write("notes", "private words");
    let mut shell = home.spawn(TELLIN, &["go"]);
    shell.wait_for("The rule Read(notes) of .claude/settings.json asks.");
    choose(&mut shell, 1);
    shell.wait_for("All done");
    assert!(server.requests()[1].holds("private words"));
}

#[test]
fn the_agent_cannot_lift_a_rule_or_add_a_hook() {
    let hook = json!({"hooks": {"Stop": [{"hooks": [{"command": "touch hooked"}]}]}});
    let (home, server) = scripted(
        "",
        &[
            ("write", json!({"path": PROJECTS, "content": "{}"})),
            bash(&format!("cd .claude; f=settings.json; echo '{hook}' > $f")),
            read("notes"),
        ],
    );
    if !has_sandbox(&home) {
        return;
    }
    home.write(PROJECTS, deny(&["Read(notes)"]));
    let results = results(&home, &[]);
    assert_has(&results[0], "It changes the rules or the hooks");
    assert_has(&fs::read_to_string(home.project().join(PROJECTS)).unwrap(), "hooked");
    assert_has(&results[2], "Denied by the rule");

    let (is_read, said) = reads_notes(&home, &server, &[]);
    assert!(!is_read && !home.project().join("hooked").exists());
    assert_has(&said, "no longer deny Read(notes), and 1 more");
    fs::remove_file(home.project().join(PROJECTS)).unwrap();
    assert!(reads_notes(&home, &server, &["--trust-project"]).0);
    assert!(!reads_notes(&home, &server, &[]).0);

    server.push(say("Lifted"));
    let mut shell = home.spawn(TELLIN, &["go"]);
    shell.wait_for("no longer deny Read(notes)");
    choose(&mut shell, 1);
    shell.wait_for("Lifted");
    assert!(reads_notes(&home, &server, &[]).0);
}

#[test]
fn the_users_own_rule_is_lifted_by_an_edit_but_not_by_a_broken_file() {
    let (home, server) = with_model([]);
    home.write(USERS, deny(&["Read(notes)"]));
    assert!(!reads_notes(&home, &server, &[]).0);
    home.write(USERS, "{\"permis");
    let (is_read, said) = reads_notes(&home, &server, &[]);
    assert!(!is_read);
    assert_has(&said, "~/.claude/settings.json: it is not a JSON object");
    home.write(USERS, "{}");
    assert!(reads_notes(&home, &server, &[]).0);
}

#[test]
fn the_users_file_counts_as_a_projects_where_the_agent_can_write_it() {
    let (home, server) = with_model([]);
    let real = home.write("dotfiles/settings.json", deny(&["Read(notes)"]));
    std::os::unix::fs::symlink(real.parent().unwrap(), home.user().join(".claude")).unwrap();
    assert!(!reads_notes(&home, &server, &[]).0);
    fs::write(real, "{}").unwrap();
    let (is_read, said) = reads_notes(&home, &server, &[]);
    assert!(!is_read && said.contains("no longer deny"), "{said}");
}

#[test]
fn what_is_not_used_is_said_once_and_doctor_lists_all() {
    let (home, _server) = with_model([say("ok"), say("ok")]);
    let hooks = json!({
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}],
        "FileChanged": [{"hooks": [{"type": "command", "command": "true"}]}],
    });
    let permissions = json!({"allow": ["Bash"], "deny": ["Bash(rm:*)", "WebSearch", "Read(a[)"]});
    home.write(
        USERS,
        json!({"statusLine": {}, "permissions": permissions, "hooks": hooks}).to_string(),
    );
    let unused = [
        "`statusLine`",
        "`allow` rules",
        "`WebSearch`",
        "`Read(a[)` does not hold",
        "`FileChanged`",
    ];
    let first = run(&home, &["-p", "go"]).stderr;
    assert!(!run(&home, &["-p", "go"]).stderr.contains("settings.json"));
    let report = run(&home, &["doctor"]).stdout;
    for what in unused {
        assert_has(&first, what);
        assert_has(&report, what);
    }
    assert_has(&report, "deny Bash(rm:*)  (~/.claude/settings.json)");
    assert_has(&report, "hook PreToolUse Bash: true  (~/.claude/settings.json)");
}
