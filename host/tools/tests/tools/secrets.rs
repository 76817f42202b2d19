//! Secrets are masked, and a mask never takes a value's place. Every value here is made up.

use serde_json::json;
use tellin_events::Answer;
use tellin_sandbox::first_mask;

use crate::rig::{Options, Rig, edit, write};

const KEY: &str = "test-7Hq2Lm9Zx4Rt8Vb";
const ENV: &str = "MODE=test\r\nA_KEY=test-7Hq2Lm9Zx4Rt8Vb\r\nDB_PASSWORD=postgres\r\n";

async fn read_env(rig: &mut Rig) -> String {
    rig.put(".env", ENV);
    let text = rig.call("read", json!({ "path": ".env" })).await.ok();
    assert!(
        text.starts_with("MODE=test\nA_KEY=[secret:A_KEY:") && !text.contains("postgres"),
        "{text}"
    );
    text
}

#[tokio::test]
async fn a_change_keeps_the_values_behind_its_masks_even_after_a_resume() {
    let mut rig = Rig::new();
    let text = read_env(&mut rig).await;
    let mut rig = rig.resumed(Options::default()).await;
    let line = text.lines().nth(1).unwrap();
    let edited = rig.call("edit", edit(".env", line, &format!("{line}\nB=1"))).await;
    assert!(edited.ok().contains("Edited") && !format!("{edited:?}").contains(KEY), "{edited:?}");
    assert_eq!(rig.get(".env").unwrap(), ENV.replace("\nDB", "\nB=1\r\nDB"));

    rig.call("write", write(".env", &format!("{text}C=2\n"))).await.ok();
    assert_eq!(rig.get(".env").unwrap(), format!("{ENV}C=2\r\n"));
    rig.call("edit", edit(".env", line, "A_KEY=")).await.ok();
    assert!(!rig.get(".env").unwrap().contains(KEY));
}

#[tokio::test]
async fn a_mask_goes_into_no_file_and_no_command() {
    let mut rig = Rig::sandboxed_if_possible();
    let text = read_env(&mut rig).await;
    let mask = first_mask(&text).unwrap();
    rig.put("a", "x");
    for (tool, input) in [
        ("write", write("copy", &text)),
        ("edit", edit("a", "x", mask)),
        ("bash", json!({ "command": format!("echo '{mask}' > copy") })),
        ("grep", json!({ "pattern": mask })),
    ] {
        rig.call(tool, input).await.fails_with("is a mask");
    }
    let all =
        json!({ "path": ".env", "old_string": "test", "new_string": "live", "replace_all": true });
    rig.call("edit", all).await.fails_with("inside the secret");
    let missed =
        rig.call("edit", edit(".env", "MODE=test\nother", "x")).await.fails_with("not found");
    assert!(!missed.contains(KEY), "{missed}");
    assert_eq!(
        [".env", "a", "copy"].map(|path| rig.get(path)),
        [Some(ENV.into()), Some("x".into()), None]
    );
}

#[tokio::test]
async fn programs_get_the_values_and_no_way_back_shows_them() {
    let mut rig = Rig::sandboxed_if_possible();
    let make = "mkdir -p a/b; echo NEW_KEY=made-$((6*7))-here > a/b/.env; cut -d= -f2 a/b/.e*";
    assert!(rig.bash(make).await.ok().starts_with("[secret:NEW_KEY:"));
    assert_eq!(rig.bash(". a/b/.env; echo ${#NEW_KEY}").await.ok(), "12");

    let long = rig.bash("seq 20000; cat a/b/.env; seq 20000").await.ok();
    let saved = long.split_once("is in ").unwrap().1.split_once(']').unwrap().0;
    let line = rig.call("read", json!({ "path": saved, "offset": 20001, "limit": 1 })).await.ok();
    assert!(line.starts_with("NEW_KEY=[secret:"), "{line}");

    rig.put("../elsewhere/.env", "DB_PASSWORD=word\n");
    assert!(rig.bash("cat ../elsewhere/.env").await.ok().contains("[secret:"));
}

#[tokio::test]
async fn an_approval_masks_what_the_file_holds_but_not_what_is_added() {
    let mut rig = Rig::asking();
    rig.put("../outside", "url = a://me:hunter2@host\n");
    rig.begin(&[("edit", edit("../outside", "@host", "@host a://x:y;reboot;@z"))]);
    let question = rig.answer(Answer::Yes).await;
    assert!(question.contains(";reboot;") && !question.contains("hunter2"), "{question}");
    rig.result().await.ok();
}

#[tokio::test]
async fn the_user_can_reveal_one() {
    let mut rig = Rig::new();
    read_env(&mut rig).await;
    assert!(rig.command("/reveal").await.contains("[secret:DB_PASSWORD:"));
    assert!(rig.command("/reveal B_KEY").await.contains("No secret is called"));
    assert!(rig.command("/reveal A_KEY").await.contains(KEY));
    let text = rig.call("read", json!({ "path": ".env" })).await.ok();
    assert!(text.contains(KEY) && !text.contains("postgres"), "{text}");
}
