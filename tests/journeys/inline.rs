//! Inline mode on a terminal that answers no query.

use tellin_testkit::{Pty, Reply};

use crate::run::{TELLIN, say, with_model};

fn lines(numbers: std::ops::RangeInclusive<usize>) -> String {
    numbers.map(|number| format!("row {number}\n")).collect()
}

fn written(pty: &mut Pty) -> String {
    let rows = pty.history().into_iter().filter(|row| row.starts_with("row "));
    rows.map(|row| row + "\n").collect()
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
    assert_eq!(pty.history()[..3], ["marker", "You", "go"]);
    assert!(!pty.screen().contains("tellin >") && pty.screen().contains("tellin -r "));
    let raw = String::from_utf8(pty.raw()).unwrap();
    for sequence in ["[2J", "[3J", "[6n", "[?1049h", "[?1002h"] {
        assert!(!raw.contains(sequence), "{sequence}");
    }
}

#[test]
fn resizing_during_a_stream_leaves_one_status_line() {
    let reply =
        (0..20).fold(Reply::new(), |reply, n| reply.text(lines(n * 5 + 1..=n * 5 + 5)).hold());
    let (home, server) = with_model([reply]);
    let mut pty = Pty::spawn(home.command(TELLIN).args(["--inline", "go"]), 110, 20);
    for step in 1..20usize {
        // Frames wait for a resize to rest, so most steps come without one between them.
        if step % 5 == 1 {
            pty.wait_until("more", |s| {
                s.contains(&format!("row {}", step * 5)) && s.contains("mock")
            });
        }
        pty.resize(45 + (step.abs_diff(10) * 7) as u16, 20 + step as u16 / 15);
        server.wait_until_held();
        server.release();
    }
    pty.wait_until("the end", |screen| {
        screen.contains("row 100") && screen.contains("Esc cancels")
    });
    assert_eq!(written(&mut pty), lines(1..=100));
    assert_eq!(pty.history().iter().filter(|row| row.starts_with("Responding")).count(), 1);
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
