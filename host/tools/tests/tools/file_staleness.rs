//! A change never destroys what the model has not seen.

use serde_json::json;

use crate::rig::{Options, Rig, edit, write};

#[tokio::test]
async fn an_edit_that_still_matches_once_applies_but_teaches_nothing() {
    let mut rig = Rig::new();
    rig.put("a", "one\ntwo\n");
    rig.call("read", json!({ "path": "a" })).await.ok();
    rig.put("a", "one\n2\n2\n");
    let all = json!({ "path": "a", "old_string": "2", "new_string": "3", "replace_all": true });
    rig.call("edit", all).await.fails_with("Read it again");
    rig.call("edit", edit("a", "two", "x")).await.fails_with("had changed");
    assert!(rig.call("edit", edit("a", "one", "1")).await.ok().contains("had changed"));
    rig.call("write", write("a", "1\ntwo\n")).await.fails_with("not all of it");
    assert_eq!(rig.get("a").unwrap(), "1\n2\n2\n");
}

#[tokio::test]
async fn write_needs_all_of_the_file_to_have_been_read_in_an_earlier_step() {
    let mut rig = Rig::new();
    rig.put("a", "one\nthe user's\n");
    rig.call("grep", json!({ "pattern": "." })).await.ok();
    rig.call("write", write("a", "x")).await.fails_with("Read it");
    rig.call("write", write("a", "one\nthe user's\n")).await.ok();
    rig.call("read", json!({ "path": "a", "limit": 1 })).await.ok();
    rig.call("write", write("a", "x")).await.fails_with("not all of it");
    rig.begin(&[("read", json!({ "path": "a", "offset": 2 })), ("write", write("a", "x"))]);
    rig.result().await.fails_with("before you saw");

    let mut rig = rig.resumed(Options::default()).await;
    rig.call("write", write("a", "x")).await.ok();
    rig.call("write", write("a", "y")).await.ok();
}

#[tokio::test]
async fn where_nobodys_work_is_at_stake_write_needs_no_read() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.bash("touch empty; echo old > $TMPDIR/a").await.ok();
    for path in ["empty", "empty", "$TMPDIR/a"] {
        let before = rig.get(path).unwrap_or_default();
        rig.call("write", write(path, &(before + "x"))).await.ok();
    }
    assert_eq!(rig.bash("cat empty $TMPDIR/a").await.ok(), "xxx");
}
