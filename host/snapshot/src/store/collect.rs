//! Removes from a store what no session and no running process needs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::pack::{Lane, Pack};
use super::{Content, Id, Lock, PACK, PINS, Store};
use crate::Checkpoint;

const REWRITTEN: &str = "rewritten-";

/// Rewrites the store in `folder` with only the checkpoints that `needed` gives and those that
/// running processes have taken. Where there are none, it removes the folder.
///
/// `needed` is called with the store locked, so a process that ends meanwhile loses nothing.
pub fn collect(
    folder: &Path,
    needed: impl FnOnce() -> io::Result<Vec<Checkpoint>>,
) -> io::Result<()> {
    let lock = Lock::take(folder)?;
    let pins = tidy(folder)?;
    let is_in_use = !pins.is_empty();
    let pinned = pins.iter().flat_map(|pins| pins.lines());
    let mut roots: Vec<Content> = pinned.filter_map(|line| line.parse().ok()).collect();
    roots.extend(needed()?.into_iter().map(|checkpoint| checkpoint.0));
    if roots.is_empty() && !is_in_use {
        return fs::remove_dir_all(folder);
    }

    let mut store = Store::open_locked(folder, &lock)?;
    let live = store.reachable(roots)?;
    if live.len() == store.pack.object_count() {
        return Ok(());
    }
    let rewritten = tempfile::Builder::new().prefix(REWRITTEN).tempfile_in(folder)?;
    let mut pack = Pack::open(rewritten.reopen()?)?;
    store.pack.copy_to(&mut pack, |id| live.get(&id).copied())?;
    pack.sync()?;
    rewritten.persist(folder.join(PACK))?;
    store.synced = pack.length;
    store.set_head(store.head().unwrap_or_default())?;
    lock.0.sync_all()
}

/// Clears away what dead processes have left in a locked store, and gives each live one's pins.
pub(super) fn tidy(folder: &Path) -> io::Result<Vec<String>> {
    let mut pins = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(PINS.as_bytes()) {
            match read_pins(&entry.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                read => pins.extend(read?),
            }
        } else if name.as_encoded_bytes().starts_with(REWRITTEN.as_bytes()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(pins)
}

/// A running process's pins. A dead one's are removed.
fn read_pins(path: &Path) -> io::Result<Option<String>> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => fs::remove_file(path).map(|()| None),
        Err(TryLockError::WouldBlock) => io::read_to_string(file).map(Some),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Store {
    fn reachable(&mut self, mut listings: Vec<Content>) -> io::Result<HashMap<Id, Lane>> {
        let mut live = HashMap::new();
        let mut visited = HashSet::new();
        while let Some(listing) = listings.pop() {
            if !self.has(listing) || !visited.insert(listing) {
                continue;
            }
            let mut contents = vec![(listing, Lane::Listings)];
            for entry in self.listing(listing)?.iter() {
                listings.extend(entry.node.is_folder().then_some(entry.inside.listing));
                contents.extend(entry.node.content().map(|content| (content, Lane::Files)));
            }
            for (content, lane) in contents {
                let is_new = content.is_chunked() && !live.contains_key(&content.id);
                let chunks = if is_new { self.chunks(content)? } else { Vec::new() };
                for id in chunks.into_iter().chain([content.id]) {
                    // What a file uses stays in the lane that is written first.
                    let known = live.entry(id).or_insert(lane);
                    if matches!(lane, Lane::Files) {
                        *known = lane;
                    }
                }
            }
        }
        Ok(live)
    }
}
