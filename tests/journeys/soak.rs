//! A long, rough session leaves nothing behind. `SOAK_STEPS=5000` makes it longer.
#![cfg(target_os = "linux")]

use std::fs;

use serde_json::json;
use tellin_testkit::{Pty, Reply};

use crate::run::*;

#[derive(Debug)]
struct Resources {
    descriptors: usize,
    children: usize,
    heap_kb: usize,
}

fn resources(shell: &Pty) -> Resources {
    let entries =
        |folder: &str| fs::read_dir(format!("/proc/{}/{folder}", shell.pid())).unwrap().flatten();
    let children =
        entries("task").filter_map(|task| fs::read_to_string(task.path().join("children")).ok());
    let status = fs::read_to_string(format!("/proc/{}/status", shell.pid())).unwrap();
    let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    Resources {
        descriptors: entries("fd").count(),
        children: children.map(|pids| pids.split_whitespace().count()).sum(),
        heap_kb: heap.trim_end_matches("kB").trim().parse().unwrap(),
    }
}

#[test]
fn cancels_faults_resizes_and_reloads_leave_the_shell_idle_and_level() {
    let steps: usize = std::env::var("SOAK_STEPS").map_or(300, |steps| steps.parse().unwrap());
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
        for _ in 0..random.usize(..16) {
            server.push(match random.u8(..8) {
                0 => Reply::error(503, "busy").header("retry-after-ms", "1"),
                1 => Reply::new().call("bash", json!({"command": "sleep 600 & echo left behind"})),
                2 => Reply::new().call("bash", json!({"command": "seq 50"})),
                _ => Reply::new()
                    .reasoning("Hm.")
                    .text("Looking.")
                    .call("find", json!({"pattern": "*"})),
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
            warm.get_or_insert_with(|| resources(&shell));
        }
    }
    let (warm, end) = (warm.unwrap(), resources(&shell));
    println!("{warm:?} after a fifth, {end:?} after {steps} steps");
    assert_eq!(server.rejections(), Vec::<String>::new());
    // A reload or a sync may be under way at either moment. The session itself takes some memory.
    assert!(
        end.descriptors <= warm.descriptors + 6 && end.children <= warm.children + 2,
        "{warm:?} {end:?}"
    );
    assert!(end.heap_kb <= warm.heap_kb + 20_000 + 10 * steps, "{warm:?} {end:?}");
}
