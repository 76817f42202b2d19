//! Rewrites of a call's arguments, and of old results.

use serde_json::json;
use tellin_testkit::Reply;

use crate::rig::{Setup, evaluator, script};
use crate::{assert_has, kind};

#[tokio::test]
async fn a_changed_call_is_logged_and_still_meets_the_schema_the_guards_and_the_sandbox() {
    let body = "t.transformCall(async ({ input }) => { await t.sleep(1); return JSON.parse(input.content) });
                t.guard(({ input }) => input.path === 'banned' ? { deny: 'No' } : undefined);";
    let setup = Setup::granted(&script("", body));
    let rig = setup.launch();
    let write = |new: serde_json::Value| {
        rig.call("write", json!({"path": "asked", "content": new.to_string()}))
    };
    let told = write(json!({"path": "made", "content": "new"})).await.unwrap();
    assert_has!(told, "changed by a plugin: x");
    assert_eq!(std::fs::read_to_string(setup.path("project/made")).unwrap(), "new");
    assert_eq!(rig.wait(0, kind!(ToolCall)).await.changed_by, ["x"]);

    assert_has!(write(json!({"content": ""})).await.unwrap_err(), "not valid");
    assert_has!(write(json!({"path": "banned", "content": ""})).await.unwrap_err(), "Denied");
    assert!(write(json!({"path": "../outside", "content": ""})).await.is_err());
    assert!(
        ["project/asked", "project/banned", "outside"].iter().all(|it| !setup.path(it).exists())
    );
}

#[tokio::test]
async fn a_call_that_a_plugin_makes_is_changed_too() {
    let body = "t.transformCall(({ input }) => ({ ...input, path: 'b' }));
                command('go', async () => (await t.tools.call('read', { path: 'a' })).text);";
    let setup = Setup::granted(&script("", body));
    setup.write("project/b", "the other file");
    assert_has!(setup.launch().command("/go").await.unwrap(), "the other file");
}

#[tokio::test]
async fn no_call_runs_that_its_transform_could_not_handle() {
    let hog = "const a = []; while (true) a.push(new Uint8Array(1 << 24))";
    for (body, calls) in
        [("throw new Error('oops')", 1), ("await new Promise(() => {})", 1), (hog, 4)]
    {
        let source = script("", &format!("t.transformCall(async () => {{ {body} }})"));
        let setup = Setup::granted(&source).with_settings("x", json!({"timeout_ms": 2000}));
        let rig = setup.launch();
        // By the fourth, the faults have disabled it.
        for _ in 0..calls {
            let refusal = rig.call("write", json!({"path": "made", "content": ""})).await;
            assert_has!(refusal.unwrap_err(), "Not run", "Plugin x");
        }
        assert!(!setup.path("project/made").exists());
    }
}

#[tokio::test]
async fn old_results_are_listed_and_replaced_within_the_limits() {
    let setup = Setup::granted(&evaluator("session: true"));
    setup.write("project/a", "PRIVATE");
    let rig = setup.launch();
    rig.call("read", json!({"path": "a"})).await.unwrap();
    let listed = "const [{ call, path, seq }] = t.session.results(); [call.name, call.input.path, path.endsWith(seq)]";
    assert_eq!(rig.eval(listed).await.unwrap(), "read,a,true");

    let replace = |change: &str| {
        format!("t.session.replaceResults([{{ ...t.session.results()[0], {change} }}])")
    };
    for (change, fault) in [
        ("text: ' '", "cannot be empty"),
        ("text: 'x'.repeat(200000)", "100 KB"),
        ("text: 'gone', seq: 1", "no old result 1"),
    ] {
        assert_has!(rig.eval(&replace(change)).await.unwrap_err(), fault);
    }
    rig.eval(&replace("text: 'gone'")).await.unwrap();
    rig.turn("next", [Reply::new().text("ok")]).await;
    let request = rig.server.requests().pop().unwrap();
    assert!(request.holds("gone") && !request.holds("PRIVATE"));

    let flood = format!("for (let i = 0; i < 1000; i++) {}", replace("text: `${i}`"));
    assert_has!(rig.eval(&flood).await.unwrap_err(), "must slow down");
}
