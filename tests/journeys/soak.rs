//! A long session leaves nothing behind. `SOAK_STEPS=5000` makes each longer.
#![cfg(target_os = "linux")]

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Recorded, Reply, ServerOptions};

use crate::run::*;

/// How far the heap may rise once a session is warm, whatever its length.
const MOST_GROWTH_KB: usize = 5000;
/// By then the context has filled and been compacted several times.
const WARM_STEPS: usize = 200;
const STEPS_BETWEEN_SAMPLES: usize = 50;

fn steps(usually: usize) -> usize {
    std::env::var("SOAK_STEPS").map_or(usually, |steps| steps.parse().unwrap())
}

fn status(pid: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_end_matches("kB").trim().parse().unwrap()
}

fn heap_kb(pid: u32) -> usize {
    status(pid, "RssAnon:")
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Its children, dead or alive, and whatever else runs in the project, orphans too.
fn processes(home: &Home, pid: u32) -> usize {
    let is_ours = |process: &fs::DirEntry| {
        let status = fs::read_to_string(process.path().join("status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{pid}\n"))
            || process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == home.project())
    };
    entries("/proc").filter(is_ours).count()
}

/// The sizes of all but the logs, which are meant to grow. A link is not followed.
fn file_sizes(folder: &Path) -> Vec<usize> {
    let sizes = entries(folder).flat_map(|entry| match entry.metadata() {
        Ok(found) if found.is_dir() => [vec![0], file_sizes(&entry.path())].concat(),
        Ok(found) if entry.path().extension() != Some("jsonl".as_ref()) => {
            vec![found.len() as usize]
        }
        _ => Vec::new(),
    });
    sizes.collect()
}

/// What is measured, and how far it may rise. A reload, a sync or a pool's threads may be under way.
const LEEWAY: [(&str, usize); 6] = [
    ("KB of heap", MOST_GROWTH_KB),
    ("descriptors", 4),
    ("threads", 6),
    ("processes", 2),
    ("files", 4),
    ("KB on disk", 64),
];

fn measure(home: &Home, pid: u32) -> [usize; LEEWAY.len()] {
    let files = file_sizes(home.project().parent().unwrap());
    [
        heap_kb(pid),
        entries(format!("/proc/{pid}/fd")).count(),
        status(pid, "Threads:"),
        processes(home, pid),
        files.len(),
        files.iter().sum::<usize>() / 1024,
    ]
}

fn is_for_a_summary(request: &Recorded) -> bool {
    request.holds("Summarise the conversation so far")
}

fn bash(command: String) -> Reply {
    Reply::new().call("bash", json!({ "command": command }))
}

