//! Inline mode: every row reaches the terminal's history exactly once.

use super::*;

fn numbers(history: &[String]) -> String {
    beginning(history.to_vec(), "line ").into_iter().map(|row| row + "\n").collect()
}

fn headers(rig: &mut Rig) -> Vec<String> {
    beginning(rig.history(), "Assistant")
}

#[test]
fn a_step_that_fits_is_written_once_frozen() {
    let mut rig = Rig::inline(100, 20);
    for _ in 0..10 {
        rig.prompt("go");
        rig.wait(500);
        rig.begin("text", "short");
        rig.wait(200);
        rig.finish("short");
    }
    let header = "Assistant · Model wait 0.5s · Response 0.2s · Completed TIME";
    assert_eq!(headers(&mut rig), [header; 10]);
}

#[test]
fn a_tall_step_leaves_a_brief_header_and_keeps_time_below() {
    let mut rig = Rig::inline(100, 20);
    rig.prompt("go");
    rig.wait(500);
    rig.begin("text", "");
    numbered(300).split_inclusive('\n').for_each(|line| drop(rig.delta("text", line)));
    let ticks = rig.wait(5000);
    assert!(!ticks.contains("line"));
    let (brief, full) =
        ("Assistant · Model wait 0.5s", "Assistant · Model wait 0.5s · Response 5.0s");
    assert_eq!(headers(&mut rig), [brief, full]);
    rig.finish(&numbered(300));
    rig.exchange("next", "short");
    assert_eq!(headers(&mut rig)[..2], [brief.into(), format!("{full} · Completed TIME")]);
    assert_eq!(numbers(&rig.history()), numbered(300));
    assert_eq!(rig.output.matches("line ").count(), 300);
    for forbidden in ["\x1b[2J", "\x1b[3J", "\x1b[H", "\x1b[6n", "\x1b[r"] {
        assert!(!rig.output.contains(forbidden), "{forbidden:?}");
    }
}

#[test]
fn a_retry_says_so_where_the_text_cannot_be_taken_back() {
    let mut rig = Rig::inline(100, 20);
    rig.prompt("go");
    rig.begin("text", "a little");
    rig.retry();
    assert!(headers(&mut rig).is_empty());
    rig.lacks("a little");
    rig.lacks("discarded");
    rig.step();
    rig.begin("text", &numbered(50));
    rig.retry();
    rig.shows("! Retrying (2/5): Slow down.\n  The text above was discarded.");
}

#[test]
fn no_row_is_lost_or_repeated_while_the_editor_grows_and_shrinks() {
    let mut rig = Rig::inline(80, 20);
    rig.prompt("go");
    rig.begin("text", "");
    for (index, part) in numbered(150).as_bytes().chunks(5).enumerate() {
        rig.delta("text", std::str::from_utf8(part).unwrap());
        rig.keys(if index / 5 % 2 == 0 { "\n" } else { "\x7f" });
    }
    rig.finish(&numbered(150));
    assert_eq!(numbers(&rig.history()), numbered(150));
    assert_eq!(rig.history().iter().filter(|row| row.starts_with("tellin >")).count(), 1);
}

#[test]
fn no_word_is_lost_or_repeated_when_the_width_changes_inside_a_paragraph() {
    let mut rig = Rig::inline(110, 12);
    rig.prompt("go");
    rig.begin("text", "");
    let words: Vec<_> = (0..1500).map(|number| format!("w{number}")).collect();
    for (index, word) in words.iter().enumerate() {
        rig.delta("text", &format!("{word} "));
        if index % 97 == 0 {
            // The emulator would cut rows where a terminal rewraps them, so it stays wide.
            let size = Size { columns: [45, 110, 70][index % 3], rows: 12 };
            rig.display.reset(&mut rig.app, size);
        }
    }
    rig.finish(&words.iter().map(|word| format!("{word} ")).collect::<String>());
    let history = rig.history().join(" ");
    let seen = history.split(' ').filter(|word| word.starts_with('w') && *word != "wait");
    assert_eq!(seen.collect::<Vec<_>>(), words);
}

#[test]
fn a_long_line_of_code_is_left_for_the_terminal_to_wrap() {
    let mut rig = Rig::inline(60, 20);
    let command = "0123456789 ".repeat(19) + "01234567890";
    rig.exchange("go", &format!("```\n{command}\n```"));
    assert!(rig.terminal.screen().contents().contains(&format!("\n{command}\n")));
    rig.app.receive(Message::Command(crate::commands::ScreenCommand::Copy, "code".into()));
    assert_eq!(rig.app.effects, [Effect::Copy(command)]);
}

#[test]
fn a_running_tool_stays_live_and_is_written_when_it_ends() {
    let mut rig = Rig::inline(80, 10);
    rig.prompt("go");
    rig.bash("1", "make");
    for line in numbered(40).split_inclusive('\n') {
        rig.emit("tool/output", json!({"id": "1", "text": line}));
    }
    rig.shows("line 40");
    rig.result("1", &numbered(40));
    rig.end_step();
    let history = rig.history();
    assert_eq!(numbers(&history), "line 38\nline 39\nline 40\n");
    assert_eq!(history.iter().filter(|row| row.starts_with("● bash make")).count(), 1);
}

#[test]
fn leaving_during_a_stream_keeps_what_has_arrived() {
    let mut rig = Rig::inline(100, 20);
    rig.prompt("go");
    rig.begin("text", &numbered(50));
    rig.display.close(&mut rig.app);
    rig.terminal.process(rig.display.take_output().as_bytes());
    assert_eq!(numbers(&rig.history()), numbered(50));
    assert!(rig.screen().trim_end().ends_with("Response 0.0s · Interrupted"));
}

#[test]
fn a_long_replay_is_written_in_batches_and_exit_leaves_only_the_transcript() {
    let mut source = Rig::new();
    source.exchange("go", &numbered(5000));
    let mut rig = Rig::inline(100, 20);
    rig.app.receive(opening(source.log.pages(), u64::MAX));
    assert!(rig.display.draw(&mut rig.app, 0));
    rig.display.close(&mut rig.app);
    rig.terminal.process(rig.display.take_output().as_bytes());
    assert_eq!(numbers(&rig.history()), numbered(5000));
    assert!(rig.screen().trim_end().ends_with("line 5000"));
}
