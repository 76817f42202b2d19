//! The folder of sessions: `ID.jsonl`, with `ID.blobs/`, `ID.name` and `ID.place` beside it where
//! needed.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use tellin_events::{Body, Event, FORMAT_VERSION};

use crate::log::BATCH_BYTES;
use crate::{Blobs, Log, Reader, reader};

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

/// A session's files, to which this process may append.
pub struct Opened {
    pub id: String,
    pub log: Log,
    pub blobs: Blobs,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("There is no session \"{0}\". Run `tellin sessions list --all` to see them.")]
    Missing(String),
    #[error("Several sessions start with \"{0}\". Give more of the id.")]
    Ambiguous(String),
    #[error(
        "Session {0} is open in another tellin. Close it there, or work on a copy with `tellin -r {0} --fork`."
    )]
    InUse(String),
    #[error(
        "Session {id} has format version {version}, and this tellin reads up to {FORMAT_VERSION}. It was left untouched: upgrade tellin to open it."
    )]
    Newer { id: String, version: u64 },
    #[error("Cannot use {}: {source}. Check its permissions and the free space.", path.display())]
    Io { path: PathBuf, source: io::Error },
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |source| StoreError::Io { path: path.to_owned(), source }
}

impl Store {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// A new, empty session. It touches the disk only once something is said in it.
    pub fn create(&self) -> Opened {
        let id = new_id();
        Opened { log: Log::new(self.path(&id, "jsonl")), blobs: self.blobs(&id), id }
    }

    /// Locks a session.
    pub fn open(&self, id: &str) -> Result<Opened, StoreError> {
        let path = self.path(id, "jsonl");
        let file = self.lock(id, "jsonl")?;
        check_version(id, &path, &file)?;
        let log = Log::continuing(path.clone(), file).map_err(at(&path))?;
        Ok(Opened { id: id.to_owned(), log, blobs: self.blobs(id) })
    }

    /// Reads a session without locking it.
    pub fn read(&self, id: &str) -> Result<Reader<BufReader<File>>, StoreError> {
        let path = self.path(id, "jsonl");
        let file = File::open(&path).map_err(at(&path))?;
        check_version(id, &path, &file)?;
        Ok(Reader::new(BufReader::with_capacity(BATCH_BYTES, file)))
    }

    /// A new session that begins with those events of `parent` that are to be kept. It appears
    /// whole or not at all.
    pub fn fork(&self, parent: &str, keep: impl Fn(&Event) -> bool) -> Result<Opened, StoreError> {
        self.clear_unfinished_forks();
        let mut source = self.read(parent)?;
        let id = new_id();
        let blobs = self.blobs(&id);
        let mut log = Log::new(self.path(&id, "fork"));
        let mut copy = || {
            while let Some(event) = source.next().transpose()? {
                match &event.body {
                    Body::SessionName(_) => {}
                    Body::SessionStart(_) => {
                        let mut record = serde_json::to_value(&event)?;
                        record["data"]["id"] = id.clone().into();
                        record["data"]["parent"] = parent.into();
                        log.copy(record.to_string().as_bytes(), &event.body)?;
                    }
                    body if keep(&event) => log.copy(source.record(), body)?,
                    _ => {}
                }
            }
            log.flush()?;
            self.blobs(parent).share_with(&blobs)?;
            log.rename(self.path(&id, "jsonl"))
        };
        if let Err(error) = copy() {
            // What cannot be removed now goes with the next fork.
            self.remove(&id, "fork").ok();
            return Err(at(&self.folder)(error));
        }
        Ok(Opened { id, log, blobs })
    }

    /// Removes what processes that died while forking have left.
    fn clear_unfinished_forks(&self) {
        for name in self.file_names().unwrap_or_default() {
            if let Some(id) = name.strip_suffix(".fork")
                && let Ok(_lock) = self.lock(id, "fork")
                && !self.path(id, "jsonl").exists()
            {
                self.remove(id, "fork").ok();
            }
        }
    }

    /// The whole id of the one session that starts with `prefix`.
    pub fn resolve(&self, prefix: &str) -> Result<String, StoreError> {
        let wanted = prefix.trim().to_ascii_lowercase();
        let names = self.file_names()?;
        let mut ids = names.iter().filter_map(|name| name.strip_suffix(".jsonl"));
        let mut matching = ids.by_ref().filter(|id| !wanted.is_empty() && id.starts_with(&wanted));
        match (matching.next(), matching.next()) {
            (Some(id), None) => Ok(id.to_owned()),
            (Some(_), Some(_)) => Err(StoreError::Ambiguous(prefix.to_owned())),
            (None, _) => Err(StoreError::Missing(prefix.to_owned())),
        }
    }

    /// Removes a session that no process has open, with all that belongs to it.
    pub fn delete(&self, id: &str) -> Result<(), StoreError> {
        let _lock = self.lock(id, "jsonl")?;
        self.remove(id, "jsonl")
    }

    /// The log goes last, so that nothing of a session is left without it.
    fn remove(&self, id: &str, log: &str) -> Result<(), StoreError> {
        for path in ["blobs", "name", "place", log].map(|extension| self.path(id, extension)) {
            let removed =
                if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            match removed {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(at(&path)(error));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn lock(&self, id: &str, extension: &str) -> Result<File, StoreError> {
        let path = self.path(id, extension);
        let file = OpenOptions::new().read(true).append(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(id.to_owned())),
            Err(TryLockError::Error(error)) => Err(at(&path)(error)),
        }
    }

    pub(crate) fn file_names(&self) -> Result<HashSet<String>, StoreError> {
        match fs::read_dir(&self.folder) {
            Ok(entries) => {
                Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(HashSet::new()),
            Err(error) => Err(at(&self.folder)(error)),
        }
    }

    fn blobs(&self, id: &str) -> Blobs {
        Blobs::at(self.path(id, "blobs"))
    }

    pub(crate) fn path(&self, id: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{id}.{extension}"))
    }
}

fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Whether this is a whole id, and not just the start of one.
pub fn is_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Log {
    /// The folder of sessions that it is in.
    pub fn store(&self) -> Store {
        Store::at(self.path().parent().unwrap_or(self.path()).into())
    }
}

fn check_version(id: &str, path: &Path, file: &File) -> Result<(), StoreError> {
    let mut source = BufReader::new(file);
    let mut first_line = Vec::new();
    source.by_ref().take(64 * 1024).read_until(b'\n', &mut first_line).map_err(at(path))?;
    if let Some(version) = reader::version(&first_line)
        && version > FORMAT_VERSION.into()
    {
        return Err(StoreError::Newer { id: id.to_owned(), version });
    }
    source.rewind().map_err(at(path))
}
