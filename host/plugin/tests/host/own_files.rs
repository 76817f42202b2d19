//! A plugin's package, its data folder, and the variables that it names.

use std::fs;

use serde_json::json;
use tellin_events::{Answer, Mode};
use tellin_plugin::State;

use crate::assert_has;
use crate::rig::{Setup, evaluator, script};

#[tokio::test]
async fn the_package_reads_as_it_was_loaded_and_cannot_be_written() {
    let setup = Setup::new();
    setup.user_plugin("x/index.ts", evaluator(""));
    let asset = setup.user_plugin("x/data/words.json", "[1]");
    setup.user_plugin("x/data/more/deep.json", "[2]");
    setup.user_plugin("y.json", "[3]");
    let rig = setup.run().await;
    fs::write(asset, "changed").unwrap();
    let at = async |call: &str, rest: &str| {
        rig.eval(&format!("t.files.{call}(t.files.packageFolder + {rest}")).await
    };
    assert_eq!(at("read", "'/data/more/../words.json')").await.unwrap(), "[1]");
    let listing = at("list", "'/data').then((all) => all.map((it) => it.kind + ' ' + it.name))");
    assert_eq!(listing.await.unwrap(), "folder more,file words.json");
    assert_eq!(at("stat", "'/data/words.json').then((it) => it.size)").await.unwrap(), "3");
    assert_eq!(at("stat", "'/dat')").await.unwrap(), "undefined");
    assert_has!(at("read", "'/../y.json')").await.unwrap_err(), "may not read");
    assert_has!(at("write", "'/new', '')").await.unwrap_err(), "read-only");
}

#[tokio::test]
async fn the_data_folder_is_private_outlasts_a_run_and_goes_with_the_plugin() {
    let mut setup = Setup::new();
    setup.user_plugin("x.ts", evaluator(""));
    let rig = setup.launch();
    rig.session().set_mode(Mode::ReadOnly);
    rig.eval("t.files.append(t.files.dataFolder + '/a/notes', 'kept')").await.unwrap();
    assert_has!(
        rig.eval("t.files.write(t.files.dataFolder + '/../b', '')").await.unwrap_err(),
        "may not write"
    );
    rig.exit().await;

    let folder = fs::read_dir(setup.path("tellin/data/plugin-data")).unwrap().next();
    let real = folder.unwrap().unwrap().path().join("a/notes");
    let peek = "command('peek', (path) => t.files.read(path));";
    setup.user_plugin("y.ts", script("read: ['/']", peek));
    setup.options.grant.push("y".into());
    let rig = setup.launch();
    assert_eq!(rig.eval("t.files.read(t.files.dataFolder + '/a/notes')").await.unwrap(), "kept");
    assert_has!(rig.command("/peek /plugin-data/a/notes").await.unwrap_err(), "No such file");
    assert_has!(rig.command(&format!("/peek {}", real.display())).await.unwrap_err(), "may not");
    assert!(rig.call("read", json!({"path": real})).await.is_err());
    if rig.toolbox.sandbox.state().is_active() {
        let output = rig.call("bash", json!({"command": format!("cat {}", real.display())})).await;
        assert_has!(output.unwrap_or_else(|error| error), "Permission denied");
    }
    rig.exit().await;

    tellin_plugin::remove(&setup.options, "x").unwrap();
    assert!(!real.exists());
}

#[tokio::test]
async fn the_data_folder_has_a_limit_on_bytes_and_on_empty_files() {
    let rig = Setup::granted(&evaluator("")).with_settings("x", json!({"data_mb": 1})).launch();
    let put = async |call: &str, name: &str| {
        let path = format!("t.files.dataFolder + '/{name}'");
        rig.eval(&format!("t.files.{call}({path}, new Uint8Array(600_000))")).await
    };
    put("write", "a").await.unwrap();
    put("write", "a").await.unwrap();
    for (call, name) in [("append", "a"), ("write", "b"), ("create", "b")] {
        assert_has!(put(call, name).await.unwrap_err(), "is full", "1 MB", "data_mb");
    }
    rig.eval("t.files.remove(t.files.dataFolder + '/a')").await.unwrap();
    put("write", "b").await.unwrap();
    let flood = "(async () => { for (let n = 0; ; n++) await t.files.makeFolder(`${t.files.dataFolder}/${n}`) })()";
    assert_has!(rig.eval(flood).await.unwrap_err(), "is full");
}

#[tokio::test]
async fn only_named_variables_are_seen_and_only_once_granted() {
    let setup = Setup::new().interactive();
    let body =
        "const early = JSON.stringify(t.env); console.log(early); command('env', () => early);";
    setup.user_plugin("x.ts", script("env: ['PATH', 'UNSET_TOKEN']", body));
    let rig = setup.launch();
    let question = rig.answer(0, Answer::Yes).await;
    assert_has!(question, "env: read $PATH\n", "$UNSET_TOKEN, which LOOKS LIKE A SECRET");
    let expected = r#"{"PATH":"/usr/local/bin:/usr/bin:/bin"}"#;
    assert_eq!(rig.command("/env").await.unwrap(), expected);
    assert_eq!(rig.report("x").log, ["{}", expected]);
}

#[tokio::test]
async fn an_init_that_reads_runs_again_once_granted_and_cannot_write() {
    let source = "export const permissions = { read: ['a'], write: ['b'] };
        export default async (t) => {
          const text = await t.files.read('a').catch(() => 'too early');
          const written = await t.files.write('b', '').catch((error) => error.code);
          t.command('loaded', { description: '' }, () => `${text} ${written}`);
        }";
    let setup = Setup::granted(source);
    setup.write("project/a", "settings");
    assert_eq!(setup.launch().command("/loaded").await.unwrap(), "settings denied");
}

#[tokio::test]
async fn a_second_init_cannot_change_what_was_approved() {
    let body = "if (t.env.PATH) t.guard(() => {});";
    let rig = Setup::granted(&script("env: ['PATH']", body)).run().await;
    assert!(matches!(rig.report("x").state, State::Failed(_)));
    assert_has!(rig.notices(), "other permissions or hooks");
}
