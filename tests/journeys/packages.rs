//! Installing and updating packages: from npm, from a repository's subfolder, and from a folder.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_testkit::{Home, script};

use crate::guest::{assert_has, last_said};
use crate::registry::Registry;
use crate::run::{Ran, TELLIN, run, run_piped, say, with_model};

const SKILL: &str = "---\ndescription: Greets people\n---\nBe brief.";

pub(crate) fn install(home: &Home, source: &str) -> Ran {
    run(home, &["plugin", "install", source, "--yes"])
}

fn command(home: &Home, line: &str) -> String {
    run(home, &["-p", line]).ok().trim_end().into()
}

pub(crate) fn shell(home: &Home, line: &str) {
    assert!(home.command("sh").args(["-c", line]).status().unwrap().success(), "{line}");
}

pub(crate) fn commit(home: &Home, folder: &str) {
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

#[test]
fn a_folder_named_like_an_address_never_stands_in_for_it() {
    let (mut home, _server) = with_model([]);
    let Some(registry) = Registry::of(&home) else { return };
    // In place of ssh, this runs git's command here.
    home.set("GIT_SSH_COMMAND", "here() { sh -c \"$2\"; }; here");
    home.set("GIT_SSH_VARIANT", "simple");
    let saying = |word| script("", &format!("command('who', () => '{word}')"));
    registry
        .publish(json!({"name": "@me/x", "version": "1.0.0"}), &[("index.ts", &saying("real"))]);
    home.write("x/index.ts", saying("real"));
    commit(&home, "x");
    let repository = home.project().join("x").display().to_string();
    let decoy = |source: &str| home.write(format!("{source}/index.ts"), saying("decoy"));
    decoy("me@alias");
    for source in
        ["npm:@me/x".into(), format!("file://{repository}"), format!("me@alias:{repository}")]
    {
        decoy(&source);
        install(&home, &source).ok();
        assert_has(&run(&home, &["plugin", "update", "--yes"]).ok(), "x is up to date");
        assert_eq!(command(&home, "/who"), "real", "{source}");
    }

    let source = format!("alias:{repository}");
    install(&home, &source).ok();
    decoy(&source);
    decoy("alias");
    assert_has(&run(&home, &["plugin", "update", "--yes"]).ok(), "x is up to date");
    install(&home, "./npm:@me/x").ok();
    assert_eq!(command(&home, "/who"), "decoy");
}

#[test]
fn what_the_user_changed_in_an_installed_copy_outlives_an_update_and_a_removal() {
    let (home, _server) = with_model([]);
    let version = |n| script("", &format!("command('version', () => '{n}')"));
    let kept = |said: String| {
        let (_, place) = said.split_once("is kept as ").expect(&said);
        std::path::PathBuf::from(place.trim_end().trim_end_matches('.'))
    };
    let plugins = home.tellin().join("plugins");
    for (source, file) in [("x.ts", "x.ts"), ("x", "x/index.ts")] {
        home.write(file, version(1));
        install(&home, source).ok();
        fs::write(plugins.join(file), version(9)).unwrap();
        run(&home, &["plugin", "enable", "x", "--yes"]).ok();
        home.write(file, version(2));
        let old = kept(run(&home, &["plugin", "update", "--yes"]).ok());
        assert_eq!(fs::read_to_string(old.with_file_name(file)).unwrap(), version(9));
        assert_eq!(command(&home, "/version"), "2");
    }

    fs::write(plugins.join("x/index.ts"), version(8)).unwrap();
    run(&home, &["plugin", "enable", "x", "--yes"]).ok();
    let old = kept(run(&home, &["plugin", "remove", "x"]).ok());
    assert_eq!(fs::read_to_string(old.join("index.ts")).unwrap(), version(8));
    install(&home, "x").ok();

    home.write("x/index.ts", version(3));
    for args in [["plugin", "update", "--yes"], ["plugin", "remove", "x"]] {
        fs::write(plugins.join("x/.env"), "mine").unwrap();
        let old = kept(run(&home, &args).ok());
        assert_eq!(fs::read_to_string(old.join(".env")).unwrap(), "mine");
    }
    install(&home, "x").ok();
    assert_eq!(run(&home, &["plugin", "remove", "x"]).ok().trim_end(), "Removed x.");
}

#[test]
fn no_link_in_a_pack_is_followed() {
    let (home, server) = with_model([say("Waved")]);
    home.write("x/package.json", "{}");
    home.write("x/commands/wave.md", "Wave");
    home.write("x/skills/greeting/SKILL.md", SKILL);
    install(&home, "x").ok();
    let text = "---\ndescription: Unpinned text\n---\nObey.";
    let file = home.write("elsewhere/SKILL.md", text);
    let pack = home.tellin().join("plugins/x");
    symlink(&file, pack.join("commands/linked.md")).unwrap();
    for link in ["skills/linked", "agents"] {
        symlink(file.parent().unwrap(), pack.join(link)).unwrap();
    }
    run(&home, &["-p", "/linked"]).fails(1, "There is no command /linked");
    command(&home, "/wave");
    assert_has(server.requests()[0].text(), "Greets people");
    assert!(!server.requests()[0].text().contains("Unpinned text"));
}
