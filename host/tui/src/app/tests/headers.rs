//! Step headers, live and on resume.

use super::*;

/// A step that passes through every phase.
fn whole_step(rig: &mut Rig) {
    rig.prompt("Why does the build fail?");
    rig.wait(800);
    rig.begin("reasoning", "It may be an import.");
    rig.wait(3200);
    rig.begin("text", "Let me run it.");
    rig.wait(400);
    rig.reply(&[("reasoning", "It may be an import."), ("text", "Let me run it.")]);
    rig.bash("1", "cargo build");
    rig.wait(1100);
    let content = json!([{"text": "error[E0432]: unresolved import `crate::confg`"}]);
    let result = json!({"id": "1", "content": content, "is_error": true, "status": "exit 101"});
    rig.emit("tool/result", result);
    rig.end_step();
}

#[test]
fn a_turn_looks_as_designed() {
    let mut rig = Rig::sized(100, 24);
    let model = json!({"model": "deepseek/deepseek-flash", "effort": "high", "window": 100_000});
    rig.emit("model/select", model);
    let total = json!({"input": 12_400, "output": 910, "cache_read": 11_000});
    rig.emit("session/usage", json!({"total": total, "context": 9000}));
    rig.emit("mode/select", json!({"mode": "workspace", "sandboxed": true}));
    whole_step(&mut rig);
    rig.step();
    rig.wait(4000);
    rig.begin("reasoning", "The import has a typo, so…");
    rig.wait(4300);
    insta::assert_snapshot!(rig.screen());
}

#[test]
fn a_header_comes_before_any_chunk_and_counts_in_tenths() {
    let mut rig = Rig::with(120, 24, json!({"animation": false}), surroundings());
    rig.prompt("go");
    for tenth in 0..10 {
        assert_eq!(rig.headers(), [format!("Assistant · Model wait 0.{tenth}s")]);
        rig.wait(100);
    }
}

#[test]
fn buckets_join_as_they_are_entered_and_add_up() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.wait(1599);
    rig.begin("reasoning", "a");
    assert_eq!(rig.headers(), ["Assistant · Model wait 1.5s · Thinking 0.0s"]);
    rig.wait(61_000);
    rig.begin("text", "b");
    rig.wait(1000);
    rig.begin("reasoning", "c");
    rig.wait(62_400);
    rig.bash("1", "sleep 2");
    rig.bash("2", "sleep 2");
    rig.wait(2000);
    rig.result("1", "");
    rig.result("2", "");
    let header = "Assistant · Model wait 1.5s · Thinking 2m03.4s · Response 1.0s · Tools 2.0s";
    assert_eq!(rig.headers(), [header]);
}

#[test]
fn the_end_of_a_step_freezes_its_header_with_the_local_time() {
    let mut rig = Rig::new();
    whole_step(&mut rig);
    let instant = std::time::UNIX_EPOCH + std::time::Duration::from_millis(rig.clock.now() as u64);
    let time = tellin_base::dates::local(instant, "%H:%M:%S");
    rig.wait(5000);
    let figures = "  Assistant · Model wait 0.8s · Thinking 3.2s · Response 0.4s · Tools 1.1s";
    let header = format!("{figures:<102}Completed {time}");
    assert!(rig.terminal.screen().rows(0, u16::MAX).any(|row| row == header), "{}", rig.screen());
}

#[test]
fn the_date_shows_where_it_differs_from_the_header_before_or_from_today() {
    const DAY_MS: i64 = 24 * 3_600_000;
    let dated = |rig: &Rig| {
        let rows = rig.terminal.screen().rows(0, u16::MAX);
        let times = rows.filter_map(|row| Some(row.split_once("Completed ")?.1.to_owned()));
        times.map(|time| time.starts_with("2027-")).collect::<Vec<_>>()
    };
    let mut rig = Rig::new();
    rig.exchange("go", "one");
    rig.clock.advance(DAY_MS);
    rig.exchange("go", "two");
    rig.exchange("go", "three");
    assert_eq!(dated(&rig), [false, true, false]);
    rig.resize(110, 24);
    assert_eq!(dated(&rig), [true, true, false]);
}

