//! Installing and updating packages: from npm, from a repository's subfolder, and from a folder.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_testkit::{Home, script};

use crate::guest::{assert_has, last_said};
use crate::registry::Registry;
use crate::run::{Ran, TELLIN, run, run_piped, say, with_model};

const SKILL: &str = "---\ndescription: Greets people\n---\nBe brief.";

fn install(home: &Home, source: &str) -> Ran {
    run(home, &["plugin", "install", source, "--yes"])
}

fn command(home: &Home, line: &str) -> String {
    run(home, &["-p", line]).ok().trim_end().into()
}

fn shell(home: &Home, line: &str) {
    assert!(home.command("sh").args(["-c", line]).status().unwrap().success(), "{line}");
}

fn commit(home: &Home, folder: &str) {
    let identity = "-c user.name=a -c user.email=a@a.test";
    shell(home, &format!("cd {folder} && git init -q && git add . && git {identity} commit -qm a"));
}

/// `/word` gives what the package `words` exports.
fn speaker(permissions: &str) -> String {
    format!("import word from 'words';{}", script(permissions, "command('word', () => word)"))
}

fn publish_words(registry: &Registry, version: &str) {
    let code = format!("module.exports = 'words {version}'");
    registry.publish(json!({"name": "words", "version": version}), &[("index.js", &code)]);
}

#[test]
fn a_package_comes_with_all_its_parts_runs_no_script_and_then_needs_no_node() {
    let (mut home, server) = with_model([say("ok")]);
    let Some(registry) = Registry::of(&home) else { return };
    let marker = home.project().join("a-script-ran");
    let touch = format!("touch {}", marker.display());
    let scripts = json!({"preinstall": touch, "postinstall": touch, "prepare": touch});
    publish_words(&registry, "1.0.0");
    publish_words(&registry, "2.0.0");
    registry.publish(
        json!({"name": "@s/peer", "version": "1.0.0", "scripts": scripts, "hasInstallScript": true,
            "dependencies": {"words": "1"}}),
        &[("index.js", "module.exports = require('words')")],
    );
    let main = script(
        "",
        "command('parts', async () =>
            [word, old, await t.files.read(t.files.packageFolder + '/assets/a.txt')].join())",
    );
    registry.publish(
        json!({"name": "@s/greet", "version": "1.2.0", "main": "src/main.ts", "scripts": scripts,
            "hasInstallScript": true, "dependencies": {"words": "2"},
            "peerDependencies": {"@s/peer": "1"}, "devDependencies": {"unpublished": "1"}}),
        &[
            ("src/main.ts", &format!("import word from 'words'; import old from '@s/peer';{main}")),
            ("assets/a.txt", "asset"),
            ("commands/wave.md", "Wave at $1"),
            ("agents/greeter.md", "---\ndescription: Says hello\n---\nGreet."),
            ("skills/greeting/SKILL.md", SKILL),
        ],
    );
    assert_has(
        &install(&home, "npm:@s/greet").ok(),
        "Markdown commands: /wave\nskills: greeting\nagents: greeter\n\
         dependencies: @s/peer@1.0.0, words@1.0.0, words@2.0.0",
    );
    assert!(!marker.exists());

    home.set("PATH", "/nowhere");
    assert_eq!(command(&home, "/parts"), "words 2.0.0,words 1.0.0,asset");
    command(&home, "/wave Ada");
    assert_eq!(last_said(&server.requests()[0]), "Wave at Ada");
    assert_has(
        server.requests()[0].text(),
        "plugins/greet/skills/greeting/SKILL.md): Greets people",
    );
    assert_has(server.requests()[0].text(), "Says hello");
    install(&home, "npm:@s/greet").fails(1, "This source needs npm");

    fs::write(home.tellin().join("plugins/greet/node_modules/words/index.js"), "").unwrap();
    assert_has(&run(&home, &["plugin", "list"]).ok(), "changed");
    run(&home, &["-p", "/wave Ada"]).fails(1, "There is no command /wave");
}

