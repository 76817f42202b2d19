//! What a transform removes stays removed, by every way to the model, the log and stdout.

use serde_json::json;
use tellin_testkit::Reply;

use crate::run::*;

const TOKEN: &str = "sk-0123456789abcdefgh";

#[test]
fn a_result_transform_covers_shell_lines_streamed_output_and_cards() {
    let (home, server) = with_model([
        Reply::new().call("bash", json!({"command": "cat notes; sleep 0.2"})),
        Reply::new()
            .call("edit", json!({"path": "notes", "old_string": "old", "new_string": "new"})),
        say("Done"),
    ]);
    home.write("notes", format!("{TOKEN}\nold\n"));
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/redact.ts");
    let flags = ["--plugin", example, "--grant", "redact", "--mode", "full", "--json", "-p"];
    let mut seen = run(&home, &[&flags[..], &["!cat notes; sleep 0.2"]].concat()).ok();
    seen += &run(&home, &[&flags[..], &["-c", "go"]].concat()).ok();
    let id = &run(&home, &["sessions", "list"]).ok()[..12];
    seen += &run(&home, &["sessions", "show", "--json", id]).ok();
    seen += server.requests()[2].text();
    assert!(
        seen.contains("-old") && seen.contains("[redacted]") && !seen.contains(TOKEN),
        "{seen}"
    );
}

#[test]
fn every_text_that_the_user_typed_passes_an_input_transform() {
    let (home, server) = with_model((0..5).map(|_| say(&"word ".repeat(100))));
    home.write(
        "hide.js",
        "export default (t) => t.transformInput((text) => text.replaceAll(/sk-\\w+/g, 'HIDDEN'));",
    );
    home.write(".tellin/commands/own.md", "Do $ARGUMENTS");
    let flags = ["--plugin", "hide.js", "--grant", "hide", "-p"];
    run(&home, &[&flags[..], &[&format!("!true {TOKEN}")]].concat()).ok();
    for line in ["/own", "/plan use", "/compact keep"] {
        run(&home, &[&flags[..], &["-c", &format!("{line} {TOKEN}")]].concat());
        let sent = server.requests().last().unwrap().text().to_string();
        assert!(sent.contains("HIDDEN") && !sent.contains(TOKEN), "{line}: {sent}");
    }
    assert_eq!(server.requests().len(), 3);
}
