//! Adding, listing, updating and removing a marketplace, and the Claude Code plugins in it.

use serde_json::{Value, json};
use tellin_testkit::Home;

use crate::guest::assert_has;
use crate::packages::{commit, install, shell};
use crate::registry::Registry;
use crate::run::{run, with_model};

const CATALOG: &str = "market/.claude-plugin/marketplace.json";

/// Has git take `https://github.com/acme/NAME.git` from the project's folder `NAME.git`.
fn stand_in_for_github(home: &Home) {
    let here = home.project().display().to_string();
    let config = format!("[url \"file://{here}/\"]\ninsteadOf = https://github.com/acme/\n");
    home.write(home.user().join(".gitconfig"), config);
}

fn write_hook(home: &Home, command: &str) {
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    home.write("market/plugins/own/hooks/hooks.json", hooks.to_string());
}

fn publish(home: &Home, plugins: Value) -> String {
    home.write(CATALOG, json!({"name": "acme", "plugins": plugins}).to_string());
    commit(home, "market");
    format!("file://{}/market", home.project().display())
}

fn plugin(home: &Home, args: &[&str]) -> String {
    run(home, &[&["plugin"], args].concat()).ok()
}

#[test]
fn a_marketplace_is_added_listed_updated_and_removed() {
    let (home, _server) = with_model([]);
    write_hook(&home, "first.sh");
    home.write("market/plugins/own/themes/dark.json", "{}");
    home.write("market/shared/greet/SKILL.md", "---\ndescription: Greets\n---\n");
    shell(&home, "ln -s ../../shared market/plugins/own/skills; ln -s ~ market/plugins/own/home");
    let own = json!({"name": "own", "source": "./plugins/own", "description": "Ours\u{1b}[2J"});
    let made = json!({"name": "made", "source": {"source": "command", "command": "touch ran"}});
    let url = publish(&home, json!([own, made]));

    assert_has(&plugin(&home, &["inspect", &url]), "own   Ours␛[2J");
    install(&home, "own@acme").fails(1, "There is no marketplace acme");
    let added = install(&home, &url).ok();
    assert_has(&added, "made  Cannot be installed. Its source is a command");
    assert_has(&added, "`tellin plugin install NAME@acme`");
    install(&home, "./market").fails(1, "There is a marketplace named acme already");
    install(&home, "made@acme").fails(1, "outside the sandbox: touch ran");
    run(&home, &["plugin", "install", "own@acme"]).fails(1, "Nobody answered");
    let shown = install(&home, "own@acme").ok();
    for part in [&format!("own (own@acme, from {url})"), "skills: greet", "- hook Stop: first.sh"] {
        assert_has(&shown, part);
    }
    assert!(!home.tellin().join("plugins/own/home").exists());
    assert_has(&plugin(&home, &["list"]), &format!("@acme        {url}"));
    assert_has(&run(&home, &["doctor"]).stdout, "plugins/own/themes: themes are not used");
    assert_has(&plugin(&home, &["update"]), "own is up to date");

    write_hook(&home, "second.sh");
    home.write("market/plugins/own/.env", "");
    publish(&home, json!([own]));
    assert_has(&plugin(&home, &["inspect", "@acme"]), "lists 2 plugins");
    let all = run(&home, &["plugin", "update", "--yes"]);
    all.fails(1, "run `tellin plugin update own`");
    for part in [
        "lists 1 plugin.",
        "Files: .env (new), hooks/hooks.json (changed)",
        "+ NEW hook Stop: second.sh\n- no longer hook Stop: first.sh",
    ] {
        assert_has(&all.stdout, part);
    }
    assert_has(&plugin(&home, &["update", "own", "--yes"]), "Installed own");

    assert_has(&plugin(&home, &["remove", "acme"]), "Removed the marketplace acme");
    run(&home, &["plugin", "update", "own"]).fails(1, "There is no marketplace acme");
    assert_eq!(plugin(&home, &["remove", "own"]), "Removed own.\n");
}

#[test]
fn a_plugin_comes_from_the_commit_or_the_branch_that_its_entry_names() {
    let (home, _server) = with_model([]);
    stand_in_for_github(&home);
    home.write("mono.git/kit/commands/first.md", "");
    commit(&home, "mono.git");
    let first = home.command("git").args(["-C", "mono.git", "rev-parse", "HEAD"]).output().unwrap();
    let first = String::from_utf8(first.stdout).unwrap();
    shell(&home, "cd mono.git && git mv kit/commands/first.md kit/commands/second.md");
    commit(&home, "mono.git");
    shell(&home, "git -C mono.git tag v2");
    let source = json!({"source": "git-subdir", "url": "acme/mono", "path": "kit", "ref": "v2"});
    let mut pinned = source.clone();
    pinned["sha"] = first.trim().into();
    let local =
        json!({"source": "url", "url": format!("file://{}/mono.git", home.project().display())});
    let entries = [("pinned", pinned), ("tagged", source), ("local", local)];
    let entries = entries.map(|(name, source)| json!({"name": name, "source": source}));
    install(&home, &publish(&home, json!(entries))).ok();

    assert_has(&install(&home, "pinned@acme").ok(), "commands: first");
    assert_has(&install(&home, "tagged@acme").ok(), "commands: second");
    install(&home, "local@acme").fails(1, "no https or ssh address of another machine");
    assert_has(&install(&home, "https://github.com/acme/mono.git:kit").ok(), "Installed kit");
}

#[test]
fn a_plugin_from_npm_and_one_with_a_lock_file_get_their_dependencies() {
    let (mut home, _server) = with_model([]);
    let Some(registry) = Registry::of(&home) else { return };
    registry.publish(json!({"name": "words", "version": "1.0.0"}), &[("index.js", "")]);
    let package = json!({"name": "kit", "version": "1.0.0", "dependencies": {"words": "1"}});
    let servers = r#"{"a": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/index.js"]}}"#;
    registry.publish(package.clone(), &[(".mcp.json", servers), ("index.js", "")]);
    home.write("market/locked/package.json", package.to_string());
    home.write("market/locked/bun.lock", "");
    home.write("market/locked/.mcp.json", servers);
    let npm =
        json!({"name": "kit", "source": {"source": "npm", "package": "kit", "version": "^1"}});
    install(&home, &publish(&home, json!([npm, {"name": "locked", "source": "./locked"}]))).ok();
    for name in ["kit", "locked"] {
        assert_has(&install(&home, &format!("{name}@acme")).ok(), "MCP server a: node");
        assert!(home.tellin().join("plugins").join(name).join("node_modules/words").exists());
    }
    assert_has(&plugin(&home, &["update"]), "kit is up to date.\nlocked is up to date.");

    home.set("PATH", "/nowhere");
    let without = plugin(&home, &["install", "locked@acme", "--name", "bare", "--yes"]);
    assert_has(&without, "Not used: package.json: its dependencies are missing");
}
