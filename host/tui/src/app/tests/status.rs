//! The status line, the activity row, the indicator cell and the progress bit.

use tellin_events::Delivery;

use super::*;

fn start_compaction(rig: &mut Rig) {
    rig.emit("compact/start", json!({"turn": null}));
}

fn run_command(rig: &mut Rig, plugin: Option<&str>) {
    rig.emit("command/run", json!({"id": 1, "name": "name", "args": "", "plugin": plugin}));
}

fn grey(rig: &Rig) -> u8 {
    let vt100::Color::Rgb(red, green, blue) = rig.cell().fgcolor() else { panic!("not grey") };
    assert_eq!((red, red), (green, blue));
    red
}

#[test]
fn nothing_that_a_plugin_shows_reaches_the_status() {
    let mut rig = Rig::new();
    let forged = "\x1b]9;4;3\x07Thinking 4s\ntellin ✻";
    rig.emit("ui/footer", json!({"plugin": "p", "key": "k", "text": forged}));
    rig.emit("ui/panel", json!({"plugin": "p", "key": "k", "card": {"text": forged}}));
    rig.emit("ui/notice", json!({"plugin": "p", "level": "info", "text": forged}));
    assert_eq!((rig.cell().contents(), rig.progress()), (">", false));
    assert_eq!(rig.line(), "│ tellin ✻");
    assert_eq!(rig.app.next_frame(rig.clock.now()), None);
}

#[test]
fn replay_never_feeds_the_status() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.begin("reasoning", "hm");
    run_command(&mut rig, Some("p"));
    let mut resumed = rig.resumed();
    assert_eq!(resumed.wait(5000), "");
    assert_eq!((resumed.cell().contents(), &*resumed.line()), (">", ""));
    assert!(!resumed.progress());
}

#[test]
fn a_turn_that_began_before_the_screen_subscribed_shows_as_running() {
    let mut agent = Rig::new();
    start_compaction(&mut agent);
    agent.emit("session/resume", json!({}));
    agent.prompt("go");
    let mut rig = Rig::new();
    let resume = agent.events.iter().find(|event| event.body.kind() == "session/resume").unwrap();
    rig.mailbox.post(opening(agent.log.pages(), resume.seq));
    for event in agent.events.iter().filter(|event| event.seq >= resume.seq) {
        rig.mailbox.post_event(event);
    }
    rig.receive_until(|rig| !rig.headers().is_empty());
    rig.wait(1000);
    assert_eq!(rig.line(), format!("Waiting for the first token 1s — {HINT}"));
    assert_eq!(rig.headers(), ["Assistant · Model wait 1.0s"]);
    rig.lacks("compacted");
}

#[test]
fn idle_asks_for_no_frame_and_a_session_switch_clears_the_status() {
    let mut rig = Rig::new();
    rig.exchange("go", "done");
    assert_eq!(rig.app.next_frame(rig.clock.now()), None);
    rig.clock.advance(60_000);
    assert_eq!(rig.draw(), "");

    rig.prompt("again");
    assert!(rig.progress());
    rig.replay([]);
    assert_eq!((rig.cell().contents(), rig.progress()), (">", false));
    assert_eq!(rig.app.next_frame(rig.clock.now()), None);
}

#[test]
fn an_unknown_event_changes_nothing() {
    let mut rig = Rig::new();
    assert_eq!(rig.emit("later/kind", json!({"turn": 1})), "");
    rig.prompt("go");
    rig.wait(2000);
    assert_eq!(rig.emit("later/kind", json!(null)), "");
}

#[test]
fn each_event_enters_its_phase() {
    let mut rig = Rig::new();
    let is = |rig: &Rig, label: &str, glyph: &str| {
        assert!(rig.line().starts_with(&format!("{label} 0s")), "{}", rig.line());
        assert_eq!(rig.cell().contents(), glyph);
    };
    rig.emit("turn/start", json!({"turn": 1}));
    is(&rig, "Waiting for the first token", "◍");
    rig.step();
    rig.emit("assistant/chunk", json!({"kind": "reasoning"}));
    is(&rig, "Thinking", "✻");
    rig.delta("text", "a");
    is(&rig, "Responding", "●");
    rig.delta("reasoning", "b");
    is(&rig, "Thinking", "✻");
    rig.emit("assistant/chunk", json!({"kind": "tool_call"}));
    is(&rig, "Responding", "●");
    rig.bash("1", "true");
    is(&rig, "Executing tools", "⚙");
    rig.step();
    is(&rig, "Waiting for the first token", "◍");
    rig.begin("text", "c");
    rig.retry();
    assert_eq!(rig.cell().contents(), "◍");
}

