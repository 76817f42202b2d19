//! Closes what a dead process left open, by adding records.

use serde_json::Value;
use tellin_events::{
    Body, ChildEnd, InnerResult, Message, Outcome, SessionResume, ToolCall, ToolResult, TurnEnd,
    Usage,
};

use crate::State;

const UNKNOWN: (&str, &str) = (
    "Outcome unknown: tellin stopped during this call. Check its effects before repeating it.",
    "outcome unknown",
);

/// The records to append on opening a log that led to this state. Nothing is run again.
pub fn resumption(state: &State) -> Vec<Body> {
    let mut records = vec![SessionResume {}.into()];
    for id in &state.inner_calls {
        records.push(InnerResult { result: failed(id, UNKNOWN) }.into());
    }
    for id in state.children.iter().cloned() {
        let outcome = Outcome::Interrupted;
        records
            .push(ChildEnd { id, outcome, error: None, steps: 0, usage: Usage::default() }.into());
    }
    records.extend(missing_results(state));
    if state.turn_is_open {
        records.push(
            TurnEnd { turn: state.turn, outcome: Outcome::Interrupted, error: None, totals: None }
                .into(),
        );
    }
    records
}

/// Gives each open call its one result, for a turn that tellin could not finish.
pub fn missing_results(state: &State) -> Vec<Body> {
    let history = &state.history;
    let reply = history.messages().iter().rev().find_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    });
    let mut records = Vec::new();
    for (id, name, arguments) in reply.iter().flat_map(|reply| reply.calls()) {
        if !history.unanswered().iter().any(|open| open == id) {
            continue;
        }
        let fate = if state.begun.iter().any(|begun| begun == id) {
            UNKNOWN
        } else {
            let spec = history.prefix().tools.iter().find(|spec| spec.name == name);
            let call = ToolCall {
                id: id.into(),
                name: name.into(),
                input: call_input(arguments),
                kind: spec.map(|spec| spec.kind).unwrap_or_default(),
                subject: spec.map(|spec| spec.subject.clone()).unwrap_or_default(),
                ..ToolCall::default()
            };
            records.push(call.into());
            ("Not run: tellin stopped before this call began.", "not run")
        };
        records.push(failed(id, fate).into());
    }
    records
}

fn failed(id: &str, (text, status): (&str, &str)) -> ToolResult {
    ToolResult { id: id.into(), status: Some(status.into()), ..ToolResult::error(text) }
}

/// A call's arguments as `tool/call` records them: parsed, or as text where they are not JSON.
pub fn call_input(arguments: &str) -> Value {
    if arguments.trim().is_empty() {
        return Value::Object(Default::default());
    }
    serde_json::from_str(arguments).unwrap_or_else(|_| Value::String(arguments.to_owned()))
}
