//! What the screen shows of a real session: its density, its start, the models and images.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tellin_testkit::{Pty, Reply};

use crate::run::{TELLIN, run, say, with_model};
use crate::status::converse;

const ANSWER: &str = "## Fixed

Both tests pass now:

| Case | Before | After |
|---|--:|--:|
| No discount | $21.63 | $21.64 |
| 10% off | $98.25 | $97.43 |

The rounding is in `shop/money.sh`:

```sh
percent_of() {
    echo $((($1 * $2 + 50) / 100))
}
```

1. Stored orders keep their totals.
2. Discounts come first.

> I did not check refunds.
";

#[test]
fn a_turn_of_13_steps_takes_at_most_80_rows_and_25_folded() {
    let read = || Reply::new().call("read", json!({"path": "cart.sh"}));
    let grep = |word: &str| Reply::new().call("grep", json!({"pattern": word}));
    let bash = |command: &str| Reply::new().call("bash", json!({"command": command}));
    let edit = |old: &str, new: &str| {
        let input = json!({"path": "cart.sh", "old_string": old, "new_string": new});
        Reply::new().reasoning("**Reading**\n\nIt truncates.").text("One fix.").call("edit", input)
    };
    let failing =
        |count| format!("seq 20; echo AssertionError: {count}; seq 20; echo FAILED; false");
    let (home, _server) = with_model([
        grep("total"),
        read(),
        grep("tax"),
        grep("saved"),
        read(),
        grep("echo"),
        bash(&failing(2)),
        edit("saved=1", "saved=2"),
        bash(&failing(1)),
        edit("tax=3", "tax=4"),
        bash("echo OK"),
        bash("wc cart.sh"),
        say(ANSWER),
    ]);
    home.write("cart.sh", "total=0\nsaved=1\necho\ntax=3\necho $total\n");
    let mut pty = Pty::spawn(home.command(TELLIN).args(["--mode", "full", "Fix it"]), 100, 150);
    let height =
        |screen: &str| screen.lines().position(|row| row.contains("13 steps")).unwrap() + 1;
    pty.wait_for("13 steps");
    let screen = pty.screen();
    assert!(height(&screen) <= 80 && screen.matches("Assistant").count() == 13, "{screen}");
    assert!(screen.contains("│ AssertionError: 2\n  │ FAILED\n"), "{screen}");
    assert!(screen.contains("Changed 1 file: cart.sh"), "{screen}");
    pty.send("\x0f\x0f");
    pty.wait_until("the folded turn", |s| s.contains("turns folded") && !s.contains("Assistant"));
    assert!(height(&pty.screen()) <= 25, "{}", pty.screen());
}

#[test]
fn a_turns_totals_leave_out_a_failed_attempt_and_earlier_turns() {
    let busy = Reply::error(429, "Slow down").header("retry-after", "0");
    let read = Reply::new().call("read", json!({"path": "a"})).usage(1000, 0, 0);
    let answer = || say("Done.").usage(2000, 0, 0);
    let (home, server) = with_model([answer(), busy, read, answer()]);
    let price = "price = { input = 100, output = 100 }";
    home.configure(&format!("{}[providers.local.models.mock]\n{price}\n", server.config()));
    run(&home, &["-p", "first"]).ok();
    let events = run(&home, &["-c", "--json", "-p", "second"]).events();
    let of_kind = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
    let times = |kind| of_kind(kind).map(|event| event["time"].as_u64().unwrap());
    let spent: u64 =
        times("step/start").skip(1).zip(times("step/end")).map(|(start, end)| end - start).sum();
    let totals = &of_kind("turn/end").next().unwrap()["data"]["totals"];
    let buckets = totals["buckets"].as_array().unwrap().iter().map(|ms| ms.as_u64().unwrap());
    assert_eq!((totals["steps"].as_u64(), buckets.sum::<u64>()), (Some(2), spent));
    assert!((totals["cost"].as_f64().unwrap() - 0.3).abs() < 1e-9, "{totals}");
}

#[test]
fn the_start_screen_lists_what_was_loaded_and_the_sessions_before() {
    let (home, _server) = with_model([say("One."), say("Two.")]);
    home.write("AGENTS.md", "Be brief.");
    home.write(
        ".tellin/skills/ship/SKILL.md",
        "---\nname: ship\ndescription: Ships\n---\nShip it.",
    );
    run(&home, &["-p", "an earlier prompt"]).ok();
    let mut pty = home.spawn(TELLIN, &[]);
    for text in ["local/mock", "AGENTS.md, 1 skill, ", "Recent   an earlier prompt"] {
        pty.wait_for(text);
    }
    converse(&mut pty, "a later prompt", "Two.");
    pty.enter("/new");
    pty.wait_for("Recent   a later prompt");
}

#[test]
fn the_picker_has_the_model_in_use_though_the_server_lists_none() {
    let (home, server) = with_model([]);
    server.route("/v1/models", json!(null));
    let other = "context_window = 200000\nprice = { input = 0.3, output = 15 }";
    home.configure(&format!("{}[providers.local.models.large]\n{other}\n", server.config()));
    let mut pty = home.spawn(TELLIN, &[]);
    pty.enter("/model");
    pty.wait_for("› local/mock ✓");
    pty.wait_for("200k context   $0.30 in, $15 out per million");
    pty.send("\x1b[B\r");
    pty.wait_for("Using local/large");
    pty.enter("/model");
    pty.wait_for("› local/large ✓");
}

#[test]
fn the_clipboards_image_is_attached_and_its_file_goes_on_exit() {
    let (mut home, server) = with_model([say("A dot.")]);
    let reader = home.write("bin/wl-paste", "#!/bin/sh\nexec /bin/cat clipboard\n");
    set_permissions(&reader, Permissions::from_mode(0o755)).unwrap();
    let temporary = home.user();
    home.set("PATH", reader.parent().unwrap()).set("TMPDIR", &temporary);
    home.write("clipboard", "only some text");
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("tellin >");
    pty.send("\x16");
    pty.wait_for("The clipboard holds no PNG");

    home.write("clipboard", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    pty.send("\x16");
    pty.wait_for("tellin > [Image 1: from the clipboard]");
    converse(&mut pty, "what is it?", "A dot.");
    pty.wait_for("1 image attached");
    assert_eq!(server.requests()[0].images().len(), 1);
    pty.enter("/exit");
    pty.wait_exit();
    let mut left = temporary.read_dir().unwrap().map(|entry| entry.unwrap().path());
    assert!(!left.any(|path| path.extension().is_some_and(|it| it == "png")));
}
