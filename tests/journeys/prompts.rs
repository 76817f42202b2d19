//! What the user types and attaches arrives whole, and goes when they ask.

use tellin_testkit::Reply;

use crate::run::*;

#[test]
fn keypad_keys_type_and_a_deleted_session_leaves_no_prompt_behind() {
    let (home, server) = with_model([say("First."), say("Second.")]);
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("tellin >");
    pty.send("pin \x1b[57400;129u\x1b[57441;2u\x1b[57401;129u\x1b[57414u");
    pty.wait_for("First.");
    assert!(server.requests()[0].holds("pin 12"));
    let listed = run(&home, &["sessions", "list"]).stdout;
    let first = listed.split_whitespace().next().unwrap();
    pty.enter("/new");
    pty.wait_until("the new session", |screen| !screen.contains("First."));
    pty.enter("harmless");
    pty.wait_for("Second.");

    let history = || std::fs::read_to_string(home.tellin().join("history.jsonl")).unwrap();
    assert!(history().contains("pin 12"));
    assert!(run(&home, &["sessions", "delete", first]).stdout.contains("Deleted"));
    assert!(!history().contains("pin 12") && history().contains("harmless"));
}

#[test]
fn the_user_hears_of_an_image_that_the_provider_refuses() {
    let (home, server) = with_model([Reply::error(400, "Could not process image"), say("Sorry.")]);
    home.write("shot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    let ran = run(&home, &["-p", "See @shot.png"]);
    assert!(
        ran.stderr.contains("Left out the image") && ran.stdout.contains("Sorry."),
        "{}",
        ran.stderr
    );
    assert!(server.requests()[1].holds("An image was left out: it is damaged"));
}
