//! Each parameter of `bash` and `job` is honoured or refused, and each result fits its room.

use serde_json::json;
use tellin_events::{Answer, Content};

use crate::rig::Rig;

#[tokio::test]
async fn a_command_runs_in_its_workdir_or_not_at_all() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.put("build/a", "root");
    rig.put("sub/build/a", "inner");
    for workdir in ["missing", "build/a"] {
        let call = json!({ "command": "rm -r build", "workdir": workdir });
        rig.call("bash", call).await.fails_with("is not a folder");
    }
    rig.call("bash", json!({ "command": "rm -r build", "workdir": "sub" })).await.ok();
    assert_eq!([rig.get("build/a"), rig.get("sub/build/a")], [Some("root".into()), None]);

    let job = json!({ "command": "echo $PWD", "workdir": "~/project/sub", "background": true });
    rig.call("bash", job).await.ok();
    let text = rig.call("job", json!({ "id": 1, "wait": 60 })).await.ok();
    assert!(text.contains("/project/sub\n"), "{text}");
}

#[tokio::test]
async fn an_approval_shows_the_workdir_and_covers_no_other() {
    let mut rig = Rig::asking();
    rig.put("sub/a", "");
    let call = |workdir| json!({ "command": "true", "workdir": workdir, "unsandboxed": true });
    rig.begin(&[("bash", call("sub"))]);
    assert!(rig.answer(Answer::YesForSession).await.contains(r#"In the folder \"sub\""#));
    rig.result().await.ok();
    rig.call("bash", call("./sub/")).await.ok();
    rig.begin(&[("bash", call("."))]);
    rig.answer(Answer::No(None)).await;
    rig.result().await.fails_with("denied");
}

#[tokio::test]
async fn a_time_out_of_range_is_refused() {
    let mut rig = Rig::sandboxed_if_possible();
    for timeout in [120_000.0, 1e300, -1.0, 0.0] {
        let call = json!({ "command": "touch ran", "timeout": timeout });
        rig.call("bash", call).await.fails_with("Not run");
    }
    assert_eq!(rig.get("ran"), None);
    rig.call("job", json!({ "id": 1, "wait": 30_000 })).await.fails_with("wait is in seconds");
    rig.call("job", json!({ "wait": 5 })).await.fails_with("Give the id");
}

#[tokio::test]
async fn a_job_keeps_to_its_timeout_and_is_waited_for_before_it_is_stopped() {
    let mut rig = Rig::sandboxed_if_possible();
    let job = json!({ "command": "sleep 300", "background": true, "timeout": 0.1 });
    rig.call("bash", job).await;
    assert!(rig.call("job", json!({ "id": 1, "wait": 60 })).await.ok().ends_with("timed out]"));

    rig.call("bash", json!({ "command": "sleep 2", "background": true })).await.ok();
    let both = rig.call("job", json!({ "id": 2, "wait": 60, "stop": true })).await.ok();
    assert!(both.ends_with("[job 2: exit 0]"), "{both}");
    rig.call("bash", json!({ "command": "sleep 300", "background": true })).await.ok();
    let both = rig.call("job", json!({ "id": 3, "wait": 0.01, "stop": true })).await.ok();
    assert!(both.ends_with("[job 3: stopped]"), "{both}");
}

#[tokio::test]
async fn every_command_has_the_same_tmpdir() {
    let mut rig = Rig::sandboxed_if_possible();
    let line = "cd $TMPDIR && cd $TMP && cd $TEMP && pwd";
    let folder = rig.bash(line).await.ok();
    assert!(rig.command(&format!("!{line}")).await.contains(&format!("\"{folder}\"")));
    rig.command("/mode full").await;
    assert_eq!(rig.bash(line).await.ok(), folder);
    assert_eq!(rig.bash("echo $NODE_DISABLE_COMPILE_CACHE ${GOCACHE:-own}").await.ok(), "1 own");
}

#[tokio::test]
async fn a_workspace_that_is_gone_is_named() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.bash("true").await.ok();
    std::fs::rename(&rig.workspace, rig.home.join("renamed")).unwrap();
    rig.bash("true").await.fails_with("/project is gone");
}

/// The calls of one reply share the room, so many calls make it small.
#[tokio::test]
async fn output_and_notes_shrink_to_the_room() {
    let mut rig = Rig::sandboxed_if_possible();
    let command = "seq 5000; echo x: Permission denied; exit 1";
    rig.begin(&vec![("bash", json!({ "command": command })); 60]);
    let results = rig.results().await;
    let text = Content::text_of(&results[59].0.content);
    assert!(text.len() < 4000 && text.starts_with("1\n2\n"), "{text}");
    assert!(text.contains("5000\nx: Permission denied\n[exit 1]"), "{text}");
    let saved = text.split_once("The whole output is in ").unwrap().1.split_once(']').unwrap().0;
    assert_eq!(std::fs::read_to_string(saved).unwrap().lines().count(), 5001);
}
