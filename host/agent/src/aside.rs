//! A question about the conversation that does not join it.

use std::sync::Arc;

use tellin_base::{Result, error};
use tellin_events::{AssistantMessage, Message, PluginUsage, ToolResult, Usage, UserMessage};
use tellin_session::message_tokens;

use crate::Session;
use crate::request::Draft;

const STILL_RUNNING: &str = "[This call is still running.]";
const NO_TOOLS: &str = "Not run: no tool works in a side question. Answer from what you know.";
/// The tools stay in the request for the cache's sake, so a model may call one.
const ATTEMPTS: usize = 2;

impl Draft {
    fn answer_call(&mut self, id: &str, result: ToolResult) {
        let message = Message::Tool(Arc::new(ToolResult { id: id.into(), ..result }));
        self.tokens += message_tokens(&message);
        self.messages.push(message);
    }
}

impl Session {
    /// Asks the session's model, behind the conversation's own prefix and history so that the
    /// provider's cache hits. Its cost is booked to the plugin. Dropping the future cancels it.
    pub async fn ask_aside(&self, plugin: &str, question: UserMessage) -> Result<AssistantMessage> {
        let (model, effort) = self.selected()?;
        let history = self.history();
        let mut draft = Draft::of(&history);
        for id in history.unanswered() {
            draft.answer_call(id, ToolResult::text(STILL_RUNNING));
        }
        draft.push(question);
        let mut total = None;
        for _ in 0..ATTEMPTS {
            let reply = self.complete_quietly(&*model, effort.as_deref(), &draft, |_| {}).await;
            let reply = reply.map_err(|error| error.message)?;
            if let Some(usage) = reply.usage {
                self.emit(PluginUsage { plugin: plugin.to_owned(), usage });
            }
            total = total.into_iter().chain(reply.usage).reduce(Usage::plus);
            if reply.calls().next().is_none() {
                return Ok(AssistantMessage { usage: total, ..reply });
            }
            let reply = Arc::new(reply);
            draft.messages.push(Message::Assistant(reply.clone()));
            for (id, ..) in reply.calls() {
                draft.answer_call(id, ToolResult::error(NO_TOOLS));
            }
        }
        Err(error!("The model would only answer by using its tools."; "Send it as a prompt."))
    }
}
