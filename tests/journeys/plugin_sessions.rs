//! Plugins that draw forms, move between sessions and end tellin.

use serde_json::json;
use tellin_testkit::{Home, Pty, Reply, script};

use crate::guest::{assert_has, data_of, last_said, source};
use crate::run::*;

fn example(home: &Home, name: &str, args: &[&str]) -> Pty {
    let plugin = source(&format!("examples/{name}"));
    home.spawn(TELLIN, &[&["--plugin", &plugin, "--grant", &plugin], args].concat())
}

fn with_command(home: &Home, body: &str) -> [&'static str; 4] {
    let command = format!("command('go', async (args) => {{ {body} }});");
    home.write("x.ts", script("agent: true", &command));
    ["--plugin", "x.ts", "--grant", "x"]
}

#[test]
fn a_handoff_is_edited_and_starts_a_fresh_session() {
    let (home, server) = with_model([say("It uses tabs."), say("Port the parser"), say("Ported.")]);
    let mut shell = example(&home, "handoff.ts", &["look around"]);
    shell.wait_for("It uses tabs.");
    shell.enter("/handoff");
    shell.wait_for("What should the next session do?");
    shell.enter("port it");
    shell.wait_for("> Port the parser");
    shell.enter(", with tabs");
    shell.wait_for("Ported.");
    let requests = server.requests();
    assert_has(requests[1].text(), "It uses tabs.");
    assert_eq!(last_said(&requests[2]), "Port the parser, with tabs");
    assert!(!requests[2].holds("look around"));
    assert_has(&run(&home, &["sessions", "list"]).ok(), "port it");
    shell.enter("/handoff back");
    shell.wait_for("It uses tabs.");
}

#[test]
fn the_toolbelt_offers_what_is_picked_and_tells_the_desktop() {
    let (mut home, server) = with_model([Reply::new().call("run_lint", json!({})), say("Clean.")]);
    home.write("package.json", r#"{"scripts": {"test": "jest", "lint": "eslint ."}}"#);
    let bin = home.user().join("bin");
    std::fs::create_dir_all(&bin).unwrap();
    std::os::unix::fs::symlink("/bin/echo", bin.join("npm")).unwrap();
    home.set("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    let mut shell = example(&home, "toolbelt.ts", &["/toolbelt"]);
    shell.wait_for("closes in");
    shell.send("\x1b[B ");
    shell.wait_for("1 chosen");
    shell.send("\r");
    shell.wait_for("The model has: run_lint");
    shell.enter("lint it");
    shell.wait_for("Clean.");
    assert!(server.requests()[0].holds("eslint .") && !server.requests()[0].holds("jest"));
    shell.wait_bytes("\x1b]9;tellin: Plugin toolbelt: lint passed", 0);
}

#[test]
fn a_fork_takes_the_history_and_the_card_along_and_a_failure_stays() {
    let (home, server) = with_model([say("One."), say("Two.")]);
    run(&home, &["-p", "first"]).ok();
    let flags = with_command(
        &home,
        "t.session.fork({ prompt: 'second' }); if (args) throw args; return 'Forked'",
    );
    let go = |line| run(&home, &[&flags[..], &["-c", "-p", line]].concat());
    go("/go broken").fails(1, "broken");
    assert_eq!(go("/go").ok(), "Forked\nTwo.\n");
    assert!(server.requests()[1].holds("One."));
}

#[test]
fn a_stored_session_needs_its_whole_id_and_keeps_the_narrower_mode() {
    let (home, _server) = with_model([say("One.")]);
    let first = run(&home, &["-p", "--json", "--mode", "full", "first"]);
    let id = data_of(&first, "session/start")[0]["id"].as_str().unwrap().to_owned();
    let flags = with_command(&home, "t.session.resume(args)");
    let go = |id: &str| {
        run(
            &home,
            &[&flags[..], &["-p", "--json", "--mode", "read-only", &format!("/go {id}")]].concat(),
        )
    };
    go(&id[..4]).fails(1, "not the whole id");
    let moved = go(&id);
    assert_eq!(data_of(&moved, "session/resume").len(), 1);
    assert_eq!(data_of(&moved, "session/mode").pop().unwrap()["mode"], "read-only");
}

#[test]
fn an_exit_waits_for_the_turn_and_a_notice_stays_text() {
    let (home, server) = with_model([say("Almost").hold().text(" done.")]);
    let body = r"t.ui.notify('a\x07\x1b]0;b'); t.agent.send('finish'); t.session.exit()";
    let mut shell = home.spawn(TELLIN, &[&with_command(&home, body)[..], &["/go"]].concat());
    shell.wait_for("Almost");
    shell.wait_bytes("\x1b]9;tellin: Plugin x: a␇␛]0;b\x1b\\", 0);
    server.release();
    assert!(shell.wait_exit().success());
    assert_has(&shell.screen(), "Almost done.");
}

#[test]
fn a_fork_can_leave_out_what_came_after_an_event() {
    let (home, server) = with_model(["One.", "Two.", "Three."].map(say));
    run(&home, &["-p", "first"]).ok();
    run(&home, &["-c", "-p", "afterthought"]).ok();
    let body = "const { seq } = [...t.session.events('turn/end')][0]; \
        t.session.fork({ before: seq + 1, prompt: 'third' })";
    run(&home, &[&with_command(&home, body)[..], &["-c", "-p", "/go"]].concat()).ok();
    assert!(server.requests()[2].holds("One.") && !server.requests()[2].holds("afterthought"));
}