/// A model that follows `script`, but for its summaries and subagents. Gives the count of its steps.
fn follow(server: &ModelServer, script: Arc<Mutex<VecDeque<Reply>>>) -> Arc<AtomicUsize> {
    let steps = Arc::new(AtomicUsize::new(0));
    let counted = steps.clone();
    server.respond_with(move |request| {
        if is_for_a_summary(request) {
            return say("Things were done.");
        }
        counted.fetch_add(1, Relaxed);
        match request {
            // A background task's answer may start a turn that the script knows nothing of.
            _ if request.holds(r#""name":"task""#) => {
                script.lock().unwrap().pop_front().unwrap_or_else(|| say("Noted."))
            }
            _ if request.holds(r#""role":"tool""#) => say("It is done."),
            _ if request.holds("Hang") => bash("sleep 600".into()),
            _ => bash("seq 100".into()).call("find", json!({"pattern": "*"})),
        }
    });
    steps
}

fn any_step(random: &mut fastrand::Rng, name: &str) -> Reply {
    let step = Reply::new().reasoning("Hm.").text("Looking.");
    match random.u8(..20) {
        0 => Reply::error(503, "busy").header("retry-after-ms", "1"),
        1 => bash(format!("sleep 600 & echo left {name}")),
        2 => bash(format!("seq -f {name}.%g 50")),
        3 => bash(format!("echo {} >changed; echo {name}; exit 1", random.u8(..3))),
        4 => step.call("task", json!({"prompt": name})).call("task", json!({"prompt": "More"})),
        5 => step.call("task", json!({"prompt": name, "background": true})),
        6 => {
            step.call("script", json!({"code": format!("await tools.find({{pattern: '{name}'}})")}))
        }
        7 => step.call("hog", json!({"name": name})).call("calm", json!({"name": name})),
        8 => step.call("no_such_tool", json!({"name": name})),
        _ => step.call("find", json!({"pattern": format!("*{name}*")})),
    }
}

#[test]
fn subagents_cancels_faults_and_reloads_leave_the_shell_idle_and_level() {
    let steps = steps(500);
    let mut home = Home::new();
    home.set("TMPDIR", home.user());
    let options = ServerOptions { forgetful: true, window: Some(20_000), ..Default::default() };
    let server = ModelServer::with(options);
    home.configure(&(server.config() + "[plugins.fickle]\ncpu_ms = 200\n"));
    let script = Arc::new(Mutex::new(VecDeque::new()));
    let taken = follow(&server, script.clone());
    let save_plugin = |round: usize| {
        let source = format!(
            "export default (t) => {{
                const spec = {{ description: '', parameters: {{ additionalProperties: true }} }};
                t.on('turn/end', () => {});
                t.tool('hog', spec, () => {{ for (;;); }});
                t.tool('calm', spec, () => 'calm');
            }};",
            round % 10
        );
        home.write(home.tellin().join("plugins/fickle.js"), source);
    };
    save_plugin(0);

    let mut random = fastrand::Rng::with_seed(5);
    let mut shell = home.spawn(TELLIN, &[]);
    let mut samples = Vec::new();
    while taken.load(Relaxed) < steps {
        let round = samples.len();
        let work =
            (0..random.usize(..16)).map(|step| any_step(&mut random, &format!("{round}-{step}")));
        let mut replies: Vec<_> = work.collect();
        let mark = format!("end-{round}.");
        let ending = random.u8(..8);
        replies.extend((ending == 4).then(|| say("Half of a").drop_connection()));
        replies.push(match ending {
            0 => bash(format!("echo end-$(({round})).; sleep 600")),
            1 => say(&mark).call("task", json!({"prompt": "Hang"})),
            2 => say(&mark).hold(),
            3 => Reply::error(400, &mark),
            _ => say(&mark),
        });
        script.lock().unwrap().extend(replies);
        shell.enter("go");
        shell.resize(random.u16(70..140), random.u16(20..50));
        match random.u8(..8) {
            0 | 1 => save_plugin(round),
            2 => drop(shell.enter("/reload")),
            _ => {}
        }
        shell.wait_for(&mark);
        if ending == 1 {
            // So fast a model may reach the limit on how often a plugin starts children.
            shell.wait_until("the subagent's command, or its refusal", |screen| {
                let latest = screen.rsplit(&mark).next().unwrap();
                latest.contains("step 1 · Executing") || latest.contains("Noted.")
            });
        }
        if ending <= 2 {
            shell.send("\x1b");
        }
        shell.wait_until("the idle prompt", |screen| {
            screen.contains("tellin >") && !screen.contains("Esc cancels")
        });
        if ending == 2 {
            server.release();
        }
        samples.push(measure(&home, shell.pid()));
    }

    assert_eq!(server.rejections(), Vec::<String>::new());
    let blobs = entries(home.tellin().join("sessions")).flat_map(|entry| entries(entry.path()));
    let subagents = blobs.count();
    println!("{steps} steps in {} turns, with {subagents} subagents", samples.len());
    assert!(subagents >= 10);
    let fifths: Vec<_> = samples.chunks(samples.len().div_ceil(5)).collect();
    let mut risen = Vec::new();
    for (index, (what, leeway)) in LEEWAY.into_iter().enumerate() {
        let least = |fifth: &&[[usize; 6]]| fifth.iter().map(|it| it[index]).min().unwrap();
        let lows: Vec<_> = fifths.iter().map(least).collect();
        println!("{what}, the least in each fifth: {lows:?}");
        risen.extend((lows[lows.len() - 1] > lows[1] + leeway).then_some((what, lows)));
    }
    assert_eq!(risen, []);
}

