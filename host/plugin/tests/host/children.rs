//! Child agents: what they may do, what they cost, and how they end.

use serde_json::json;
use tellin_events::{Answer, Body, Outcome};
use tellin_testkit::{Recorded, Reply};

use crate::rig::{Rig, Setup, evaluator, script};
use crate::{assert_has, kind};

fn tools_of(request: &Recorded) -> Vec<String> {
    let tools = request.json()["tools"].as_array().cloned().unwrap_or_default();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().to_owned()).collect()
}

async fn spawn(rig: &Rig, assignment: &str) -> Result<String, String> {
    rig.eval(&format!("t.agent.spawn({assignment}).then((r) => `${{r.outcome}} ${{r.steps}} ${{r.error ?? r.text}}`)")).await
}

#[tokio::test]
async fn a_child_has_its_own_prompt_tools_and_log_and_its_cost_is_the_plugins() {
    let rig = Setup::granted(&evaluator("agent: true")).launch();
    rig.turn("The user's secret plan", [Reply::new().text("Yes.").usage(0, 0, 0)]).await;
    rig.server.push(Reply::new().text("Forty-two.").usage(70, 3, 0));
    let report =
        spawn(&rig, "{ prompt: 'Count.', system: 'Be a counter.', tools: ['read', 'grep'] }").await;
    assert_eq!(report.unwrap(), "completed 1 Forty-two.");
    let request = &rig.server.requests()[1];
    assert!(
        request.holds("Be a counter.") && request.holds("Count.") && !request.holds("secret plan")
    );
    assert_eq!(tools_of(request), ["grep", "read"]);
    assert_eq!((rig.report("x").usage.input, rig.session().snapshot().usage.input), (70, 70));

    let id = &rig.all(kind!(ChildEnd))[0].id;
    let log = std::fs::read_to_string(rig.session().blobs().path(&format!("{id}.jsonl"))).unwrap();
    assert_has!(log, "Forty-two.");
    assert_eq!(rig.host.sessions().len(), 1);
}

#[tokio::test]
async fn a_child_passes_the_guards_which_see_the_users_session_state() {
    let body = "t.guard((call) => t.session.state.get('frozen') ? { deny: `frozen at depth ${t.agent.depth()}` } : undefined);
        command('go', async () => { t.session.state.set('frozen', true); return (await t.agent.spawn({ prompt: 'Go.' })).text });";
    let setup = Setup::granted(&script("agent: true", body));
    let rig = setup.launch();
    rig.server.push(Reply::new().call("write", json!({"path": "a", "content": ""})));
    rig.server.push(Reply::new().text("Refused."));
    assert_eq!(rig.command("/go").await.unwrap(), "Refused.");
    assert!(
        rig.server.requests()[1].holds("frozen at depth 1") && !setup.path("project/a").exists()
    );
}

#[tokio::test]
async fn a_read_only_child_is_offered_nothing_that_changes() {
    let rig = Setup::granted(&evaluator("agent: true")).launch();
    rig.server.push(Reply::new().text("Looked."));
    spawn(&rig, "{ prompt: 'Look.', readOnly: true, tools: ['read', 'write', 'edit'] }")
        .await
        .unwrap();
    assert_eq!(tools_of(&rig.server.requests()[0]), ["read"]);
}

#[tokio::test]
async fn a_childs_question_is_put_in_the_users_session_and_names_it() {
    let setup = Setup::granted(&evaluator("agent: true")).interactive();
    let rig = setup.launch();
    rig.server.push(Reply::new().call("write", json!({"path": "../a", "content": "x"})));
    rig.server.push(Reply::new().text("Written."));
    let mark = rig.enter("/eval t.agent.spawn({ prompt: 'Write.' })");
    let child = rig.wait(mark, kind!(ChildStart)).await;
    assert_eq!(rig.wait(mark, kind!(AskOpen)).await.child.as_ref(), Some(&child.id));
    assert_has!(rig.answer(mark, Answer::Yes).await, "Subagent agent: Create ");
    rig.finished(mark).await.unwrap();
    assert!(setup.path("a").exists());
}

