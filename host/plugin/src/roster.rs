//! The plugins of one agent, as a subscriber to its events.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, RwLock};
use tellin_agent::Subscriber;
use tellin_events::{Body, Event, Usage};

use crate::delivery::Parcel;
use crate::imports::SessionStates;
use crate::manifest::KindSet;
use crate::plugin::Plugin;

/// Its locks are taken under the journal's, so nothing may emit while holding one.
#[derive(Default)]
pub struct Roster {
    pub plugins: RwLock<Vec<Arc<Plugin>>>,
    pub session_states: Mutex<SessionStates>,
}

impl Roster {
    pub fn all(&self) -> Vec<Arc<Plugin>> {
        self.plugins.read().clone()
    }

    /// Only queues: each plugin's own task serialises what it takes.
    pub fn post(&self, event: &Event) {
        let (kind, mut parcel) = (KindSet::of(event.body.kind()), None);
        for plugin in self.plugins.read().iter() {
            let mut mailbox = plugin.mailbox.lock();
            if mailbox.wants(kind, event) {
                mailbox
                    .push(kind, parcel.get_or_insert_with(|| Arc::new(Parcel::new(event.clone()))));
                plugin.wake.notify_one();
            }
        }
    }

    fn fold(&self, event: &Event) {
        match &event.body {
            Body::PluginState(change) => self.session_states.lock().apply(change),
            Body::PluginUsage(spent) => {
                for plugin in self.plugins.read().iter().filter(|it| it.name() == spent.plugin) {
                    let mut status = plugin.status.lock();
                    status.usage = status.usage.plus(spent.usage);
                }
            }
            _ => {}
        }
    }
}

impl Subscriber for Roster {
    fn replay(&self, events: &[Event]) {
        *self.session_states.lock() = SessionStates::default();
        for plugin in self.plugins.read().iter() {
            plugin.mailbox.lock().clear();
            plugin.status.lock().usage = Usage::default();
        }
        events.iter().for_each(|event| self.fold(event));
        for plugin in self.plugins.read().iter() {
            plugin.switched.store(true, Ordering::Relaxed);
            plugin.wake.notify_one();
        }
    }

    fn live(&self, event: &Event) {
        self.fold(event);
        self.post(event);
    }
}
