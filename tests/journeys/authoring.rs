//! The author's loop: `tellin plugin new`, `build`, `test` and `guide`, and the pages on them.

use std::path::Path;

use serde_json::json;
use tellin_testkit::{Home, Reply};

use crate::guest::{assert_has, code_blocks, data_of, last_said, save_block, source, try_out};
use crate::run::{Ran, TELLIN, run, say, with_model};

/// Saves a page's TypeScript, then runs each `$` line and expects the output below it.
fn follow(page: &str) {
    let mut home = Home::new();
    home.set("PATH", Path::new(TELLIN).parent().unwrap());
    home.write("docs/setup.md", "one\ntwo\nthree\n");
    let mut checked = 0;
    for (language, code) in code_blocks(page) {
        match language {
            "ts" => save_block(&home, code),
            "console" => code.split("$ ").skip(1).for_each(|exchange| {
                let (line, expected) = exchange.split_once('\n').unwrap();
                let ran = Ran::from(home.command("/bin/sh").args(["-c", line]).output().unwrap());
                assert_eq!(ran.ok(), expected);
                checked += 1;
            }),
            _ => {}
        }
    }
    assert!(checked > 0);
}

#[test]
fn the_guide_is_short_and_runs_as_written() {
    let guide = run(&Home::new(), &["plugin", "guide"]).ok();
    assert!(guide.len() < 4000, "{} bytes", guide.len());
    follow(&guide);
    assert_has(&run(&Home::new(), &["plugin", "guide", "--types"]).ok(), "interface Tellin {");
}

#[test]
fn the_tutorial_runs_as_written() {
    follow(include_str!("../../docs/writing-plugins.md"));
}

#[test]
fn the_agent_can_read_the_guide_and_test_a_plugin_inside_its_sandbox() {
    let bash = |command| Reply::new().call("bash", json!({"command": command}));
    let test = "tellin plugin new x >/dev/null && tellin plugin test x '/x agent'";
    let (home, server) = with_model([bash("tellin plugin guide"), bash(test), say("ok")]);
    run(&home, &["-p", "extend yourself"]).ok();
    assert_has(&last_said(&server.requests()[1]), "# Extending tellin");
    assert_has(&last_said(&server.requests()[2]), "Hello, agent");
}

#[test]
fn new_overwrites_nothing_and_wants_a_usable_name() {
    let home = Home::new();
    home.write("taken/index.ts", "mine");
    run(&home, &["plugin", "new", "taken"]).fails(1, "exists already");
    run(&home, &["plugin", "new", "My \"plugin\""]).fails(2, "cannot name a plugin");
}

#[test]
fn build_says_what_is_missing() {
    let mut home = Home::new();
    home.set("PATH", home.project().join("bin"));
    for lang in ["ts", "rust", "python"] {
        run(&home, &["plugin", "new", lang, "--lang", lang]).ok();
    }
    assert_has(&run(&home, &["plugin", "build", "ts"]).ok(), "needs no build");
    run(&home, &["plugin", "build"]).fails(1, "tellin plugin new");
    run(&home, &["plugin", "build", "python"]).fails(1, "pip install componentize-py");
    run(&home, &["plugin", "build", "rust"]).fails(1, "Install Rust");
    run(&home, &["plugin", "test", "rust"]).fails(1, "Run `tellin plugin build rust`");

    // `echo` prints its arguments, which name no folder: a compiler without the target.
    std::fs::create_dir(home.project().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/echo", home.project().join("bin/rustc")).unwrap();
    run(&home, &["plugin", "build", "rust"]).fails(1, "rustup target add wasm32-unknown-unknown");
}

#[test]
fn test_grants_nothing_unasked_and_checks_its_steps() {
    let (home, hello) = (Home::new(), source("examples/hello.ts"));
    run(&home, &["plugin", "test", &hello, "/hello"]).fails(1, "--grant hello");
    assert_has(&try_out(&home, &hello, &[]).ok(), "hello loads.\ncommand /hello");
    try_out(&home, &hello, &["/helo"]).fails(1, "Did you mean /hello?");
    try_out(&home, &hello, &["branch {"]).fails(2, "not JSON");
    try_out(&home, "missing.ts", &[]).fails(1, "missing.ts");

    run(&home, &["plugin", "new", "sums"]).ok();
    try_out(&home, "sums", &[r#"sums_add {"numbers":"one"}"#]).fails(1, "Invalid arguments");
    try_out(&home, "sums", &["add"]).fails(1, "The tools are: sums_add.");
}

#[test]
fn test_replays_a_session_and_leaves_no_trace() {
    let (home, _server) = with_model([say("first"), say("second")]);
    let recorded = run(&home, &["-p", "--json", "one"]);
    let id = data_of(&recorded, "session/start")[0]["id"].as_str().unwrap().to_owned();
    home.write("run.jsonl", recorded.ok());
    run(&home, &["-c", "-p", "two"]).ok();
    home.write(
        "count.ts",
        r#"export const permissions = { session: true };
        export default function (t: Tellin) {
          t.on("assistant/message", async ({ data }) => {
            t.state.set("n", (t.state.get("n") ?? 0) + 1);
            t.ui.footer("n", `${t.state.get("n")} ${data.blocks[0].text.text}`);
          });
          t.command("turns", { description: "x" }, () => `${[...t.session.events("turn/end")].length}`);
        }"#,
    );
    let replay = |session| try_out(&home, "count.ts", &["--replay", session, "/turns"]);
    assert!(replay(&id).ok().ends_with("[footer] 2 second\n2\n"));
    assert_eq!(replay("run.jsonl").ok(), "[footer] 1 first\n1\n");
    assert_eq!(std::fs::read_dir(home.tellin().join("sessions")).unwrap().count(), 1);

    home.write(
        "count.ts",
        r#"export default (t) => t.on("turn/*", async () => { throw new Error("oops"); });"#,
    );
    try_out(&home, "count.ts", &["--replay", &id]).fails(1, "oops (count.ts:1:");
}
