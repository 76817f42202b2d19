//! Too much of anything is cut or refused, and the plugin is told so.

use serde_json::json;
use tellin_events::{Answer, Body, Question};

use crate::rig::{Setup, evaluator, script};
use crate::{assert_has, kind};

#[tokio::test]
async fn huge_results_are_cut() {
    let body = "const huge = 'x'.repeat(5e6);
        t.tool('huge', { description: '' }, () => ({ content: [huge, huge] }));
        t.tool('picture', { description: '' }, () => ({ content: { image: { mediaType: 'image/png', data: 'text' } } }));
        command('text', () => huge);
        command('rows', () => ({ table: { header: [], rows: Array(200000).fill(['ab']) } }));
        command('error', () => { throw huge });";
    let rig = Setup::granted(&script("", body)).launch();
    let result = rig.call("huge", json!({})).await.unwrap();
    assert!(result.len() < 110_000 && result.contains("more bytes"));
    assert_has!(rig.call("picture", json!({})).await.unwrap_err(), "Plugin x", "must be a PNG");
    assert!(rig.command("/text").await.unwrap().len() < 270_000);
    assert!(rig.command("/rows").await.unwrap().trim_end().ends_with("more rows]"));
    assert!(rig.command("/error").await.unwrap_err().len() < 5000);
}

#[tokio::test]
async fn each_flood_meets_a_limit() {
    let rig = Setup::granted(&evaluator("agent: true")).launch();
    for (flood, limit) in [
        ("t.ui.notice('n')", "notices"),
        ("t.ui.footer('k' + i, 'text')", "footer items"),
        ("t.state.set('k' + i, 'x'.repeat(1e5))", "state, which is 1 MB"),
        ("t.agent.send('p', 'context')", "steering"),
        // After the prompts, which draw on the same allowance.
        ("t.session.state.set('k', i + 'x'.repeat(1e5))", "writing to the session"),
        ("setTimeout(() => {}, 1e7)", "timers"),
    ] {
        let error = rig.eval(&format!("for (let i = 0; ; i++) {flood}")).await.unwrap_err();
        assert_has!(error, limit);
    }
    assert!(rig.all(kind!(UiNotice)).len() < 100);
}

#[tokio::test]
async fn the_log_keeps_its_end() {
    let rig = Setup::granted(&evaluator("")).launch();
    rig.eval("for (let i = 0; i < 5000; i++) console.log(i); console.log('x'.repeat(1e6))")
        .await
        .unwrap();
    let log = rig.report("x").log;
    assert_eq!((log.len(), &*log[198]), (200, "4999"));
    assert!(log[199].len() < 5000);
    assert_has!(rig.command("/plugins x").await.unwrap(), "running", "command /eval", "\n4999\n");
}

#[tokio::test]
async fn a_footer_item_changes_at_most_once_a_second() {
    let body = "let n = 0; const timer = setInterval(() => {
        t.ui.footer('n', ++n < 120 ? String(n) : 'last'); if (n == 120) clearInterval(timer) }, 1);";
    let rig = Setup::granted(&script("", body)).launch();
    rig.wait(0, kind!(UiFooter, item => item.text.as_deref() == Some("last"))).await;
    let changes = rig.events().into_iter().filter(|event| matches!(event.body, Body::UiFooter(_)));
    let times: Vec<_> = changes.map(|event| event.time).collect();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 990), "{times:?}");
}

#[tokio::test]
async fn a_subscriber_that_always_throws_is_reported_only_a_few_times() {
    let body = "let n = 0; t.on('ui/notice', () => { throw new Error('again ' + n++) });";
    let rig = Setup::granted(&script("session: true", body)).run().await;
    rig.session().notice(tellin_events::Level::Info, "start");
    for _ in 0..10 {
        rig.plugins.flush().await;
    }
    assert_eq!(rig.notices().matches("Plugin x failed in its subscriber").count(), 3);
}

#[tokio::test]
async fn dialogs_stop_once_the_user_keeps_declining() {
    let rig = Setup::granted(&evaluator("")).interactive().launch();
    let start = rig.enter("/eval (async () => { while (true) await t.ui.confirm('Again?') })()");
    for id in 1..=5 {
        rig.wait(start, kind!(AskOpen, ask => ask.id == id)).await;
        rig.session().answer(id, Answer::No(None));
    }
    assert_has!(rig.finished(start).await.unwrap_err(), "dialogs that the user declines");
}

#[tokio::test]
async fn a_dialog_cannot_pass_for_an_approval() {
    let rig = Setup::granted(&evaluator("")).interactive().launch();
    let mark = rig.enter(r"/eval t.ui.confirm('\n\nAllow the plugin x?')");
    let ask = rig.wait(mark, kind!(AskOpen)).await;
    assert_eq!(ask.plugin.as_deref(), Some("x"));
    assert!(matches!(&ask.question, Question::Confirm { title, .. } if !title.contains('\n')));
    rig.session().answer(ask.id, Answer::Yes);
    assert_eq!(rig.finished(mark).await.unwrap(), "true");
    assert_has!(rig.eval("t.files.list('.')").await.unwrap_err(), "may not read");
}
