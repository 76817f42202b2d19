//! Results that have left the model's context.

use serde_json::json;
use tellin_agent::Owner;
use tellin_tools::result_path_prefix;

use crate::rig::{Options, Rig, write};

/// Replaces the latest old result, and gives the path to it.
fn drop_latest(rig: &Rig) -> String {
    let session = rig.session();
    let seq = session.history().old_results().last().unwrap().seq;
    session.rewrite_results("p", [(seq, "gone".into())].into()).unwrap();
    format!("{}{seq}", result_path_prefix(&session).unwrap())
}

#[tokio::test]
async fn read_gives_a_result_back_as_it_was_logged_after_a_resume_too() {
    let mut rig = Rig::new();
    rig.put(".env", "MODE=one\nA_KEY=made-up-0123456789-secret\nLAST=three\n");
    let shown = rig.call("read", json!({ "path": ".env" })).await.ok();
    assert!(shown.contains("[secret:A_KEY"), "{shown}");
    let path = drop_latest(&rig);
    rig.put(".env", "changed");

    let mut rig = rig.resumed(Options::default()).await;
    assert_eq!(rig.call("read", json!({ "path": path })).await.ok(), shown);
    assert_eq!(rig.call("read", json!({ "path": path, "offset": 3 })).await.ok(), "LAST=three\n");
    for wrong in ["tellin://result/1", "tellin://result/99999", "tellin://result/x"] {
        rig.call("read", json!({ "path": wrong })).await.fails_with("This session has no");
    }
    rig.host.registrar(Owner::Files).limit_tools(&rig.session(), Some(vec!["grep".into()]));
    assert_eq!(result_path_prefix(&rig.session()), None);
}

#[tokio::test]
async fn a_file_whose_text_has_left_the_context_must_be_read_again_before_a_write() {
    let mut rig = Rig::new();
    rig.put("a", "the user's\n");
    rig.call("read", json!({ "path": "a" })).await.ok();
    drop_latest(&rig);
    rig.call("write", write("a", "x")).await.fails_with("not all of it is in your context");
    rig.call("read", json!({ "path": "a" })).await.ok();
    rig.call("write", write("a", "x")).await.ok();
}
