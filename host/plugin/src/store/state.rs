//! A plugin's keys and values, and the file that keeps those which all its sessions share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tellin_base::Result;
use tellin_base::stored;

use super::discovery::Found;
use super::settings::Folders;

/// So that tiny entries cannot be had without number.
pub(crate) const ENTRY_BYTES: usize = 32;

/// Each key's new value, or `None` to remove it.
pub(crate) type Changes = BTreeMap<String, Option<String>>;

#[derive(Debug, Default)]
pub(crate) struct Values {
    entries: BTreeMap<String, String>,
    bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct StateFile {
    values: BTreeMap<String, String>,
}

pub(crate) fn state_path(folders: &Folders, plugin: &Found) -> PathBuf {
    folders.states().join(plugin.file_name() + ".json")
}

pub(crate) fn data_folder(folders: &Folders, plugin: &Found) -> PathBuf {
    folders.data_folders().join(plugin.file_name())
}

impl Values {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        stored::read(path).map(|file: StateFile| Self::of(file.values))
    }

    /// Makes `changes` and then `more` to the file, while other processes wait their turn. Keys that
    /// they have set meanwhile are kept.
    pub(crate) fn update(
        path: &Path,
        changes: Changes,
        more: impl FnOnce(&mut Values),
    ) -> Result<()> {
        stored::update(path, |file: &mut StateFile| {
            let mut values = Self::of(std::mem::take(&mut file.values));
            for (key, value) in changes {
                values.set(key, value);
            }
            more(&mut values);
            file.values = values.entries;
        })
    }

    fn of(entries: BTreeMap<String, String>) -> Self {
        Self { bytes: entries.iter().map(|(key, value)| weight(key, Some(value))).sum(), entries }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&String> {
        self.entries.get(key)
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        self.entries.keys().cloned().collect()
    }

    /// The size of all, were `key` to have this value.
    pub(crate) fn bytes_with(&self, key: &str, value: Option<&String>) -> usize {
        self.bytes - weight(key, self.get(key)) + weight(key, value)
    }

    pub(crate) fn set(&mut self, key: String, value: Option<String>) {
        self.bytes = self.bytes_with(&key, value.as_ref());
        match value {
            Some(value) => self.entries.insert(key, value),
            None => self.entries.remove(&key),
        };
    }
}

fn weight(key: &str, value: Option<&String>) -> usize {
    value.map_or(0, |value| key.len() + value.len() + ENTRY_BYTES)
}

/// What one call has seen of the file, which it reads at most once, and what it has yet to save.
#[derive(Debug, Default)]
pub(crate) struct Unsaved {
    pub values: Option<Values>,
    pub changes: Changes,
}
