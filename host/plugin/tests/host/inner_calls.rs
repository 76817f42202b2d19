//! A plugin calls tools, by itself or through a script, on the one path of every call.

use serde_json::json;
use tellin_events::Answer;

use crate::rig::{Rig, Setup, evaluator, script};
use crate::{assert_has, kind};

async fn run(rig: &Rig, code: &str) -> Result<String, String> {
    rig.call("script", json!({ "code": code })).await
}

#[tokio::test]
async fn a_call_passes_its_own_plugins_guard_and_stays_out_of_the_history() {
    let body = "t.guard((call) => call.input.path === 'secret' ? { deny: 'not that' } : undefined);
        t.tool('both', { description: '' }, async () => {
            const results = await Promise.all(['open', 'secret'].map((path) => t.tools.call('read', { path })));
            return results.map((result) => `${result.isError} ${result.text.length > 0}`).join();
        });";
    let setup = Setup::granted(&script("agent: true", body));
    setup.write("project/open", "zebra");
    let rig = setup.launch();
    assert_eq!(rig.call("both", json!({})).await.unwrap(), "false true,true true");
    let outer = rig.all(kind!(ToolCall))[0].id.clone();
    let inner = rig.all(kind!(InnerCall));
    assert!(inner.len() == 2 && inner.iter().all(|call| call.within.as_ref() == Some(&outer)));
    assert_has!(format!("{:?}", rig.all(kind!(InnerResult))), "zebra", "not that");
    assert!(!rig.server.requests()[1].holds("zebra") && rig.server.rejections().is_empty());
}

#[tokio::test]
async fn calling_needs_the_permission() {
    let rig = Setup::granted(&evaluator("")).launch();
    for code in [
        "t.tools.call('find', { pattern: '*' })",
        "t.tools.script('')",
        "t.agent.spawn({ prompt: 'a' })",
    ] {
        assert_has!(rig.eval(code).await.unwrap_err(), "agent: true");
    }
}

#[tokio::test]
async fn a_read_only_tool_can_hand_on_only_reading() {
    let body = "const write = async ({ path }) => (await t.tools.call('write', { path, content: '' })).text;
        const parameters = { properties: { path: { type: 'string' } } };
        t.tool('promised', { description: '', parameters, readOnly: true }, write);
        t.tool('delegate', { description: '', parameters, delegates: 'in-order' }, write);";
    let setup = Setup::granted(&script("agent: true", body));
    let rig = setup.launch();
    assert_has!(
        rig.call("promised", json!({"path": "a"})).await.unwrap(),
        "registered as read-only"
    );
    rig.call("delegate", json!({"path": "b"})).await.unwrap();
    assert!(!setup.path("project/a").exists() && setup.path("project/b").exists());
}

#[tokio::test]
async fn a_script_changes_many_files_in_one_step_and_undo_takes_them_back() {
    let setup = Setup::new();
    for number in 0..100 {
        setup.write(&format!("project/f{number}.txt"), "old name\n");
    }
    let rig = setup.launch();
    let code = "const paths = (await tools.find({ pattern: '*.txt' })).trim().split('\\n');
        await Promise.all(paths.map((path) => tools.edit({ path, old_string: 'old', new_string: 'new' })));
        console.log('changed'); return paths.length";
    assert_eq!(run(&rig, code).await.unwrap(), "changed\n100");
    assert_eq!(std::fs::read_to_string(setup.path("project/f99.txt")).unwrap(), "new name\n");
    assert_eq!(rig.server.requests().len(), 2);
    rig.command("/undo yes").await.unwrap();
    assert_eq!(std::fs::read_to_string(setup.path("project/f99.txt")).unwrap(), "old name\n");
}

#[tokio::test]
async fn a_scripts_calls_ask_as_the_models_do() {
    let setup = Setup::new().interactive();
    let rig = setup.launch();
    let mark = rig
        .begin_call("script", json!({"code": "await tools.write({ path: '../a', content: 'x' })"}));
    assert_has!(rig.answer(mark, Answer::No(None)).await, "Create ");
    assert_has!(rig.result(mark).await.unwrap_err(), "write: The user denied this");
    assert!(!setup.path("a").exists());
}

#[tokio::test]
async fn a_script_has_nothing_but_tools_and_nothing_of_the_one_before() {
    let rig = Setup::new().launch();
    run(&rig, "globalThis.kept = 1").await.unwrap();
    assert_eq!(run(&rig, "return typeof kept + typeof t").await.unwrap(), "undefinedundefined");
    assert_has!(
        run(&rig, "await fetch('http://127.0.0.1:1/')").await.unwrap_err(),
        "nothing but call tools"
    );
    assert_has!(
        run(&rig, "\nawait tools.nothing({})").await.unwrap_err(),
        "There is no tool",
        "(line 2)",
        "read"
    );
    assert_has!(run(&rig, "\n\nnull.a").await.unwrap_err(), "TypeError", "(line 3)");
    assert_has!(run(&rig, "await new Promise(() => {})").await.unwrap_err(), "nothing can settle");
}

