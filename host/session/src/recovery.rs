//! Closes what a dead process left open, by adding records.

use serde_json::Value;
use tellin_events::{
    Body, Delivery, Event, Message, Outcome, SessionResume, ToolCall, ToolResult, TurnEnd,
    UserMessage,
};

use crate::State;

/// The records to append on opening a log with these events. Nothing is run again: each open
/// call gets its one result, and each accepted prompt joins the history.
pub fn resumption(events: &[Event], state: &State) -> Vec<Body> {
    let mut records = vec![SessionResume {}.into()];
    let reply = state.history.messages().iter().rev().find_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    });
    let calls = reply.iter().flat_map(|reply| reply.calls());
    for (id, name, arguments) in
        calls.filter(|(id, ..)| state.history.unanswered().iter().any(|open| open == id))
    {
        let mut since_reply = events
            .iter()
            .rev()
            .take_while(|event| !matches!(event.body, Body::AssistantMessage(_)));
        let began =
            since_reply.any(|event| matches!(&event.body, Body::ToolCall(call) if call.id == id));
        let (text, status) = if began {
            (
                "Outcome unknown: tellin stopped during this call. Check its effects before repeating it.",
                "outcome unknown",
            )
        } else {
            records.push(
                ToolCall { id: id.into(), name: name.into(), input: call_input(arguments) }.into(),
            );
            ("Not run: tellin stopped before this call began.", "not run")
        };
        let status = Some(status.into());
        records.push(ToolResult { id: id.into(), status, ..ToolResult::error(text) }.into());
    }
    if state.turn_is_open {
        records
            .push(TurnEnd { turn: state.turn, outcome: Outcome::Interrupted, error: None }.into());
    }
    if state.queue.iter().any(|queued| queued.delivery != Delivery::Context) {
        let deliveries = state
            .queue
            .iter()
            .map(|queued| UserMessage { queued: Some(queued.id), ..queued.message.clone() }.into());
        records.extend(deliveries);
    }
    records
}

/// A call's arguments as `tool/call` records them: parsed, or as text where they are not JSON.
pub fn call_input(arguments: &str) -> Value {
    if arguments.trim().is_empty() {
        return Value::Object(Default::default());
    }
    serde_json::from_str(arguments).unwrap_or_else(|_| Value::String(arguments.to_owned()))
}
