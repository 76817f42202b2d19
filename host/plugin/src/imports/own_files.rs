//! The two folders that need no grant: the plugin's package, and its data folder.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::path::plain;
use tellin_base::private;

use super::reach::{Granted, failure};
use crate::contract::api::files::{Entry, EntryKind, Metadata};
use crate::contract::limits::{FOLDER_ENTRIES, KB, MB, size};
use crate::contract::wit::Error;
use crate::store::code::Script;
use crate::store::state::data_folder;
use crate::store::walk::tree;

/// How a plugin names its data folder.
pub(super) const DATA_FOLDER: &str = "/plugin-data";

/// What each file or folder counts for besides its bytes.
const ENTRY_BYTES: u64 = 4 * KB as u64;

/// The rest of `path` after `folder`, going by names alone, as neither own folder holds a link.
pub(super) fn below(folder: &Path, path: &str) -> Option<PathBuf> {
    plain(path.as_ref()).strip_prefix(plain(folder)).ok().map(Path::to_owned)
}

/// A path in the package. It is read from the bytes that were approved, not from the disk.
pub(super) struct Asset {
    pub script: Arc<Script>,
    /// Empty for the package itself.
    pub name: String,
}

impl Asset {
    pub(super) fn read(&self) -> io::Result<&[u8]> {
        match self.script.modules.get(&self.name) {
            Some(bytes) => Ok(bytes),
            None if self.inside().next().is_some() => Err(ErrorKind::IsADirectory.into()),
            None => Err(io::Error::new(ErrorKind::NotFound, "it is not part of the plugin")),
        }
    }

    pub(super) fn stat(&self) -> io::Result<Metadata> {
        let (kind, size, mode) = match self.read() {
            Ok(bytes) => (EntryKind::File, bytes.len() as u64, 0o444),
            Err(error) if error.kind() == ErrorKind::IsADirectory => (EntryKind::Folder, 0, 0o555),
            Err(error) => return Err(error),
        };
        Ok(Metadata { kind, size, modified: 0.0, mode })
    }

    pub(super) fn list(&self) -> io::Result<Vec<Entry>> {
        if self.stat()?.kind != EntryKind::Folder {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut entries = BTreeMap::new();
        for (path, bytes) in self.inside() {
            match path.split_once('/') {
                Some((folder, _)) => entries.insert(folder, (EntryKind::Folder, 0)),
                None => entries.insert(path, (EntryKind::File, bytes.len() as u64)),
            };
        }
        let entry = |(name, (kind, size)): (&str, _)| Entry { name: name.into(), kind, size };
        Ok(entries.into_iter().map(entry).collect())
    }

    /// Each file below, by its path from here.
    fn inside(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let start = if self.name.is_empty() { String::new() } else { format!("{}/", self.name) };
        let from_here = self.script.modules.range(start.clone()..);
        from_here.map_while(move |(path, bytes)| Some((path.strip_prefix(&start)?, &bytes[..])))
    }
}

/// Holds the data folder to its limit, without measuring it for each write.
#[derive(Default)]
pub(super) struct Quota {
    /// The bytes that can still be added for certain.
    room: u64,
}

impl Quota {
    /// Makes room for `bytes` at `path`, in place of `replaced` bytes.
    pub(super) async fn take(
        &mut self,
        granted: &Granted,
        path: &Path,
        bytes: usize,
        replaced: u64,
    ) -> Result<(), Error> {
        let new_entries = path.ancestors().take_while(|entry| !entry.exists()).count() as u64;
        let needed = (bytes as u64 + new_entries * ENTRY_BYTES).saturating_sub(replaced);
        if needed > self.room {
            let most = granted.plugin.settings.data_mb.get() as usize * MB;
            let folder = granted.data_folder()?;
            let entries = super::files::blocking(move || tree(&folder)).await?;
            let entries = entries.map_err(|error| failure(DATA_FOLDER, error))?;
            let files = entries.iter().filter(|(_, metadata)| metadata.is_file());
            let count = entries.len() as u64;
            let used = files.map(|(_, file)| file.len()).sum::<u64>() + count * ENTRY_BYTES;
            // With more entries than this, it could not be measured again.
            let room_for_entries = (FOLDER_ENTRIES as u64 - count) * ENTRY_BYTES;
            self.room = (most as u64).saturating_sub(used).min(room_for_entries);
            if needed > self.room {
                let name = granted.plugin.name();
                return Err(Error::Limit(format!(
                    "The data folder of plugin {name} is full. Its limit is {}, which data_mb under \
                     [plugins.{name}] in config.toml raises.",
                    size(most)
                )));
            }
        }
        self.room -= needed;
        Ok(())
    }
}

impl Granted {
    /// Where the data folder really is. It is made on first use.
    pub(super) fn data_folder(&self) -> Result<PathBuf, Error> {
        let folder = data_folder(&self.services.options.folders, &self.plugin.found);
        let made = private::create_folder(&folder).and_then(|()| folder.canonicalize());
        made.map_err(|error| failure(&folder, error))
    }
}
