//! The hooks that a session waits for, and the tool that ends a turn.

use std::time::Duration;

use serde_json::json;
use tellin_agent::Switch;
use tellin_events::{Content, Outcome};
use tellin_testkit::Reply;

use crate::rig::{Rig, Setup, evaluator, script};
use crate::{assert_has, kind};

/// Says that it has begun, and then waits for ever.
const NEVER: &str = "async () => { t.ui.notice('begun'); await new Promise(() => {}) }";

fn say(text: &str) -> Reply {
    Reply::new().text(text)
}

fn sent(rig: &Rig) -> Vec<String> {
    rig.all(kind!(UserMessage)).iter().map(|message| Content::text_of(&message.content)).collect()
}

/// Lets an hour go by, once a hook has begun.
async fn outwait(rig: &Rig, from: usize) {
    rig.wait_notice(from, "begun").await;
    rig.plugins.flush().await;
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_prompt_gains_context_or_is_handled_whether_the_hook_answers_at_once_or_later() {
    for wait in ["", "await t.sleep(1);"] {
        let body = format!(
            "t.beforePrompt(async ({{ text }}) => {{ {wait} if (text === 'ping') return {{ handled: true }} }});
             t.beforePrompt(({{ text, steering }}) => ({{ context: `${{text.length}} ${{steering}}` }}));
             t.beforePrompt(() => ({{ context: 'more' }}));"
        );
        let rig = Setup::granted(&script("", &body)).launch();
        rig.turn("ping", []).await;
        assert_has!(rig.notices(), "Handled by the plugin x, and not sent: ping");
        rig.turn("hello", [say("hi")]).await;
        assert_eq!(sent(&rig), ["hello\n\n[From the plugin x]\n5 false\n\nmore"]);
        assert_eq!(rig.server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_stop_hook_sends_the_model_on_under_the_plugins_name() {
    let body = "t.beforeStop(async ({ answer, rounds }) => rounds ? undefined : `${answer}? Go on.`);
                t.beforePrompt(({ plugin, steering }) => plugin ? { context: `${plugin} ${steering}` } : undefined);";
    let rig = Setup::granted(&script("", body)).launch();
    rig.turn("go", [say("Done"), say("Really done")]).await;
    assert_eq!(sent(&rig), ["go", "Done? Go on.\n\n[From the plugin x]\nx true"]);
    assert_eq!(rig.all(kind!(TurnEnd)).len(), 1);
}

#[tokio::test]
async fn each_hook_asks_for_what_it_amounts_to() {
    for (hook, expected) in [
        ("beforeClose", ""),
        ("beforePrompt", "session"),
        ("beforeSwitch", "session"),
        ("beforeStep", "session"),
        ("beforeStop", "session agent"),
        ("transformCall", "session agent"),
    ] {
        let rig = Setup::granted(&script("", &format!("t.{hook}(() => {{}})"))).run().await;
        let manifest = rig.report("x").manifest;
        let kinds: Vec<_> = manifest.permissions.iter().map(|it| it.kind()).collect();
        assert_eq!(kinds.join(" "), expected, "{hook}");
    }
}

#[tokio::test]
async fn a_switch_is_refused_with_the_plugins_reason() {
    let body = "t.beforeSwitch(async ({ kind, seq }) => {
        await t.sleep(1);
        if (kind !== 'new') return { refuse: `No ${kind} to ${seq}.` };
    })";
    let rig = Setup::granted(&script("", body)).run().await;
    let refusal = rig.seat.prepare_to_leave(Switch::Rewind(7)).await.err().unwrap();
    assert_has!(refusal, "The plugin x keeps you in this session: No rewind to 7.");
    assert!(rig.seat.prepare_to_leave(Switch::New).await.is_ok());
}

#[tokio::test]
async fn a_closing_hook_can_still_use_the_model_and_its_state() {
    let body = "t.beforeClose(async ({ exit }) => {
        const { text } = await t.model.complete({ prompt: 'Last words?' });
        t.state.update('heard', (old = []) => [...old, `${text} ${exit}`]);
    });
    command('heard', () => t.state.get('heard').join());";
    let setup = Setup::granted(&script("model: true", body));
    let rig = setup.run().await;
    rig.server.push(say("one"));
    rig.server.push(say("two"));
    rig.seat.replace(setup.sessions().create()).unwrap();
    rig.seat.idle().await;
    rig.exit().await;
    assert_eq!(setup.launch().command("/heard").await.unwrap(), "one false,two true");
}