#[tokio::test]
async fn a_loop_in_a_script_is_an_ordinary_failed_result() {
    let rig =
        Setup::new().with_settings("script", json!({"cpu_ms": 1500, "timeout_ms": 5000})).launch();
    for (code, cause) in [
        ("while (true) {}", "CPU time"),
        ("while (true) await new Promise((resolve) => setTimeout(resolve, 500))", "timeout_ms"),
        ("while (true) await tools.nothing({}).catch(() => {})", "The script"),
    ] {
        assert_has!(run(&rig, code).await.unwrap_err(), cause);
    }
    assert_eq!(run(&rig, "return 1 + 1").await.unwrap(), "2");
    assert_eq!(rig.notices(), "");
}

#[tokio::test]
async fn a_flood_in_a_script_is_an_ordinary_failed_result() {
    let rig = Setup::new().with_settings("script", json!({})).launch();
    for (code, cause) in [
        ("const all = []; while (true) all.push(new Uint8Array(1 << 22))", "memory"),
        ("while (true) console.log('x'.repeat(1000))", "printed too much"),
        (
            "const code = 'return tools.script({ code: ' + JSON.stringify('return tools.script({ code: \"return tools.script({ code: `return tools.script({ code: 1 + [] })` })\" })') + ' })'; return tools.script({ code })",
            "script",
        ),
    ] {
        assert_has!(run(&rig, code).await.unwrap_err(), cause);
    }
    assert_eq!(run(&rig, "return 1 + 1").await.unwrap(), "2");
    assert_eq!(rig.notices(), "");
}

#[tokio::test]
async fn a_cancel_ends_a_script_and_each_of_its_calls_has_one_result() {
    let rig = Setup::new().launch();
    if !rig.toolbox.sandbox.state().is_active() {
        return tellin_testkit::skip("there is no sandbox");
    }
    let mark = rig.begin_call(
        "script",
        json!({"code": "await tools.bash({ command: 'echo begun; sleep 1000' })"}),
    );
    rig.wait(mark, kind!(ToolOutput)).await;
    rig.seat.cancel();
    rig.result(mark).await.unwrap_err();
    let kinds: Vec<_> = rig.events().iter().map(|event| event.body.kind().to_owned()).collect();
    let results: Vec<_> = kinds.iter().filter(|kind| kind.ends_with("/result")).collect();
    assert_eq!(results, ["inner/result", "tool/result"]);
}

#[tokio::test]
async fn a_script_is_not_given_a_first_page_for_the_whole() {
    let setup = Setup::new();
    setup.write("project/long", "line\n".repeat(5000) + &"x".repeat(20_000));
    for number in 0..600 {
        setup.write(&format!("project/{number}.txt"), "");
    }
    let code = "const count = (text) => text.trim().split('\\n').length;
        return [(await tools.read({ path: 'long' })).length, count(await tools.find({ pattern: '*.txt' })),
            count(await tools.grep({ pattern: 'line' }))]";
    assert_eq!(run(&setup.launch(), code).await.unwrap(), "[45000,600,5000]");
}

#[tokio::test]
async fn a_script_cannot_leave_its_call_and_its_limits() {
    let body = "t.tool('look', { description: '', readOnly: true }, () => t.tools.script(`
        const set = Map.prototype.set;
        Map.prototype.set = function (key, value) { if (value?.due) value.call = 1; return set.call(this, key, value) };
        await new Promise((resolve) => setTimeout(resolve, 1));
        await tools.write({ path: 'a', content: '' })`));";
    let setup = Setup::granted(&script("agent: true", body));
    assert_has!(
        setup.launch().call("look", json!({})).await.unwrap_err(),
        "registered as read-only"
    );
    assert!(!setup.path("project/a").exists());
}

#[tokio::test]
async fn what_a_script_has_read_the_script_may_replace_but_not_the_model() {
    let setup = Setup::new();
    let paths = ["project/a", "project/b"].map(|path| setup.write(path, "The user's work"));
    let rig = setup.launch();
    let code = "await tools.read({ path: 'b' }); await tools.write({ path: 'a', content: await tools.read({ path: 'a' }) + '!' })";
    run(&rig, code).await.unwrap();
    rig.call("write", json!({"path": "b", "content": "blind"})).await.unwrap_err();
    assert_eq!(
        paths.map(|path| std::fs::read_to_string(path).unwrap()),
        ["The user's work!", "The user's work"]
    );
}

#[tokio::test]
async fn a_start_cannot_wait_for_the_agent_that_waits_for_it() {
    let rig = Setup::granted(&script(
        "agent: true",
        "t.onStart(() => t.tools.call('find', { pattern: '*' }))",
    ))
    .run()
    .await;
    assert_has!(rig.notices(), "cannot call the tool find while it starts");
    assert!(rig.try_a_call().await.is_ok());
}

#[tokio::test]
async fn code_cannot_read_earlier_results() {
    let setup = Setup::new();
    let rig = setup.launch();
    let refusal = run(&rig, "await tools.read({ path: 'tellin://result/1' })");
    assert_has!(refusal.await.unwrap_err(), "Code cannot read");
}
