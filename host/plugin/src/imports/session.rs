//! `session`: facts about the open session, its log and its history.

use tellin_events::Event;

use super::Guest;
use crate::convert::messages_out;
use crate::delivery::for_plugin;
use crate::limits::{MB, REGISTRATIONS};
use crate::manifest::KindSet;
use crate::permission::Permission;
use crate::runtime::api::session::{self, SessionInfo};
use crate::runtime::wit::{self, Error};

const PAGE_EVENTS: usize = 2000;
const PAGE_BYTES: usize = MB;

fn page(log: &[Event], start: u64, kinds: KindSet, sees_content: bool) -> Vec<wit::Event> {
    let mut bytes = 0;
    log[log.partition_point(|event| event.seq < start)..]
        .iter()
        .filter(|event| kinds.meets(KindSet::of(event.body.kind())))
        .filter_map(|event| for_plugin(event, sees_content))
        .take(PAGE_EVENTS)
        .take_while(|event| {
            let has_room = bytes < PAGE_BYTES;
            bytes += event.data.len();
            has_room
        })
        .collect()
}

impl session::Host for Guest {
    fn info(&mut self) -> Result<SessionInfo, Error> {
        let agent = self.link()?.agent();
        let (snapshot, model) = (agent.snapshot(), agent.model().unwrap_or_default());
        Ok(SessionInfo {
            id: snapshot.id,
            workspace: agent.cwd().to_string_lossy().into(),
            model: model.name,
            mode: agent.mode().name().into(),
            busy: agent.is_busy(),
            interactive: agent.can_ask(),
            context: snapshot.context,
            window: model.window,
            usage: snapshot.usage.into(),
        })
    }

    fn events(&mut self, patterns: Vec<String>, start: u64) -> Result<Vec<wit::Event>, Error> {
        let link = self.link()?;
        if patterns.len() > REGISTRATIONS {
            return Err(Error::Invalid(format!("Give at most {REGISTRATIONS} patterns.")));
        }
        let (kinds, sees_content) = (KindSet::matching(&patterns), link.sees_content());
        let events = page(&link.scope.events, start, kinds, sees_content);
        if start > 0 && !events.is_empty() {
            return Ok(events);
        }
        link.scope.events = link.agent().events();
        Ok(page(&link.scope.events, start, kinds, sees_content))
    }

    fn messages(&mut self) -> Result<Vec<wit::Message>, Error> {
        let agent = self.permitted(Permission::Session, "read the conversation")?.agent();
        Ok(messages_out(agent.history().messages(), &agent.blobs()))
    }
}
