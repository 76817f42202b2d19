//! `tellin plugin`, as the manual has it.

use std::fs;

use crate::plugins::script;
use crate::run::{run, run_piped, with_model};

const MANUAL: &str = include_str!("../../docs/plugins.md");

fn example(language: &str) -> &'static str {
    MANUAL.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

fn greeter(permissions: &str) -> String {
    let body = "command('greet', (name) => `${t.settings.greeting ?? 'Hi'}, ${name}`);
        t.tool('wave', { description: 'Waves' }, () => ''); t.on('turn/end', () => {});";
    script(permissions, body)
}

#[test]
fn the_manuals_commands_and_settings_work() {
    let (home, server) = with_model([]);
    home.configure(&format!("{}\n{}", server.config(), example("toml")));
    home.write("greet.ts", greeter("exec: ['git']"));
    let expected = [
        (
            "command /greet: greet\ntool wave: Waves\nsubscription turn/end\n\nPermissions:\n- exec: run git",
            false,
        ),
        ("Installed greet", true),
        ("greet         user     enabled  exec", true),
        ("Disabled greet", false),
        ("Enabled greet", true),
        ("Removed greet", false),
    ];
    assert_eq!(example("sh").lines().count(), expected.len());
    for (line, (printed, works)) in example("sh").lines().zip(expected) {
        let stdout = run_piped(&home, &line.split(' ').skip(1).collect::<Vec<_>>(), "y\n").ok();
        assert!(stdout.contains(printed), "{line}: {stdout}");
        assert_eq!(
            run(&home, &["-p", "/greet you"]).stdout == "Hello, you\n",
            works,
            "after {line}"
        );
    }
}

#[test]
fn nothing_is_installed_without_a_yes() {
    let (home, _server) = with_model([]);
    home.write("greet.ts", greeter(""));
    run(&home, &["plugin", "install", "greet.ts"]).fails(1, "--yes");
    run_piped(&home, &["plugin", "install", "greet.ts"], "n\n").fails(1, "Nothing was changed");
    run(&home, &["plugin", "install", "missing.ts"]).fails(1, "missing.ts is no file");
    assert!(!home.tellin().join("plugins").exists());
}

#[test]
fn a_repository_is_inspected_and_installed_by_its_url_or_its_path() {
    let (home, _server) = with_model([]);
    home.write("source/index.ts", greeter("model: true"));
    let publish = "cd source && git init -q && git add . \
        && git -c user.name=a -c user.email=a@example.com commit -qm 1 \
        && git clone -q --bare . ../greet.git";
    assert!(home.command("sh").args(["-c", publish]).status().unwrap().success());
    let url = format!("file://{}/greet.git", home.project().display());
    for source in [&url, "greet.git"] {
        let shown = run(&home, &["plugin", "inspect", source]).ok();
        assert!(shown.contains("greet.git)") && shown.contains("- model"), "{shown}");
    }
    assert!(!home.tellin().join("plugins").exists());
    run(&home, &["plugin", "install", "greet.git", "--yes"]).ok();
    assert_eq!(run(&home, &["-p", "/greet you"]).ok(), "Hi, you\n");
    assert_eq!(run(&home, &["plugin", "install", "greet.git"]).ok(), "greet is up to date.\n");
}

#[test]
fn swapped_bytes_stay_off_until_the_difference_is_approved() {
    let (home, _server) = with_model([]);
    home.write("greet.ts", greeter("model: true"));
    run(&home, &["plugin", "install", "greet.ts", "--yes"]).ok();
    fs::write(home.tellin().join("plugins/greet.ts"), greeter("model: true, agent: true")).unwrap();
    run(&home, &["-p", "/greet you"]).fails(1, "+ NEW agent");
    assert!(run(&home, &["plugin", "list"]).ok().contains("changed"));
    assert!(run(&home, &["plugin", "enable", "greet", "--yes"]).ok().contains("+ NEW agent"));
    assert_eq!(run(&home, &["-p", "/greet you"]).ok(), "Hi, you\n");

    let upgrade = run(&home, &["plugin", "install", "greet.ts", "--yes"]).ok();
    assert!(upgrade.contains("- no longer agent") && upgrade.contains("It replaces"), "{upgrade}");
}

#[test]
fn with_compact_disabled_there_is_no_such_command() {
    let (home, _server) = with_model([]);
    assert!(run(&home, &["plugin", "inspect", "compact"]).ok().contains("command /compact"));
    run(&home, &["plugin", "disable", "compact"]).ok();
    run(&home, &["-p", "/compact"]).fails(1, "There is no command /compact");
    run(&home, &["plugin", "disable", "nothing"]).fails(1, "There is no plugin nothing");
}
