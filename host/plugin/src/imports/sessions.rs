//! `sessions`: the name, effort and mode of the call's session, and ways to leave it.

use tellin_agent::{Busy, Destination, Move};
use tellin_events::{Level, Mode, Source, UserMessage};

use super::{Guest, Link};
use crate::contract::api::sessions::{self, ContextPart, Opening, SessionDetails};
use crate::contract::limits::{PROMPT_BYTES, label};
use crate::contract::wit::Error;

fn invalid(error: tellin_base::Error) -> Error {
    Error::Invalid(error.into())
}

impl Guest {
    /// For what would surprise the user if it came from the background, or from a child agent.
    fn steering_in_view(&mut self, action: &str) -> Result<&mut Link, Error> {
        let link = self.steering(action)?;
        if !link.scope.is_watched() || link.session().parent().is_some() {
            return Err(link.denied(action, "Only a command or a tool in the user's session can."));
        }
        Ok(link)
    }
}

impl sessions::Host for Guest {
    fn details(&mut self) -> Result<SessionDetails, Error> {
        let link = self.link()?;
        let session = link.session();
        Ok(SessionDetails {
            name: session.snapshot().name.filter(|_| link.sees_content()),
            effort: session.effort(),
            efforts: session.model().unwrap_or_default().efforts,
            parent: session.parent().map(|parent| parent.id().into()),
        })
    }

    async fn context(&mut self) -> Result<Vec<ContextPart>, Error> {
        let session = self.link()?.session().clone();
        let parts = session.context_parts().await.into_iter();
        let part = |part: tellin_agent::ContextPart| ContextPart {
            kind: part.kind.into(),
            name: part.name,
            tokens: part.tokens,
        };
        Ok(parts.map(part).collect())
    }

    fn set_name(&mut self, name: String) -> Result<(), Error> {
        self.steering("name the session")?.session().set_name(&name).map_err(invalid)
    }

    fn set_effort(&mut self, effort: Option<String>) -> Result<(), Error> {
        let session = self.steering("set the effort")?.session();
        session.choose_effort(effort.map(label).as_deref()).map_err(invalid)
    }

    fn narrow_mode(&mut self, mode: String) -> Result<(), Error> {
        let link = self.steering("narrow the mode")?;
        let mode: Mode = label(mode).parse().map_err(Error::Invalid)?;
        let session = link.session();
        if mode > session.mode() {
            return Err(link.denied("widen the mode", "Only the user can, with /mode."));
        }
        if mode < session.mode() {
            session.set_mode(mode);
            let name = link.plugin.name();
            let text = format!("Plugin {name} set {} mode. /mode changes that.", mode.name());
            session.notice(Level::Info, text);
        }
        Ok(())
    }

    fn open(&mut self, destination: sessions::Destination, opening: Opening) -> Result<(), Error> {
        let link = self.steering("open another session")?;
        let Some(command) = &link.scope.command else {
            return Err(link.denied("open another session", "Only its commands can."));
        };
        if link.session().is_busy() {
            return Err(Error::Busy(Busy.to_string()));
        }
        let Opening { name, prompt, draft } = opening;
        if let Some(draft) = &draft {
            link.check_draft(draft)?;
        }
        if prompt.as_ref().is_some_and(|prompt| prompt.trim().is_empty()) {
            return Err(Error::Invalid("A prompt cannot be empty.".into()));
        }
        link.within(prompt.as_ref().map_or(0, String::len), PROMPT_BYTES, "a prompt")?;
        let source = Source::Plugin(link.plugin.name().into());
        let prompt = prompt.map(|text| UserMessage { source, ..UserMessage::text(text) });
        let destination = match destination {
            sessions::Destination::Fresh => Destination::New,
            sessions::Destination::Fork(before) => Destination::Fork(before),
            sessions::Destination::Stored(id) => Destination::Stored(label(id)),
        };
        command.move_afterwards(Move { destination, name, prompt, draft }).map_err(invalid)
    }

    fn reload(&mut self) -> Result<(), Error> {
        let link = self.steering_in_view("reload the plugins")?;
        let services = link.services.clone();
        let session = link.session().clone();
        link.session().spawn(async move {
            session.closing().run_until_cancelled(session.idle()).await;
            services.reload.notify_one();
        });
        Ok(())
    }

    fn exit(&mut self) -> Result<(), Error> {
        let link = self.steering_in_view("exit")?;
        link.session().exit_when_idle(link.plugin.name());
        Ok(())
    }
}
