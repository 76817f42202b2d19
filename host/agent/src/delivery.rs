//! The way from the queue into the history, through the input transforms.

use std::sync::Arc;

use tellin_base::Result;
use tellin_events::{Content, Source, UserMessage, UserQueued};

use crate::{Owner, Session};

impl Session {
    /// Moves waiting messages into the history.
    pub(crate) async fn deliver(&self, waiting: Vec<Arc<UserQueued>>) -> Result<()> {
        for queued in waiting {
            let mut message = UserMessage { queued: Some(queued.id), ..queued.message.clone() };
            let transformed = match message.source {
                Source::User | Source::Plugin(_) => {
                    self.transform_content(&mut message.content, None).await
                }
                _ => Ok(()),
            };
            let mut journal = self.journal();
            // It may have been taken back while a transform ran.
            if journal.state.queue.iter().any(|still| still.id == queued.id) {
                transformed.map_err(|error| error.during("The prompt was not sent."))?;
                journal.emit(message.into());
            }
        }
        Ok(())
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
        sender.map(|plugin| hooks.remove(&Owner::Plugin(plugin.into())));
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
