//! Old cells leave memory and come back from the log, and nothing shows the difference.

use super::*;
use crate::commands::ScreenCommand;

const TOP: &str = "\x1b[1;5H";
const BOTTOM: &str = "\x1b[1;5F";
/// The cells of the chapters that are kept, each of up to a page of these steps.
const MOST_CELLS: usize = 600;

/// A step whose result takes an eighth of a page, posted without drawing.
fn read_step(rig: &mut Rig, number: usize) {
    let said = format!("Said {number}.");
    rig.post("step/start", json!({"turn": 1, "step": number, "model": "m/m"}));
    rig.post("assistant/chunk", json!({"kind": "text"}));
    rig.post("assistant/chunk", json!({"kind": "text", "delta": said}));
    let blocks = json!([{"text": {"text": said}}]);
    rig.post("assistant/message", json!({"model": "m/m", "blocks": blocks, "stop": "done"}));
    let input = json!({"path": number.to_string()});
    let call =
        json!({"id": "1", "name": "read", "input": input, "kind": "read", "subject": ["path"]});
    rig.post("tool/call", call);
    let text = format!("line {number}\n\n\nfolded-{number}.\n{}", "filler\n".repeat(1100));
    rig.post("tool/result", json!({"id": "1", "content": [{"text": text}]}));
    rig.post("step/end", json!({"turn": 1, "step": number, "outcome": "completed"}));
}

fn long_turn(rig: &mut Rig, steps: std::ops::RangeInclusive<usize>) {
    rig.post("turn/start", json!({"turn": 1}));
    rig.post("user/message", json!({"content": [{"text": format!("From {}", steps.start())}]}));
    for number in steps {
        read_step(rig, number);
        if number % 10 == 0 {
            rig.draw();
        }
    }
    rig.end_turn();
    rig.wait(300);
}

/// Every page of the transcript, from its end to its start.
fn pages_upwards(rig: &mut Rig) -> Vec<String> {
    rig.keys(BOTTOM);
    let mut pages = Vec::new();
    while pages.last() != Some(&rig.screen()) {
        pages.push(rig.screen());
        rig.keys(PAGE_UP);
    }
    pages
}

#[test]
fn old_cells_go_and_are_scrolled_to_searched_and_copied_all_the_same() {
    let mut rig = Rig::new();
    rig.exchange("first", "an old answer");
    rig.app.notice("Only the screen knows this".into());
    rig.draw();
    let start = rig.rows()[..6].to_vec();
    long_turn(&mut rig, 1..=400);
    assert!(rig.app.transcript.cells.in_memory() < 100);

    rig.keys(TOP);
    assert_eq!(rig.rows()[..6], start);
    rig.keys("\x1b[<0;1;4M");
    rig.keys(&"\x1b[<65;1;1M".repeat(600));
    let [Effect::Copy(copied)] = &rig.keys("\x1b[<32;1;9M\x1b[<0;1;9m")[..] else { panic!() };
    assert!(copied.starts_with("an old answer\nOnly the screen knows this\nFrom 1\nSaid 1.\n"));
    assert!((1..200).all(|number| copied.matches(&format!("folded-{number}.")).count() == 1));

    for key in "\x13FOLDED-7".chars() {
        rig.keys(&key.to_string());
    }
    rig.shows("folded-79.");
    rig.keys(".");
    rig.shows("folded-7.");
    rig.keys("x");
    rig.shows("no match");
    rig.shows("folded-7.");
    assert!(rig.app.transcript.cells.in_memory() < MOST_CELLS);
}

