//! tellin alone, on other inputs and through every front end. A label gives the usual size.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;
use tellin_testkit::{Pty, Reply};

use super::editor::Editor;
use super::processes::{peak_mb, resident_mb, settle};
use super::rig::{self, Rig, clear, first_echo, in_deltas, last_word, ms, submit, typing};
use super::{Figures, Workload, delegation, figures, median, texts};

pub(super) const WORKLOADS: &[Workload] = &[
    ("stream-markdown", |rig| stream(rig, &[], "Markdown", texts::markdown)),
    ("stream-paragraph", |rig| stream(rig, &[], "one paragraph", texts::paragraph)),
    ("stream-list", |rig| stream(rig, &[], "one list", texts::list)),
    ("stream-code", |rig| stream(rig, &[], "one code block", texts::code)),
    ("stream-table", |rig| stream(rig, &[], "one table", texts::table)),
    ("stream-cjk", |rig| stream(rig, &[], "CJK", texts::cjk)),
    ("stream-inline", |rig| stream(rig, &["--inline"], "Markdown, `--inline`", texts::markdown)),
    ("stream-piped", stream_piped),
    ("stream-typing", stream_typing),
    ("paste", paste),
    ("session-steps", session_steps),
    ("session-events", session_events),
    ("session-export", session_export),
    ("sessions", sessions),
    ("plugins", plugins),
    ("subagent", delegation::child_start),
    ("subagents", delegation::children_streaming),
    ("script", delegation::inner_calls),
    ("cold-cache", cold_cache),
    ("library", library),
    ("packs", packs),
    ("hooks", super::hooks::rules_and_hooks),
    ("calls", super::interfaces::calls),
    ("output", output),
    ("file", file),
    ("tree", tree),
];

const ANSWER_BYTES: usize = 200_000;

fn stream(rig: &Rig, args: &[&str], shape: &str, text: fn(usize) -> String) -> Figures {
    let text = text(ANSWER_BYTES * rig.scale);
    rig.stream(&mut rig.ready(args), &format!("200 KB streamed: {shape}"), &text)[..1].into()
}

fn stream_piped(rig: &Rig) -> Figures {
    let reply = in_deltas(&texts::markdown(ANSWER_BYTES * rig.scale));
    rig.play([rig::answer(), reply.clone(), reply.clone(), reply]);
    rig.headless(&[]);
    let (plain, events) = (rig.headless(&[]), rig.headless(&["--json"]));
    figures([
        ("200 KB streamed: `-p`, ms", plain),
        ("200 KB streamed: `-p --json`, ms", events),
        ("200 KB streamed: ACP, ms", Editor::start(rig).prompt(rig)),
    ])
}

/// Typing for as long as an answer flows.
fn stream_typing(rig: &Rig) -> Figures {
    let text = texts::markdown(ANSWER_BYTES / 10 * rig.scale);
    let pieces = text.as_bytes().chunks(text.len() / 700).map(String::from_utf8_lossy);
    let paced = |reply: Reply, piece: std::borrow::Cow<str>| {
        reply.text_in_deltas(&piece, 4).pause(Duration::from_millis(10))
    };
    let requests = rig.play([pieces.fold(Reply::new(), paced)]);
    let mut pty = rig.ready(&[]);
    submit(&mut pty, "go");
    requests.first();
    let [median, p99] = typing(&mut pty);
    figures([
        ("Key echo during a stream of 3 KB/s, median, ms", median),
        ("Key echo during a stream of 3 KB/s, 99th percentile, ms", p99),
    ])
}

fn paste(rig: &Rig) -> Figures {
    let (requests, mut pty) = (rig.play([]), rig.ready(&[]));
    let pasted = pty.paste(&texts::code(100_000 * rig.scale));
    pty.send("Ω");
    let shown = ms(pasted, last_word(&mut pty, 0));
    let sent = ms(submit(&mut pty, " "), requests.first().0);
    figures([
        ("100 KB pasted: next key echoed, ms", shown),
        ("100 KB pasted: Enter to request, ms", sent),
    ])
}