/// A model that reads a new file of 20 KB in each step, and waits now and then to be released.
fn reader(home: &Home, steps: usize) -> ModelServer {
    let server = ModelServer::with(ServerOptions { forgetful: true, ..ServerOptions::fast() });
    home.configure(&server.config());
    let project = home.project();
    let done = AtomicUsize::new(0);
    server.respond_with(move |request| {
        if is_for_a_summary(request) {
            return say("Files were read.");
        }
        let step = done.fetch_add(1, Relaxed) + 1;
        if step > steps {
            return say("All read.");
        }
        let path = format!("file-{step}.txt");
        let line = |line| format!("{step:08} {line:03} {}\n", "word ".repeat(17));
        fs::write(project.join(&path), (0..200).map(line).collect::<String>()).unwrap();
        let _ = fs::remove_file(project.join(format!("file-{}.txt", step - 1)));
        let is_sampled = step.is_multiple_of(STEPS_BETWEEN_SAMPLES);
        let reply = if is_sampled { Reply::new().hold() } else { Reply::new() };
        let reply = reply.reasoning(format!("Step {step}.")).text(format!("Reading `{path}`."));
        match step % 10 {
            1 => reply.call("bash", json!({ "command": format!("cat {path}") })),
            _ => reply.call("read", json!({ "path": path })),
        }
    });
    server
}

/// Lets the reader take its steps, and checks the heap of the process that it answers.
fn assert_level(server: &ModelServer, steps: usize, pid: u32) {
    let mut heaps = Vec::new();
    for step in (1..=steps).filter(|step| step.is_multiple_of(STEPS_BETWEEN_SAMPLES)) {
        server.wait_until_held();
        heaps.extend((step >= WARM_STEPS).then(|| heap_kb(pid)));
        server.release();
    }
    println!("KB of heap from step {WARM_STEPS} to step {steps}: {heaps:?}");
    assert!(server.requests().len() > steps + steps / 40, "the context must have been compacted");
    assert!(heaps.iter().all(|heap| *heap < heaps[0] + MOST_GROWTH_KB), "{heaps:?}");
}

#[test]
fn the_heap_is_level_headless() {
    let home = Home::new();
    let steps = steps(600);
    let server = reader(&home, steps);
    let child = start(&home, &["-p", "Read"], "");
    let pid = child.id();
    let finished = std::thread::spawn(|| Ran::from(child.wait_with_output().unwrap()));
    assert_level(&server, steps, pid);
    assert!(finished.join().unwrap().ok().contains("All read."));
}

#[test]
fn the_heap_is_level_on_screen_and_the_first_step_can_still_be_read() {
    let home = Home::new();
    let steps = steps(600);
    let server = reader(&home, steps);
    let mut pty = home.spawn(TELLIN, &["Read"]);
    assert_level(&server, steps, pty.pid());
    pty.wait_for("All read.");
    pty.send("\x1b[1;5H");
    pty.wait_for("cat file-1.txt");
    pty.send("\x1300000077 123");
    pty.wait_for("00000077 124");
}

#[test]
fn the_heap_is_level_inline() {
    let home = Home::new();
    let steps = steps(600);
    let server = reader(&home, steps);
    let mut pty = home.spawn(TELLIN, &["--inline", "Read"]);
    assert_level(&server, steps, pty.pid());
    pty.wait_for("All read.");
}
