//! A long session leaves nothing behind. `SOAK_STEPS=5000` makes each longer.
#![cfg(target_os = "linux")]

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Reply, ServerOptions};

use crate::run::*;

/// How far the heap may rise once a session is warm, whatever its length.
const MOST_GROWTH_KB: usize = 5000;
/// By then the context has filled and been compacted several times.
const WARM_STEPS: usize = 200;
const STEPS_BETWEEN_SAMPLES: usize = 50;

fn steps(usually: usize) -> usize {
    std::env::var("SOAK_STEPS").map_or(usually, |steps| steps.parse().unwrap())
}

#[derive(Debug)]
struct Resources {
    descriptors: usize,
    children: usize,
    heap_kb: usize,
}

fn resources(pid: u32) -> Resources {
    let entries = |folder: &str| fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().flatten();
    let children =
        entries("task").filter_map(|task| fs::read_to_string(task.path().join("children")).ok());
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    Resources {
        descriptors: entries("fd").count(),
        children: children.map(|pids| pids.split_whitespace().count()).sum(),
        heap_kb: heap.trim_end_matches("kB").trim().parse().unwrap(),
    }
}

#[test]
fn cancels_faults_resizes_and_reloads_leave_the_shell_idle_and_level() {
    let steps = steps(300);
    let (home, server) = with_model([]);
    let plugin = |round: usize| {
        let source = format!("export default (t) => t.on('turn/end', () => {round});");
        home.write(home.tellin().join("plugins/counter.js"), source);
    };
    plugin(0);
    let mut random = fastrand::Rng::with_seed(5);
    let mut shell = home.spawn(TELLIN, &[]);
    let (mut round, mut warm) = (0, None);
    while server.requests().len() < steps {
        round += 1;
        for step in 0..random.usize(..16) {
            let name = format!("{round}-{step}");
            server.push(match random.u8(..8) {
                0 => Reply::error(503, "busy").header("retry-after-ms", "1"),
                1 => Reply::new()
                    .call("bash", json!({"command": format!("sleep 600 & echo left {name}")})),
                2 => Reply::new().call("bash", json!({"command": format!("seq -f {name}.%g 50")})),
                _ => Reply::new()
                    .reasoning("Hm.")
                    .text("Looking.")
                    .call("find", json!({"pattern": format!("*{name}*")})),
            });
        }
        let mark = format!("end-{round}.");
        let ending = random.u8(..4);
        server.push(match ending {
            0 => Reply::new()
                .call("bash", json!({"command": format!("echo end-$(({round})).; sleep 600")})),
            1 => Reply::error(400, &mark),
            _ => say(&mark),
        });
        shell.enter("go");
        shell.resize(random.u16(70..140), random.u16(20..50));
        if random.u8(..4) == 0 {
            plugin(round);
        }
        shell.wait_for(&mark);
        if ending == 0 {
            shell.send("\x1b");
        }
        shell.wait_until("the idle prompt", |screen| {
            screen.contains("tellin >") && !screen.contains("Esc cancels")
        });
        if server.requests().len() >= steps / 5 {
            warm.get_or_insert_with(|| resources(shell.pid()));
        }
    }
    let (warm, end) = (warm.unwrap(), resources(shell.pid()));
    println!("{warm:?} after a fifth, {end:?} after {steps} steps");
    assert_eq!(server.rejections(), Vec::<String>::new());
    // A reload or a sync may be under way at either moment. Plugins load meanwhile.
    assert!(
        end.descriptors <= warm.descriptors + 6 && end.children <= warm.children + 2,
        "{warm:?} {end:?}"
    );
    assert!(end.heap_kb <= warm.heap_kb + 20_000, "{warm:?} {end:?}");
}

/// A model that reads a new file of 20 KB in each step, and waits now and then to be released.
fn reader(home: &Home, steps: usize) -> ModelServer {
    let server = ModelServer::with(ServerOptions { forgetful: true, ..ServerOptions::fast() });
    home.configure(&server.config());
    let project = home.project();
    let done = AtomicUsize::new(0);
    server.respond_with(move |request| {
        if request.holds("Summarise the conversation so far") {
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
        heaps.extend((step >= WARM_STEPS).then(|| resources(pid).heap_kb));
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