#[test]
fn the_line_has_its_exact_form() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.wait(3000);
    assert_eq!(rig.line(), "Waiting for the first token 3s — Enter sends steering, Esc cancels");
    rig.wait(1000);
    rig.begin("reasoning", "hm");
    rig.wait(4000);
    assert_eq!(rig.line(), "Thinking 4s · total 8s — Enter sends steering, Esc cancels");
}

#[test]
fn clocks_restart_only_on_a_real_change() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.wait(1000);
    rig.begin("text", "a");
    rig.wait(2000);
    rig.begin("tool_call", "{}");
    assert_eq!(rig.line(), format!("Responding 2s · total 3s — {HINT}"));
    rig.bash("1", "true");
    rig.wait(1000);
    rig.bash("2", "true");
    rig.end_step();
    rig.wait(1000);
    assert_eq!(rig.line(), format!("Executing tools 2s · total 5s — {HINT}"));
    rig.step();
    rig.wait(1000);
    rig.step();
    assert_eq!(rig.line(), format!("Waiting for the first token 0s — {HINT}"));
}

#[test]
fn seconds_move_by_themselves_and_turn_into_minutes() {
    let mut rig = Rig::with(120, 24, json!({"animation": false}), surroundings());
    rig.prompt("go");
    rig.begin("text", "a");
    for (ms, shown) in [(900, "0s"), (100, "1s"), (58_000, "59s"), (1000, "1m00s"), (5000, "1m05s")]
    {
        rig.wait(ms);
        rig.shows(&format!("Responding {shown} · total {shown}"));
    }
}

#[test]
fn waiting_steering_adds_a_badge() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.queue(1, "one");
    rig.queue(2, "two");
    let later = json!({"content": [{"text": "later"}]});
    rig.emit("user/queued", json!({"id": 3, "delivery": "follow_up", "message": later}));
    assert_eq!(rig.line(), format!("Waiting for the first token 0s — 2 queued · {HINT}"));
    rig.shows("Waiting: one\nWaiting: two\nWaiting, for the next turn: later");
    rig.emit("user/message", json!({"content": [{"text": "one"}], "queued": 1}));
    rig.shows("1 queued · Enter");
    rig.emit("user/withdrawn", json!({"ids": [2, 3]}));
    assert_eq!(rig.line(), format!("Waiting for the first token 0s — {HINT}"));
    rig.lacks("later");
}

#[test]
fn redrawing_keeps_the_phase_and_a_stray_chunk_moves_nothing() {
    let mut rig = Rig::new();
    assert_eq!(rig.delta("text", "stray"), "");
    rig.prompt("go");
    rig.wait(1000);
    rig.begin("reasoning", "hm");
    rig.wait(2000);
    rig.resize(90, 20);
    // Ctrl+L, a report of a new colour scheme, and what a plugin's reload causes.
    assert_eq!(rig.keys("\x0c\x1b[?997;2n"), [Effect::Redraw]);
    rig.emit("command/list", json!({"commands": []}));
    assert_eq!(rig.line(), format!("Thinking 2s · total 3s — {HINT}"));
}

#[test]
fn the_line_names_what_holds_a_turn_up() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.begin("text", "a");
    rig.wait(9900);
    rig.lacks("no data");
    rig.wait(5100);
    assert_eq!(rig.line(), format!("Responding 15s · total 15s · no data for 15s — {HINT}"));
    rig.delta("text", "b");
    rig.lacks("no data");

    rig.retry();
    assert_eq!(rig.line(), format!("Retry 2/5 in 7s: rate limited · total 15s — {HINT}"));
    rig.wait(6500);
    rig.shows("Retry 2/5 in 1s: rate limited");
    rig.wait(500);
    rig.step();

    rig.emit("plugin/wait", json!({"plugin": "lint", "waiting": true}));
    rig.wait(450);
    rig.lacks("plugin");
    rig.wait(50);
    assert_eq!(rig.line(), format!("Waiting for plugin lint · total 0s — {HINT}"));
    rig.emit("plugin/wait", json!({"plugin": "lint", "waiting": false}));

    let approval = json!({"approval": {"title": "Run?", "reason": "", "detail": []}});
    rig.emit("ask/open", json!({"id": 1, "question": approval}));
    rig.wait(20_000);
    assert_eq!(rig.line(), "Waiting for you · total 20s");
    rig.emit("ask/close", json!({"id": 1}));
    assert_eq!(rig.line(), format!("Waiting for the first token 20s — {HINT}"));

    rig.emit("compact/start", json!({"turn": 1}));
    assert_eq!(rig.line(), format!("Compacting context · total 20s — {HINT}"));
    rig.emit("turn/cancel", json!({}));
    assert_eq!(rig.line(), format!("Cancelling · total 20s — {HINT}"));
    assert_eq!(rig.headers(), ["Assistant · Model wait 20.5s"]);
}

