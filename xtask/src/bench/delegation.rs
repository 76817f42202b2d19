//! Subagents, and a script's inner calls.

use std::time::Duration;

use serde_json::json;
use tellin_testkit::Reply;

use super::processes::resident_mb;
use super::rig::{Rig, answer, clear, pause, submit, typing};
use super::{Figures, figures, median, texts};

const CHILDREN: usize = 16;

/// From the parent's request to the child's, so with the reply that holds the call.
pub(super) fn child_start(rig: &Rig) -> Figures {
    let round = |number| {
        [Reply::new().call("task", json!({ "prompt": format!("Job {number}") })), answer()]
    };
    let steps = rig.steps(&[], (0..21).flat_map(round));
    figures([
        (
            "A subagent: from the call to its first request, ms",
            median(steps.iter().copied().step_by(2)),
        ),
        (
            "A subagent: from its answer to the parent's request, ms",
            median(steps.iter().copied().skip(1).step_by(2)),
        ),
    ])
}

pub(super) fn children_streaming(rig: &Rig) -> Figures {
    let text = texts::markdown(20_000 * rig.scale);
    let pieces = text.as_bytes().chunks(text.len() / 700).map(String::from_utf8_lossy);
    let paced = pieces.fold(Reply::new(), |reply, piece| {
        reply.text_in_deltas(&piece, 4).pause(Duration::from_millis(10))
    });
    let call =
        |reply: Reply, number| reply.call("task", json!({ "prompt": format!("Job {number}") }));
    let all = (0..CHILDREN).fold(Reply::new(), call);
    let requests = rig.play([answer(), all].into_iter().chain(vec![paced; CHILDREN]));
    let mut pty = rig.ready(&[]);
    submit(&mut pty, "warm");
    pty.wait_for("Completed");
    let [alone, _] = typing(&mut pty);
    clear(&mut pty);
    let before = resident_mb();
    submit(&mut pty, "go");
    while requests.steps().len() <= CHILDREN {
        pause(20);
    }
    let [beside, _] = typing(&mut pty);
    figures([
        ("16 streaming subagents: memory added, MB", resident_mb() - before),
        ("16 streaming subagents: key echo before, ms", alone),
        ("16 streaming subagents: key echo meanwhile, ms", beside),
    ])
}

pub(super) fn inner_calls(rig: &Rig) -> Figures {
    let count = 500 * rig.scale;
    rig.home.write("small.txt", "one line\n");
    let script = |calls| {
        let code = format!(
            "for (let i = 0; i < {calls}; i++) await tools.read({{ path: 'small.txt' }}); return {calls}"
        );
        Reply::new().call("script", json!({ "code": code }))
    };
    let steps = rig.steps(&[], [1, 0, count].map(script));
    let empty = steps[1];
    figures([
        ("A script with no call: its step, ms", empty),
        (
            "A script: each inner `read`, with the read itself, ms",
            (steps[2] - empty) / count as f64,
        ),
    ])
}
