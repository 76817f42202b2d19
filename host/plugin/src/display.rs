//! A plugin's panels and footer items, which reach the screen at most once a second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tellin_agent::Agent;
use tellin_events::{Body, Card, UiFooter, UiPanel};
use tokio::time::Instant;

use crate::limits::FIXTURES;
use crate::plugin::Plugin;

const INTERVAL: Duration = Duration::from_secs(1);
/// Lets the changes of one call appear together.
const GATHERING: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Panel(String),
    /// Its card is always text.
    Footer(String),
}

#[derive(Debug, Default)]
pub struct Display {
    wanted: BTreeMap<Slot, Card>,
    shown: BTreeMap<Slot, Card>,
    last_change: Option<Instant>,
    scheduled: bool,
}

impl Plugin {
    /// False if the plugin has too many already.
    pub fn display(self: &Arc<Self>, agent: &Agent, slot: Slot, card: Option<Card>) -> bool {
        let mut display = self.display.lock();
        let full = display.wanted.len() >= FIXTURES && !display.wanted.contains_key(&slot);
        match card {
            Some(_) if full => return false,
            Some(card) => display.wanted.insert(slot, card),
            None => display.wanted.remove(&slot),
        };
        self.schedule(&mut display, agent);
        true
    }

    pub fn clear_display(self: &Arc<Self>, agent: &Agent) {
        let mut display = self.display.lock();
        display.wanted.clear();
        self.schedule(&mut display, agent);
    }

    fn schedule(self: &Arc<Self>, display: &mut Display, agent: &Agent) {
        if display.scheduled || display.wanted == display.shown {
            return;
        }
        display.scheduled = true;
        let soon = Instant::now() + GATHERING;
        let due = display.last_change.map_or(soon, |last| soon.max(last + INTERVAL));
        let (plugin, agent) = (self.clone(), agent.clone());
        tokio::spawn(async move {
            tokio::time::sleep_until(due).await;
            plugin.show_display(&agent);
        });
    }

    /// Brings the screen up to date now.
    pub fn show_display(&self, agent: &Agent) {
        let mut display = self.display.lock();
        let Display { wanted, shown, last_change, scheduled } = &mut *display;
        let removed = shown.keys().filter(|slot| !wanted.contains_key(slot));
        let changed = wanted.keys().filter(|slot| shown.get(slot) != wanted.get(slot));
        for slot in removed.chain(changed) {
            let (plugin, card) = (self.name().to_owned(), wanted.get(slot).cloned());
            agent.emit(match (slot.clone(), card) {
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