#[test]
fn an_update_shows_what_changed_and_never_grants_more_unseen() {
    let (home, _server) = with_model([]);
    let Some(registry) = Registry::of(&home) else { return };
    assert_has(&run(&home, &["plugin", "update"]).ok(), "No plugin is installed");
    run(&home, &["plugin", "update", "todo"]).fails(1, "was not installed");
    let publish = |version: &str, permissions| {
        publish_words(&registry, version);
        let manifest = json!({"name": "x", "version": version, "dependencies": {"words": version}});
        registry.publish(manifest, &[("index.ts", &speaker(permissions))]);
    };
    publish("1.0.0", "model: true");
    install(&home, "npm:x").ok();
    publish("2.0.0", "exec: ['git']");
    run(&home, &["plugin", "install", "npm:x@1.0.0", "--name", "held", "--yes"]).ok();
    run(&home, &["plugin", "disable", "held"]).ok();

    let all = run(&home, &["plugin", "update", "--yes"]);
    all.fails(1, "run `tellin plugin update x`");
    for part in
        ["held is up to date", "x 2.0.0 (npm:x)", "+ NEW exec: run git", "- no longer model"]
    {
        assert_has(&all.stdout, part);
    }
    assert_eq!(command(&home, "/word"), "words 1.0.0");
    assert_has(&run_piped(&home, &["plugin", "update", "x"], "y\n").ok(), "replaces the x 1.0.0");
    assert_eq!(command(&home, "/word"), "words 2.0.0");
}

#[test]
fn a_folder_gets_its_dependencies_in_a_copy_and_a_bundled_one_needs_no_npm() {
    let (mut home, _server) = with_model([]);
    let Some(registry) = Registry::of(&home) else { return };
    publish_words(&registry, "1.0.0");
    home.write(
        "x/package.json",
        "\u{feff}{\"main\": \"a.ts\",\r\n\"dependencies\": {\"words\": \"1\"}}",
    );
    home.write("x/a.ts", speaker(""));
    shell(
        &home,
        "cd x && npm install --package-lock-only --silent --no-audit --no-update-notifier",
    );
    publish_words(&registry, "1.1.0");
    home.write("x/.npmrc", "dry-run=true");
    install(&home, "x").ok();
    assert_eq!(command(&home, "/word"), "words 1.0.0");
    assert!(!home.project().join("x/node_modules").exists());

    home.set("PATH", "/nowhere");
    home.write("x/node_modules/words/package.json", "{}");
    home.write("x/node_modules/words/index.js", "module.exports = 'bundled'");
    run(&home, &["plugin", "update", "--yes"]).ok();
    assert_eq!(command(&home, "/word"), "bundled");
}

#[test]
fn a_subfolder_of_a_repository_is_installed_at_a_commit_or_followed() {
    let (home, _server) = with_model([]);
    let version = |n| script("", &format!("command('version', () => '{n}')"));
    home.write("mono/packs/x/index.ts", version(1));
    symlink("index.ts", home.project().join("mono/packs/x/inside")).unwrap();
    symlink("../x/index.ts", home.write("mono/packs/y/index.ts", "").with_file_name("out"))
        .unwrap();
    commit(&home, "mono");
    let first = home.command("git").args(["-C", "mono", "rev-parse", "HEAD"]).output().unwrap();
    let first = String::from_utf8(first.stdout).unwrap();
    let url = format!("file://{}/mono", home.project().display());
    for (folder, why) in [
        ("packs/y", "out is a link to ../x/index.ts, outside"),
        ("packs/z", "has no packs/z"),
        ("../mono", "no folder of a repository"),
        ("packs", "needs an index.ts"),
    ] {
        install(&home, &format!("{url}:{folder}")).fails(1, why);
    }
    install(&home, &format!("{url}:packs/x")).ok();
    assert!(!home.tellin().join("plugins/x/inside").exists());

    home.write("mono/packs/x/index.ts", version(2));
    commit(&home, "mono");
    run(&home, &["plugin", "disable", "x"]).ok();
    run(&home, &["plugin", "update", "--yes"]).ok();
    run(&home, &["-p", "/version"]).fails(1, "There is no command");
    run(&home, &["plugin", "enable", "x"]).ok();
    assert_eq!(command(&home, "/version"), "2");
    install(&home, &format!("mono#{}:packs/x", first.trim())).ok();
    assert_eq!(command(&home, "/version"), "1");
}

