//! Hooks around prompts, answers, and the end of a session.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tellin_agent::{Hooks, Owner, Reception, Session, Switch};
use tellin_events::{AssistantMessage, Content, Source, ToolCall, ToolResult, UserMessage};
use tokio::sync::Semaphore;

use crate::rig::*;

/// Does what the texts that it sees tell it to.
struct Obliging {
    heard: Mutex<Vec<String>>,
    /// Leaving a session waits for one of these.
    permits: Semaphore,
}

fn obliging(rig: &Rig) -> Arc<Obliging> {
    let hooks = Arc::new(Obliging { heard: Mutex::default(), permits: Semaphore::new(0) });
    rig.host.registrar(Owner::Plugin("p".into())).set_hooks(Some(hooks.clone()));
    hooks
}

#[async_trait]
impl Hooks for Obliging {
    async fn before_prompt(&self, prompt: &UserMessage, steers: bool, _: &Session) -> Reception {
        match &*Content::text_of(&prompt.content) {
            "handle" => Reception::Handled,
            "note" => Reception::Context(format!("steers: {steers}")),
            _ => Reception::Pass,
        }
    }

    async fn transform_result(
        &self,
        call: &ToolCall,
        _: &ToolResult,
        session: &Session,
    ) -> Option<ToolResult> {
        if call.input["text"] == "end" {
            session.end_turn();
        }
        None
    }

    async fn before_stop(
        &self,
        answer: &AssistantMessage,
        rounds: u32,
        _: &Session,
    ) -> Option<UserMessage> {
        let prompt = UserMessage::text(format!("again {rounds}"));
        let prompt = UserMessage { source: Source::Plugin("p".into()), ..prompt };
        (answer.text() == "lazy").then_some(prompt)
    }

    async fn before_switch(&self, switch: Switch, session: &Session) -> tellin_base::Result<()> {
        let _waiting = session.waiting_for("p");
        self.permits.acquire().await.unwrap().forget();
        if switch == Switch::Fork { Err("Stay.".into()) } else { Ok(()) }
    }

    async fn before_close(&self, is_exit: bool, session: &Session) {
        drop(self.permits.acquire().await);
        self.heard.lock().push(format!("exit: {is_exit}, busy: {}", session.is_busy()));
    }
}

#[tokio::test]
async fn context_goes_with_its_prompt_and_the_transcript_shows_what_was_typed() {
    let rig = Rig::new([held(say("first"))]);
    obliging(&rig);
    rig.enter("note");
    rig.until("assistant/chunk", 1).await;
    rig.enter("note");
    rig.until("user/queued", 2).await;
    rig.model.release.notify_one();
    rig.seat.idle().await;
    let texts = rig.last_request().texts();
    assert_eq!(texts, ["note\n\nsteers: false", "first", "note\n\nsteers: true"]);
    assert_eq!(rig.field("user/message", "display"), ["note", "note"]);
}

#[tokio::test]
async fn a_handled_prompt_causes_no_request() {
    let rig = Rig::new([held(say("first"))]);
    obliging(&rig);
    rig.run("handle").await;
    assert_eq!(rig.field("ui/notice", "text"), ["Handled by the plugin p, and not sent: handle"]);
    rig.enter("go");
    rig.until("assistant/chunk", 1).await;
    rig.enter("handle");
    rig.until("user/queued", 3).await;
    rig.model.release.notify_one();
    rig.seat.idle().await;
    assert_eq!(rig.model.requests.lock().len(), 1);
    assert_eq!(rig.request(0).texts(), ["go"]);
    assert_eq!(rig.field("turn/end", "outcome"), ["completed", "completed"]);
    assert!(rig.data("ui/draft").is_empty());
}

#[tokio::test]
async fn a_hook_sends_the_model_on_but_not_for_ever() {
    let rig = Rig::new([say("lazy"), say("done")]);
    obliging(&rig);
    rig.run("go").await;
    assert_eq!(rig.last_request().texts(), ["go", "lazy", "again 0"]);

    rig.push((0..20).map(|_| say("lazy")));
    rig.run("go").await;
    assert_eq!(rig.model.requests.lock().len(), 2 + 11);
    assert_eq!(rig.field("turn/end", "outcome"), ["completed", "completed"]);
    assert!(rig.data("ui/notice")[0].to_string().contains("sent on 10 times"));
}

#[tokio::test]
async fn the_limit_on_steps_outranks_a_hook_and_leaves_no_prompt_behind() {
    let rig = Rig::with([say("lazy")], |config| config.max_steps = Some(1));
    obliging(&rig);
    rig.run("go").await;
    rig.run("next").await;
    assert_eq!(rig.field("turn/end", "outcome"), ["max_steps", "completed"]);
    assert_eq!(rig.last_request().texts(), ["go", "lazy", "next"]);
}

#[tokio::test]
async fn a_tool_ends_its_own_turn_only() {
    let look = |text| call("look", json!({ "text": text }));
    let rig = Rig::new([look("end"), look("on")]);
    obliging(&rig);
    rig.run("go").await;
    assert_eq!(rig.model.requests.lock().len(), 1);
    assert_eq!(rig.field("turn/end", "outcome"), ["completed"]);
    rig.session().end_turn();
    rig.run("next").await;
    assert_eq!(rig.last_request().texts(), ["go", "", "end", "next", "", "on"]);
}

#[tokio::test]
async fn a_switch_can_be_refused_or_cancelled() {
    let rig = Rig::new([]);
    let hooks = obliging(&rig);
    let cancel = async {
        rig.until("plugin/wait", 1).await;
        assert_eq!(rig.session().awaited_plugins(), ["p"]);
        rig.seat.cancel();
    };
    let (cancelled, ()) = tokio::join!(rig.seat.prepare_to_leave(Switch::New), cancel);
    assert_eq!(cancelled.err().unwrap().to_string(), "Cancelled.");
    hooks.permits.add_permits(1);
    assert_eq!(rig.seat.prepare_to_leave(Switch::Fork).await.err().unwrap().to_string(), "Stay.");
    assert!(!rig.session().is_busy() && rig.session().awaited_plugins().is_empty());
}

#[tokio::test]
async fn a_prompt_entered_during_a_switch_goes_to_the_next_session_and_waits_for_no_closing_hook() {
    let rig = Rig::new([]);
    let hooks = obliging(&rig);
    let old = rig.session();
    let switch = async {
        let _departure = rig.seat.prepare_to_leave(Switch::New).await.unwrap();
        rig.seat.replace(rig.store().create()).unwrap();
    };
    let enter = async {
        rig.until("plugin/wait", 1).await;
        rig.enter("next");
        tokio::task::yield_now().await;
        hooks.permits.add_permits(1);
    };
    tokio::join!(switch, enter);
    rig.until("turn/end", 1).await;
    assert_eq!((old.snapshot().turns, rig.session().snapshot().turns), (0, 1));
    assert!(hooks.heard.lock().is_empty());

    hooks.permits.add_permits(1);
    rig.seat.idle().await;
    rig.host.stop().await;
    rig.host.close().await;
    assert_eq!(*hooks.heard.lock(), ["exit: false, busy: false", "exit: true, busy: false"]);
}
