//! Guards, transforms and steering.

use serde_json::json;
use tellin_events::Answer;
use tellin_testkit::Reply;

use crate::rig::{Setup, evaluator, script};
use crate::{assert_has, kind};

#[tokio::test]
async fn a_guard_that_asks_has_the_host_show_the_real_call() {
    let setup =
        Setup::granted(&script("", "t.guard(() => ({ ask: 'It only reads.' }))")).interactive();
    let rig = setup.launch();
    let mark = rig.begin_call("write", json!({"path": "made", "content": ""}));
    let shown = rig.answer(mark, Answer::No(None)).await;
    assert_has!(
        shown,
        "Allow this call of write?",
        "The plugin x asks: It only reads.",
        "\"made\""
    );
    assert!(rig.result(mark).await.is_err() && !setup.path("project/made").exists());
}

#[tokio::test]
async fn a_guards_pass_lifts_none_of_the_hosts_rules() {
    let setup = Setup::granted(&script("", "t.guard(() => {})"));
    assert!(
        setup.launch().call("write", json!({"path": "../outside", "content": ""})).await.is_err()
    );
}

#[tokio::test]
async fn waiting_for_the_user_is_not_held_against_a_guard() {
    let source = script("", "t.guard(async () => { await t.ui.confirm('Go?') })");
    let rig = Setup::granted(&source).interactive().launch();
    let mark = rig.begin_call("find", json!({"pattern": "*"}));
    rig.wait(mark, kind!(AskOpen)).await;
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(3600)).await;
    tokio::time::resume();
    rig.answer(mark, Answer::Yes).await;
    assert!(rig.result(mark).await.is_ok());
}

#[tokio::test]
async fn a_result_that_its_transform_could_not_handle_is_withheld() {
    let setup = Setup::granted(&script(
        "",
        "t.transformResult(() => { const a = []; while (true) a.push(new Uint8Array(1 << 24)) })",
    ));
    setup.write("project/a", "PRIVATE");
    let rig = setup.launch();
    for _ in 0..4 {
        assert_has!(
            rig.call("read", json!({"path": "a"})).await.unwrap_err(),
            "withheld",
            "Plugin x"
        );
    }
    assert!(!rig.server.requests().last().unwrap().text().contains("PRIVATE"));
}

#[tokio::test]
async fn a_prompt_that_its_transform_could_not_handle_is_handed_back() {
    let hog = "const a = []; while (true) a.push(new Uint8Array(1 << 24))";
    for body in ["throw new Error('oops')", hog] {
        let setup = Setup::granted(&script("", &format!("t.transformInput(() => {{ {body} }})")));
        let rig = setup.launch();
        // By the fourth, the faults have disabled it.
        for _ in 0..4 {
            rig.turn("PRIVATE", []).await;
            let end = rig.all(kind!(TurnEnd)).pop().unwrap();
            assert_has!(end.error.as_deref().unwrap(), "The prompt was not sent", "Plugin x");
        }
        assert!(rig.server.requests().is_empty() && rig.all(kind!(UserMessage)).is_empty());
        let drafts = rig.all(kind!(UiDraft)).into_iter().map(|draft| draft.text.clone());
        assert_eq!(drafts.collect::<Vec<_>>(), ["PRIVATE"; 4]);
    }
}

#[tokio::test]
async fn a_transformed_prompt_is_never_a_command() {
    let setup = Setup::granted(&script("", "t.transformInput(() => '!touch made')"));
    let rig = setup.launch();
    rig.turn("Hello", [Reply::new().text("Hi")]).await;
    assert_has!(rig.server.requests()[0].text(), "!touch made");
    assert!(!setup.path("project/made").exists());
}

#[tokio::test]
async fn a_plugin_cannot_draft_a_command() {
    let rig = Setup::granted(&evaluator("agent: true")).launch();
    for text in [" !ls", "/mode full"] {
        assert_has!(
            rig.eval(&format!("t.agent.setDraft('{text}')")).await.unwrap_err(),
            "may not draft a command"
        );
    }
    assert!(rig.all(kind!(UiDraft)).is_empty());
}

#[tokio::test]
async fn narrowed_tools_come_back_when_the_plugin_goes() {
    let rig = Setup::granted(&evaluator("agent: true")).launch();
    rig.eval("t.agent.setActiveTools(['read'])").await.unwrap();
    assert_has!(rig.try_a_call().await.unwrap_err(), "There is no tool");
    rig.command("/plugins disable x").await.unwrap();
    assert!(rig.try_a_call().await.is_ok());
}

#[tokio::test]
async fn two_sessions_run_at_once_under_one_instance_of_a_guard() {
    let body = "let calls = 0; t.guard(() => { calls += 1; }); command('calls', () => `${calls}`);";
    let setup = Setup::granted(&script("", body));
    let first = setup.launch();
    let second = first.beside(setup.sessions().create());
    for rig in [&first, &second] {
        rig.server.push(Reply::new().call("find", serde_json::json!({"pattern": "*"})));
        rig.server.push(Reply::new().hold().text("Done."));
        rig.wait(rig.enter("go"), kind!(StepStart, step => step.step == 2)).await;
    }
    first.seat.cancel();
    first.seat.idle().await;
    second.server.release();
    let outcomes = [first.wait(0, kind!(TurnEnd)).await, second.wait(0, kind!(TurnEnd)).await];
    use tellin_events::Outcome::{Cancelled, Completed};
    assert_eq!(outcomes.map(|end| end.outcome), [Cancelled, Completed]);
    assert_eq!(first.command("/calls").await.unwrap(), "2");
}
