//! Looking at, appending to, moving and removing files.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_events::Mode;

use crate::assert_has;
use crate::rig::{Rig, Setup, evaluator, script};

/// The call's value, or its error's code.
async fn outcome(rig: &Rig, call: &str) -> String {
    rig.eval(&format!("t.files.{call}.catch((error) => error.code)")).await.unwrap()
}

#[tokio::test]
async fn each_operation_does_its_job_or_says_why_not() {
    let setup = Setup::granted(&evaluator("read: ['.'], write: ['.']"));
    symlink("d/b", setup.path("project/link")).unwrap();
    let rig = setup.launch();
    let real = setup.path("project/d/b").display().to_string();
    for (call, expected) in [
        ("append('d/a', 'one')", "undefined"),
        ("append('d/a', 'two')", "undefined"),
        ("create('d/a', '')", "exists"),
        ("create('link', '')", "exists"),
        ("rename('d/a', 'd/b')", "undefined"),
        ("stat('d/a')", "undefined"),
        ("stat('link').then((it) => it.kind + it.size)", "file6"),
        ("stat('link').then((it) => Math.abs(it.modified - Date.now()) < 1e6)", "true"),
        ("stat('link', { follow: false }).then((it) => it.kind)", "link"),
        ("readLink('link')", "d/b"),
        ("readLink('d/b')", "invalid"),
        ("realPath('link')", &*real),
        ("realPath('d/a')", "not-found"),
        ("readBytes('link', { offset: 4, length: 9 })", "119,111"),
        ("read('d')", "is-folder"),
        ("list('d/b')", "not-folder"),
        ("makeFolder('d/e/f')", "undefined"),
        ("makeFolder('d/e')", "undefined"),
        ("makeFolder('d/b')", "exists"),
        ("rename('d/b', t.files.dataFolder + '/b')", "cannot-move"),
        ("remove('link')", "undefined"),
        ("read('d/b')", "onetwo"),
        ("remove('d')", "not-empty"),
        ("remove('d', { recursive: true })", "undefined"),
        ("remove('d')", "not-found"),
        ("list('.').then((all) => all.length)", "0"),
    ] {
        assert_eq!(outcome(&rig, call).await, expected, "{call}");
    }
}

#[tokio::test]
async fn no_change_leaves_the_grant_or_touches_what_is_protected() {
    let setup = Setup::granted(&evaluator("read: ['docs'], write: ['docs', 'drop']"));
    let kept = ["outside/a", "project/b", "project/docs/nested/.git/config", "project/drop/c"]
        .map(|path| setup.write(path, "kept"));
    setup.write("project/docs/plain/a", "");
    symlink(setup.path("outside"), setup.path("project/docs/plain/out")).unwrap();
    let rig = setup.launch();
    for call in [
        "stat('b')",
        "stat('docs/plain/out/a')",
        "realPath('docs/plain/out')",
        "append('docs/plain/out/a', 'x')",
        "create('docs/plain/out/new', '')",
        "makeFolder('docs/plain/out/new')",
        "remove('docs/plain/out/a')",
        "remove('b')",
        "remove('docs/nested', { recursive: true })",
        "rename('b', 'docs/b')",
        "rename('docs/plain/a', 'b')",
        "rename('docs/nested', 'docs/other')",
        "rename('docs/plain', 'docs/.git')",
        "rename('drop/c', 'docs/c')",
    ] {
        assert_eq!(outcome(&rig, call).await, "denied", "{call}");
    }
    assert_eq!(outcome(&rig, "remove('docs/plain', { recursive: true })").await, "undefined");
    for path in kept {
        assert_eq!(fs::read_to_string(path).unwrap(), "kept");
    }
}

#[tokio::test]
async fn the_workspace_stays_and_read_only_mode_holds_for_every_change() {
    let setup = Setup::granted(&evaluator("write: ['.']"));
    let file = setup.write("project/a", "kept");
    let rig = setup.launch();
    assert_eq!(outcome(&rig, "remove('.', { recursive: true })").await, "denied");
    rig.session().set_mode(Mode::ReadOnly);
    for call in [
        "append('a', 'x')",
        "create('b', '')",
        "makeFolder('b')",
        "remove('a')",
        "rename('a', 'b')",
    ] {
        assert_eq!(outcome(&rig, call).await, "denied", "{call}");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "kept");
}

#[tokio::test]
async fn undo_covers_a_move_and_a_removal() {
    let body = "t.tool('tidy', { description: '' }, async () => {
        await t.files.rename('a', 'b'); await t.files.remove('d', { recursive: true }); return '' });";
    let setup = Setup::granted(&script("write: ['.']", body));
    let files = ["project/a", "project/d/c"].map(|path| setup.write(path, "kept"));
    let rig = setup.launch();
    rig.call("tidy", json!({})).await.unwrap();
    assert!(files.iter().all(|path| !path.exists()));
    assert_has!(rig.command("/undo yes").await.unwrap(), "Restored a, d/c.", "Removed b.");
    assert!(files.iter().all(|path| path.exists()) && !setup.path("project/b").exists());
}
