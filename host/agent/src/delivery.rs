//! The way from the queue into the history, through the input transforms.

use std::sync::Arc;

use tellin_base::text::shorten;
use tellin_base::{Error, Result, error};
use tellin_events::{
    Content, Delivery, Level, Message, Source, UserMessage, UserQueued, UserWithdrawn,
};
use tellin_session::message_tokens;

use crate::room::Room;
use crate::{Owner, Reception, Session};

const SHORTEN: &str = "Shorten it, or save the text in a file and name that.";
/// How much of a handled prompt the transcript shows.
const QUOTED_BYTES: usize = 500;

/// What is to become of a waiting message.
enum Fate {
    Sent,
    HandledBy(Owner),
}

impl Session {
    /// Moves waiting messages into the history, and says whether a prompt was among them.
    pub(crate) async fn deliver(
        &self,
        waiting: Vec<Arc<UserQueued>>,
        is_steering: bool,
    ) -> Result<bool> {
        let mut has_prompted = false;
        for queued in waiting {
            let mut message = UserMessage { queued: Some(queued.id), ..queued.message.clone() };
            let fate = self.prepare(&mut message, queued.delivery, is_steering).await;
            let mut journal = self.journal();
            // It may have been taken back while a hook ran.
            if journal.state.queue.iter().all(|still| still.id != queued.id) {
                continue;
            }
            match fate.map_err(|error| error.during("The prompt was not sent."))? {
                Fate::Sent => {
                    journal.emit(message.into());
                    has_prompted |= queued.delivery != Delivery::Context;
                }
                Fate::HandledBy(owner) => {
                    journal.emit(UserWithdrawn { ids: vec![queued.id] }.into());
                    drop(journal);
                    let shown = message.shown();
                    let shown = shorten(&shown, QUOTED_BYTES);
                    self.notice(Level::Info, format!("Handled by {owner}, and not sent: {shown}"));
                }
            }
        }
        Ok(has_prompted)
    }

    async fn prepare(
        &self,
        message: &mut UserMessage,
        delivery: Delivery,
        is_steering: bool,
    ) -> Result<Fate> {
        let is_prompt = matches!(message.source, Source::User | Source::Plugin(_));
        if is_prompt {
            self.transform_content(&mut message.content, None).await?;
        }
        if delivery == Delivery::Context {
            if message.source != Source::User {
                let content = std::mem::take(&mut message.content);
                message.content = Room::for_results(self, 1).fit(self, content);
            }
            return Ok(Fate::Sent);
        }
        self.check_size(message)?;
        let mut notes = Vec::new();
        for (owner, hooks) in self.hooks_by_owner() {
            match hooks.before_prompt(message, is_steering, self).await {
                Reception::Pass => {}
                Reception::Context(note) => notes.push(Content::Text(note)),
                Reception::Handled => return Ok(Fate::HandledBy(owner)),
            }
        }
        if !notes.is_empty() {
            message.display = Some(message.shown());
            message.content.extend(notes);
        }
        Ok(Fate::Sent)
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
        let mut hooks = self.hooks_by_owner();
        hooks.retain(|owner, _| {
            !matches!(owner, Owner::Plugin(name) | Owner::Bundled(name) | Owner::Fallback(name) if Some(&**name) == sender)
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
