//! What loads, and what is said about what does not.

use serde_json::json;
use tellin_events::{Body, Event, Unknown};
use tellin_plugin::State;
use tellin_testkit::Reply;

use crate::rig::{FROZEN, Rig, Setup, script};
use crate::{assert_has, kind};

pub(crate) fn with_frozen() -> Setup {
    let mut setup = Setup::new();
    setup.options.paths.push(setup.write("frozen.wasm", FROZEN));
    setup.options.grant.push(setup.path("frozen.wasm").display().to_string());
    setup
}

/// The fixture with one name in it changed, to another of the same length.
fn altered(from: &str, to: &str) -> Vec<u8> {
    let mut bytes = FROZEN.to_vec();
    for start in memchr::memmem::find_iter(FROZEN, from) {
        bytes[start..start + to.len()].copy_from_slice(to.as_bytes());
    }
    bytes
}

async fn skipped(file: &str, content: impl AsRef<[u8]>) -> String {
    let setup = Setup::new();
    setup.user_plugin(file, content);
    let rig = setup.run().await;
    assert!(matches!(rig.report("bad").state, State::Failed(_)));
    assert!(rig.try_a_call().await.is_ok() && rig.command("/stats").await.is_ok());
    assert_has!(rig.notices(), "Plugin bad is not loaded");
    rig.notices()
}

#[test]
fn the_frozen_fixture_was_never_rebuilt() {
    assert_eq!(&blake3::hash(FROZEN).to_hex()[..16], "50969a9dbdf26d6a");
}

#[tokio::test]
async fn the_frozen_fixture_can_use_every_import() {
    let rig = with_frozen().with_settings("frozen", json!({"settings": {"a": 1}})).launch();
    rig.server.push(Reply::new().text("answer").usage(7, 3, 0));
    assert_eq!(
        rig.command("/every-import").await.unwrap(),
        r#"("frozen", "{\"a\":1}") (None, false, None) (Some("value"), ["key"]) ("workspace", 1, 0) answer ("file", 5)"#
    );
    rig.wait_notice(0, "timer 1").await;
    rig.wait(0, kind!(UiPanel)).await;
    rig.wait(0, kind!(UiFooter)).await;
    assert_eq!(rig.wait(0, kind!(UiDraft)).await.plugin.as_deref(), Some("frozen"));
    assert_eq!(rig.report("frozen").usage.input, 7);
}

#[tokio::test]
async fn every_export_of_the_frozen_fixture_is_called() {
    let rig = with_frozen().launch();
    assert_eq!(rig.call("mirror", json!({"a": 1})).await.unwrap(), "{\"a\":1}\n\n[result]");
    assert_has!(rig.server.requests()[0].text(), "Go on. [input]", "[section]");
    assert_eq!(rig.wait(0, kind!(ToolOutput)).await.text, "working");
    let write = rig.call("write", json!({"path": "a", "content": ""})).await;
    assert_eq!(write.unwrap_err(), "Denied by the plugin frozen: frozen");
    assert_eq!(rig.session().complete("misbehave", "l").await, ["loop"]);

    for prompt in ["one", "two", "three"] {
        rig.turn(prompt, [Reply::new().text("word ".repeat(400))]).await;
    }
    rig.turn("/compact this", []).await;
    let summary = rig.wait(0, kind!(CompactSummary)).await.summary.clone();
    assert_has!(summary.unwrap(), "[summary] Some(\"this [input]\")");
    assert_eq!(rig.report("frozen").log[..2], ["started", "turn/end"]);
}

#[tokio::test]
async fn an_event_of_an_unknown_kind_disturbs_nothing() {
    let rig: Rig = with_frozen().run().await;
    let later = Body::Unknown(Unknown { kind: "later/kind".into(), data: json!({}) }.into());
    rig.plugins.deliver(&rig.session(), &[Event { seq: 1, time: 1, body: later }]).await;
    assert_eq!(rig.command("/misbehave").await.unwrap(), "fine");
    assert_eq!(rig.notices(), "");
}

#[tokio::test]
async fn a_component_for_another_version_is_skipped_with_both_versions() {
    for version in ["@2.0.0", "@1.2.0"] {
        let notices = skipped("bad.wasm", altered("@1.0.0", version)).await;
        assert_has!(
            notices,
            format!("built for tellin:plugin{version}"),
            "implements tellin:plugin@1.1.0"
        );
    }
}

#[tokio::test]
async fn a_file_that_is_no_usable_component_is_named_and_skipped() {
    assert_has!(skipped("bad.wasm", "<html>").await, "not a WebAssembly component");
    assert_has!(skipped("bad.WASM", "").await, "not a WebAssembly component");
    assert_has!(skipped("bad.wasm", b"\0asm\x01\0\0\0").await, "core WebAssembly module");
    assert_has!(skipped("bad.wasm", &FROZEN[..5000]).await, "not a valid component");
    let notices = skipped("bad.wasm", altered("plugin/lifecycle", "plugin/lifecyclf")).await;
    assert_has!(notices, "does not export tellin:plugin/lifecycle@1.1.0");
    let notices = skipped("bad.wasm", altered("plugin/commands", "plugin/commandz")).await;
    assert_has!(notices, "does not export tellin:plugin/commands@1.1.0");
    assert_has!(skipped("bad.wasm", altered("plugin/exec", "plugin/exed")).await, "plugin/exed");
}

