//! The bundled plugins.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use serde_json::{Value, json};
use tellin_testkit::{Home, Reply};

use crate::guest::{assert_has, data_of, last_said};
use crate::run::{TELLIN, run, say, with_model};

/// A home with one session whose events are `(milliseconds from its start, kind, data)`.
fn with_session(events: impl IntoIterator<Item = (i64, &'static str, Value)>) -> Home {
    let (home, _) = with_model([]);
    let start = (0, "session/start", json!({"version": 1, "id": "abc", "cwd": home.project()}));
    fs::create_dir(home.tellin().join("sessions")).unwrap();
    let mut log = BufWriter::new(File::create(home.tellin().join("sessions/abc.jsonl")).unwrap());
    for (seq, (ms, kind, data)) in (1..).zip([start].into_iter().chain(events)) {
        let time = 1_700_000_000_000 + ms;
        writeln!(log, "{}", json!({"seq": seq, "time": time, "type": kind, "data": data})).unwrap();
    }
    home
}

/// A turn of two steps and a retry, in which everyone says `text`.
fn recorded_turn(text: &str) -> Home {
    let step = |step| json!({"turn": 1, "step": step, "model": "local/mock"});
    let end = |step| json!({"turn": 1, "step": step, "outcome": "completed"});
    let reply = |blocks, output| json!({"model": "local/mock", "blocks": blocks, "stop": "done", "usage": {"output": output}});
    let call = json!({"tool_call": {"id": "c", "name": "read", "arguments": "{}"}});
    let retry = json!({"attempt": 1, "max": 5, "delay_ms": 0, "reason": "", "error": ""});
    with_session([
        (0, "turn/start", json!({"turn": 1})),
        (0, "user/message", json!({"content": [{"text": text}]})),
        (0, "step/start", step(1)),
        (1000, "assistant/chunk", json!({"kind": "reasoning"})),
        (3000, "assistant/chunk", json!({"kind": "tool_call"})),
        (4000, "assistant/message", reply(json!([{"reasoning": {"text": text}}, call]), 90)),
        (4000, "tool/call", json!({"id": "c", "name": "read", "input": {"path": text}})),
        (6000, "tool/result", json!({"id": "c", "content": [{"text": text}]})),
        (6000, "step/end", end(1)),
        (6000, "step/start", step(2)),
        (9000, "llm/retry", retry),
        (9000, "step/start", step(2)),
        (10_000, "assistant/chunk", json!({"kind": "text"})),
        (12_000, "assistant/message", reply(json!([{"text": {"text": text}}]), 25)),
        (12_000, "step/end", end(2)),
        (12_000, "turn/end", json!({"turn": 1, "outcome": "completed"})),
    ])
}

#[test]
fn compact_passes_on_what_to_keep() {
    let long = "word ".repeat(400);
    let (home, server) = with_model([say(&long), say(&long), say("A summary.")]);
    run(&home, &["-p", "/compact"]).fails(1, "othing to compact");
    run(&home, &["-p", "one"]).ok();
    run(&home, &["-c", "-p", "two"]).ok();
    let ran = run(&home, &["-c", "-p", "--json", "/compact the API's shape"]);
    assert_eq!(data_of(&ran, "compact/end"), [json!({"turn": null})]);
    assert_has(&last_said(&server.requests()[2]), "the API's shape");
}

#[test]
fn stats_draws_a_resumed_session_without_its_retried_attempt() {
    let home = recorded_turn("hi");
    assert_eq!(
        run(&home, &["-c", "-p", "/stats"]).ok(),
        "1.1    ░░░░░▒▒▒▒▒▒▒▒▒▒▓▓▓▓▓██████████     6.0s  30.0 tokens/s\n\
         1.2    ░░░░░▓▓▓▓▓▓▓▓▓▓                    3.0s  12.5 tokens/s\n\n\
         ░ Model wait 2.0s  ▒ Thinking 2.0s  ▓ Response 3.0s  █ Tools 2.0s\n\
         2 steps in 9.0s  23.0 tokens/s\n"
    );
    assert_has(&run(&home, &["-c", "-p", "/stats 1"]).ok(), "… 1 earlier; /stats 2 shows all\n1.2");
    run(&home, &["-c", "-p", "/stats many"]).fails(1, "number of steps");
}

#[test]
fn stats_marks_a_step_that_a_crash_cut_off() {
    let home = with_session([
        (0, "turn/start", json!({"turn": 1})),
        (0, "step/start", json!({"turn": 1, "step": 1, "model": "local/mock"})),
        (500, "assistant/chunk", json!({"kind": "text"})),
    ]);
    assert_has(&run(&home, &["-c", "-p", "/stats"]).ok(), " 0.5s  interrupted");
}

#[test]
fn stats_follows_live_turns_and_starts_afresh_in_a_new_session() {
    let (home, _server) = with_model([say("First answer")]);
    let mut shell = home.spawn(TELLIN, &["hi"]);
    shell.wait_for("Completed");
    shell.enter("/stats");
    shell.wait_for("1 step in");
    shell.enter("/new");
    shell.wait_gone("First answer");
    shell.enter("/stats");
    shell.wait_for("No steps yet.");
}

#[test]
fn the_todo_list_is_small_to_offer_and_survives_a_resume() {
    let items = json!([{"text": "Read", "status": "done"}, {"text": "Fix", "status": "doing"}]);
    let (home, server) =
        with_model([Reply::new().call("todo", json!({"items": items})), say("ok")]);
    run(&home, &["-p", "go"]).ok();
    let requests = server.requests();
    let tools = requests[0].json()["tools"].as_array().unwrap().clone();
    let spec = tools.iter().find(|tool| tool["function"]["name"] == "todo").unwrap().to_string();
    assert!(spec.len() < 450, "{} bytes", spec.len());
    assert_eq!(last_said(&requests[1]), "1 of 2 done");

    assert_eq!(run(&home, &["-c", "-p", "/todo"]).ok(), "[x] Read\n[>] Fix\n");
    let mut shell = home.spawn(TELLIN, &["-c"]);
    shell.wait_until("the card and the panel", |screen| screen.matches("[>] Fix").count() == 3);
    shell.enter("/todo clear");
    shell.wait_until("no panel", |screen| screen.matches("[>] Fix").count() == 2);
}

#[test]
fn plan_mode_only_reads_until_the_plan_is_accepted() {
    let write = || Reply::new().call("write", json!({"path": "new.txt", "content": "x"}));
    let read = Reply::new().call("read", json!({"path": "old.txt"}));
    let (home, server) = with_model([read, write(), say("1. Write it")]);
    home.write("old.txt", "old text");
    run(&home, &["-p", "/plan accept"]).fails(1, "Plan mode is not on");
    let events = run(&home, &["-p", "--json", "/plan add a file"]).events();
    let first = |text: &str| events.iter().position(|event| event.to_string().contains(text));
    assert!(first("can only read").unwrap() < first("turn/start").unwrap());
    let requests = server.requests();
    assert_has(requests[0].text(), "Plan mode is on");
    assert_has(&last_said(&requests[1]), "old text");
    assert_has(&last_said(&requests[2]), "write is not read-only");

    // The mode is part of the session, so a resume does not lift it.
    [write(), say("Still planning"), write(), say("Done")]
        .into_iter()
        .for_each(|it| server.push(it));
    run(&home, &["-c", "-p", "just do it"]).ok();
    assert!(!home.project().join("new.txt").exists());
    assert_has(&run(&home, &["-c", "-p", "/plan accept"]).ok(), "Done");
    assert!(home.project().join("new.txt").exists());
}

#[test]
fn an_exported_page_has_timing_bars_and_keeps_text_as_text() {
    let home = recorded_turn("</pre></div><script>alert(1)</script> &lt; \u{1b}[2J\u{202e}");
    assert_eq!(run(&home, &["-c", "-p", "/export html"]).ok(), "Exported to tellin-abc.html\n");
    let page = fs::read_to_string(home.project().join("tellin-abc.html")).unwrap();
    assert_eq!(page.matches("&lt;script&gt;alert(1)&lt;/script&gt; &amp;lt;").count(), 5);
    assert!(!page.contains("<script") && !page.contains(['\u{1b}', '\u{202e}']));
    assert_has(&page, "Model wait 1.0s · Thinking 2.0s · Response 1.0s · Tools 2.0s");
    assert_eq!(page.matches("class=\"bar\"").count(), 2);
    assert_has(&page, "style=\"--ms:3000\"");
    assert!(page.ends_with("<style>:root { --longest: 6000 }</style>\n</html>\n"));
}

#[test]
fn exported_markdown_fences_what_could_break_out() {
    let exported = |text| {
        let home = recorded_turn(text);
        run(&home, &["-c", "-p", "/export notes/Log.MD"]).ok();
        fs::read_to_string(home.project().join("notes/Log.MD")).unwrap()
    };
    let header = "## Assistant\n\n*Model wait 1.0s · Response 2.0s*\n\n";
    let ordinary = "Use `Vec<u8>`:\n\n```html\n<img src=x>\n```";
    let page = exported(ordinary);
    assert_has(&page, &format!("{header}{ordinary}\n"));
    assert_eq!(page.matches(&format!("````text\n{ordinary}\n````")).count(), 3);
    for active in ["A <img src=x>", "![a](b.png)", "~~~\ncut off"] {
        assert_has(&exported(active), &format!("{header}```text\n{active}\n```"));
    }
}

#[test]
fn export_replaces_no_file_unasked_and_stays_in_the_workspace() {
    let home = recorded_turn("hi");
    let readme = home.write("README.md", "mine");
    run(&home, &["-c", "-p", "/export README.md"]).fails(1, "README.md exists");
    assert_eq!(fs::read_to_string(readme).unwrap(), "mine");
    assert_has(&run(&home, &["-c", "-p", "/export"]).ok(), "tellin-abc.md");
    assert_has(&run(&home, &["-c", "-p", "/export"]).ok(), "tellin-abc-2.md");
    run(&home, &["-c", "-p", "/export main.rs"]).fails(1, "ends in .md or .html");
    run(&home, &["-c", "-p", "/export ../out.md"]).fails(1, "in the workspace");
    run(&home, &["-p", "/export"]).fails(1, "nothing to export");
}

/// Turns of 50 steps that each read 2 KB and start a subagent. A compaction ends each turn.
fn long_session(steps: i64) -> Home {
    let step = |index: i64| {
        let (ms, turn, step) = (index * 1000, index / 50 + 1, index % 50 + 1);
        let id = format!("call-{index}");
        let call = json!({"tool_call": {"id": id, "name": "read", "arguments": "{}"}});
        let text = format!("Result {index}. {}", "word <b> ".repeat(228));
        let reply = json!({"model": "local/mock", "blocks": [call], "stop": "done", "usage": {"output": 9}});
        let child = json!({"id": id, "plugin": "task", "name": "worker", "task": "Look", "model": "local/mock"});
        let mut events = Vec::new();
        if step == 1 {
            events.push((ms, "turn/start", json!({"turn": turn})));
            events.push((ms, "user/message", json!({"content": [{"text": "Read on"}]})));
        }
        events.extend([
            (ms, "step/start", json!({"turn": turn, "step": step, "model": "local/mock"})),
            (ms + 100, "assistant/chunk", json!({"kind": "tool_call"})),
            (ms + 400, "assistant/message", reply),
            (ms + 400, "tool/call", json!({"id": id, "name": "read", "input": {"path": "a"}})),
            (ms + 400, "child/start", child),
            (
                ms + 900,
                "child/end",
                json!({"id": id, "outcome": "completed", "steps": 1, "usage": {}}),
            ),
            (ms + 1000, "tool/result", json!({"id": id, "content": [{"text": text}]})),
            (ms + 1000, "step/end", json!({"turn": turn, "step": step, "outcome": "completed"})),
        ]);
        if step == 50 {
            // A turn has 404 events, so nothing of it is kept.
            let summary = json!({"summary": "Read.", "keep_from": turn * 404, "tokens_before": 9, "tokens_after": 1});
            events.push((ms + 1000, "turn/end", json!({"turn": turn, "outcome": "completed"})));
            events.push((ms + 1000, "compact/summary", summary));
        }
        events
    };
    with_session((0..steps).flat_map(step))
}

/// `SOAK_STEPS=100000` makes it longer.
#[test]
fn export_and_stats_take_a_long_session_in_little_memory() {
    let steps: usize = std::env::var("SOAK_STEPS").map_or(10_000, |steps| steps.parse().unwrap());
    let home = long_session(steps as i64);
    let settings = fs::read_to_string(home.tellin().join("config.toml")).unwrap();
    home.configure(
        &(settings + "[plugins.export]\nmemory_mb = 20\n[plugins.stats]\nmemory_mb = 8\n"),
    );

    for (name, header, end) in
        [("a.md", "## Assistant", "```\n"), ("a.html", "<h2>Assistant", "</html>\n")]
    {
        assert_eq!(
            run(&home, &["-c", "-p", &format!("/export {name}")]).ok(),
            format!("Exported to {name}\n")
        );
        let text = fs::read_to_string(home.project().join(name)).unwrap();
        let sections: Vec<_> = text.split(header).skip(1).collect();
        assert!(sections.len() == steps && text.ends_with(end));
        for (index, section) in sections.iter().enumerate() {
            assert_has(section, "Model wait 0.1s · Response 0.3s · Tools 0.6s");
            assert_has(section, &format!("Result {index}. word"));
        }
    }
    assert_eq!(fs::read_dir(home.project()).unwrap().count(), 2);

    let stats = run(&home, &["-c", "-p", "/stats 5000"]).ok();
    assert!(stats.starts_with(&format!("… {} earlier;", steps - 1000)));
    assert_has(
        &stats,
        &format!("{steps} steps in {}m{:02}.0s  30.0 tokens/s", steps / 60, steps % 60),
    );
    assert_has(&stats, &format!("Subagents: {steps}\n"));
    assert_eq!(stats.matches("\nworker ").count(), 1000);
}

#[test]
fn no_plugin_is_compiled_until_it_has_work() {
    let (home, _server) =
        crate::tools::scripted("", &[("write", json!({ "path": "a", "content": "b" }))]);
    home.empty_cache();
    let compiled =
        || std::fs::read_dir(home.tellin().join("cache/plugins")).map_or(0, Iterator::count);
    crate::tools::results(&home, &[]);
    assert!(home.project().join("a").exists());
    assert_eq!(compiled(), 0);
    run(&home, &["-p", "/plan"]).ok();
    assert_eq!(compiled(), 1);
}
