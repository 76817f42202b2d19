//! The steps of `tellin plugin test` that play the model and the user.

use tellin_testkit::{Home, script};

use crate::guest::{assert_has, try_out};

fn with_plugin(permissions: &str, body: &str) -> Home {
    let home = Home::new();
    home.write("x.ts", script(permissions, body));
    home
}

#[test]
fn a_prompt_runs_a_turn_through_every_hook() {
    let home = with_plugin(
        "",
        "t.promptSection(() => 'Be kind.');
        t.transformInput((text) => text.toUpperCase());
        t.tool('double', { description: '', parameters: { type: 'object' } }, ({ n }) => `${2 * n}`);
        t.guard((call) => call.name == 'bash' ? { ask: 'It runs things' } : undefined);
        t.on('turn/end', ({ data }) => t.ui.notice(data.outcome));",
    );
    let steps =
        ["prompt: go", r#"call: double {"n":4}"#, "call: bash", "answer: yes", "reply: Done"];
    let shown = try_out(&home, "x.ts", &steps).ok();
    for part in [
        "[system] Be kind.\n[request] GO\n8\n[dialog] ",
        "It runs things",
        "so it was not run.\n[reply] Done\n[notice] completed\n",
    ] {
        assert_has(&shown, part);
    }
    try_out(&home, "x.ts", &["prompt: go"]).fails(1, "Add a 'reply: TEXT' step");
    try_out(&home, "x.ts", &["prompt: go", "reply: a", "reply: b"])
        .fails(1, "not asked for 'reply: b'");
    try_out(&home, "x.ts", &["prompt:"]).fails(2, "is empty");
}

#[test]
fn dialogs_and_side_requests_take_the_steps_after_their_command() {
    let home = with_plugin(
        "model: true",
        "command('ask', async () => {
            const name = await t.ui.input('Name?');
            const size = await t.ui.select('Size?', ['Small', 'Large']);
            const isSure = await t.ui.confirm('Sure?');
            return `${name} ${size} ${isSure}`;
        });
        command('side', async (prompt) => (await t.model.complete({ prompt })).text);",
    );
    let ask = |answers: &[&str]| try_out(&home, "x.ts", &[&["/ask"], answers].concat());
    assert_eq!(
        ask(&["answer: a: b", "answer: large", "answer: yes"]).ok(),
        "[dialog] Name?\n[dialog] Size?\n[dialog] Sure?\na: b Large true\n"
    );
    assert_has(&ask(&["answer:", "answer:", "answer: no"]).ok(), "undefined undefined false");
    ask(&["answer: a"]).fails(1, "It has no answer");
    ask(&["answer: a", "answer: Huge", "answer: no"]).fails(1, "none of its choices: Small, Large");
    try_out(&home, "x.ts", &["answer: a"]).fails(1, "No dialog asked for 'answer: a'");
    assert_eq!(try_out(&home, "x.ts", &["/side Why?", "reply: So."]).ok(), "[request] Why?\nSo.\n");
}
