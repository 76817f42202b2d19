//! `agent`: steering. Nothing here waits for the loop, and no text is parsed as a command.

use tellin_agent::CompactRefusal;
use tellin_events::{Content, Delivery, Line, Source, UiDraft, UserMessage};

use super::{Guest, Link};
use crate::contract::api::agent::{self, ToolInfo};
use crate::contract::convert::content_in;
use crate::contract::limits::PROMPT_BYTES;
use crate::contract::permission::Permission;
use crate::contract::wit::{self, Error};

impl Guest {
    pub(super) fn steering(&mut self, action: &str) -> Result<&mut Link, Error> {
        let link = self.permitted(Permission::Agent, action)?;
        if !link.plugin.rates.lock().steering.take(1.0) {
            return Err(link.over_limit("steering the agent; it must slow down"));
        }
        Ok(link)
    }
}

impl Link {
    pub(super) fn check_draft(&self, text: &str) -> Result<(), Error> {
        self.within(text.len(), PROMPT_BYTES, "a draft")?;
        // The user's next Enter must not run it as a command, which could be outside the sandbox.
        if text.trim_start().starts_with('/') || Line::parse(text) != Line::Prompt {
            return Err(self.denied("draft a command", "Begin the draft with other text."));
        }
        Ok(())
    }
}

impl agent::Host for Guest {
    fn send(&mut self, content: Vec<wit::Content>, delivery: agent::Delivery) -> Result<(), Error> {
        let link = self.steering("send a prompt")?;
        let content = content_in(content, usize::MAX, link.session().blobs());
        let content = content.map_err(|error| Error::Invalid(error.into()))?;
        let text = Content::text_of(&content);
        if text.trim().is_empty() && content.iter().all(|part| matches!(part, Content::Text(_))) {
            return Err(Error::Invalid("A prompt cannot be empty.".into()));
        }
        link.within(text.len(), PROMPT_BYTES, "a prompt")?;
        link.spend_bytes(text.len())?;
        let source = Source::Plugin(link.plugin.name().into());
        let delivery = match delivery {
            agent::Delivery::Steer => Delivery::Steer,
            agent::Delivery::FollowUp => Delivery::FollowUp,
            agent::Delivery::Context => Delivery::Context,
        };
        let message = UserMessage { content, source, ..UserMessage::default() };
        match &link.scope.command {
            Some(command) => {
                command.send(message, delivery).map_err(|error| Error::Invalid(error.into()))?
            }
            None => link.session().send(message, delivery),
        }
        Ok(())
    }

    fn compact(&mut self, keep: Option<String>) -> Result<(), Error> {
        let (link, keep) = (self.steering("start a compaction")?, keep.unwrap_or_default());
        link.within(keep.len(), PROMPT_BYTES, "what to keep")?;
        link.session().compact(&keep).map_err(|refusal| match refusal {
            CompactRefusal::Busy => Error::Busy(refusal.to_string()),
            CompactRefusal::NothingToCompact => Error::NotFound(refusal.to_string()),
        })
    }

    fn cancel(&mut self) -> Result<(), Error> {
        let session = self.steering("cancel the turn")?.session();
        // With the session idle, a cancel would hit the user's commands.
        if session.is_busy() {
            session.cancel();
        }
        Ok(())
    }

    fn set_draft(&mut self, text: String) -> Result<(), Error> {
        let link = self.steering("set the draft")?;
        link.check_draft(&text)?;
        link.session().emit(UiDraft { plugin: Some(link.plugin.name().into()), text });
        Ok(())
    }

    fn set_model(&mut self, name: String) -> Result<(), Error> {
        let link = self.steering("select a model")?;
        link.check_chosen(&name)?;
        link.session().select_model(&name).map_err(|error| Error::NotFound(error.into()))
    }

    fn tools(&mut self) -> Result<Vec<ToolInfo>, Error> {
        let tools = self.permitted(Permission::Agent, "list the tools")?.session().tools();
        let info = |tool: tellin_agent::ToolInfo| ToolInfo {
            name: tool.spec.name,
            description: tool.spec.description,
            read_only: tool.read_only,
            active: tool.active,
        };
        Ok(tools.into_iter().map(info).collect())
    }

    fn set_active_tools(&mut self, names: Option<Vec<String>>) -> Result<(), Error> {
        let link = self.steering("choose the active tools")?;
        let bytes = names.iter().flatten().map(|name| name.len() + 64).sum();
        link.within(bytes, PROMPT_BYTES, "a list of tools")?;
        link.services.registrar.of(link.plugin.owner()).limit_tools(link.session(), names);
        Ok(())
    }
}
