//! The way from the queue into the history, through the input transforms.

use std::sync::Arc;

use tellin_base::{Error, Result, error};
use tellin_events::{Content, Delivery, Message, Source, UserMessage, UserQueued};
use tellin_session::message_tokens;

use crate::room::Room;
use crate::{Owner, Session};

const SHORTEN: &str = "Shorten it, or save the text in a file and name that.";

impl Session {
    /// Moves waiting messages into the history.
    pub(crate) async fn deliver(&self, waiting: Vec<Arc<UserQueued>>) -> Result<()> {
        for queued in waiting {
            let mut message = UserMessage { queued: Some(queued.id), ..queued.message.clone() };
            let prepared = self.prepare(&mut message, queued.delivery).await;
            let mut journal = self.journal();
            // It may have been taken back while a transform ran.
            if journal.state.queue.iter().any(|still| still.id == queued.id) {
                prepared.map_err(|error| error.during("The prompt was not sent."))?;
                journal.emit(message.into());
            }
        }
        Ok(())
    }

    async fn prepare(&self, message: &mut UserMessage, delivery: Delivery) -> Result<()> {
        let is_prompt = matches!(message.source, Source::User | Source::Plugin(_));
        if is_prompt {
            self.transform_content(&mut message.content, None).await?;
        }
        if delivery == Delivery::Context {
            if message.source != Source::User {
                let content = std::mem::take(&mut message.content);
                message.content = Room::for_results(self, 1).fit(self, content);
            }
            return Ok(());
        }
        self.check_size(message)?;
        for hooks in self.hooks() {
            if let Some(note) = hooks.note_for_prompt(self).await {
                message.display = Some(message.shown());
                message.content.push(Content::Text(note));
            }
        }
        Ok(())
    }

    /// Refuses a prompt that no compaction could make room for.
    fn check_size(&self, message: &UserMessage) -> Result<()> {
        let Some(window) = self.model().and_then(|model| model.window) else { return Ok(()) };
        match message_tokens(&Message::User(Arc::new(message.clone()))) {
            tokens if tokens <= window => Ok(()),
            tokens => Err(error!(
                "It has about {tokens} tokens, and the model's window is {window}."; "{SHORTEN}"
            )),
        }
    }

    /// Takes this turn's unanswered prompts out of the history again if they are the cause of an
    /// overflow, since every later request would fail too. Gives what the user is told.
    pub(crate) fn take_back_oversize(&self, overflow: Error) -> Error {
        let mut journal = self.journal();
        let history = &journal.state.history;
        let unheard = history.unheard().to_vec();
        if unheard.iter().map(message_tokens).sum::<u64>() * 3 < history.estimate() {
            return match history.prefix_tokens() {
                tokens if tokens * 2 > history.estimate() => overflow
                    .during(format!(
                        "The system prompt and tools alone take about {tokens} tokens."
                    ))
                    .with_hint("Or turn off some MCP servers, plugins or skills."),
                _ => overflow,
            };
        }
        let largest = unheard.iter().max_by_key(|message| message_tokens(message));
        let is_typed = matches!(largest, Some(Message::User(it)) if it.source == Source::User);
        let messages = unheard.iter().filter_map(|message| match message {
            Message::User(message) => Some(&**message),
            _ => None,
        });
        journal.take_back(messages.filter_map(|it| Some((it.queued?, it))).collect());
        match is_typed {
            true => overflow.during("The prompt was taken back.").with_hint(SHORTEN),
            false => overflow
                .during(
                    "The prompt was taken back, and the long text that went with it was dropped.",
                )
                .with_hint("Save that in a file and name it."),
        }
    }

    /// Passes words of the user's, on their way to a model, through the input transforms.
    pub async fn transform_text(&self, text: &str) -> Result<String> {
        let mut content = [Content::Text(text.into())];
        self.loaded().await;
        self.transform_content(&mut content, None).await?;
        Ok(Content::text_of(&content))
    }

    /// As [`Session::transform_text`], for each text. `sender` is a plugin that is in a call, and
    /// so cannot take another.
    pub async fn transform_content(
        &self,
        content: &mut [Content],
        sender: Option<&str>,
    ) -> Result<()> {
        let mut hooks = self.0.host.registry.lock().hooks.clone();
        hooks.retain(|owner, _| {
            !matches!(owner, Owner::Plugin(name) | Owner::Bundled(name) if Some(&**name) == sender)
        });
        for part in content {
            let Content::Text(text) = part else { continue };
            for hooks in hooks.values() {
                if let Some(replacement) = hooks.transform_input(text, self).await? {
                    *text = replacement;
                }
            }
        }
        Ok(())
    }
}
