//! The way back to a result that has left the model's context: `read` takes it from the log.

use tellin_agent::{CallContext, Session};
use tellin_base::{Result, error};
use tellin_events::{Body, Content, ToolResult};

use super::page::{Page, Wanted};

const PREFIX: &str = "tellin://result/";

/// What to put before a result's `seq` for a path that `read` takes, if the model is offered `read`.
pub fn result_path_prefix(session: &Session) -> Option<&'static str> {
    session.tools().iter().any(|tool| tool.active && tool.spec.name == "read").then_some(PREFIX)
}

pub(super) fn is_result_path(path: &str) -> bool {
    path.starts_with(PREFIX)
}

/// A page of the result as it was logged, and so as the masks and transforms left it.
pub(super) fn recall(path: &str, wanted: &Wanted, context: &CallContext) -> Result<ToolResult> {
    // A plugin that may call tools need not be allowed to read the conversation.
    if context.is_for_code() {
        return Err(error!("Code cannot read {path}."; "Call read for it directly."));
    }
    let unreadable = |cause| error!("Cannot read {path}: {cause}.");
    let event = match path[PREFIX.len()..].parse() {
        Ok(seq) => context.session.pages().at(seq).map_err(unreadable)?,
        Err(_) => None,
    };
    let Some(Body::ToolResult(result)) = event.map(|event| event.body) else {
        return Err(
            error!("This session has no {path}."; "Give the path exactly as you were told it."),
        );
    };
    let text = Content::text_of(&result.content);
    let page = Page::of(text.as_bytes(), wanted, &context.cancel).map_err(unreadable)?;
    let mut recalled = ToolResult::from(page);
    if wanted.line == 1 && wanted.column == 1 {
        let images = result.content.iter().filter(|part| matches!(part, Content::Image { .. }));
        recalled.content.extend(images.cloned());
    }
    Ok(recalled)
}
