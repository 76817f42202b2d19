//! `tellin:script/sources`: the modules that the JavaScript runtime evaluates.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Guest;
use crate::contract::limits::{TRANSFER_BYTES, label};
use crate::contract::sources;
use crate::store::code::Script;
use crate::store::embedded::runtime_module;

/// A script's compiled modules, by name.
pub(crate) type Compiled = BTreeMap<String, Vec<u8>>;

pub(crate) struct Modules {
    pub(super) script: Arc<Script>,
    compiled: Compiled,
    /// The size of what `init` has added to `compiled`.
    added: usize,
}

impl Modules {
    pub(crate) fn new(script: &Arc<Script>, compiled: Compiled) -> Self {
        Self { script: script.clone(), compiled, added: 0 }
    }

    /// The compiled modules, if the cache lacks some. Either way, they take no more memory here.
    pub(crate) fn take_if_new(&mut self) -> Option<Compiled> {
        Some(std::mem::take(&mut self.compiled)).filter(|_| self.added > 0)
    }

    fn bytes(&self, name: &str) -> Option<&[u8]> {
        match name.strip_prefix("tellin:") {
            Some(own) => runtime_module(own).map(str::as_bytes),
            None => self.script.modules.get(name).map(Vec::as_slice),
        }
    }
}

impl sources::Host for Guest {
    fn entry(&mut self) -> String {
        self.modules.as_ref().map(|modules| modules.script.entry.clone()).unwrap_or_default()
    }

    fn load(&mut self, name: String) -> Result<String, String> {
        let Some(bytes) = self.modules.as_ref().and_then(|modules| modules.bytes(&name)) else {
            return Err(format!(
                "{} is not part of the plugin. A plugin of several files is a folder with an index.ts.",
                label(name)
            ));
        };
        let text = str::from_utf8(bytes).map_err(|_| format!("{name} must be saved as UTF-8."))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    fn cached(&mut self, name: String) -> Option<Vec<u8>> {
        self.modules.as_ref()?.compiled.get(&name).cloned()
    }

    fn store(&mut self, name: String, compiled: Vec<u8>) {
        if let Some(modules) = &mut self.modules
            && self.draft.is_some()
            && modules.bytes(&name).is_some()
            && modules.added + compiled.len() <= TRANSFER_BYTES
        {
            modules.added += compiled.len();
            modules.compiled.insert(name, compiled);
        }
    }
}