#[test]
fn four_long_buckets_and_a_date_take_one_row_at_100_columns() {
    let mut rig = Rig::sized(100, 24);
    rig.prompt("go");
    for kind in ["reasoning", "text"] {
        rig.clock.advance(72_000);
        rig.begin(kind, "a");
    }
    rig.clock.advance(72_000);
    rig.bash("1", "make");
    rig.clock.advance(72_000);
    rig.end_step();
    rig.clock.advance(24 * 3_600_000);
    rig.resize(99, 24);
    rig.resize(100, 24);
    let [header] = &rig.headers()[..] else { panic!("{}", rig.screen()) };
    assert!(header.ends_with("Tools 1m12.0s · Completed TIME"), "{header}");
}

#[test]
fn a_header_is_dim_but_for_a_slow_bucket() {
    let mut rig = Rig::new();
    whole_step(&mut rig);
    for fast in ["Assistant", "Model wait 0.8s", "Response", "Tools", "Completed"] {
        assert!(rig.cell_of(fast).dim() && !rig.cell_of(fast).bold(), "{fast}");
    }
    assert_eq!(rig.cell_of("Thinking 3.2s").fgcolor(), vt100::Color::Idx(3));
}

#[test]
fn a_resume_shows_the_same_transcript() {
    let mut rig = Rig::new();
    whole_step(&mut rig);
    rig.step();
    rig.begin("text", "Fixed");
    rig.emit("ui/notice", json!({"level": "info", "text": "In between"}));
    rig.delta("text", " it.");
    rig.finish("Fixed it.");
    assert_eq!(rig.resumed().screen(), rig.screen());
}

#[test]
fn a_clock_that_steps_back_gives_zero_and_a_crash_interrupted() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.clock.advance(-5000);
    rig.begin("text", "a");
    rig.wait(1000);
    rig.bash("1", "sleep 9");
    let mut resumed = rig.resumed();
    resumed.clock.advance(60_000);
    resumed.draw();
    let header = "Assistant · Model wait 0.0s · Response 1.0s · Tools 0.0s · Interrupted";
    assert_eq!(resumed.headers(), [header]);
    resumed.shows("interrupted");
}

#[test]
fn empty_and_tool_only_steps_keep_their_headers() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.bash("1", "true");
    rig.result("1", "");
    rig.end_step();
    rig.step();
    rig.reply(&[]);
    rig.end_step();
    let headers = [
        "Assistant · Model wait 0.0s · Tools 0.0s · Completed TIME",
        "Assistant · Model wait 0.0s · Completed TIME",
    ];
    assert_eq!(rig.headers(), headers);
    assert_eq!(rig.resumed().headers(), headers);
}

#[test]
fn a_retry_takes_the_output_and_its_header_and_leaves_one_notice() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.wait(3000);
    rig.begin("text", "half an ans");
    rig.retry();
    assert_eq!(rig.rows()[..4], ["You  go", "", "! Retrying (2/5): Slow down.", ""]);
    assert!(rig.headers().is_empty());
    rig.wait(7000);
    rig.step();
    assert_eq!(rig.headers(), ["Assistant · Model wait 0.0s"]);
    rig.begin("text", "whole");
    rig.finish("whole");
    assert_eq!(rig.resumed().screen(), rig.screen());
}

#[test]
fn a_header_that_scrolled_off_is_pinned_live_and_frozen() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.begin("text", &numbered(60));
    rig.wait(1500);
    assert_eq!(rig.rows()[0], "  Assistant · Model wait 0.0s · Response 1.5s");
    rig.finish(&numbered(60));
    rig.exchange("next", &numbered(30));
    assert_eq!(rig.rows()[0], "  Assistant · Model wait 0.0s · Response 0.0s · Completed TIME");
    rig.keys(&PAGE_UP.repeat(2));
    assert_eq!(rig.rows()[0], "  Assistant · Model wait 0.0s · Response 1.5s · Completed TIME");
    rig.keys(&PAGE_UP.repeat(9));
    assert_eq!((&*rig.rows()[0], rig.headers().len()), ("You  go", 1));
}