#[test]
fn a_picker_that_the_user_opened_holds_nothing_up() {
    let mut rig = Rig::new();
    rig.prompt("go");
    rig.emit(
        "ask/open",
        json!({"id": 1, "question": {"select": {"title": "Model", "choices": []}}}),
    );
    assert_eq!(rig.line(), "Waiting for the first token 0s");
}

#[test]
fn quiet_leaves_timing_to_the_header_and_a_narrow_screen_loses_the_hint_first() {
    let mut quiet = Rig::with(120, 24, json!({"status_line": "quiet"}), surroundings());
    quiet.prompt("go");
    quiet.wait(3000);
    assert_eq!(quiet.line(), HINT);
    quiet.queue(1, "more");
    assert_eq!(quiet.line(), format!("1 queued · {HINT}"));
    assert_eq!(quiet.headers(), ["Assistant · Model wait 3.0s"]);

    let mut narrow = Rig::sized(45, 24);
    narrow.prompt("go");
    narrow.queue(1, "more");
    narrow.wait(3000);
    assert_eq!(narrow.line(), "Waiting for the first token 3s — 1 queued");
    assert_eq!(narrow.headers(), quiet.headers());
}

#[test]
fn only_the_bracket_shows_compaction_and_a_second_start_keeps_its_clock() {
    let mut rig = Rig::new();
    rig.emit("command/run", json!({"id": 1, "name": "compact", "args": "", "plugin": "compact"}));
    rig.emit("command/done", json!({"id": 1}));
    rig.wait(1000);
    rig.lacks("compact");
    start_compaction(&mut rig);
    rig.wait(1000);
    start_compaction(&mut rig);
    rig.wait(500);
    assert_eq!(rig.line(), "Context being compacted 1.5s");
}

#[test]
fn compaction_has_one_row_outside_the_transcript() {
    let mut rig = Rig::new();
    rig.exchange("go", &numbered(100));
    let before = rig.screen();
    start_compaction(&mut rig);
    rig.wait(1000);
    rig.keys(PAGE_UP);
    assert_eq!(rig.line(), "Context being compacted 1.0s");
    assert_eq!((rig.cell().contents(), rig.progress()), ("⊙", true));
    rig.keys(&PAGE_DOWN.repeat(2));
    rig.emit("compact/end", json!({"turn": null}));
    rig.wait(300);
    assert_eq!((rig.screen(), rig.progress()), (before, false));
}

#[test]
fn a_turn_outranks_compaction_and_leaves_its_bracket_alone() {
    let mut rig = Rig::new();
    start_compaction(&mut rig);
    rig.prompt("go");
    assert_eq!(rig.cell().contents(), "◍");
    rig.emit("compact/end", json!({"turn": 1}));
    rig.wait(1000);
    rig.end_turn();
    assert_eq!((rig.cell().contents(), &*rig.line()), ("⊙", "Context being compacted 1.0s"));

    let mut rig = Rig::new();
    rig.prompt("go");
    rig.emit("compact/start", json!({"turn": 1}));
    rig.lacks("Context being compacted");
    assert_eq!(rig.cell().contents(), "◍");
}

#[test]
fn a_prompt_sent_during_compaction_shows_as_waiting() {
    let mut rig = Rig::new();
    start_compaction(&mut rig);
    assert_eq!(rig.keys("next\r"), [Effect::Enter("next".into(), Delivery::Steer)]);
    rig.queue(1, "next");
    rig.shows("Waiting: next");
    rig.lacks("steering");
    rig.lacks("queued");
}

#[test]
fn compaction_ends_in_a_marker_or_a_warning() {
    let mut rig = Rig::new();
    rig.exchange("go", "an answer");
    start_compaction(&mut rig);
    rig.wait(1000);
    assert_eq!(rig.keys(ESC), [Effect::Cancel]);
    rig.emit("compact/end", json!({"turn": null, "error": "No credit left."}));
    assert_eq!((&*rig.line(), rig.cell().contents()), ("", "⊙"));
    rig.shows("Compaction failed: No credit left.");
    rig.wait(300);
    assert_eq!(rig.cell().contents(), ">");

    let before = rig.screen();
    start_compaction(&mut rig);
    let summary = json!({"summary": "s", "keep_from": 1, "tokens_before": 9, "tokens_after": 1});
    rig.emit("compact/summary", summary);
    rig.emit("compact/end", json!({"turn": null}));
    rig.wait(300);
    let marker = "… earlier context was compacted …";
    assert_eq!(rig.screen().replacen(&format!("  {marker}"), "", 1), before);
    assert!(rig.cell_of(marker).dim());
}

#[test]
fn a_dead_process_leaves_no_trace_of_its_compaction() {
    let mut rig = Rig::new();
    rig.exchange("go", "an answer");
    let before = rig.resumed().screen();
    start_compaction(&mut rig);
    let mut resumed = rig.resumed();
    assert_eq!(resumed.screen(), before);
    start_compaction(&mut resumed);
    assert_eq!(resumed.line(), "Context being compacted 0.0s");
}

