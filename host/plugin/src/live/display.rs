//! A plugin's panels and footer items, which reach the screen at most once a second.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use parking_lot::Mutex;
use tellin_agent::Session;
use tellin_events::{Body, Card, UiFooter, UiPanel};
use tokio::time::Instant;

use super::plugin::Plugin;
use crate::contract::limits::FIXTURES;

const INTERVAL: Duration = Duration::from_secs(1);
/// Lets the changes of one call appear together.
const GATHERING: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slot {
    Panel(String),
    /// Its card is always text.
    Footer(String),
}

/// A session's displays, by the plugin's name.
type Displays = Mutex<HashMap<String, Display>>;

#[derive(Debug, Default)]
struct Display {
    wanted: BTreeMap<Slot, Card>,
    shown: BTreeMap<Slot, Card>,
    last_change: Option<Instant>,
    scheduled: bool,
}

impl Plugin {
    /// False if the plugin has too many already.
    pub(crate) fn display(&self, session: &Session, slot: Slot, card: Option<Card>) -> bool {
        with_display(self.name(), session, |display| {
            let full = display.wanted.len() >= FIXTURES && !display.wanted.contains_key(&slot);
            match card {
                Some(_) if full => return false,
                Some(card) => display.wanted.insert(slot, card),
                None => display.wanted.remove(&slot),
            };
            display.schedule(self.name(), session);
            true
        })
    }

    pub(crate) fn clear_display(&self, session: &Session) {
        with_display(self.name(), session, |display| {
            display.wanted.clear();
            display.schedule(self.name(), session);
        });
    }

    /// Brings the screen up to date now.
    pub(crate) fn show_display(&self, session: &Session) {
        with_display(self.name(), session, |display| display.show(self.name(), session));
    }
}

fn with_display<T>(plugin: &str, session: &Session, act: impl FnOnce(&mut Display) -> T) -> T {
    act(session.local::<Displays>().lock().entry(plugin.into()).or_default())
}

impl Display {
    fn schedule(&mut self, plugin: &str, session: &Session) {
        if self.scheduled || self.wanted == self.shown {
            return;
        }
        self.scheduled = true;
        let soon = Instant::now() + GATHERING;
        let due = self.last_change.map_or(soon, |last| soon.max(last + INTERVAL));
        let plugin = plugin.to_owned();
        let session = session.clone();
        tokio::spawn(async move {
            tokio::time::sleep_until(due).await;
            with_display(&plugin, &session, |display| display.show(&plugin, &session));
        });
    }

    fn show(&mut self, plugin: &str, session: &Session) {
        let Display { wanted, shown, last_change, scheduled } = self;
        let removed = shown.keys().filter(|slot| !wanted.contains_key(slot));
        let changed = wanted.keys().filter(|slot| shown.get(slot) != wanted.get(slot));
        for slot in removed.chain(changed) {
            let plugin = plugin.to_owned();
            session.emit(match (slot.clone(), wanted.get(slot).cloned()) {
                (Slot::Panel(key), card) => Body::from(UiPanel { plugin, key, card }),
                (Slot::Footer(key), Some(Card::Text(text))) => {
                    UiFooter { plugin, key, text: Some(text) }.into()
                }
                (Slot::Footer(key), _) => UiFooter { plugin, key, text: None }.into(),
            });
            *last_change = Some(Instant::now());
        }
        shown.clone_from(wanted);
        *scheduled = false;
    }
}