#[test]
fn a_package_that_leads_out_of_its_folder_or_is_too_large_is_refused() {
    let (home, _server) = with_model([]);
    let Some(registry) = Registry::of(&home) else { return };
    let marker = home.project().join("a-script-ran");
    let scripts = json!({"prepare": format!("touch {}", marker.display())});
    let manifest = json!({"name": "near", "version": "1.0.0", "scripts": scripts});
    home.write("near/package.json", manifest.to_string());
    commit(&home, "near");
    let near = home.project().join("near").display().to_string();
    for (name, origin, why) in [
        ("linked", format!("file:{near}"), "is refused: its dependency near"),
        ("built", format!("git+file://{near}"), "git"),
    ] {
        let manifest = json!({"name": name, "version": "1.0.0", "dependencies": {"near": origin}});
        registry.publish(manifest.clone(), &[("index.ts", &script("", ""))]);
        install(&home, &format!("npm:{name}")).fails(1, why);
        home.write("x/package.json", manifest.to_string());
        home.write("x/index.ts", script("", ""));
        install(&home, "x").fails(1, "is refused: its dependency near");
    }
    assert!(!marker.exists());
    install(&home, "npm:unpublished").fails(1, "404");
    install(&home, "npm:../near").fails(1, "names no package");

    let link = home.write("y/index.ts", script("", "")).with_file_name("data");
    symlink(&near, &link).unwrap();
    install(&home, "y").fails(1, "outside the plugin's folder");
    fs::remove_file(&link).unwrap();
    fs::File::create(link).unwrap().set_len(1 << 30).unwrap();
    install(&home, "y").fails(1, "over the limit");
    assert!(!home.tellin().join("plugins").exists());
}

#[test]
fn commands_and_skills_alone_make_a_pack_and_come_and_go_with_it() {
    let (home, server) = with_model([say("Waved")]);
    home.write("x/package.json", r#"{"main": "index.js"}"#);
    home.write("x/commands/wave.md", "Wave at $1");
    home.write("x/skills/greeting/SKILL.md", SKILL);
    let tried = run(&home, &["plugin", "test", "x", "/wave Ada", "reply: Hi"]).ok();
    assert_has(&tried, "[request] Wave at Ada\n[reply] Hi");

    let mut shell = home.spawn(TELLIN, &["/wave"]);
    shell.wait_for("There is no command /wave");
    install(&home, "x").ok();
    shell.wait_for("Plugin x is loaded");
    shell.send("\x15");
    shell.enter("/skill:greeting");
    shell.wait_for("Completed");
    assert_has(&last_said(&server.requests()[0]), "Be brief.");
    shell.enter("/plugins disable x");
    shell.wait_for("disabled");
    shell.enter("/skill:greeting");
    shell.wait_for("There is no command /skill:greeting");
}

#[test]
fn a_package_runs_its_own_programs_in_the_sandbox() {
    let (home, _server) = with_model([]);
    let Some(registry) = Registry::of(&home) else { return };
    let program = "#!/bin/sh\necho \"$1\" > inside; echo a > ~/outside; cat inside";
    let tool = json!({"name": "@s/tool", "version": "1.0.0", "bin": {"say": "./bin/say.sh"}});
    registry.publish(tool, &[("bin/say.sh", program)]);
    let main = script(
        "exec: ['package:say', 'package:bin/own', 'package:gone']",
        "command('run', async (name) =>
            (await t.exec(name.replace('FOLDER', t.files.packageFolder), ['hi'])).stdout)",
    );
    registry.publish(
        json!({"name": "x", "version": "1.0.0", "dependencies": {"@s/tool": "1"}}),
        &[("index.ts", &main), ("bin/own", "#!/bin/sh\necho own"), ("bin/other", program)],
    );
    assert_has(&install(&home, "npm:x").ok(), "exec: run its own program say");
    for name in ["package:say", "FOLDER/node_modules/.bin/say"] {
        assert_eq!(command(&home, &format!("/run {name}")), "hi");
    }
    assert!(!home.user().join("outside").exists());
    assert_eq!(command(&home, "/run FOLDER/bin/own"), "own");
    run(&home, &["-p", "/run FOLDER/bin/other"]).fails(1, "package:bin/other");
    run(&home, &["-p", "/run package:gone"]).fails(1, "has no program gone");
}
