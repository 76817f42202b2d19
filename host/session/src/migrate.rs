//! Gives events that release 0.1 logged what it did not yet record.

use std::sync::Arc;

use tellin_events::{Body, Event, ToolKind};

/// Its calls say nothing of their tool's kind and subject. These were its tools.
pub(crate) fn describe_call(mut event: Event) -> Event {
    let Body::ToolCall(call) = &mut event.body else { return event };
    let (kind, subject): (_, &[_]) = match call.name.as_str() {
        _ if !call.subject.is_empty() => return event,
        "read" => (ToolKind::Read, &["path"]),
        "write" | "edit" => (ToolKind::Edit, &["path"]),
        "grep" | "find" => (ToolKind::Search, &["pattern", "path"]),
        "bash" => (ToolKind::Execute, &["command"]),
        _ => return event,
    };
    let call = Arc::make_mut(call);
    (call.kind, call.subject) = (kind, subject.iter().map(|name| name.to_string()).collect());
    event
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_call_has_its_subject() {
        let line = r#"{"seq":1,"time":0,"type":"tool/call","data":{"id":"a","name":"bash","input":{"command":"ls"}}}"#;
        let event = describe_call(crate::reader::parse(line.as_bytes()).unwrap());
        let Body::ToolCall(call) = event.body else { panic!("{event:?}") };
        assert_eq!((call.kind, call.subject()), (ToolKind::Execute, vec!["ls"]));
    }
}
