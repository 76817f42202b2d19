//! `state`: keys and values that outlast an instance, in a file or in the session's log.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tellin_events::PluginState;

use super::{Guest, Link};
use crate::discovery::Found;
use crate::limits::{LABEL_BYTES, STATE_BYTES};
use crate::runtime::api::state::{self, Scope};
use crate::runtime::wit::Error;
use crate::settings::Folders;
use tellin_base::stored;

/// So that tiny entries cannot be had without number.
const ENTRY_BYTES: usize = 32;

#[derive(Debug, Default)]
struct Values {
    entries: BTreeMap<String, String>,
    bytes: usize,
}

impl Values {
    fn bytes_with(&self, key: &str, value: Option<&String>) -> usize {
        let weight =
            |value: Option<&String>| value.map_or(0, |v| key.len() + v.len() + ENTRY_BYTES);
        self.bytes - weight(self.entries.get(key)) + weight(value)
    }

    fn set(&mut self, key: String, value: Option<String>) {
        self.bytes = self.bytes_with(&key, value.as_ref());
        assign(&mut self.entries, key, value);
    }
}

fn assign(entries: &mut BTreeMap<String, String>, key: String, value: Option<String>) {
    match value {
        Some(value) => entries.insert(key, value),
        None => entries.remove(&key),
    };
}

/// Every plugin's state in the open session: a fold over its `plugin/state` events.
#[derive(Debug, Default)]
pub struct SessionStates(HashMap<String, Values>);

impl SessionStates {
    pub fn apply(&mut self, change: &PluginState) {
        let values = self.0.entry(change.plugin.clone()).or_default();
        values.set(change.key.clone(), change.value.clone());
    }
}

/// A plugin's own file. A call reads it at most once, and its changes are saved together
/// afterwards, key by key, so that those of another running tellin are kept.
#[derive(Debug, Default)]
pub struct DurableState {
    values: Option<Values>,
    changes: BTreeMap<String, Option<String>>,
}

#[derive(Default, Serialize, Deserialize)]
struct StateFile {
    values: BTreeMap<String, String>,
}

pub fn state_path(folders: &Folders, plugin: &Found) -> PathBuf {
    folders.data.join("plugin-state").join(plugin.file_name() + ".json")
}

impl DurableState {
    /// Ends a call. If it changed anything, gives the blocking work that saves it.
    pub fn finish(&mut self) -> Option<impl FnOnce(PathBuf) -> Result<(), String> + use<>> {
        let changes = std::mem::take(self).changes;
        (!changes.is_empty()).then_some(|path: PathBuf| {
            stored::update(&path, |file: &mut StateFile| {
                changes.into_iter().for_each(|(key, value)| assign(&mut file.values, key, value));
            })
        })
    }
}

impl Link {
    fn read_state<T>(&self, scope: Scope, read: impl FnOnce(&Values) -> T) -> Result<T, Error> {
        if scope == Scope::Session {
            let states = self.services.roster.session_states.lock();
            return Ok(read(states.0.get(self.plugin.name()).unwrap_or(&Values::default())));
        }
        let mut state = self.plugin.state.lock();
        if let Some(values) = &state.values {
            return Ok(read(values));
        }
        let path = state_path(&self.services.options.folders, &self.plugin.found);
        let file: StateFile = stored::read(&path).map_err(Error::Failed)?;
        let values = state.values.insert(Values::default());
        file.values.into_iter().for_each(|(key, value)| values.set(key, Some(value)));
        Ok(read(values))
    }
}

impl state::Host for Guest {
    fn get(&mut self, scope: Scope, key: String) -> Result<Option<String>, Error> {
        self.link()?.read_state(scope, |values| values.entries.get(&key).cloned())
    }

    fn set(&mut self, scope: Scope, key: String, value: Option<String>) -> Result<(), Error> {
        let link = self.link()?;
        link.within(key.len(), LABEL_BYTES, "a key")?;
        let (unchanged, bytes) = link.read_state(scope, |values| {
            (values.entries.get(&key) == value.as_ref(), values.bytes_with(&key, value.as_ref()))
        })?;
        if unchanged {
            return Ok(());
        }
        if value.is_some() {
            link.within(bytes, STATE_BYTES, "state")?;
        }
        if scope == Scope::Session {
            link.spend_bytes(key.len() + value.as_ref().map_or(0, String::len))?;
            link.agent().emit(PluginState { plugin: link.plugin.name().into(), key, value });
            return Ok(());
        }
        let mut state = link.plugin.state.lock();
        if state.changes.len() > 2 * STATE_BYTES / ENTRY_BYTES {
            return Err(link.over_limit("changes of state in one call"));
        }
        state.values.get_or_insert_default().set(key.clone(), value.clone());
        state.changes.insert(key, value);
        Ok(())
    }

    fn keys(&mut self, scope: Scope) -> Result<Vec<String>, Error> {
        self.link()?.read_state(scope, |values| values.entries.keys().cloned().collect())
    }
}
