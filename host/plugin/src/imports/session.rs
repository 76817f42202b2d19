//! `session`: facts about the call's session, its log and its history.

use std::io;

use tellin_events::{CommandSpec, PluginMessage};
use tellin_session::Pages;

use super::Guest;
use crate::contract::api::session::{self, CommandInfo, SessionInfo};
use crate::contract::convert::messages_out;
use crate::contract::delivery::for_plugin;
use crate::contract::limits::{CARD_BYTES, MB, REGISTRATIONS, label};
use crate::contract::manifest::KindSet;
use crate::contract::permission::Permission;
use crate::contract::wit::{self, Error};

const PAGE_EVENTS: usize = 2000;
const PAGE_BYTES: usize = MB;

fn page(
    log: &Pages,
    mut start: u64,
    kinds: KindSet,
    sees_content: bool,
) -> io::Result<Vec<wit::Event>> {
    let mut events = Vec::new();
    let mut bytes = 0;
    while events.len() < PAGE_EVENTS && bytes < PAGE_BYTES {
        let read = log.from(start)?;
        let Some(next) = read.last().and_then(|last| last.seq.checked_add(1)) else { break };
        start = next;
        let wanted = read.iter().filter(|event| kinds.meets(KindSet::of(event.body.kind())));
        for event in wanted.filter_map(|event| for_plugin(event, sees_content)) {
            bytes += event.data.len();
            events.push(event);
        }
    }
    Ok(events)
}

impl session::Host for Guest {
    fn info(&mut self) -> Result<SessionInfo, Error> {
        let session = self.link()?.session();
        let snapshot = session.snapshot();
        let model = session.model().unwrap_or_default();
        Ok(SessionInfo {
            id: session.id().into(),
            workspace: session.cwd().to_string_lossy().into(),
            model: model.name,
            mode: session.mode().name().into(),
            busy: session.is_busy(),
            interactive: session.can_ask(),
            context: snapshot.context,
            window: model.window,
            usage: snapshot.usage.into(),
        })
    }

    async fn events(
        &mut self,
        patterns: Vec<String>,
        start: u64,
    ) -> Result<Vec<wit::Event>, Error> {
        let link = self.link()?;
        if patterns.len() > REGISTRATIONS {
            return Err(Error::Invalid(format!("Give at most {REGISTRATIONS} patterns.")));
        }
        let kinds = KindSet::matching(&patterns);
        let sees_content = link.sees_content();
        let log = link.session().pages().clone();
        let read = tokio::task::spawn_blocking(move || page(&log, start, kinds, sees_content));
        let events = read.await.unwrap_or_else(|bug| Err(io::Error::other(bug)));
        events.map_err(|error| Error::Failed(format!("The session's log cannot be read: {error}.")))
    }

    fn messages(&mut self) -> Result<Vec<wit::Message>, Error> {
        let session = self.permitted(Permission::Session, "read the conversation")?.session();
        Ok(messages_out(session.history().messages(), session.blobs()))
    }

    fn commands(&mut self) -> Result<Vec<CommandInfo>, Error> {
        let session = self.permitted(Permission::Session, "list the commands")?.session();
        let info = |CommandSpec { name, description, hint, plugin, .. }| CommandInfo {
            name,
            description,
            hint,
            plugin,
        };
        Ok(session.commands().into_iter().map(info).collect())
    }

    fn publish(&mut self, topic: String, data: String) -> Result<(), Error> {
        let link = self.link()?;
        link.within(data.len(), CARD_BYTES, "a message")?;
        link.spend_bytes(data.len())?;
        let not_json = |error| Error::Invalid(format!("A message's data must be JSON: {error}."));
        let data = data.parse().map_err(not_json)?;
        let plugin = link.plugin.name().into();
        link.session().root().emit(PluginMessage { plugin, topic: label(topic), data });
        Ok(())
    }
}
