//! `state`: keys and values that outlast an instance, in a file or in the session's log.

use std::path::PathBuf;

use tellin_events::PluginState;

use super::{Guest, Link};
use crate::contract::api::state::{self, Scope};
use crate::contract::limits::{LABEL_BYTES, STATE_BYTES};
use crate::contract::wit::Error;
use crate::live::ledger::Ledger;
use crate::store::state::{ENTRY_BYTES, Values, state_path};

impl Link {
    fn state_path(&self) -> PathBuf {
        state_path(&self.services.options.folders, &self.plugin.found)
    }

    fn read_state<T>(&self, scope: Scope, read: impl FnOnce(&Values) -> T) -> Result<T, Error> {
        if scope == Scope::Session {
            return Ok(self.session().root().fold(|ledger: &Ledger| {
                read(ledger.states.get(self.plugin.name()).unwrap_or(&Values::default()))
            }));
        }
        let mut state = self.plugin.state.lock();
        if let Some(values) = &state.values {
            return Ok(read(values));
        }
        let values =
            Values::read(&self.state_path()).map_err(|error| Error::Failed(error.into()))?;
        Ok(read(state.values.insert(values)))
    }
}

impl state::Host for Guest {
    fn get(&mut self, scope: Scope, key: String) -> Result<Option<String>, Error> {
        self.link()?.read_state(scope, |values| values.get(&key).cloned())
    }

    fn set(&mut self, scope: Scope, key: String, value: Option<String>) -> Result<(), Error> {
        let link = self.link()?;
        link.within(key.len(), LABEL_BYTES, "a key")?;
        let (unchanged, bytes) = link.read_state(scope, |values| {
            (values.get(&key) == value.as_ref(), values.bytes_with(&key, value.as_ref()))
        })?;
        if unchanged {
            return Ok(());
        }
        if value.is_some() {
            link.within(bytes, STATE_BYTES, "state")?;
        }
        if scope == Scope::Session {
            link.spend_bytes(key.len() + value.as_ref().map_or(0, String::len))?;
            link.session().root().emit(PluginState {
                plugin: link.plugin.name().into(),
                key,
                value,
            });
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

    async fn swap(
        &mut self,
        scope: Scope,
        key: String,
        expected: Option<String>,
        value: Option<String>,
    ) -> Result<bool, Error> {
        // One process has a session, and its calls do not overlap.
        if scope == Scope::Session {
            let holds = self.get(scope, key.clone())? == expected;
            return if holds { self.set(scope, key, value).map(|()| true) } else { Ok(false) };
        }
        let link = self.link()?;
        link.within(key.len(), LABEL_BYTES, "a key")?;
        let path = link.state_path();
        // The next `get` reads the file afresh.
        let changes = std::mem::take(&mut *link.plugin.state.lock()).changes;
        let swap = tokio::task::spawn_blocking(move || {
            let mut needed = None;
            let saved = Values::update(&path, changes, |values| {
                let bytes = value.as_ref().map_or(0, |value| values.bytes_with(&key, Some(value)));
                needed = (values.get(&key) == expected.as_ref()).then_some(bytes);
                if needed.is_some_and(|bytes| bytes <= STATE_BYTES) {
                    values.set(key, value);
                }
            });
            saved.map(|()| needed)
        });
        match swap
            .await
            .unwrap_or_else(|bug| Err(bug.to_string().into()))
            .map_err(|error| Error::Failed(error.into()))?
        {
            Some(bytes) => link.within(bytes, STATE_BYTES, "state").map(|()| true),
            None => Ok(false),
        }
    }

    fn keys(&mut self, scope: Scope) -> Result<Vec<String>, Error> {
        self.link()?.read_state(scope, Values::keys)
    }
}