#[tokio::test]
async fn a_hook_that_never_answers_is_given_up_on_and_the_turn_goes_on() {
    for hook in ["beforePrompt", "beforeStep", "beforeStop"] {
        let setup = Setup::granted(&script("", &format!("t.{hook}({NEVER})")));
        let rig = setup.with_settings("x", json!({"timeout_ms": 1000})).run().await;
        rig.turn("go", [say("hi")]).await;
        assert_has!(rig.notices(), "begun", "Plugin x failed in its", "1000 ms");
        assert_eq!(rig.wait(0, kind!(TurnEnd)).await.outcome, Outcome::Completed, "{hook}");
        assert_eq!(sent(&rig), ["go"]);
    }
}

#[tokio::test]
async fn a_hook_that_never_answers_keeps_nobody_in_a_session() {
    let rig = Setup::granted(&script("", &format!("t.beforeSwitch({NEVER})"))).run().await;
    let (left, ()) = tokio::join!(rig.seat.prepare_to_leave(Switch::New), outwait(&rig, 0));
    assert!(left.is_ok());
    assert_has!(rig.notices(), "Plugin x failed in its switch hook");
}

#[tokio::test]
async fn not_even_a_model_request_keeps_a_closing_hook_past_its_deadline() {
    let body = "t.beforeClose(() => t.model.complete({ prompt: 'Take your time' }))";
    let setup = Setup::granted(&script("model: true", body));
    let rig = setup.with_settings("x", json!({"timeout_ms": 1000})).run().await;
    rig.server.push(Reply::new().hold());
    rig.host.stop().await;
    assert_has!(rig.notices(), "Plugin x failed in its closing hook", "1s");
}

#[tokio::test]
async fn esc_ends_the_wait_for_a_hook_and_hands_the_prompt_back() {
    let rig = Setup::granted(&script("", &format!("t.beforePrompt({NEVER})"))).launch();
    rig.wait_notice(rig.enter("mine"), "begun").await;
    rig.seat.cancel();
    assert_eq!(rig.wait(0, kind!(TurnEnd)).await.outcome, Outcome::Cancelled);
    assert_eq!(rig.wait(0, kind!(UiDraft)).await.text, "mine");
}

#[tokio::test]
async fn a_child_agent_meets_the_rewrites_but_not_the_hooks() {
    let body = "const met = new Set();
        for (const hook of ['beforePrompt', 'beforeStop', 'beforeClose', 'beforeStep', 'transformCall']) {
            t[hook](() => void met.add(hook));
        }
        command('go', async () => { await t.agent.spawn({ prompt: 'Look' }); return [...met].join() });";
    let rig = Setup::granted(&script("", body)).launch();
    rig.server.push(Reply::new().call("find", json!({"pattern": "*"})));
    rig.server.push(say("Nothing."));
    assert_eq!(rig.command("/go").await.unwrap(), "beforeStep,transformCall");
}

#[tokio::test]
async fn a_tool_ends_the_turn() {
    let body = "t.tool('done', { description: '' }, () => ({ content: 'Noted.', endTurn: true }))";
    let rig = Setup::granted(&script("", body)).launch();
    rig.turn("go", [Reply::new().call("done", json!({}))]).await;
    assert_eq!(rig.server.requests().len(), 1);
    assert_eq!(rig.wait(0, kind!(TurnEnd)).await.outcome, Outcome::Completed);
}

#[tokio::test]
async fn an_answer_of_the_wrong_shape_is_a_warning() {
    let body = "t.beforePrompt(() => 'text'); t.beforeStop(() => 'x'.repeat(2 << 20));";
    let rig = Setup::granted(&script("", body)).launch();
    rig.turn("go", [say("hi")]).await;
    assert_has!(rig.notices(), "{ context: text } or { handled: true }", "over the limit of 1 MB");
    assert_eq!(sent(&rig), ["go"]);

    let rig = Setup::granted(&evaluator("")).launch();
    assert_has!(rig.eval("t.session.results()").await.unwrap_err(), "session: true");
}
