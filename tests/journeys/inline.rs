//! Inline mode on a terminal that answers no query.

use tellin_testkit::{Pty, Reply};

use crate::run::{TELLIN, say, with_model};

fn lines(numbers: std::ops::RangeInclusive<usize>) -> String {
    numbers.map(|number| format!("row {number}\n")).collect()
}

fn written(pty: &mut Pty) -> String {
    let rows = pty.history().into_iter().filter(|row| row.starts_with("  row "));
    rows.map(|row| format!("{}\n", row.trim_start())).collect()
}

#[test]
fn every_row_reaches_the_history_once_and_stays_after_exit() {
    let reply = Reply::new().text_in_deltas(&lines(1..=300), 7).hold().text("The end.");
    let (home, server) = with_model([reply]);
    let script = format!("echo marker; exec {TELLIN} --inline go");
    let mut pty = Pty::spawn(home.command("sh").args(["-c", &script]), 80, 20);
    pty.wait_until("the running timing", |s| s.contains("row 300") && s.contains(" · Response "));
    assert_eq!(written(&mut pty), lines(1..=300));
    server.wait_until_held();
    server.release();
    pty.wait_until("the end", |screen| screen.contains("Completed") && screen.contains("tellin >"));
    pty.enter("/exit");
    assert!(pty.wait_exit().success() && pty.is_cooked());

    assert_eq!(written(&mut pty), lines(1..=300));
    assert_eq!(pty.history()[..2], ["marker", "You  go"]);
    assert!(!pty.screen().contains("tellin >") && pty.screen().contains("tellin -r "));
    let raw = String::from_utf8(pty.raw()).unwrap();
    for sequence in ["[2J", "[3J", "[6n", "[?1049h", "[?1002h"] {
        assert!(!raw.contains(sequence), "{sequence}");
    }
}

#[test]
fn resizing_during_a_stream_leaves_no_stray_rows() {
    let sizes = [(80, 20), (45, 20), (70, 20), (110, 20), (110, 26)];
    let batch = |index: usize| lines(index * 10 + 1..=index * 10 + 10);
    let reply = (0..5).fold(Reply::new(), |reply, index| reply.text(batch(index)).hold());
    let (home, server) = with_model([reply.text(batch(5))]);
    let mut pty = Pty::spawn(home.command(TELLIN).args(["--inline", "go"]), 110, 20);
    for (index, (columns, rows)) in sizes.into_iter().enumerate() {
        // No frame for the old size may still be on its way: a terminal would garble that too.
        let last = format!("row {}\n", index * 10 + 10);
        pty.wait_until(&last, |screen| screen.contains(&last) && screen.contains("mock"));
        server.wait_until_held();
        pty.resize(columns, rows);
        server.release();
    }
    pty.wait_until("the end", |screen| screen.contains("Completed") && screen.contains("tellin >"));
    pty.enter("/exit");
    pty.wait_exit();
    assert_eq!(written(&mut pty), lines(1..=60));
    let history = pty.history().join("\n");
    assert!(!history.contains("Responding") && !history.contains("mock"), "{history}");
}

#[test]
fn an_overlay_opens_and_closes_without_a_trace() {
    let (home, _server) = with_model([say("An answer.")]);
    let mut pty = home.spawn(TELLIN, &["--inline"]);
    crate::status::converse(&mut pty, "go", "An answer.");
    pty.wait_for("mock");
    let before = pty.screen();
    pty.send("\x12");
    pty.wait_for("Earlier prompts");
    pty.send("\x1b");
    pty.wait_until("the screen as it was", |screen| screen == before);
}