#[test]
fn the_glyph_takes_the_carets_cell_and_is_all_that_moves() {
    let mut rig = Rig::new();
    rig.keys("draft");
    rig.shows("tellin > draft");
    let caret = rig.terminal.screen().cursor_position();
    rig.prompt("go");
    rig.shows("tellin ◍ draft");
    assert_eq!(rig.terminal.screen().cursor_position(), caret);
    let sent = rig.wait(50);
    assert_eq!(
        sent,
        "\x1b[?2026h\x1b[23;1H\x1b[8G\x1b[0;38;2;94;94;94m◍\x1b[0m\x1b[23;15H\x1b[?2026l"
    );
}

#[test]
fn every_glyph_fades_in_throbs_and_fades_out() {
    let path = |begin: fn(&mut Rig), end: fn(&mut Rig)| {
        let (mut rig, mut greys) = (Rig::new(), Vec::new());
        begin(&mut rig);
        for frame in 0..68 {
            if frame == 62 {
                end(&mut rig);
            }
            assert_eq!(rig.app.next_frame(rig.clock.now()), Some(rig.clock.now() + 50));
            greys.push(grey(&rig));
            rig.wait(50);
        }
        assert_eq!(rig.cell().contents(), ">");
        greys
    };
    let greys = path(|rig| rig.prompt("go"), Rig::end_turn);
    assert!(greys[..7].is_sorted_by(|a, b| a < b), "{greys:?}");
    assert_eq!(greys[6..34], greys[34..62]);
    assert_eq!((greys[6], greys[20]), (184, 122));
    assert!(greys[62..].is_sorted_by(|a, b| a > b), "{greys:?}");
    let end_compaction = |rig: &mut Rig| drop(rig.emit("compact/end", json!({"turn": null})));
    assert_eq!(path(start_compaction, end_compaction), greys);
    let slow_command = |rig: &mut Rig| {
        run_command(rig, Some("p"));
        rig.wait(500);
    };
    assert_eq!(path(slow_command, |rig| drop(rig.emit("command/done", json!({"id": 1})))), greys);
}

#[test]
fn the_glyph_is_still_without_true_colour_or_animation() {
    let cases = [
        (Colours::Palette, true, true),
        (Colours::True, false, true),
        (Colours::None, true, false),
    ];
    for (colours, animation, dim) in cases {
        let around = Surroundings { colours, ..surroundings() };
        let mut rig = Rig::with(120, 24, json!({"animation": animation}), around);
        rig.prompt("go");
        assert!(!rig.wait(3000).contains('◍'));
        assert_eq!((rig.cell().dim(), rig.cell().fgcolor()), (dim, vt100::Color::Default));
    }
}

#[test]
fn a_slow_plugin_command_gets_the_row_below_compaction_in_rank() {
    let mut rig = Rig::new();
    run_command(&mut rig, None);
    assert_eq!(rig.wait(1000), "");
    run_command(&mut rig, Some("p"));
    assert_eq!(rig.wait(499), "");
    rig.wait(701);
    assert_eq!((&*rig.line(), rig.cell().contents()), ("Running /name 1.2s", "○"));
    start_compaction(&mut rig);
    assert_eq!((&*rig.line(), rig.cell().contents()), ("Context being compacted 0.0s", "⊙"));
    rig.lacks("Running");
    rig.emit("compact/end", json!({"turn": null}));
    rig.emit("command/done", json!({"id": 1, "error": "It trapped."}));
    rig.wait(300);
    assert_eq!((&*rig.line(), rig.cell().contents(), rig.progress()), ("", ">", false));
    rig.shows("It trapped.");
}

#[test]
fn a_slow_undo_gets_the_row_from_when_it_restores_files() {
    let mut rig = Rig::new();
    run_command(&mut rig, None);
    assert_eq!(rig.wait(5000), "");
    rig.emit("undo/start", json!({"redo": false, "of": [1]}));
    rig.wait(1200);
    assert_eq!(rig.line(), "Running /name 1.2s");
    rig.emit("command/done", json!({"id": 1}));
    rig.wait(300);
    assert_eq!((rig.cell().contents(), rig.progress()), (">", false));
}

#[test]
fn a_slow_plugin_is_named_outside_a_turn_too() {
    let mut rig = Rig::new();
    rig.emit("plugin/wait", json!({"plugin": "lint", "waiting": true}));
    assert_eq!(rig.wait(499), "");
    rig.wait(701);
    assert_eq!((&*rig.line(), rig.cell().contents()), ("Waiting for plugin lint 1.2s", "○"));
    rig.emit("plugin/wait", json!({"plugin": "lint", "waiting": false}));
    rig.wait(300);
    assert_eq!((&*rig.line(), rig.cell().contents()), ("", ">"));
}
