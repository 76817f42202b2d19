//! What a session's log says of its plugins: their state and their model requests.

use std::collections::HashMap;

use tellin_agent::Fold;
use tellin_events::{Body, Event, Usage};

use crate::store::state::Values;

/// Both by the plugin's name.
#[derive(Default)]
pub(crate) struct Ledger {
    pub states: HashMap<String, Values>,
    pub usage: HashMap<String, Usage>,
}

impl Fold for Ledger {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginState(change) => {
                let values = self.states.entry(change.plugin.clone()).or_default();
                values.set(change.key.clone(), change.value.clone());
            }
            Body::PluginUsage(spent) => {
                let total = self.usage.entry(spent.plugin.clone()).or_default();
                *total = total.plus(spent.usage);
            }
            _ => {}
        }
    }
}
