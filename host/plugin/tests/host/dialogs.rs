//! Forms, timeouts and desktop notices, and the bundled `ask` tool.

use serde_json::json;
use tellin_events::{Answer, FieldKind, FieldValue, Question};

use crate::rig::{Rig, Setup, evaluator};
use crate::{assert_has, kind};

async fn with_user() -> Rig {
    Setup::granted(&evaluator("")).interactive().run().await
}

async fn answered(rig: &Rig, code: &str, answer: Answer) -> (String, String) {
    let mark = rig.enter(&format!("/eval {code}.then(JSON.stringify)"));
    (rig.answer(mark, answer).await, rig.finished(mark).await.unwrap())
}

#[tokio::test]
async fn a_form_gives_values_by_name() {
    use FieldValue::*;
    let form = "t.ui.form('Release', { version: { type: 'line', value: '1.' }, \
        draft: { type: 'toggle' }, channel: { type: 'one', choices: ['beta', 'stable'] }, \
        own: { type: 'one', choices: ['a'], other: true }, \
        targets: { type: 'many', choices: ['arm', 'x86'], chosen: ['x86'] } })";
    let values =
        vec![Text("1.2".into()), Flag(true), Choice(1), Text("b".into()), Choices(vec![0])];
    let (shown, result) = answered(&with_user().await, form, Answer::Form(values)).await;
    assert_has!(shown, "label: \"version\"", "Line(\"1.\")", "chosen: [1]");
    let expected =
        r#"{"version":"1.2","draft":true,"channel":"stable","own":"b","targets":["arm"]}"#;
    assert_eq!(result, expected);
}

#[tokio::test]
async fn an_editor_and_a_multi_select_are_forms_of_one_field() {
    let rig = with_user().await;
    let edited = Answer::Form(vec![FieldValue::Text("a\nb".into())]);
    assert_eq!(answered(&rig, "t.ui.editor('E', 'a')", edited).await.1, r#""a\nb""#);
    let none = Answer::Form(vec![FieldValue::Choices(Vec::new())]);
    assert_eq!(answered(&rig, "t.ui.multiSelect('M', ['a'])", none).await.1, "[]");
    assert_eq!(answered(&rig, "t.ui.editor('E', 'a')", Answer::No(None)).await.1, "undefined");
}

#[tokio::test]
async fn a_dialog_closes_when_its_time_is_up() {
    let rig = with_user().await;
    assert_eq!(rig.eval("t.ui.confirm('Go?', 'Why', { timeoutMs: 1 })").await.unwrap(), "false");
    assert_eq!(rig.eval("t.ui.select('S', ['a'], { timeoutMs: 1 })").await.unwrap(), "undefined");
    let opened = rig.all(kind!(AskOpen));
    assert!(matches!(&opened[0].question, Question::Confirm { detail, .. } if detail.len() == 1));
    assert!(opened.iter().all(|ask| ask.deadline.is_some()));
    assert_eq!(rig.all(kind!(AskClose)).len(), 2);
    let again = "(async () => { for (;;) await t.ui.input('I', { timeoutMs: 1 }) })()";
    assert_has!(rig.eval(again).await.unwrap_err(), "dialogs that the user declines");
}

#[tokio::test]
async fn with_nobody_there_a_form_has_no_answer() {
    let rig = Setup::granted(&evaluator("")).run().await;
    assert_eq!(rig.eval("t.ui.editor('E', 'text')").await.unwrap(), "undefined");
    assert!(rig.all(kind!(AskOpen)).is_empty());
}

#[tokio::test]
async fn a_form_past_its_limits_is_refused() {
    let rig = with_user().await;
    for (code, fault) in [
        ("t.ui.form('F', { ...Array(17).fill({ type: 'toggle' }) })", "at most 16 fields"),
        ("t.ui.multiSelect('M', [])", "from 1 to 1000 choices"),
        ("t.ui.multiSelect('M', ['a'], { chosen: ['b'] })", "among the choices"),
        ("t.ui.editor('E', 'x'.repeat(2e6))", "at most 1 MB"),
        ("t.ui.form('F', { a: { type: 'slider' } })", "slider"),
    ] {
        assert_has!(rig.eval(code).await.unwrap_err(), fault);
    }
}

#[tokio::test]
async fn desktop_notices_are_single_lines_and_few() {
    let rig = with_user().await;
    let flood = rig.eval(r"for (;;) t.ui.notify('a\nb')").await;
    assert_has!(flood.unwrap_err(), "limit on desktop notices");
    let notices = rig.all(kind!(UiNotify));
    assert_eq!((notices.len(), &*notices[0].plugin, &*notices[0].text), (3, "x", "a b"));
}

#[tokio::test]
async fn ask_gives_the_model_the_users_choice_or_words() {
    let rig = Setup::new().interactive().run().await;
    let question = json!({"question": "Which?", "choices": ["tabs", "spaces"]});
    for (input, answer, told) in [
        (&question, Answer::Form(vec![FieldValue::Choice(1)]), "The user chose: spaces"),
        (&question, Answer::Form(vec![FieldValue::Text("both".into())]), "The user wrote: both"),
        (&json!({"question": "Why?"}), Answer::No(None), "did not answer"),
    ] {
        let mark = rig.begin_call("ask", input.clone());
        rig.answer(mark, answer).await;
        assert_has!(rig.result(mark).await.unwrap(), told);
    }
    let Question::Form(form) = &rig.all(kind!(AskOpen))[0].question else { panic!("no form") };
    assert!(matches!(form.fields[0].kind, FieldKind::One { other: true, .. }));
    assert_has!(rig.call("ask", json!({"question": " "})).await.unwrap_err(), "question");
}

#[tokio::test]
async fn ask_is_offered_only_where_the_user_can_answer() {
    let is_offered = |session: &tellin_agent::Session| {
        session.tools().iter().any(|tool| tool.spec.name == "ask" && tool.active)
    };
    let rig = Setup::granted(&evaluator("agent: true")).interactive().run().await;
    assert!(is_offered(&rig.session()));
    rig.server.push(tellin_testkit::Reply::new().text("Found."));
    rig.eval("t.agent.spawn({ prompt: 'Look' })").await.unwrap();
    let to_child = rig.server.requests()[0].text().to_owned();
    assert!(to_child.contains("\"fetch\"") && !to_child.contains("\"ask\""));
    assert!(!is_offered(&Setup::new().run().await.session()));
}