#[tokio::test]
async fn a_childs_steps_depth_and_number_are_bounded() {
    let rig = Setup::granted(&evaluator("agent: true")).launch();
    rig.server.respond_with(|request| {
        Reply::new().call("find", json!({"pattern": format!("{}", request.messages().len())}))
    });
    let report = spawn(&rig, "{ prompt: 'Loop.', maxSteps: 3 }").await.unwrap();
    assert_eq!(report, "failed 3 Stopped after 3 steps, which is its budget.");

    rig.server.respond_with(|_| Reply::new().hold());
    let flood = "Promise.all(Array.from({ length: 40 }, () => t.agent.spawn({ prompt: 'Wait.' })))";
    assert_has!(rig.eval(flood).await.unwrap_err(), "32 child agents are running");
    rig.exit().await;

    let body = "t.tool('deeper', { description: '' }, async () => (await t.agent.spawn({ prompt: 'Go.' })).text)";
    let rig = Setup::granted(&script("agent: true", body)).launch();
    rig.server.respond_with(|request| match request.messages().last() {
        Some(last) if last["role"] == "tool" => Reply::new().text(last["content"].to_string()),
        _ => Reply::new().call("deeper", json!({})),
    });
    rig.turn("Go.", []).await;
    assert_has!(format!("{:?}", rig.all(kind!(ToolResult))), "may nest only 2 deep");
}

#[tokio::test]
async fn tasks_run_side_by_side_and_a_cancel_ends_them_before_the_turn() {
    let rig = Setup::new().launch();
    let task = |prompt| json!({"prompt": prompt, "agent": "explorer"});
    rig.server
        .push(Reply::new().call("task", task("a")).call("task", task("b")).call("task", task("c")));
    rig.server.respond_with(|_| Reply::new().text("Begun").hold());
    let mark = rig.enter("Go.");
    let streaming = std::sync::Mutex::new(std::collections::BTreeSet::new());
    rig.wait(mark, |body| {
        let mut streaming = streaming.lock().unwrap();
        if let Body::ChildEvent(child) = body
            && matches!(child.event.body, Body::AssistantChunk(_))
        {
            streaming.insert(child.id.clone());
        }
        (streaming.len() == 3).then_some(())
    })
    .await;
    rig.seat.cancel();
    rig.wait(mark, kind!(TurnEnd)).await;
    let ends = rig.all(kind!(ChildEnd));
    assert!(ends.len() == 3 && ends.iter().all(|end| end.outcome == Outcome::Cancelled));
    assert_eq!((rig.all(kind!(ToolResult)).len(), rig.host.sessions().len()), (3, 1));
}

#[tokio::test]
async fn a_workers_changes_are_part_of_the_turns_undo_even_in_ignored_files() {
    let setup = Setup::new();
    setup.write("project/.gitignore", "ignored/\n");
    let rig = setup.launch();
    let write = |path| json!({"path": path, "content": "x"});
    let replies = [
        Reply::new().call("task", json!({"prompt": "Write."})),
        Reply::new().call("write", write("a")).call("write", write("ignored/b")),
        Reply::new().text("Written."),
        Reply::new().call("write", json!({"path": "a", "content": "blind"})),
        Reply::new().text("Done."),
    ];
    rig.turn("Go.", replies).await;
    let results = rig.all(kind!(ToolResult));
    assert!(!results[0].is_error && results[1].is_error, "{results:?}");
    assert!(setup.path("project/a").exists() && setup.path("project/ignored/b").exists());
    rig.command("/undo yes").await.unwrap();
    assert!(!setup.path("project/a").exists() && !setup.path("project/ignored/b").exists());
}

#[tokio::test]
async fn a_background_task_reports_in_a_turn_of_its_own() {
    let rig = Setup::new().launch();
    rig.server.respond_with(|request| match request.messages().last().unwrap().to_string() {
        last if last.contains("Slow work")
            && !last.contains("Found it")
            && request.messages().len() == 2 =>
        {
            Reply::new().hold().text("Found it.")
        }
        last if last.contains("Go.") => {
            Reply::new().call("task", json!({"prompt": "Slow work", "background": true}))
        }
        _ => Reply::new().text("Noted."),
    });
    let mark = rig.enter("Go.");
    rig.wait(mark, kind!(TurnEnd)).await;
    assert!(rig.all(kind!(ChildEnd)).is_empty());
    rig.command("/reload").await.unwrap();
    rig.server.release();
    rig.plugins.idle(&rig.seat).await;
    assert_eq!(rig.all(kind!(TurnEnd)).len(), 2);
    assert!(rig.server.requests().last().unwrap().holds("Found it."));
}