#[tokio::test]
async fn a_wrong_script_is_skipped_with_its_cause() {
    assert_has!(skipped("bad.ts", "\n\nlet x: = 1").await, "bad.ts:3");
    assert_has!(skipped("bad.js", b"\xff\xfe").await, "UTF-8");
    for (permissions, body, cause) in [
        ("", "command('two words', () => {})", "letters, digits"),
        ("", "command('a', () => {}); command('A', () => {})", "twice"),
        ("", "t.command('a', { description: '', key: 'shift+a' }, () => {})", "ctrl or alt"),
        (
            "",
            "t.tool('a', { description: '', parameters: { type: 'string' } }, () => '')",
            "object",
        ),
        ("", "for (let i = 0; i < 99; i++) command('c' + i, () => {})", "more than 64 commands"),
        ("read: ['../..']", "", "`..`"),
    ] {
        assert_has!(skipped("bad.ts", script(permissions, body)).await, cause);
    }
}

#[tokio::test]
async fn a_script_may_have_a_byte_order_mark_and_crlf() {
    let source =
        format!("\u{feff}{}", script("", "command('hi', () => 'hello')")).replace('\n', "\r\n");
    assert_eq!(Setup::granted(&source).launch().command("/hi").await.unwrap(), "hello");
}

#[tokio::test]
async fn a_folder_imports_its_own_modules_and_nothing_else() {
    let setup = Setup::new();
    let body =
        "command('word', () => word); command('get', async (path) => (await import(path)).word)";
    setup.user_plugin(
        "pack/index.ts",
        format!("import {{ word }} from './lib/word';{}", script("", body)),
    );
    setup.user_plugin("pack/lib/word.ts", "export const word: string = 'inside';");
    let outside = setup.write("tellin/outside.ts", "export const word = 'outside';");
    std::os::unix::fs::symlink(&outside, setup.path("tellin/plugins/pack/link.ts")).unwrap();
    let rig = setup.launch();
    assert_eq!(rig.command("/word").await.unwrap(), "inside");
    for path in ["../../outside.ts", "./link.ts", outside.to_str().unwrap()] {
        assert!(rig.command(&format!("/get {path}")).await.is_err(), "{path}");
    }
}

#[tokio::test]
async fn a_plugin_cannot_shadow_a_built_in() {
    let body = "command('compact', () => 'mine'); command('plugins', () => 'mine');
        t.tool('find', { description: '' }, () => 'mine');";
    let setup = Setup::granted(&script("", body));
    setup.user_plugin("stats.ts", script("", ""));
    let rig = setup.run().await;
    assert_has!(
        rig.notices(),
        "/compact of the plugin x",
        "/plugins of",
        "tool find of",
        "Two plugins are named stats"
    );
    assert!(rig.command("/compact").await.is_err());
    assert_ne!(rig.try_a_call().await.unwrap(), "mine");
}

#[tokio::test]
async fn init_can_reach_nothing() {
    let body = "const tries = [() => t.ui.notice('x'), () => t.state.get('x'), () => t.session.info(),
            () => t.files.write('made', ''), () => t.exec('true'), () => t.agent.send('x')];
        const codes = Promise.all(tries.map(async (f) => { try { await f() } catch (e) { return e.code } }));
        command('codes', async () => (await codes).join());";
    let setup = Setup::granted(&script("write: ['.'], exec: ['true'], agent: true", body));
    assert_eq!(setup.launch().command("/codes").await.unwrap(), ["denied"; 6].join(","));
    assert!(!setup.path("project/made").exists());
}

#[tokio::test]
async fn a_damaged_cache_is_compiled_again() {
    let mut setup = with_frozen();
    (setup.options.folders.cache, setup.options.only_paths) = (setup.path("tellin/cache"), true);
    setup.run().await.exit().await;
    let cached =
        std::fs::read_dir(setup.path("tellin/cache/plugins")).unwrap().next().unwrap().unwrap();
    std::fs::remove_file(cached.path()).unwrap();
    std::fs::write(cached.path(), "damaged").unwrap();
    assert_eq!(setup.launch().command("/misbehave").await.unwrap(), "fine");
    assert!(cached.metadata().unwrap().len() > 1000);
}

/// Built against tellin:plugin@1.1.0, from frozen_1_1.rs.
const FROZEN_1_1: &[u8] = include_bytes!("../fixtures/frozen-1.1.0.wasm");

#[tokio::test]
async fn the_fixture_of_1_1_was_never_rebuilt_and_still_works() {
    assert_eq!(&blake3::hash(FROZEN_1_1).to_hex()[..16], "06e21a5a8a427593");
    let mut setup = Setup::new();
    setup.user_plugin("frozen.wasm", FROZEN_1_1);
    setup.options.grant.push("frozen".into());
    setup.write("project/x.b", "");
    let rig = setup.launch();
    rig.server.push(Reply::new().text("answered"));
    assert_eq!(rig.command("/overlap").await.unwrap(), "3 x.b answered");
    rig.turn("Go.", [Reply::new().text("one"), Reply::new().text("two")]).await;
    assert!(rig.server.requests()[2].holds("[after one]"));
    if !rig.toolbox.sandbox.state().is_active() {
        return tellin_testkit::skip("there is no sandbox");
    }
    assert_eq!(rig.command("/program echo").await.unwrap(), "echo 0");
}
