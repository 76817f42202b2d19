//! Where a workspace's checkpoints are kept: a folder that any number of processes share.
//!
//! It holds `pack`; `head`, which names the latest checkpoint and says how much of the pack has
//! reached the disk; and a `pins-*` file for each process, with the checkpoints that it may need.

mod collect;
mod content;
mod pack;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use collect::collect;
pub use content::Content;
pub(crate) use content::Id;
use content::{MAX_CHUNK, first_chunk};
use pack::{Lane, Pack};
use tellin_base::private::create_folder;
use tempfile::NamedTempFile;

use crate::listing::{self, Entry};

const PACK: &str = "pack";
const HEAD: &str = "head";
const PINS: &str = "pins-";
const HEAD_BYTES: usize = 80;
const READ_BYTES: u64 = 256 << 10;
/// The cache holds the folders on the way to a few recent changes.
const CACHED_LISTINGS: usize = 32;
const CACHED_ENTRIES: usize = 120_000;

pub(crate) fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its stored copy is damaged")
}

pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// The right to write to a store, or to replace it.
struct Lock(File);

impl Lock {
    fn take(folder: &Path) -> io::Result<Self> {
        loop {
            let file = match File::open(folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    create_folder(folder)?;
                    continue;
                }
                opened => opened?,
            };
            file.lock()?;
            // The store may have been collected during the wait.
            let inode = file.metadata()?.ino();
            if folder.metadata().is_ok_and(|there| there.ino() == inode) {
                return Ok(Self(file));
            }
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough while a child that is being started shares the descriptor.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

pub(crate) struct Store {
    folder: PathBuf,
    pack: Pack,
    head: File,
    /// Locked for as long as this process lives.
    pins: NamedTempFile,
    listings: VecDeque<(Content, Arc<[Entry]>)>,
    /// The length of the pack that is known to be on the disk.
    synced: u64,
}

impl Store {
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        Self::open_locked(folder, &Lock::take(folder)?)
    }

    fn open_locked(folder: &Path, lock: &Lock) -> io::Result<Self> {
        let open = |name| {
            let mut options = File::options();
            options.read(true).write(true).create(true).mode(0o600).open(folder.join(name))
        };
        let is_new = !folder.join(PACK).exists();
        let pack = Pack::open(open(PACK)?)?;
        let head = open(HEAD)?;
        if is_new {
            head.set_len(0)?;
            lock.0.sync_all()?;
        }
        collect::tidy(folder)?;
        let pins = tempfile::Builder::new().prefix(PINS).tempfile_in(folder)?;
        pins.as_file().lock()?;
        let folder = folder.to_owned();
        let mut store = Self { folder, pack, head, pins, listings: VecDeque::new(), synced: 0 };
        store.synced = store.read_head().map_or(0, |(synced, _)| synced);
        store.pack.catch_up(store.synced)?;
        Ok(store)
    }

    /// Runs `work`, which may store things, with every other process shut out. If it fails, the
    /// store is as it was.
    pub(crate) fn write<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        let lock = Lock::take(&self.folder)?;
        if fs::metadata(self.folder.join(PACK)).is_ok_and(|pack| pack.ino() == self.pack.inode) {
            self.pack.catch_up(0)?;
        } else {
            let mut reopened = Self::open_locked(&self.folder, &lock)?;
            if self.pins.path().exists() {
                std::mem::swap(&mut reopened.pins, &mut self.pins);
            }
            *self = reopened;
        }
        let length = self.pack.length;
        let result = work(self).and_then(|done| self.pack.flush().map(|()| done));
        self.pack.keeps_reserve = false;
        if result.is_err() {
            self.listings.clear();
            self.pack.roll_back(length)?;
        }
        result
    }

    /// Makes the present [`Store::write`] fail before it has quite filled the disk.
    pub(crate) fn keep_reserve(&mut self) {
        self.pack.keeps_reserve = true;
    }

    /// Keeps a listing, and all that it names, from being collected while this process lives.
    pub(crate) fn pin(&mut self, listing: Content) -> io::Result<()> {
        self.pins.write_all(format!("{listing}\n").as_bytes())
    }

    /// The latest checkpoint of any process.
    pub(crate) fn head(&self) -> Option<Content> {
        self.read_head().map(|(_, head)| head).filter(|head| self.has(*head))
    }

