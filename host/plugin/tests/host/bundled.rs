//! The bundled plugins are ordinary plugins whose permissions are granted by default.

use serde_json::json;
use tellin_events::Answer;
use tellin_plugin::State;
use tellin_testkit::Reply;

use crate::rig::Setup;
use crate::{assert_has, kind};

#[tokio::test]
async fn they_load_without_a_question_or_a_word() {
    let rig = Setup::new().interactive().run().await;
    let running = rig
        .plugins
        .reports(&rig.session())
        .into_iter()
        .filter(|report| report.state == State::Running);
    let names: Vec<_> = running.map(|report| report.found.name).collect();
    assert_eq!(names, ["compact", "export", "plan", "stats", "todo"]);
    assert_eq!(rig.notices(), "");
}

#[tokio::test]
async fn a_command_entered_at_launch_waits_for_its_plugin() {
    let rig = Setup::new().launch();
    assert_has!(rig.command("/compact").await.unwrap_err(), "nothing to compact");
}

#[tokio::test]
async fn compact_starts_the_hosts_compaction() {
    let rig = Setup::new().launch();
    for prompt in ["one", "two", "three"] {
        rig.turn(prompt, [Reply::new().text("word ".repeat(400))]).await;
    }
    rig.turn("/compact the numbers", [Reply::new().text("They counted.")]).await;
    assert_eq!(rig.wait(0, kind!(CompactEnd)).await.error, None);
    assert_has!(rig.server.requests()[3].text(), "the numbers");
}

#[tokio::test]
async fn a_disabled_one_has_no_command() {
    let rig = Setup::new().with_settings("compact", json!({"enabled": false})).launch();
    assert_has!(rig.command("/compact").await.unwrap_err(), "There is no command /compact");
    assert_has!(rig.command("/plugins enable compact").await.unwrap_err(), "config.toml");
}

#[tokio::test]
async fn a_revoked_one_has_to_ask() {
    let rig = Setup::new().interactive().run().await;
    rig.command("/plugins revoke compact").await.unwrap();
    assert_has!(rig.command("/compact").await.unwrap_err(), "There is no command");
    let mark = rig.enter("/plugins enable compact");
    assert_has!(rig.answer(mark, Answer::Yes).await, "Allow the plugin compact?", "agent:");
    assert_eq!(rig.finished(mark).await.unwrap(), "Plugin compact is running.");
}

#[tokio::test]
async fn a_script_runs_beside_them() {
    let source =
        r#"export default (t: Tellin) => t.command("hi", { description: "" }, (a) => `Hi, ${a}`);"#;
    assert_eq!(Setup::granted(source).launch().command("/hi you").await.unwrap(), "Hi, you");
}
