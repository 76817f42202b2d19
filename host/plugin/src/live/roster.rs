//! One host's plugins, as a subscriber to its sessions.

use std::sync::Arc;

use parking_lot::RwLock;
use tellin_agent::{Session, Subscriber};
use tellin_events::Event;

use super::plugin::Plugin;
use crate::contract::delivery::Parcel;
use crate::contract::manifest::KindSet;

/// Child agents are no sessions to it: they reach plugins as `child/*` events. Its locks are taken under a journal's, so nothing may emit while holding one.
#[derive(Default)]
pub(crate) struct Roster {
    pub plugins: RwLock<Vec<Arc<Plugin>>>,
}

impl Roster {
    pub(crate) fn all(&self) -> Vec<Arc<Plugin>> {
        self.plugins.read().clone()
    }
}

impl Subscriber for Roster {
    fn opened(&self, session: &Session, _: &[Event]) {
        if session.parent().is_some() {
            return;
        }
        for plugin in self.plugins.read().iter() {
            plugin.owe_start(session);
        }
    }

    /// Only queues: each plugin's own task serialises what it takes.
    fn event(&self, session: &Session, event: &Event) {
        if session.parent().is_some() {
            return;
        }
        let kind = KindSet::of(event.body.kind());
        let mut parcel = None;
        for plugin in self.plugins.read().iter() {
            let mut mailbox = plugin.mailbox.lock();
            if mailbox.wants(kind, event) {
                let parcel = parcel.get_or_insert_with(|| Arc::new(Parcel::new(event.clone())));
                mailbox.push(session, kind, parcel);
                plugin.wake.notify_one();
            }
        }
    }
}
