//! Changing a session, late tools, side questions, and the bundled commands that use them.

use serde_json::json;
use tellin_events::{Message, Mode};
use tellin_testkit::Reply;

use crate::rig::{Rig, Setup, evaluator, script};
use crate::{assert_has, kind};

async fn steering() -> Rig {
    Setup::granted(&evaluator("agent: true")).run().await
}

#[tokio::test]
async fn changing_a_session_needs_the_agent_permission() {
    let rig = Setup::granted(&evaluator("")).run().await;
    for code in [
        "t.session.setName('a')",
        "t.agent.setEffort()",
        "t.agent.narrowMode('read-only')",
        "t.session.new()",
        "t.session.exit()",
    ] {
        assert_has!(rig.eval(code).await.unwrap_err(), "agent: true");
    }
    rig.session().set_name("private").unwrap();
    assert_eq!(rig.eval("t.session.details().name").await.unwrap(), "undefined");
}

#[tokio::test]
async fn a_plugin_names_a_session_and_narrows_its_mode_but_never_widens_it() {
    let rig = steering().await;
    rig.eval(r"t.session.setName(' the\nparser ')").await.unwrap();
    assert_eq!(rig.session().snapshot().name.unwrap(), "the parser");
    assert_has!(rig.eval("t.agent.setEffort('high')").await.unwrap_err(), "no known effort");

    assert_has!(rig.eval("t.agent.narrowMode('full')").await.unwrap_err(), "may not widen");
    rig.eval("t.agent.narrowMode('read-only')").await.unwrap();
    assert_has!(rig.eval("t.agent.narrowMode('workspace')").await.unwrap_err(), "may not widen");
    assert_eq!(rig.session().mode(), Mode::ReadOnly);
}

#[tokio::test]
async fn a_session_is_not_left_from_the_background_or_where_the_front_end_chooses() {
    let body = "t.onStart(() => { for (const leave of [t.session.new, t.session.exit]) \
        try { leave() } catch (error) { t.ui.notice(error.message) } });";
    let rig = Setup::granted(&script("agent: true", body)).run().await;
    assert_has!(rig.notices(), "may not open another session", "may not exit");
    assert_has!(steering().await.eval("t.session.new()").await.unwrap_err(), "in your editor");
}

#[tokio::test]
async fn tools_and_commands_come_and_go() {
    let rig = steering().await;
    rig.server.push(Reply::new().call("late", json!({})));
    rig.server.push(Reply::new().text("Done."));
    let add = "t.tool('late', { description: 'Late' }, () => 'one'); t.agent.send('Use it')";
    assert_eq!(rig.result(rig.enter(&format!("/eval {add}"))).await.unwrap(), "one");
    rig.eval("t.tool('late', { description: 'Late' }, () => 'two')").await.unwrap();
    assert_eq!(rig.call("late", json!({})).await.unwrap(), "two");
    rig.eval("t.removeTool('late')").await.unwrap();
    assert_has!(rig.call("late", json!({})).await.unwrap_err(), "There is no tool");

    rig.eval("t.command('soon', { description: '' }, () => 'here')").await.unwrap();
    assert_eq!(rig.command("/soon").await.unwrap(), "here");
    rig.eval("t.removeCommand('soon')").await.unwrap();
    assert_has!(rig.command("/soon").await.unwrap_err(), "There is no command");
}

#[tokio::test]
async fn a_late_tool_is_held_to_the_same_rules_and_ends_with_its_instance() {
    let rig = Setup::granted(&evaluator("write: ['.']")).run().await;
    let add = |name: &str| {
        format!(
            "t.tool({name}, {{ description: '', readOnly: true }}, () => t.files.write('a', ''))"
        )
    };
    assert_has!(rig.eval(&add("'a b'")).await.unwrap_err(), "must have 1 to 64");
    assert_has!(rig.eval("t.removeTool('read')").await.unwrap_err(), "has no tool read");
    rig.eval(&add("'late'")).await.unwrap();
    assert_has!(rig.call("late", json!({})).await.unwrap_err(), "read-only");
    let many = format!("for (let i = 0; ; i++) {}", add("`t${i}`"));
    assert_has!(rig.eval(&many).await.unwrap_err(), "more than 64 tools");
    let churn = format!("for (;;) {}", add("'late'"));
    assert_has!(rig.eval(&churn).await.unwrap_err(), "it must slow down");

    rig.command("/reload").await.unwrap();
    assert!(rig.session().tools().iter().all(|tool| tool.spec.name != "late"));
}

