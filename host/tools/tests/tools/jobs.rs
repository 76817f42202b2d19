//! A job's terminal, and who hears of its end.

use serde_json::json;
use tellin_events::{Answer, Body, Mode};

use crate::rig::Rig;
use crate::sandbox::confined;

/// Types into job 1, and reads until it has printed `expected`.
async fn converse(rig: &mut Rig, input: &str, expected: &str) {
    let mut text = rig.call("job", json!({ "id": 1, "input": input })).await.ok();
    while !text.contains(expected) {
        assert!(text.ends_with("running]"), "{text}");
        text += &rig.call("job", json!({ "id": 1, "wait": 0.05 })).await.ok();
    }
}

#[tokio::test]
async fn a_terminal_takes_lines_and_control_keys() {
    let mut rig = Rig::sandboxed_if_possible();
    let program = "test -t 0 -a -t 1 || exit; trap 'exit 7' INT
        read n; echo $((n * 1000)); while :; do sleep 0.05; done";
    rig.call("bash", json!({ "command": program, "terminal": true })).await.ok();
    let too_long = json!({ "id": 1, "input": "1".repeat(5000) });
    rig.call("job", too_long).await.fails_with("shorter lines");
    converse(&mut rig, "42\n", "42000\n").await;
    converse(&mut rig, "\u{3}", "[job 1: exit 7]").await;
    rig.call("job", json!({ "id": 1, "input": "1\n" })).await.fails_with("has ended");

    rig.call("bash", json!({ "command": "sleep 300", "background": true })).await.ok();
    rig.call("job", json!({ "id": 2, "input": "a" })).await.fails_with("started with terminal");
    rig.call("job", json!({ "input": "a" })).await.fails_with("Give the id");
}

#[tokio::test]
async fn input_is_no_way_to_more_rights() {
    let mut rig = confined!(Rig::asking());
    rig.call("bash", json!({ "command": "sh", "terminal": true })).await.ok();
    converse(&mut rig, "touch ../a\n", "Permission denied").await;
    rig.begin(&[("bash", json!({ "command": "sh", "terminal": true, "unsandboxed": true }))]);
    rig.answer(Answer::Yes).await;
    rig.result().await.ok();
    rig.begin(&[("job", json!({ "id": 2, "input": "touch ../a\n" }))]);
    assert!(rig.answer(Answer::No(None)).await.contains("touch ../a"));
    rig.result().await.fails_with("denied");

    rig.session().set_mode(Mode::ReadOnly);
    for id in [1, 2] {
        rig.call("job", json!({ "id": id, "input": "touch a\n" })).await.fails_with("read-only");
    }
    assert_eq!([rig.get("a"), rig.get("../a")], [None, None]);
}

#[tokio::test]
async fn a_server_that_dies_at_once_has_failed() {
    let mut rig = Rig::sandboxed_if_possible();
    let job = json!({ "command": "echo port in use; exit 1", "background": true });
    // A machine under load can miss the first second, and then the end comes as news.
    for _ in 0..10 {
        let seen = rig.call("bash", job.clone()).await;
        if seen.0.status.as_deref() == Some("exit 1") {
            assert!(seen.fails_with("failed (exit 1)").ends_with("\nport in use"));
            return;
        }
    }
    panic!("no failure was reported");
}

#[tokio::test]
async fn the_user_and_the_model_hear_of_an_end_once() {
    let mut rig = Rig::sandboxed_if_possible();
    for gate in ["one", "two"] {
        let command = format!("until test -e {gate}; do sleep 0.01; done; seq 1000; exit 3");
        rig.call("bash", json!({ "command": command, "background": true })).await.ok();
    }
    rig.put("one", "");
    let notice = rig
        .next(
            |body| if let Body::UiNotice(notice) = body { Some(notice.text.clone()) } else { None },
        )
        .await;
    assert!(notice.starts_with("Job 1 failed (exit 3): until") && notice.ends_with("\n999\n1000"));
    assert!(notice.len() < 1000);

    // The second job's end reaches the model as a result.
    rig.begin(&[
        ("bash", json!({ "command": "touch two" })),
        ("job", json!({ "id": 2, "wait": 60 })),
    ]);
    rig.result().await.ok();
    assert!(rig.call("job", json!({ "id": 1 })).await.ok().starts_with("1\n2\n"));
    assert_eq!(rig.told().1, [notice]);
}

#[tokio::test]
async fn a_resumed_model_hears_that_its_job_is_gone() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.call("bash", json!({ "command": "sleep 300", "background": true })).await.ok();
    let mut rig = rig.resumed(<_>::default()).await;
    assert_eq!(rig.call("job", json!({})).await.ok(), "There are no jobs.");
    assert!(rig.told().1.contains(&"Job 1 was stopped when the session closed: sleep 300".into()));
}
