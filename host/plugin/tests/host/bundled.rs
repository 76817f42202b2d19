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
    assert_eq!(
        names,
        [
            "ask", "btw", "compact", "context", "export", "fetch", "init", "plan", "prune",
            "review", "script", "stats", "task", "todo"
        ]
    );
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

/// A file beside a component says what its `init` registers. An empty one is filled in on request.
#[tokio::test]
async fn each_listing_is_a_true_reference_for_its_component() {
    let setup = Setup::new();
    let dist = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("dist");
    for path in std::fs::read_dir(dist).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|ending| ending != "json")
            || !path.with_extension("wasm").exists()
        {
            continue;
        }
        let name = std::path::Path::new(path.file_stem().unwrap());
        let manifest = tellin_plugin::inspect(&setup.options, name).await.unwrap().manifest;
        let old = std::fs::read_to_string(&path).unwrap();
        let listing = manifest.listing(&old).expect("a plugin with providers has no listing");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &listing).unwrap();
        }
        let stored = std::fs::read_to_string(&path).unwrap();
        assert!(
            stored == listing,
            "{path:?} is stale. Run UPDATE_DOCS=1 cargo test --workspace reference."
        );
    }
}

#[tokio::test]
async fn a_listed_one_is_not_instantiated_until_it_is_used() {
    let rig = Setup::new().interactive().run().await;
    rig.turn("Hello.", [Reply::new().text("Hello.")]).await;
    rig.command("/reload").await.unwrap();
    assert_has!(rig.server.requests()[0].text(), "\"fetch\"", "\"ask\"", "\"todo\"");
    for name in [
        "ask", "btw", "compact", "context", "export", "fetch", "init", "review", "script", "stats",
        "task", "todo",
    ] {
        assert_eq!((name, rig.report(name).memory_bytes), (name, 0));
    }
    rig.command("/context").await.unwrap();
    assert!(rig.report("context").memory_bytes > 0 && rig.report("fetch").memory_bytes == 0);
}

#[tokio::test]
async fn a_listed_one_starts_for_a_session_that_holds_its_state() {
    let setup = Setup::new();
    let first = setup.run().await;
    first.call("todo", json!({"items": [{"text": "Mend it", "status": "doing"}]})).await.unwrap();
    let id = first.session().id().to_owned();
    first.exit().await;
    let resumed = setup.launch_in(setup.sessions().open(&id).unwrap());
    assert_has!(format!("{:?}", resumed.wait(0, kind!(UiPanel)).await), "Mend it");
}

#[tokio::test]
async fn fetch_and_ask_add_little_to_a_request() {
    let rig = Setup::new().interactive().run().await;
    rig.turn("Hello.", [Reply::new().text("Hello.")]).await;
    let tools = rig.server.requests()[0].json()["tools"].take();
    let both = tools
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| ["fetch", "ask"].contains(&tool["function"]["name"].as_str().unwrap()));
    let sizes: Vec<_> = both.map(|tool| tool.to_string().len() + 1).collect();
    assert!(sizes.len() == 2 && sizes.iter().sum::<usize>() <= 900, "{sizes:?}");
}
