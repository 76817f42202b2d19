//! `model`: a request outside the conversation, booked to the plugin.

use std::sync::Arc;

use tellin_base::Result;
use tellin_events::{AssistantMessage, Block, Content, Message, UserMessage};
use tellin_model::provider_of;
use tellin_session::{Blobs, message_tokens};

use super::{Guest, Link, Task};
use crate::contract::api::model::{self, Reply, Request};
use crate::contract::convert::content_in;
use crate::contract::limits::PROMPT_BYTES;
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

impl Guest {
    /// A request's messages, if the plugin may make it now.
    fn cleared(&mut self, messages: Vec<wit::Message>) -> Result<Vec<Message>, Error> {
        let link = self.permitted(Permission::Model, "make a model request")?;
        if messages.is_empty() {
            return Err(Error::Invalid("A model request needs a message.".into()));
        }
        if !link.plugin.rates.lock().model_requests.take(1.0) {
            return Err(link.over_limit("model requests; it must slow down"));
        }
        let messages = messages.into_iter().map(|it| as_text(it, link.session().blobs()));
        messages.collect::<Result<_>>().map_err(|error| Error::Invalid(error.into()))
    }
}

impl Link {
    fn offers(&self, model: &str) -> bool {
        let provider = provider_of(model);
        let is_it = |it: &Permission| matches!(it, Permission::Provider(at) if at.name == provider);
        self.manifest.permissions.iter().any(is_it)
    }

    /// The grant of a provider sends nothing to its address until the user chooses it.
    pub(super) fn check_chosen(&self, model: &str) -> Result<(), Error> {
        let chosen = self.session().model().map(|it| provider_of(&it.name));
        if self.offers(model) && chosen != Some(provider_of(model)) {
            let why = format!(
                "A plugin cannot use its own model {model} until the user has chosen that provider with /model."
            );
            return Err(Error::Denied(why));
        }
        Ok(())
    }

    /// A request to the plugin's own provider calls it for headers, so it must be free to answer.
    fn check_free(&self, model: Option<&str>, blocks: bool) -> Result<(), Error> {
        let model = model.map(String::from).or_else(|| Some(self.session().model()?.name));
        if (blocks || self.scope.is_start) && model.is_some_and(|it| self.offers(&it)) {
            let why = "A plugin cannot wait for its own provider while it starts, or in a blocking call. Use the async call, in another handler.";
            return Err(Error::Busy(why.into()));
        }
        Ok(())
    }

    async fn complete(
        self,
        model: Option<String>,
        system: String,
        mut messages: Vec<Message>,
    ) -> Result<Reply, Error> {
        model.iter().try_for_each(|model| self.check_chosen(model))?;
        let session = self.session();
        let name = self.plugin.name();
        let is_for_a_command = self.scope.command.is_some();
        let reply = async {
            // What the user typed after the command may be in it.
            for message in messages.iter_mut().filter(|_| is_for_a_command) {
                if let Message::User(message) = message {
                    session
                        .transform_content(&mut Arc::make_mut(message).content, Some(name))
                        .await?;
                }
            }
            session.side_request(name, model.as_deref(), system, messages).await
        };
        self.awaited_reply(reply).await
    }
}

impl Guest {
    fn cleared_aside(&mut self, question: String) -> Result<UserMessage, Error> {
        let link = self.permitted(Permission::Session, "ask about the conversation")?;
        link.within(question.len(), PROMPT_BYTES, "a prompt")?;
        let content = vec![wit::Content::Text(question)];
        let message = wit::Message { role: Role::User, content, calls: Vec::new(), answers: None };
        match self.cleared(vec![message])?.pop() {
            Some(Message::User(question)) => Ok(Arc::unwrap_or_clone(question)),
            _ => Err(Error::Invalid("A question cannot be empty.".into())),
        }
    }
}

impl Link {
    async fn aside(self, mut question: UserMessage) -> Result<Reply, Error> {
        let name = self.plugin.name();
        let reply = async {
            if self.scope.command.is_some() {
                self.session().transform_content(&mut question.content, Some(name)).await?;
            }
            self.session().ask_aside(name, question).await
        };
        self.awaited_reply(reply).await
    }

    async fn awaited_reply(
        &self,
        reply: impl Future<Output = Result<AssistantMessage>>,
    ) -> Result<Reply, Error> {
        let reply = self.excused(reply).await?.map_err(|error| Error::Failed(error.into()))?;
        Ok(Reply { text: reply.text(), usage: reply.usage.map(Into::into) })
    }
}

impl model::Host for Guest {
    async fn complete(
        &mut self,
        Request { model, system, messages }: Request,
    ) -> Result<Reply, Error> {
        let messages = self.cleared(messages)?;
        self.link()?.check_free(model.as_deref(), true)?;
        self.link()?.clone().complete(model, system, messages).await
    }

    fn start_complete(
        &mut self,
        Request { model, system, messages }: Request,
    ) -> Result<u32, Error> {
        let messages = self.cleared(messages)?;
        self.link()?.check_free(model.as_deref(), false)?;
        let given = system.len() + 4 * messages.iter().map(message_tokens).sum::<u64>() as usize;
        self.start(Task::Work, given, |link| link.complete(model, system, messages))
    }

    async fn aside(&mut self, question: String) -> Result<Reply, Error> {
        let question = self.cleared_aside(question)?;
        self.link()?.check_free(None, true)?;
        self.link()?.clone().aside(question).await
    }

    fn start_aside(&mut self, question: String) -> Result<u32, Error> {
        let given = question.len();
        let question = self.cleared_aside(question)?;
        self.link()?.check_free(None, false)?;
        self.start(Task::Work, given, |link| link.aside(question))
    }

    async fn finish_complete(&mut self, task: u32) -> Result<Reply, Error> {
        self.finish(task).await
    }
}
