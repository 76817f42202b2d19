//! `model`: a request outside the conversation, booked to the plugin.

use std::sync::Arc;

use tellin_base::Result;
use tellin_events::{AssistantMessage, Block, Content, Message, UserMessage};
use tellin_session::Blobs;

use super::Guest;
use crate::contract::api::model::{self, Reply, Request};
use crate::contract::convert::content_in;
use crate::contract::permission::Permission;
use crate::contract::wit::{self, Error, Role};

/// No tools are offered, and providers refuse calls without them, so calls become text.
fn as_text(message: wit::Message, blobs: &Blobs) -> Result<Message> {
    let mut content = content_in(message.content, usize::MAX, blobs)?;
    let calls =
        message.calls.iter().map(|call| format!("[Called {} with {}]", call.name, call.input));
    content.extend(calls.map(Content::Text));
    if message.role == Role::Assistant {
        let blocks = vec![Block::Text { text: Content::text_of(&content), opaque: None }];
        return Ok(Message::Assistant(Arc::new(AssistantMessage { blocks, ..Default::default() })));
    }
    if message.role == Role::Tool {
        content.insert(0, Content::Text("[The tool's result]".into()));
    }
    Ok(Message::User(Arc::new(UserMessage { content, ..Default::default() })))
}

impl model::Host for Guest {
    async fn complete(&mut self, request: Request) -> Result<Reply, Error> {
        let link = self.permitted(Permission::Model, "make a model request")?;
        if request.messages.is_empty() {
            return Err(Error::Invalid("A model request needs a message.".into()));
        }
        if !link.plugin.rates.lock().model_requests.take(1.0) {
            return Err(link.over_limit("model requests; it must slow down"));
        }
        let session = link.session();
        let messages =
            request.messages.into_iter().map(|message| as_text(message, session.blobs()));
        let mut messages = messages
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| Error::Invalid(error.into()))?;
        let name = link.plugin.name();
        let is_for_a_command = link.scope.command.is_some();
        let reply = async {
            // What the user typed after the command may be in it.
            for message in messages.iter_mut().filter(|_| is_for_a_command) {
                if let Message::User(message) = message {
                    session
                        .transform_content(&mut Arc::make_mut(message).content, Some(name))
                        .await?;
                }
            }
            session.side_request(name, request.model.as_deref(), request.system, messages).await
        };
        let reply = link.excused(reply).await?.map_err(|error| Error::Failed(error.into()))?;
        Ok(Reply { text: reply.text(), usage: reply.usage.map(Into::into) })
    }
}
