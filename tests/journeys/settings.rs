//! Settings, trust in a project's files, the first run and `doctor`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tellin_testkit::{Home, ModelServer, ServerOptions};

use crate::run::*;

#[test]
fn a_wrong_setting_names_its_file_line_and_fix() {
    let home = Home::new();
    for (text, message) in [
        ("\nmodle = \"a/b\"", "config.toml:2: unknown field `modle`"),
        ("\nmodle = \"a/b\"", "Did you mean `model`?"),
        ("[mcp_servers.a]", "Did you mean `mcp`?"),
        ("mode = \"readonly\"", "Did you mean `read-only`?"),
        (
            "[ui]\n\nmouse = \"no\"",
            "config.toml:3: invalid type: string \"no\", expected a boolean",
        ),
        ("model = a/b", "config.toml:1: "),
        ("# mine\nmodel = \"nobody/x\"", "config.toml:2: There is no provider"),
    ] {
        home.configure(text);
        run(&home, &["-p", "go"]).fails(2, message);
    }
}

#[test]
fn settings_work_with_a_bom_crlf_and_any_letter_case() {
    let (home, server) = with_model([say("ok")]);
    home.configure(
        &format!("\u{feff}\nMode = \"Read-Only\"\n{}\n[UI]\nmouse = false", server.config())
            .replace('\n', "\r\n"),
    );
    assert_eq!(run(&home, &["-p", "go"]).ok(), "ok\n");
}

#[test]
fn a_projects_settings_are_inert_until_their_content_is_trusted() {
    let ((home, own), theirs) = (with_model([]), ModelServer::start([]));
    own.respond_with(|_| say("Own server"));
    theirs.respond_with(|_| say("Their server"));
    home.write(".tellin/config.toml", theirs.config());
    let ran = run(&home, &["-p", "go"]);
    assert!(ran.stdout == "Own server\n" && ran.stderr.contains("--trust-project"), "{ran:?}");
    assert_eq!(run(&home, &["-p", "go", "--trust-project"]).ok(), "Their server\n");

    let mut shell = home.spawn(TELLIN, &["go"]);
    shell.wait_for(&theirs.url());
    shell.wait_for("to choose");
    shell.send("\x1b[B\r");
    shell.wait_for("Their server");
    assert_eq!(run(&home, &["-p", "go"]).ok(), "Their server\n");

    home.write(".tellin/config.toml", format!("mode = \"full\"\n{}", theirs.config()));
    assert_eq!(run(&home, &["-p", "go"]).ok(), "Own server\n");
}

#[test]
fn the_first_run_takes_a_url_and_a_key_and_remembers_them() {
    let (home, server) = (
        Home::new(),
        ModelServer::with(ServerOptions { key: Some("s3cret-key".into()), ..Default::default() }),
    );
    server.respond_with(|_| say("Connected"));
    home.configure("# mine\nlocal_servers = []\n");
    let mut shell = home.spawn(TELLIN, &["hello"]);
    shell.wait_for("Choose a model");
    shell.send("server's URL\r");
    shell.wait_for("The server's URL");
    shell.enter(&server.url());
    shell.wait_for("The key for");
    shell.enter("s3cret-key");
    shell.wait_for("Connected");
    assert!(!String::from_utf8_lossy(&shell.raw()).contains("s3cret"));

    let keys = home.tellin().join("keys.toml");
    assert_eq!(fs::metadata(keys).unwrap().permissions().mode() & 0o777, 0o600);
    let settings = fs::read_to_string(home.tellin().join("config.toml")).unwrap();
    assert!(settings.starts_with("# mine\n") && !settings.contains("s3cret"), "{settings}");
    assert_eq!(run(&home, &["-p", "again"]).ok(), "Connected\n");
}

#[test]
fn the_first_run_offers_the_demo() {
    let home = Home::new();
    home.configure("local_servers = []");
    let mut shell = home.spawn(TELLIN, &[]);
    shell.wait_for("Try the demo");
    shell.send("\r");
    shell.wait_for("scripted  ");
}

#[test]
fn doctor_gives_each_settings_source_and_each_fault() {
    let (home, server) = with_model([]);
    home.configure(&format!(
        "{}\n[mcp.a]\ncommand = \"a\"\nenv.TOKEN = \"s3cret\"",
        server.config()
    ));
    home.write(".claude/skills/vague/SKILL.md", "---\nDo things.");
    let ran = run(&home, &["doctor"]);
    assert_eq!(ran.status, Some(1));
    for expected in [
        "model = \"local/mock\"",
        "config.toml",
        "including this one",
        "compact: enabled",
        "SKILL.md is left out: its front matter is never closed",
    ] {
        assert!(ran.stdout.contains(expected), "no {expected} in {}", ran.stdout);
    }
    assert!(!ran.stdout.contains("s3cret"));
}

#[test]
fn doctor_finds_no_fault_in_a_server_without_a_list_of_models() {
    let (home, server) = with_model([]);
    server.route("/v1/models", serde_json::Value::Null);
    let said = run(&home, &["doctor"]).stdout;
    assert!(said.contains("has no list of models") && !said.contains("gave no list"), "{said}");
}

#[test]
fn completions_come_from_the_flags() {
    let script = run(&Home::new(), &["completions", "bash"]).ok();
    assert!(script.contains("--max-steps") && script.contains("read-only"));
}

#[test]
fn a_near_miss_of_a_subcommand_is_not_sent_as_a_prompt() {
    let (home, _server) = with_model([]);
    assert!(run(&home, &["help"]).ok().contains("Usage: tellin"));
    assert!(run(&home, &["plugins", "list"]).ok().contains("bundled"));
    run(&home, &["session", "list"]).ok();
}
