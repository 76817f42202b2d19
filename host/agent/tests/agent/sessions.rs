//! Sessions of one host share its tools and hooks, and nothing else.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tellin_agent::{Assignment, CallContext, Hooks, Owner, Verdict};
use tellin_events::{Mode, ToolCall};

use crate::rig::*;

fn active(session: &tellin_agent::Session) -> Vec<String> {
    session.tools().into_iter().filter(|tool| tool.active).map(|tool| tool.spec.name).collect()
}

#[tokio::test]
async fn a_cancel_in_one_session_leaves_the_other_alone() {
    let waiting = |text| [call("change", json!({"text": text, "wait": true}))];
    let first = Rig::new(waiting("a"));
    let second = first.beside(waiting("b"));
    for rig in [&first, &second] {
        rig.enter("go");
        rig.until("tool/output", 1).await;
    }
    first.seat.cancel();
    first.seat.idle().await;
    assert!(second.session().is_busy());
    second.permits.add_permits(1);
    second.seat.idle().await;
    assert_eq!(first.field("turn/end", "outcome"), ["cancelled"]);
    assert_eq!(second.last_request().texts(), ["go", "", "b"]);
}

#[tokio::test]
async fn limits_on_tools_add_up_and_each_owner_lifts_only_its_own() {
    let rig = Rig::new([]);
    let (session, other) = (rig.session(), rig.beside([]));
    let [one, two] = ["one", "two"].map(|name| rig.host.registrar(Owner::Plugin(name.into())));
    one.limit_tools(&session, Some(vec!["look".into()]));
    two.limit_tools(&session, Some(vec!["look".into(), "change".into()]));
    assert_eq!(active(&session), ["look"]);
    two.limit_tools(&session, None);
    assert_eq!(active(&session), ["look"]);
    assert_eq!(active(&other.session()), ["change", "look"]);
    one.limit_tools(&session, None);
    assert_eq!(active(&session), ["change", "look"]);
}

#[tokio::test]
async fn a_child_has_no_more_rights_than_its_parent_and_ends_with_it() {
    let rig = Rig::new([]);
    let parent = rig.session();
    let _held = rig.host.registrar(Owner::Files).loading("what keeps the child from finishing");
    let task = Assignment { prompt: "Go.".into(), ..Assignment::default() };
    let _running = parent.start_child(task, None).unwrap();
    let child = rig.host.sessions().pop().unwrap();
    child.set_mode(Mode::Full);
    assert_eq!(child.mode(), Mode::Workspace);
    parent.set_mode(Mode::ReadOnly);
    rig.host.registrar(Owner::Files).limit_tools(&parent, Some(vec!["look".into()]));
    assert_eq!((child.mode(), active(&child)), (Mode::ReadOnly, vec!["look".into()]));
    parent.close().await;
    assert!(child.is_closing() && rig.host.sessions().is_empty());
}

#[tokio::test]
async fn a_prompt_waits_while_a_command_holds_the_session_idle() {
    let rig = Rig::new([]);
    let claim = rig.session().claim().unwrap();
    rig.run("go").await;
    assert!(rig.data("turn/start").is_empty() && rig.session().claim().is_err());
    drop(claim);
    rig.until("turn/end", 1).await;
}

struct Buggy;

#[async_trait]
impl Hooks for Buggy {
    async fn guard(&self, _: &ToolCall, _: &CallContext) -> Verdict {
        panic!("a bug")
    }
}

#[tokio::test]
async fn a_panic_in_a_turn_leaves_a_session_that_works() {
    let rig = Rig::new([call("change", json!({"text": "a"}))]);
    rig.host.registrar(Owner::Files).set_hooks(Some(Arc::new(Buggy)));
    rig.run("go").await;
    assert!(!rig.session().is_busy() && rig.runs.lock().is_empty());
    rig.run("next").await;
    assert_eq!(rig.field("turn/end", "outcome").last().unwrap(), "completed");
    assert!(rig.last_request().texts()[2].contains("bug"));
}

#[tokio::test]
async fn nothing_keeps_a_closed_host_alive() {
    let rig = Rig::new([call("look", json!({"text": "a"}))]);
    rig.run("go").await;
    rig.host.close().await;
    let (model, tool) = (Arc::downgrade(&rig.model), Arc::downgrade(&rig.runs));
    drop(rig);
    let freed = async {
        while model.strong_count() + tool.strong_count() > 0 {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), freed).await.unwrap();
}

#[tokio::test]
async fn a_resumed_session_keeps_a_narrower_mode_and_never_a_wider_one() {
    for (had, resumed) in [(Mode::ReadOnly, Mode::ReadOnly), (Mode::Full, Mode::Workspace)] {
        let rig = Rig::new([]);
        rig.session().set_mode(had);
        rig.run("go").await;
        rig.host.close().await;
        let files = rig.store().open(rig.session().id()).unwrap();
        assert_eq!(Rig::open(files, rig.folder.clone(), |_| {}).session().mode(), resumed);
    }
}

#[tokio::test]
async fn a_card_from_a_later_release_leaves_its_record_whole() {
    let rig = Rig::new([call("look", json!({"text": "the result"}))]);
    rig.run("go").await;
    rig.host.close().await;
    let path = rig.session().snapshot().path.unwrap();
    let result = r#""type":"tool/result","data":{"#;
    let later = format!(r#"{result}"card":{{"hologram":{{"depth":3}}}},"#);
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(result, &later)).unwrap();

    let resumed =
        Rig::open(rig.store().open(rig.session().id()).unwrap(), rig.folder.clone(), |_| {});
    resumed.run("next").await;
    assert_eq!(resumed.request(0).texts()[2], "the result");
    let log = json!(resumed.log()).to_string();
    assert!(log.contains("hologram") && !log.contains("damaged"), "{log}");
}
