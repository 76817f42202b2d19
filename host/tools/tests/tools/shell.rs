//! Commands and jobs: their output, and that they always end.

use serde_json::json;
use tellin_events::{Body, Content, Delivery, Source};

use crate::rig::Rig;

/// Ignores TERM, and has a grandchild in another process group and one in another session.
const STUBBORN: &str = "trap '' TERM; timeout 300 sleep 300 & a=$!; setsid sleep 300 & echo $$ $a $! > pids; echo up; wait";

fn assert_all_ended(rig: &Rig) {
    let pids = rig.get("pids").unwrap();
    assert!(!pids.trim().is_empty());
    for pid in pids.split_whitespace() {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        assert!(stat.is_empty() || stat.contains(") Z "), "{stat}");
    }
}

#[tokio::test]
async fn a_result_has_both_streams_and_the_exit_status() {
    let mut rig = Rig::sandboxed_if_possible();
    let seen = rig.bash("echo out; echo err >&2; printf '\\xff\\0'; exit 3").await;
    assert_eq!(seen.fails_with("exit 3"), "out\nerr\n\u{fffd}\u{fffd}\n[exit 3]");
    assert_eq!(seen.0.status.unwrap(), "exit 3");
    assert_eq!(rig.bash("true").await.ok(), "(no output)");
    assert_eq!(rig.bash("yes | head -1").await.ok(), "y");
    rig.bash("kill -9 $$").await.fails_with("signal 9");
    rig.bash(&format!(": {}", "x".repeat(3 << 20))).await.fails_with("too long");
}

#[tokio::test]
async fn nothing_waits_for_input() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.bash("cat").await.ok();
    rig.bash("read x </dev/tty").await.fails_with("No such device");
    assert_eq!(
        rig.bash("echo $GIT_EDITOR $PAGER ${PROVIDER:-no key}").await.ok(),
        "true cat no key"
    );
}

#[tokio::test]
async fn a_cancel_ends_the_whole_family() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.begin(&[("bash", json!({ "command": STUBBORN }))]);
    rig.next(|body| {
        matches!(body, Body::ToolOutput(output) if output.text == "up\n").then_some(())
    })
    .await;
    rig.seat.cancel();
    assert!(rig.result().await.fails_with("cancelled").starts_with("up\n"));
    assert_all_ended(&rig);
}

#[tokio::test]
async fn a_timeout_ends_the_command() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.call("bash", json!({ "command": "sleep 300", "timeout": 0.1 }))
        .await
        .fails_with("Timed out after 0.1 s");
}

#[tokio::test]
async fn a_command_returns_when_its_shell_exits() {
    let mut rig = Rig::sandboxed_if_possible();
    for start in ["sleep 300", "sleep 300 >/dev/null 2>&1", "set -m; sleep 300 >/dev/null 2>&1"] {
        let text = rig.bash(&format!("{start} & echo $! > pids; echo started")).await.ok();
        assert!(
            text.starts_with("started\n[Processes that it left running were stopped"),
            "{text}"
        );
        assert_all_ended(&rig);
    }
}

#[tokio::test]
async fn a_flood_is_cut_to_its_ends_and_saved_up_to_a_limit() {
    let mut rig = Rig::sandboxed_if_possible();
    let text =
        rig.bash("echo first; head -c 100000000 /dev/zero | tr '\\0' x; echo last").await.ok();
    assert!(text.starts_with("first\n") && text.ends_with("xlast") && text.len() < 40_000);
    let saved = text.split_once("bytes are in ").unwrap().1.split_once(']').unwrap().0;
    assert_eq!(rig.bash(&format!("wc -c < {saved}")).await.ok(), (32 << 20).to_string());
    rig.tools.sandbox.shutdown().await;
    assert!(!std::path::Path::new(saved).exists());
}

#[tokio::test]
async fn a_job_is_counted_read_and_stopped() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.begin(&[("bash", json!({ "command": STUBBORN, "background": true }))]);
    rig.next(|body| matches!(body, Body::JobCount(count) if count.running == 1).then_some(()))
        .await;
    assert!(rig.result().await.ok().contains("job 1"));
    while rig.call("job", json!({ "id": 1, "wait": 0.05 })).await.ok() != "up\n[job 1: running]" {}

    rig.call("bash", json!({ "command": "echo bye; exit 2", "background": true })).await;
    assert_eq!(rig.call("job", json!({ "id": 2, "wait": 60 })).await.ok(), "bye\n[job 2: exit 2]");
    assert!(
        rig.call("job", json!({ "id": 1, "stop": true })).await.ok().ends_with("[job 1: stopped]")
    );
    assert_all_ended(&rig);
    rig.call("job", json!({ "id": 0 })).await.fails_with("job 2 (exit 2): echo bye");
}

#[tokio::test]
async fn jobs_end_with_tellin() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.call("bash", json!({ "command": STUBBORN, "background": true })).await.ok();
    rig.bash("until test -s pids; do sleep 0.01; done").await.ok();
    rig.tools.sandbox.shutdown().await;
    assert_all_ended(&rig);
}

#[tokio::test]
async fn the_users_own_line_is_unconfined_and_reaches_the_model_without_a_request() {
    let mut rig = Rig::new();
    rig.seat.enter("!echo hello | tee ../outside", Delivery::Steer);
    let queued = rig
        .next(|body| if let Body::UserQueued(queued) = body { Some(queued.clone()) } else { None })
        .await;
    assert_eq!((queued.delivery, &queued.message.source), (Delivery::Context, &Source::Shell));
    assert!(Content::text_of(&queued.message.content).ends_with("outside\nhello"));
    assert!(rig.command_done().await.contains("hello"));
    assert_eq!(rig.get("../outside").unwrap(), "hello\n");
}

#[tokio::test]
async fn a_daemon_ends_with_its_confined_command() {
    let mut rig = crate::sandbox::confined!(Rig::new());
    let daemon = "ulimit -x 9 2>/dev/null; rm -f pids
        (env -i setsid -f sh -c 'echo $$ > pids; exec sleep 300' >/dev/null 2>&1 &)
        until test -s pids; do sleep 0.01; done; echo up";
    assert!(rig.bash(daemon).await.ok().contains("left running were stopped"));
    assert_all_ended(&rig);

    rig.begin(&[("bash", json!({ "command": format!("{daemon}; sleep 300") }))]);
    rig.next(|body| matches!(body, Body::ToolOutput(_)).then_some(())).await;
    rig.seat.cancel();
    rig.result().await.fails_with("cancelled");
    assert_all_ended(&rig);
}
