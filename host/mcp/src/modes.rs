//! Keeps confined servers to the sessions' mode. A process keeps the rights that it started with,
//! so they start again when the last session becomes read-only, or the first stops being so.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tellin_agent::{Session, Subscriber};
use tellin_events::{Body, Event, Mode};

use crate::Roster;

struct Modes {
    roster: Weak<Roster>,
    by_session: Mutex<HashMap<String, Mode>>,
}

pub(crate) fn follow(roster: &Arc<Roster>) {
    let modes = Modes { roster: Arc::downgrade(roster), by_session: Mutex::default() };
    roster.common.registrar.subscribe(Arc::new(modes));
}

impl Subscriber for Modes {
    fn event(&self, session: &Session, event: &Event) {
        if let Body::ModeSelect(selected) = &event.body
            && session.parent().is_none()
        {
            let mut modes = self.by_session.lock();
            modes.insert(session.id().into(), selected.mode);
            self.settle(&modes);
        }
    }

    fn closed(&self, session: &Session) {
        let mut modes = self.by_session.lock();
        if modes.remove(session.id()).is_some() && !modes.is_empty() {
            self.settle(&modes);
        }
    }
}

impl Modes {
    /// A restart waits for nothing. Begun here, it holds the very next request back.
    fn settle(&self, modes: &HashMap<String, Mode>) {
        let Some(roster) = self.roster.upgrade() else { return };
        let may_write = modes.values().any(|mode| *mode != Mode::ReadOnly);
        roster.common.may_write.send_replace(Some(may_write));
        for server in roster.list() {
            if server.can_write.lock().take_if(|can_write| *can_write != may_write).is_some() {
                server.restart();
            }
        }
    }
}
