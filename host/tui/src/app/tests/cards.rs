//! Tools' cards and reasoning: what shows while they are closed, and how one opens.

use super::*;

const OPEN_CARD: &str = "\x1bo";

fn working() -> Rig {
    let mut rig = Rig::sized(80, 40);
    rig.prompt("go");
    rig
}

fn ended(text: &str, status: &str, is_error: bool) -> Value {
    json!({"content": [{"text": text}], "status": status, "is_error": is_error})
}

#[test]
fn a_read_or_a_search_is_one_row_with_its_result() {
    let mut rig = working();
    rig.call("read", "read", "a.rs", ended("use std::io;", "21 lines", false));
    rig.call("grep", "search", &"x".repeat(200), ended("a.rs:1:x", "9 matches", false));
    rig.call("read", "read", "b.rs", ended("There is no b.rs. Use find to look.", "failed", true));
    let search = format!("● grep {}…  9 matches", "x".repeat(61));
    rig.shows(&format!(
        "● read a.rs  21 lines\n{search}\n● read b.rs  failed\n  │ There is no b.rs.\n\n"
    ));
}

#[test]
fn a_failed_command_shows_what_explains_it_and_no_noise() {
    let mut rig = working();
    let output = format!(
        "\x1b[1m=====\x1b[0m\n\n\x1b[31mValueError: bad\x1b[0m\n{}-----\nFAILED\n\n[exit 1]\n\
         [The sandbox denied a write. Call again with writable.]",
        numbered(30)
    );
    rig.call("bash", "execute", "make", ended(&output, "exit 1", true));
    rig.shows(
        "● bash make  exit 1 · 37 lines\n  │ ValueError: bad\n  │ FAILED\n  │ The sandbox denied a write.\n\n",
    );
}

#[test]
fn words_for_the_model_and_json_show_only_when_asked_for() {
    let mut rig = working();
    rig.call("bash", "execute", "rm x", ended("The user denied this.", "denied", true));
    let input = json!({"query": "carts", "labels": ["bug", "ui"], "filter": {"open": true}});
    rig.emit("tool/call", json!({"id": "2", "name": "issues", "input": input}));
    rig.result("2", r#"{"total": 2, "issues": [{"id": 1}, {"id": 2}]}"#);
    let told = json!({"content": [{"text": "The job ended.\nRead its output."}], "source": "host"});
    rig.emit("user/message", told);
    for shown in [
        "rm x  denied\n● issues",
        "query: carts",
        "labels: bug, ui",
        "issues: 2 items",
        "The job ended.",
    ] {
        rig.shows(shown);
    }
    let hidden = ["The user denied", r#""open": true"#, r#"{"total""#, "Read its output"];
    hidden.into_iter().for_each(|text| rig.lacks(text));
    rig.keys("\x0f");
    hidden.into_iter().for_each(|text| rig.shows(text));
}

#[test]
fn a_call_names_the_plugins_that_changed_it() {
    let mut rig = working();
    let call = json!({"id": "1", "name": "bash", "input": "ls -a", "changed_by": ["tidy"]});
    rig.emit("tool/call", call);
    rig.shows("● bash ls -a  (changed by tidy)  …");
}

#[test]
fn a_running_command_shows_its_last_lines() {
    let mut rig = working();
    rig.bash("1", "make");
    rig.emit("tool/output", json!({"id": "1", "text": numbered(5000) + "10%\r20%"}));
    rig.shows("● bash make  …\n  │ line 4999\n  │ line 5000\n  │ 20%\n");
}

#[test]
fn a_click_opens_and_closes_one_card() {
    let mut rig = working();
    rig.call("read", "read", "a.rs", ended("in a", "1 line", false));
    rig.call("read", "read", "b.rs", ended("in b", "1 line", false));
    assert_eq!(rig.click("a.rs"), []);
    rig.shows("● read a.rs  1 line\n  │ in a\n● read b.rs  1 line\n\n");
    rig.click("in a");
    rig.lacks("in a");
}

#[test]
fn a_key_opens_the_last_card_and_then_the_one_before() {
    let mut rig = working();
    rig.call("read", "read", "a.rs", ended("in a", "1 line", false));
    rig.call("read", "read", "b.rs", ended("in b", "1 line", false));
    let open = |rig: &mut Rig| {
        rig.keys(OPEN_CARD);
        beginning(rig.rows(), "in ")
    };
    assert_eq!(open(&mut rig), ["in b"]);
    assert_eq!(open(&mut rig), ["in a"]);
    assert!(open(&mut rig).is_empty());
    rig.shows("There is no card above");
}

#[test]
fn inline_the_key_writes_a_card_again_in_full() {
    let mut rig = Rig::inline(80, 24);
    rig.prompt("go");
    rig.call("read", "read", "a.rs", ended(&numbered(40), "40 lines", false));
    rig.end_step();
    rig.end_turn();
    rig.keys(OPEN_CARD);
    assert_eq!(beginning(rig.history(), "line ").len(), 40);
}

#[test]
fn reasoning_shows_its_end_while_it_streams_and_then_its_title() {
    let mut rig = working();
    let thought = format!("**Planning**\n\n{}", numbered(9));
    rig.begin("reasoning", &thought);
    rig.shows("  ▸ Planning\n    line 7\n    line 8\n    line 9\n");
    rig.begin("text", "Done.");
    rig.shows("  ▸ Planning\n  Done.");
    rig.reply(&[("reasoning", &thought), ("text", "Done.")]);
    rig.keys("\x14");
    rig.shows("  line 1\n");
    rig.keys("\x14");
    rig.lacks("line");
    rig.click("Planning");
    rig.shows("  line 1\n");
}

#[test]
fn a_diff_has_numbers_tints_colours_and_marked_words() {
    let mut rig = working();
    rig.keys(DARK);
    let unified = "@@ -8,4 +8,4 @@\n far\n near\n-let tax = of(total);\n+let tax = of(net);\n after\n\
        @@ -120 +120,2 @@\n kept\n+more\n";
    rig.edit("a.rs", unified);
    rig.shows(
        "● edit a.rs  +1 -1\n    9   near\n   10 - let tax = of(total);\n   10 + let tax = of(net);\n   11   after\n    ⋮\n  120   kept\n  121 + more\n",
    );
    rig.receive_until(|rig| rig.cell_of("let").fgcolor() == vt100::Color::Idx(5));
    let tints = ["near", "- let", "total", "+ let", "net"].map(|text| rig.cell_of(text).bgcolor());
    assert!((1..5).all(|index| !tints[..index].contains(&tints[index])), "{tints:?}");
    let (row, _) = rig.place_of("+ let");
    assert_eq!(rig.terminal.screen().cell(row, 79).unwrap().bgcolor(), tints[3]);

    let copied = rig.keys(&format!("\x1b[<0;1;{row}M\x1b[<32;80;{0}M\x1b[<0;80;{0}m", row + 1));
    assert_eq!(copied, [Effect::Copy("-let tax = of(total);\n+let tax = of(net);".into())]);
    rig.keys(OPEN_CARD);
    rig.shows("    8   far\n");
}

#[test]
fn a_long_diff_counts_its_lines_across_pieces() {
    let mut rig = Rig::new();
    let added: String = (1..=2000).map(|number| format!("+line {number}\n")).collect();
    let card = json!({"diff": {"path": "a", "unified": format!("@@ -0,0 +1,2000 @@\n{added}")}});
    rig.emit("ui/card", json!({"title": "", "card": card}));
    rig.shows("  1999 + line 1999\n  2000 + line 2000\n");
}