    fn read_head(&self) -> Option<(u64, Content)> {
        let mut line = [0; HEAD_BYTES];
        self.head.read_exact_at(&mut line, 0).ok()?;
        let (synced, head) = str::from_utf8(&line).ok()?.trim_end().split_once(' ')?;
        Some((synced.parse().ok()?, head.parse().ok()?))
    }

    pub(crate) fn set_head(&self, head: Content) -> io::Result<()> {
        let line = format!("{:HEAD_BYTES$}", format!("{} {head}", self.synced));
        self.head.write_all_at(line.as_bytes(), 0)
    }

    /// Returns once all that was stored would survive a power cut.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        if self.synced < self.pack.length {
            self.pack.sync()?;
            self.synced = self.pack.length;
            if let Some(head) = self.head() {
                self.set_head(head)?;
            }
        }
        Ok(())
    }

    pub(crate) fn has(&self, content: Content) -> bool {
        self.pack.has(content.id)
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> io::Result<Content> {
        self.put_in(Lane::Files, bytes)
    }

    fn put_in(&mut self, lane: Lane, bytes: &[u8]) -> io::Result<Content> {
        let size = bytes.len() as u64;
        if bytes.len() <= MAX_CHUNK {
            return Ok(Content { id: self.pack.put(lane, bytes)?, size });
        }
        let mut ids = Vec::new();
        self.put_chunks(lane, bytes, 0, &mut ids)?;
        Ok(Content { id: self.pack.put(lane, &ids)?, size })
    }

    /// Stores chunks until at most `leave` bytes are left, and returns how many it stored.
    fn put_chunks(
        &mut self,
        lane: Lane,
        bytes: &[u8],
        leave: usize,
        ids: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let mut rest = bytes;
        while rest.len() > leave {
            let (chunk, after) = rest.split_at(first_chunk(rest));
            ids.extend(self.pack.put(lane, chunk)?.0);
            rest = after;
        }
        Ok(bytes.len() - rest.len())
    }

    /// Stores up to `size` bytes of a file. `None` means that the file, not the store, failed.
    pub(crate) fn put_file(&mut self, file: File, size: u64) -> io::Result<Option<Content>> {
        let mut source = file.take(size);
        let mut buffer = Vec::with_capacity(size.min(READ_BYTES) as usize + 1);
        let mut ids = Vec::new();
        loop {
            let Ok(read) = source.by_ref().take(READ_BYTES).read_to_end(&mut buffer) else {
                return Ok(None);
            };
            let is_last = (read as u64) < READ_BYTES;
            if is_last && ids.is_empty() {
                return self.put(&buffer).map(Some);
            }
            let leave = if is_last { 0 } else { MAX_CHUNK };
            let stored = self.put_chunks(Lane::Files, &buffer, leave, &mut ids)?;
            buffer.drain(..stored);
            if is_last {
                let id = self.pack.put(Lane::Files, &ids)?;
                return Ok(Some(Content { id, size: size - source.limit() }));
            }
        }
    }

    fn chunks(&mut self, content: Content) -> io::Result<Vec<Id>> {
        if !content.is_chunked() {
            return Ok(vec![content.id]);
        }
        Ok(self.pack.get(content.id)?.as_chunks().0.iter().copied().map(Id).collect())
    }

    pub(crate) fn copy(&mut self, content: Content, to: &mut impl Write) -> io::Result<()> {
        if content.size > 0 {
            for id in self.chunks(content)? {
                to.write_all(self.pack.get(id)?)?;
            }
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, content: Content) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(content, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn put_listing(&mut self, entries: Vec<Entry>) -> io::Result<Content> {
        let content = self.put_in(Lane::Listings, &listing::encode(&entries))?;
        self.remember(content, entries.into());
        Ok(content)
    }

    pub(crate) fn listing(&mut self, content: Content) -> io::Result<Arc<[Entry]>> {
        let cached = self.listings.iter().position(|(cached, _)| *cached == content);
        let entries = match cached.and_then(|at| self.listings.remove(at)) {
            Some((_, entries)) => entries,
            None => listing::decode(&self.read(content)?)?.into(),
        };
        self.remember(content, entries.clone());
        Ok(entries)
    }

    fn remember(&mut self, content: Content, entries: Arc<[Entry]>) {
        self.listings.truncate(CACHED_LISTINGS - 1);
        self.listings.push_front((content, entries));
        let mut held = 0;
        self.listings.retain(|(_, entries)| {
            held += entries.len();
            held <= CACHED_ENTRIES
        });
    }
}