#[tokio::test]
async fn btw_repeats_the_running_turns_request_and_leaves_the_history_alone() {
    let rig = Setup::new().run().await;
    rig.server.push(Reply::new().text("Working").hold().text(" on it."));
    rig.enter("Fix the parser.");
    rig.wait(0, kind!(AssistantChunk)).await;
    rig.server.push(Reply::new().call("read", json!({"path": "a"})));
    rig.server.push(Reply::new().text("It is recursive descent."));
    assert_eq!(rig.command("/btw what kind?").await.unwrap(), "It is recursive descent.");
    rig.server.release();
    rig.seat.idle().await;

    let requests = rig.server.requests();
    let [turn, aside] = [0, 1].map(|index| requests[index].messages());
    assert_eq!(requests[0].json()["tools"], requests[1].json()["tools"]);
    assert_eq!(turn[0], aside[0]);
    assert_has!(requests[1].text(), "Fix the parser.", "what kind?");
    assert_has!(requests[2].text(), "no tool works in a side question");
    assert!(rig.all(kind!(ToolCall)).is_empty() && rig.server.rejections().is_empty());
    assert!(matches!(
        rig.session().history().messages(),
        [Message::User(_), Message::Assistant(_)]
    ));
}

#[tokio::test]
async fn btw_works_while_a_call_runs_and_passes_the_input_transforms() {
    let body = "t.tool('slow', { description: '' }, () => t.ui.input('Wait'));\n\
        t.transformInput((text) => text.replaceAll('hunter2', '***'));";
    let rig = Setup::granted(&script("", body)).interactive().run().await;
    rig.server.push(Reply::new().call("slow", json!({})));
    rig.wait(rig.enter("Go."), kind!(AskOpen)).await;
    rig.server.push(Reply::new().text("Soon."));
    assert_eq!(rig.command("/btw is hunter2 done?").await.unwrap(), "Soon.");
    assert_has!(rig.server.requests()[1].text(), "still running", "is *** done?");
    assert!(rig.server.rejections().is_empty());
}

#[tokio::test]
async fn context_names_what_fills_the_window_and_adds_up_to_the_count() {
    let setup = Setup::new();
    setup.write("project/a.txt", "word\n".repeat(1000));
    let rig = setup.run().await;
    assert_has!(rig.command("/context").await.unwrap(), "System prompt", "Tool definitions");
    let read = Reply::new().reasoning("Hm.").call("read", json!({"path": "a.txt"}));
    rig.turn("Read it.", [read, Reply::new().text("Done.").usage(9990, 10, 0)]).await;
    let shown = rig.command("/context all").await.unwrap();
    assert_has!(shown, "  prompts", "  reasoning", "Tool calls and results");
    let parts = rig.session().context_parts().await;
    let largest = parts.iter().max_by_key(|part| part.tokens).unwrap();
    assert_eq!((largest.kind, &*largest.name), ("calls", "read"));
    let total: u64 = parts.iter().map(|part| part.tokens).sum();
    assert!((9950..=10_050).contains(&total), "{shown}");
}

#[tokio::test]
async fn init_asks_for_an_agents_file_unless_none_could_be_written() {
    let rig = Setup::new().run().await;
    rig.turn("/init mention nix", [Reply::new().text("Done.")]).await;
    assert_has!(rig.server.requests()[0].text(), "AGENTS.md", "mention nix");
    rig.session().set_mode(Mode::ReadOnly);
    assert_has!(rig.command("/init").await.unwrap_err(), "read-only");
}

#[tokio::test]
async fn a_command_can_have_the_plugins_loaded_again() {
    let body =
        "t.onStart(() => t.ui.notice('Started.')); command('again', () => t.session.reload());";
    let rig = Setup::granted(&script("agent: true", body)).run().await;
    let mark = rig.enter("/again");
    rig.finished(mark).await.unwrap();
    rig.wait_notice(mark, "Started.").await;
}
