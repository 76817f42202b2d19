//! What the screen says about running work: phases, headers and compaction.

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Pty, Reply, Signal};

use crate::run::{TELLIN, say, with_model};

const MARKER: &str = "… earlier context was compacted …";

/// Sends a prompt, and waits until its turn is over.
pub(crate) fn converse(pty: &mut Pty, prompt: &str, answer: &str) {
    pty.enter(prompt);
    pty.wait_until(answer, |screen| screen.contains(answer) && screen.contains("tellin >"));
}

/// A session with enough in it to compact, in the middle of `/compact`.
fn compacting(summary: Reply) -> (Home, ModelServer, Pty) {
    let long = |word: &str| say(&format!("{} {word} is done.", "filler ".repeat(60)));
    let (home, server) = with_model([long("First"), long("Second"), summary]);
    let mut pty = home.spawn(TELLIN, &[]);
    converse(&mut pty, "the first prompt", "First is done.");
    converse(&mut pty, "the second prompt", "Second is done.");
    pty.enter("/compact");
    (home, server, pty)
}

fn headers(pty: &mut Pty) -> Vec<String> {
    pty.screen().lines().filter(|row| row.starts_with("  Assistant")).map(str::to_owned).collect()
}

#[test]
fn a_held_response_walks_through_all_four_phases() {
    let wait = json!({"command": "until [ -e go ]; do sleep 0.05; done"});
    let first = Reply::new().hold().reasoning("Hm.").hold().text("Let me see.").hold();
    let (home, server) = with_model([first.call("bash", wait), say("All done.")]);
    let mut pty = home.spawn(TELLIN, &["--mode", "full"]);
    pty.enter("go");
    let phases = [
        ("Waiting for the first token ", "tellin ◍", "Assistant · Model wait "),
        ("\nThinking ", "tellin ✻", " · Thinking "),
        ("\nResponding ", "tellin ●", " · Response "),
        ("\nExecuting tools ", "tellin ⚙", " · Tools "),
    ];
    for (index, (label, glyph, bucket)) in phases.into_iter().enumerate() {
        if index > 0 {
            server.wait_until_held();
            server.release();
        }
        let wanted = [label, glyph, bucket, " — Enter sends steering, Esc cancels"];
        pty.wait_until(label, |screen| wanted.iter().all(|text| screen.contains(text)));
    }
    let progress_on = pty.wait_bytes("\x1b]9;4;3", 0);
    home.write("go", "");
    pty.wait_for("All done.");
    pty.wait_for("tellin >");
    assert!(pty.wait_bytes("\x1b]9;4;0", 0) > progress_on);
    assert!(headers(&mut pty).iter().all(|header| header.contains(" Completed ")));
}

#[test]
fn a_prompt_typed_during_compaction_runs_after_it() {
    let (_home, server, mut pty) = compacting(Reply::new().hold().text("THE SUMMARY"));
    server.push(say("Afterwards."));
    // On a loaded machine a given tenth may get no frame.
    pty.wait_for("Context being compacted 1.");
    pty.wait_for("tellin ⊙");
    pty.enter("meanwhile");
    pty.wait_for("Waiting: meanwhile");
    server.wait_until_held();
    assert_eq!(server.requests().len(), 3);
    server.release();
    pty.wait_for("Afterwards.");

    let screen = pty.screen();
    let (_, after) = screen.split_once("Second is done.").unwrap();
    assert!(after.contains(&format!("\n\n  {MARKER}\n\nYou  meanwhile")), "{screen}");
    assert!(!screen.contains("being compacted") && screen.contains("First is done."));
    let last = server.requests().pop().unwrap();
    assert!(last.text().contains("THE SUMMARY") && !last.text().contains("First is done."));
}

#[test]
fn a_failing_summary_says_why_and_changes_nothing() {
    let (_home, server, mut pty) = compacting(Reply::error(402, "No credit left"));
    pty.wait_until("the warning", |screen| {
        screen.lines().any(|row| row.contains("Compaction failed: ") && row.contains("No credit"))
    });
    server.push(say("Still here."));
    converse(&mut pty, "again", "Still here.");
    assert!(!pty.screen().contains(MARKER));
    let requests = server.requests();
    assert!(requests[3].messages().starts_with(&requests[1].messages()));
}

#[test]
fn a_compaction_cut_off_by_a_kill_shows_nothing_and_blocks_nothing() {
    let (home, server, mut pty) = compacting(Reply::new().hold().text("never"));
    server.wait_until_held();
    pty.signal(Signal::KILL);
    pty.wait_exit();

    let mut pty = home.spawn(TELLIN, &["-c"]);
    pty.wait_until("the session", |s| s.contains("Second is done.") && s.contains("tellin >"));
    assert!(!pty.screen().to_lowercase().contains("compact"), "{}", pty.screen());
    server.push(say("THE SUMMARY"));
    pty.enter("/compact");
    pty.wait_for(MARKER);
}

#[test]
fn after_a_resume_each_header_reads_as_it_did_live() {
    let first = Reply::new().reasoning("Hm.").hold().text("Looking.");
    let (home, server) = with_model([first.call("read", json!({"path": "a"})), say("All done.")]);
    home.write("a", "text");
    let mut pty = home.spawn(TELLIN, &[]);
    pty.enter("go");
    pty.wait_for("Thinking 1s");
    server.release();
    pty.wait_until("the end", |screen| screen.contains("All done.") && screen.contains("tellin >"));
    let live = headers(&mut pty);
    pty.enter("/exit");
    pty.wait_exit();

    let mut pty = home.spawn(TELLIN, &["-c"]);
    pty.wait_for("All done.");
    assert_eq!((headers(&mut pty), live.len()), (live, 2));
}