#[test]
fn any_session_reads_the_same_live_from_its_log_and_resumed() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::sized(100, 60);
        // Shown no log, this one can let go of nothing.
        let mut whole = Rig::sized(100, 60);
        whole.app.transcript = crate::transcript::Transcript::new(whole.app.shown().clone());
        let mut commands = Vec::new();
        let mut calls = Vec::new();
        for number in 1..150 {
            rig.clock.advance(random.i64(0..900));
            match random.u8(..12) {
                0 => long_turn(&mut rig, number..=number),
                1 => {
                    rig.post("command/run", json!({"id": number, "name": "!", "args": "make"}));
                    rig.post("tool/output", json!({"id": format!("!{number}"), "text": "so far"}));
                    commands.push(number);
                }
                2 if commands.len() > 1 => {
                    rig.post(
                        "command/done",
                        json!({"id": commands.remove(0), "output": {"text": "made"}}),
                    );
                }
                3 => {
                    rig.step();
                    rig.begin("text", "half");
                    rig.retry();
                }
                4 if calls.is_empty() => {
                    calls.push(format!("late-{number}"));
                    rig.bash(&calls[0], "outside any step");
                }
                4 | 5 => calls.drain(..).for_each(|id| rig.result(&id, "at last")),
                _ => read_step(&mut rig, number),
            }
        }
        for id in commands {
            rig.post("command/done", json!({"id": id, "error": "failed"}));
        }
        calls.drain(..).for_each(|id| rig.result(&id, "at last"));
        rig.end_turn();
        for event in &rig.events {
            whole.app.receive(Message::Live(event.clone()));
        }
        for rig in [&mut rig, &mut whole] {
            rig.clock.advance(1_000_000);
            rig.draw();
        }
        let expected = pages_upwards(&mut whole);
        assert!(expected.len() > 5 && rig.app.transcript.cells.in_memory() < 200);
        assert_eq!(pages_upwards(&mut rig), expected, "seed {seed}");
        let mut resumed = rig.resumed();
        assert_eq!(pages_upwards(&mut resumed), expected, "seed {seed}");
    }
}

#[test]
fn a_resume_reads_only_the_end_and_knows_its_subject_and_last_answer() {
    let mut rig = Rig::new();
    rig.exchange("the subject", "the last answer");
    for _ in 0..200 {
        rig.post("step/start", json!({"turn": 1, "step": 1, "model": "m/m"}));
        rig.post("ui/notice", json!({"level": "info", "text": "word ".repeat(1000)}));
    }
    let mut resumed = rig.resumed();
    assert!(resumed.app.transcript.cells.in_memory() < 60);
    assert_eq!(resumed.app.title().text(), "tellin · the subject");
    resumed.app.receive(Message::Command(ScreenCommand::Copy, String::new()));
    assert_eq!(resumed.app.effects, [Effect::Copy("the last answer".into())]);
}

#[test]
fn inline_mode_writes_each_step_once_and_keeps_none() {
    let mut rig = Rig::inline(100, 20);
    long_turn(&mut rig, 1..=300);
    let mut resumed = Rig::inline(100, 20);
    resumed.replay(&rig.events);
    for mut rig in [rig, resumed] {
        let lines = beginning(rig.history(), "Said ").into_iter();
        assert!(lines.eq((1..=300).map(|number| format!("Said {number}."))));
        assert!(rig.app.transcript.cells.in_memory() < MOST_CELLS);
    }
}

#[test]
fn a_screen_that_falls_far_behind_queues_little_and_misses_nothing() {
    let mut source = Rig::new();
    source.post(
        "ask/open",
        json!({"id": 1, "question": {"select": {"title": "Old?", "choices": []}}}),
    );
    long_turn(&mut source, 1..=900);
    source.post("ask/close", json!({"id": 1}));
    source.prompt("more");
    for jobs in 1..=5000 {
        source.post("job/count", json!({"running": jobs}));
    }
    source.begin("text", "The start, ");

    let mut rig = Rig::inline(120, 24);
    rig.app.receive(opening(source.log.pages(), 1));
    for event in &source.events {
        rig.mailbox.post_event(event);
    }
    let messages = rig.mailbox.take();
    assert!(messages.len() < source.events.len() / 4);
    for message in messages {
        rig.app.receive(message);
    }
    rig.draw();
    rig.shows("5000 jobs");
    rig.shows("Esc cancels");
    rig.lacks("Old?");

    let sent = source.events.len();
    source.delta("text", "the end.");
    source.finish("The start, the end.");
    for event in &source.events[sent..] {
        rig.app.receive(Message::Live(event.clone()));
        rig.draw();
        assert!(!rig.rows().contains(&"  the end.".into()));
    }
    rig.shows("The start, the end.");
    let lines = beginning(rig.history(), "Said ").into_iter();
    assert!(lines.eq((1..=900).map(|number| format!("Said {number}."))));
}

#[test]
fn a_log_that_cannot_be_read_says_so_in_its_place() {
    let mut rig = Rig::new();
    long_turn(&mut rig, 1..=100);
    rig.log.file().unwrap().set_len(0).unwrap();
    rig.keys(TOP);
    rig.shows("Part of the session's log cannot be read");
    rig.keys(BOTTOM);
    rig.shows("Said 100.");
}
