//! The workloads that every agent runs, and the lead over the best peer that tellin aims for.

use std::time::Duration;

use tellin_testkit::{Pty, Reply};

use super::processes::{cpu_percent, ended_cpu_ms, resident_mb, wake_ups};
use super::rig::{
    COLUMNS, LAST_WORD, ROWS, Rig, clear, last_word, ms, pause, submit, time, typing,
};
use super::{Figures, Workload, cost, figures, median, texts};

pub(super) const WORKLOADS: &[Workload] = &[
    ("launch", |rig| figures([("Launch to first echoed key, ms", rig.launch())])),
    ("keys", keys),
    ("keys-floor", keys_floor),
    ("idle", idle),
    ("one-shot", one_shot),
    ("step", step),
    ("step-floor", step_floor),
    ("stream", stream),
    ("wait", wait),
    ("resume", resume),
    ("cost", cost::long_session),
];

/// By the start of a figure's label.
pub(super) const TARGETS: &[(&str, f64)] = &[
    ("Launch", 10.0),
    ("Key echo, median", 8.0),
    ("Idle memory", 3.0),
    ("Headless", 6.0),
    ("First request", 1.0),
    ("One tool step, ms", 5.0),
    ("One tool step, CPU", 4.0),
    ("200 KB", 40.0),
    ("CPU while waiting", 10.0),
    ("Resume 1,000 steps: history", 25.0),
    ("Resume 1,000 steps: key", 20.0),
    ("Resume 1,000 steps: Enter", 15.0),
    ("Resume 1,000 steps: memory", 8.0),
];

const WATCH: Duration = Duration::from_secs(5);

fn keys(rig: &Rig) -> Figures {
    let [median, p99] = typing(&mut rig.ready(&[]));
    figures([("Key echo, median, ms", median), ("Key echo, 99th percentile, ms", p99)])
}

/// What the machine takes for an echo, with a program that does nothing else.
fn keys_floor(rig: &Rig) -> Figures {
    let mut cat = rig.home.command("sh");
    cat.args(["-c", "stty -icanon; echo ready; exec cat"]);
    let mut pty = Pty::answering(&cat, COLUMNS, ROWS);
    pty.wait_for("ready");
    figures([("With no agent: a key through `cat`, ms", typing(&mut pty)[0])])
}

fn idle(rig: &Rig) -> Figures {
    let _pty = rig.start(&[]);
    // Pools of threads take ten seconds to wind down.
    pause(11_000);
    let before = wake_ups();
    std::thread::sleep(WATCH);
    let wake_ups = (wake_ups() - before).max(0.0);
    figures([
        ("Idle memory after a first start, MB", resident_mb()),
        ("Idle wake-ups in 5 s", wake_ups),
    ])
}

fn one_shot(rig: &Rig) -> Figures {
    let requests = rig.play([]);
    let wall = rig.one_shot();
    figures([("Headless one-shot, ms", wall), ("First request, bytes", requests.first().1 as f64)])
}

fn step(rig: &Rig) -> Figures {
    rig.play([]);
    rig.headless(&[]);
    let timed = |count| {
        let before = ended_cpu_ms();
        let steps = rig.steps(&[], (0..count).map(|step| rig.agent.run(&format!("echo {step}"))));
        (steps, ended_cpu_ms() - before)
    };
    let ((_, base), (steps, cpu)) = (timed(0), timed(100));
    figures([("One tool step, ms", median(steps)), ("One tool step, CPU ms", (cpu - base) / 100.0)])
}

/// What the machine takes for a step's command, unconfined.
fn step_floor(rig: &Rig) -> Figures {
    let echo = |_| time(rig.home.command("/bin/bash").args(["-c", "echo done"]), "done");
    figures([("With no agent: bash runs `echo`, ms", median((0..100).map(echo)))])
}

fn stream(rig: &Rig) -> Figures {
    rig.stream(&mut rig.ready(&[]), "200 KB streamed answer", &texts::markdown(200_000))
}

fn wait(rig: &Rig) -> Figures {
    let requests = rig.play([Reply::new().pause(Duration::from_secs(8)).text(LAST_WORD)]);
    let mut pty = rig.ready(&[]);
    submit(&mut pty, "go");
    requests.first();
    pause(2000);
    let cpu = cpu_percent(WATCH);
    last_word(&mut pty, 0);
    figures([("CPU while waiting for the model, %", cpu)])
}

/// The agent makes the session itself: 1,000 steps with 2 KB of output each.
fn resume(rig: &Rig) -> Figures {
    rig.steps(&[], (0..1000).map(|step| rig.agent.run(&texts::print_2_kb(step))));
    let (mut pty, shown) = rig.resume();
    let ([echo, _], memory) = (typing(&mut pty), resident_mb());
    clear(&mut pty);
    let requests = rig.play([]);
    let enter = ms(submit(&mut pty, "go"), requests.first().0);
    assert!(requests.first().1 > 2_000_000, "The resumed session has lost steps.");
    figures([
        ("Resume 1,000 steps: history shown, ms", shown),
        ("Resume 1,000 steps: key echo, ms", echo),
        ("Resume 1,000 steps: Enter to request, ms", enter),
        ("Resume 1,000 steps: memory, MB", memory),
    ])
}