/// Records one turn of ten steps, and repeats it in the log up to `steps`, with each record of a
/// block's start there `chunks` times. Playing them all would send the model terabytes.
/// Returns the session's id.
fn long_session(rig: &Rig, steps: usize, chunks: usize) -> String {
    rig.steps(&[], (0..8).map(|step| rig.agent.run(&texts::print_2_kb(step))));
    let path =
        fs::read_dir(rig.home.tellin().join("sessions")).unwrap().next().unwrap().unwrap().path();
    let (recorded, mut log, mut seq) = (fs::read_to_string(&path).unwrap(), String::new(), 0);
    for turn in 1..=steps / 10 {
        let renumbered = recorded
            .replace(r#""turn":1"#, &format!(r#""turn":{turn}"#))
            .replace("x0000", &format!("x{turn:04}"))
            .replace(r#""go""#, &format!(r#""Prompt {turn}.""#));
        for record in renumbered.lines() {
            let is = |kind: &str| record.contains(&format!(r#""type":"{kind}"#));
            let is_once = is("session/") || is("request/prefix");
            let count =
                if is("assistant/chunk") { chunks } else { usize::from(turn == 1 || !is_once) };
            for _ in 0..count {
                seq += 1;
                log += &format!("{{\"seq\":{seq},{}\n", record.split_once(',').unwrap().1);
            }
        }
    }
    fs::write(&path, log).unwrap();
    path.file_stem().unwrap().to_string_lossy().into()
}

/// The milliseconds from `act` until the screen shows `text`.
fn reaction(pty: &mut Pty, text: &str, act: impl FnOnce(&mut Pty) -> Instant) -> f64 {
    assert!(!pty.screen().contains(text), "{text:?} is on the screen too early.");
    ms(act(pty), pty.wait_for(text))
}

fn session_steps(rig: &Rig) -> Figures {
    let id = long_session(rig, 1000 * rig.scale, 1);
    let (mut pty, shown) = rig.resume();
    let ([echo, p99], memory) = (typing(&mut pty), resident_mb());
    clear(&mut pty);
    let (written, start) = (pty.raw_len(), Instant::now());
    pty.resize(rig::COLUMNS / 2, rig::ROWS);
    let resize = ms(start, last_word(&mut pty, written));
    let top = reaction(&mut pty, "Prompt 1.", |pty| pty.send("\x1b[1;5H"));
    let requests = rig.play([]);
    let enter = ms(submit(&mut pty, "go"), requests.first().0);
    settle();
    drop(pty);

    let step =
        median(rig.steps(&["-c"], (0..20).map(|step| rig.agent.run(&format!("true {step}")))));
    let prompt = median((0..3).map(|_| rig.headless(&["-c"])));
    let load = json!({ "sessionId": id, "cwd": rig.home.project(), "mcpServers": [] });
    let loaded = Editor::start(rig).call("session/load", load).0;
    figures([
        ("1,000 steps: history shown, ms", shown),
        ("1,000 steps: memory, MB", memory),
        ("1,000 steps: key echo, median, ms", echo),
        ("1,000 steps: key echo, 99th percentile, ms", p99),
        ("1,000 steps: resize, ms", resize),
        ("1,000 steps: jump to the top, ms", top),
        ("1,000 steps: Enter to request, ms", enter),
        ("1,000 steps: one more tool step, ms", step),
        ("1,000 steps: opened and answered, headless, ms", prompt),
        ("1,000 steps: loaded over ACP, ms", loaded),
        ("1,000 steps: `/stats`, a plugin, headless, ms", rig.time(&["-c", "-p", "/stats"], "")),
    ])
}

fn session_events(rig: &Rig) -> Figures {
    long_session(rig, 2200 * rig.scale, 86);
    let (_pty, shown) = rig.resume();
    figures([
        ("200,000 events in 2,200 steps: history shown, ms", shown),
        ("200,000 events in 2,200 steps: peak memory, MB", peak_mb()),
    ])
}

fn session_export(rig: &Rig) -> Figures {
    long_session(rig, 1000 * rig.scale, 1);
    let took = rig.time(&["-c", "-p", "/export out.md"], "Exported");
    figures([("1,000 steps: `/export`, a plugin, headless, ms", took)])
}

fn sessions(rig: &Rig) -> Figures {
    let (id, folder) = (long_session(rig, 10, 1), rig.home.tellin().join("sessions"));
    let log = fs::read_to_string(folder.join(format!("{id}.jsonl"))).unwrap();
    for other in (1..500 * rig.scale).map(|number| format!("{number:012x}")) {
        fs::write(folder.join(format!("{other}.jsonl")), log.replace(&id, &other)).unwrap();
    }
    let list = median((0..5).map(|_| rig.time(&["sessions", "list"], &id)));
    let latest = rig.resume().1;
    let mut picker = rig.terminal(&["--resume"]);
    figures([
        ("500 sessions: `sessions list`, ms", list),
        ("500 sessions: the latest shown, ms", latest),
        ("500 sessions: the picker shown, ms", ms(picker.started, picker.wait_for("Prompt 1."))),
    ])
}

/// TypeScript plugins that each read every delta and offer a tool.
fn plugins(rig: &Rig) -> Figures {
    let memory = || (rig.ready(&[]), resident_mb()).1;
    let before = memory();
    for name in (0..5 * rig.scale).map(|number| format!("count{number}")) {
        let source = include_str!("count.ts");
        let path = rig.home.write(rig.home.user().join(format!("{name}.ts")), source);
        rig.time(&["plugin", "install", "--yes", &path.to_string_lossy()], "");
    }
    rig.play([]);
    let mut measured = figures([
        ("5 plugins: memory added, MB", memory() - before),
        ("5 plugins: launch to first echoed key, ms", rig.launch()),
        ("5 plugins: headless one-shot, ms", rig.one_shot()),
        (
            "5 plugins: a step that calls one's tool, ms",
            median(rig.steps(
                &[],
                (0..100).map(|step| Reply::new().call("count0", json!({ "step": step }))),
            )),
        ),
    ]);
    rig.assert_sent("characters seen");
    let text = texts::markdown(ANSWER_BYTES);
    measured.extend(rig.stream(&mut rig.ready(&[]), "5 plugins on the deltas of 200 KB", &text));
    measured
}

fn cold_cache(rig: &Rig) -> Figures {
    rig.play([]);
    let run = || (rig.headless(&[]), rig.home.empty_cache()).0;
    let bundled = run();
    for name in (0..rig.scale).map(|number| format!("hello{number}")) {
        let source = format!(
            "export default (t: Tellin) => t.command('{name}', {{ description: 'Greet' }}, () => 'Hello');"
        );
        rig.home.write(rig.home.tellin().join(format!("plugins/{name}.ts")), source);
    }
    let script = run();
    figures([
        ("Cold compile cache: headless one-shot, ms", bundled),
        ("Cold compile cache, 1 TypeScript plugin: headless one-shot, ms", script),
        (
            "Cold compile cache, 1 TypeScript plugin: first echoed key, ms",
            first_echo(&mut rig.terminal(&[])),
        ),
    ])
}

fn library(rig: &Rig) -> Figures {
    rig.play([]);
    let before = rig.one_shot();
    let write = |path: String, name: &str, more: &str| {
        let description = "Use it when the user asks for a review of this part. ".repeat(5);
        let body = texts::markdown(6000);
        let text = format!(
            "---\nname: {name}\ndescription: Reviews {name}. {description}\n{more}---\n{body}"
        );
        rig.home.write(rig.home.tellin().join(path), text);
    };
    for name in (0..400 * rig.scale).map(|number| format!("command-{number}")) {
        write(format!("commands/{name}.md"), &name, "allowed-tools: Read, Bash(git log:*)\n");
    }
    for name in (0..300 * rig.scale).map(|number| format!("skill-{number}")) {
        write(format!("skills/{name}/SKILL.md"), &name, "");
    }
    for name in (0..170 * rig.scale).map(|number| format!("agent-{number}")) {
        write(format!("agents/{name}.md"), &name, "tools: Read, Grep, Glob\nmodel: sonnet\n");
    }
    let added = rig.one_shot() - before;
    rig.assert_sent("skill-0");
    rig.assert_sent("agent-0");
    figures([
        ("400 commands, 300 skills and 170 agents: added to a one-shot, ms", added),
        ("400 commands, 300 skills and 170 agents: launch to first echoed key, ms", rig.launch()),
    ])
}

/// Each has about as many files as one in Anthropic's marketplace.
fn packs(rig: &Rig) -> Figures {
    rig.play([]);
    let before = rig.one_shot();
    for name in (0..50 * rig.scale).map(|number| format!("pack-{number}")) {
        let text = format!("---\ndescription: Reviews {name}\n---\n{}", texts::markdown(10_000));
        let parts = ["commands/a.md", "skills/b/SKILL.md", "agents/c.md"];
        for file in parts.into_iter().chain(["README.md", "LICENSE", "skills/b/d.md", "e/f.py"]) {
            rig.home.write(format!("../{name}/{file}"), &text);
        }
        rig.time(&["plugin", "install", &format!("../{name}"), "--yes"], "Installed");
    }
    // A digest is cached only once its files' times can be relied on.
    rig::pause(3000);
    let added = rig.one_shot() - before;
    rig.assert_sent("pack-0:");
    figures([
        ("50 Claude Code plugins: added to a one-shot, ms", added),
        ("50 Claude Code plugins: launch to first echoed key, ms", rig.launch()),
    ])
}

fn output(rig: &Rig) -> Figures {
    let command = format!("yes 'a line of some program' | head -c {}", 50_000_000 * rig.scale);
    let (requests, mut pty) = (rig.play([rig.agent.run(&command)]), rig.ready(&[]));
    let before = resident_mb();
    submit(&mut pty, "go");
    last_word(&mut pty, 0);
    rig.assert_sent(r"program\na line");
    figures([
        ("50 MB of a command's output: the step, ms", requests.steps()[0]),
        ("50 MB of a command's output: peak memory added, MB", peak_mb() - before),
    ])
}

fn file(rig: &Rig) -> Figures {
    let (path, content) = ("big.rs", texts::code(500_000 * rig.scale) + "\nfirst mark\n");
    let edit = json!({ "path": path, "old_string": "first mark", "new_string": "second mark" });
    let steps = rig.steps(
        &[],
        [
            Reply::new().call("write", json!({ "path": path, "content": content })),
            Reply::new().call("read", json!({ "path": path, "offset": 6000 * rig.scale })),
            Reply::new().call("edit", edit),
        ],
    );
    assert!(fs::read_to_string(rig.home.project().join(path)).unwrap().contains("second mark"));
    figures([
        ("500 KB file: a step that writes it, ms", steps[0]),
        ("500 KB file: a step that reads its end, ms", steps[1]),
        ("500 KB file: a step that edits it, ms", steps[2]),
    ])
}

/// A git repository with a hundred files to a folder. ripgrep must be installed, for comparison.
fn tree(rig: &Rig) -> Figures {
    let text = texts::code(2000);
    for number in 0..50_000 * rig.scale {
        rig.home.write(format!("p{}/m{}/f{number}.rs", number / 5000, number / 100), &text);
    }
    rig.home.write("p3/m170/needle.rs", "a_rare_name");
    rig::time(rig.home.command("git").arg("init"), "");
    rig::time(&mut rig.home.command("sync"), "");
    let ripgrep = |_| rig::time(rig.home.command("rg").args(["a_rare_name", "."]), "needle");
    let ripgrep = median((0..3).map(ripgrep));
    let step = |tool: &str, pattern: &str| {
        let call = Reply::new().call(tool, json!({ "pattern": pattern }));
        let took = median(rig.steps(&[], vec![call; 3]));
        rig.assert_sent("m170/needle.rs");
        took
    };
    let (grep, find) = (step("grep", "a_rare_name"), step("find", "**/need*.rs"));
    let commands =
        || median(rig.steps(&[], (0..20).map(|step| rig.agent.run(&format!("true {step}")))));
    let (command, one_shot, launch) = (commands(), rig.one_shot(), rig.launch());
    let mention = reaction(&mut rig.ready(&[]), "m170/needle.rs", |pty| pty.send("@needle"));
    rig.home.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(**/.env)"]}}"#);
    figures([
        ("50,000 files: launch to first echoed key, ms", launch),
        ("50,000 files: headless one-shot, ms", one_shot),
        ("50,000 files: a step that runs `true`, ms", command),
        ("50,000 files: that step under a rule for `**/.env`, ms", commands()),
        ("50,000 files: a step of `grep`, ms", grep),
        ("50,000 files: ripgrep alone, ms", ripgrep),
        ("50,000 files: a step of `find`, ms", find),
        ("50,000 files: an `@` mention completed, ms", mention),
    ])
}
