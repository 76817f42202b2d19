//! The folder of sessions: `ID.jsonl`, with `ID.blobs/` and `ID.name` beside it where needed.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tellin_events::{Body, Event, FORMAT_VERSION, SessionStart};

use crate::{Blobs, Log, Records, reader};

/// A title is looked for in this many records, and is at most this many characters.
const TITLE_RECORDS: usize = 200;
const TITLE_LENGTH: usize = 100;

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

/// A session that this process may append to.
pub struct Session {
    pub id: String,
    pub log: Log,
    pub blobs: Blobs,
    pub records: Records,
}

/// A session as a list shows it.
#[derive(Clone, Debug)]
pub struct Listing {
    pub id: String,
    pub cwd: String,
    /// Its name, or else the start of its first prompt.
    pub title: String,
    pub modified: SystemTime,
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

fn at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |source| StoreError::Io { path: path.to_owned(), source }
}

impl Store {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// A new, empty session. It touches the disk only once something is said in it.
    pub fn create(&self) -> Session {
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        let log = Log::new(self.path(&id, "jsonl"));
        Session { log, blobs: self.blobs(&id), id, records: Records::default() }
    }

    /// Locks and reads a session.
    pub fn open(&self, id: &str) -> Result<Session, StoreError> {
        let path = self.path(id, "jsonl");
        let file = self.lock(id)?;
        check_version(id, &path, &file)?;
        let mut log = Log::continuing(path.clone(), file).map_err(at(&path))?;
        let mut records = Records::default();
        records.damaged = log.replay(|event| records.events.push(event)).map_err(at(&path))?;
        Ok(Session { id: id.to_owned(), log, blobs: self.blobs(id), records })
    }

    /// Reads a session without locking it.
    pub fn read(&self, id: &str) -> Result<Records, StoreError> {
        let path = self.path(id, "jsonl");
        let file = File::open(&path).map_err(at(&path))?;
        check_version(id, &path, &file)?;
        Records::read(BufReader::new(file)).map_err(at(&path))
    }

    /// A new session that begins with `events`, a prefix of the session `parent`.
    pub fn fork(&self, parent: &str, mut events: Vec<Event>) -> Result<Session, StoreError> {
        let mut session = self.create();
        events.retain(|event| !matches!(event.body, Body::SessionName(_)));
        if let Some(first) = events.first_mut()
            && let Body::SessionStart(start) = &first.body
        {
            let (id, parent) = (session.id.clone(), Some(parent.to_owned()));
            first.body = SessionStart { id, parent, ..SessionStart::clone(start) }.into();
        }
        self.blobs(parent).share_with(&session.blobs).map_err(at(&self.folder))?;
        events.iter().try_for_each(|event| session.log.append(event)).map_err(at(&self.folder))?;
        session.records.events = events;
        Ok(session)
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

    /// Every session, newest first. Each is opened only when the iterator reaches it.
    pub fn list(&self) -> Result<impl Iterator<Item = Listing>, StoreError> {
        let names = self.file_names()?;
        let dated = names.iter().filter_map(|name| {
            let id = name.strip_suffix(".jsonl")?;
            let modified = fs::metadata(self.folder.join(name)).ok()?.modified().ok()?;
            Some((modified, id.to_owned()))
        });
        let mut dated: Vec<_> = dated.collect();
        dated.sort_unstable_by(|a, b| b.cmp(a));
        Ok(dated.into_iter().filter_map(move |(modified, id)| {
            let (cwd, mut title) = heading(&self.path(&id, "jsonl")).ok()?;
            if names.contains(&format!("{id}.name")) {
                title = fs::read_to_string(self.path(&id, "name")).unwrap_or(title);
            }
            Some(Listing { id, cwd, title, modified })
        }))
    }

    /// Copies a `session/name` to where a listing finds it without reading the whole log.
    pub fn index_name(&self, id: &str, name: &str) -> Result<(), StoreError> {
        let path = self.path(id, "name");
        fs::write(&path, name).map_err(at(&path))
    }

    /// Removes a session that no process has open, with all that belongs to it.
    pub fn delete(&self, id: &str) -> Result<(), StoreError> {
        let _lock = self.lock(id)?;
        for path in ["blobs", "name", "jsonl"].map(|extension| self.path(id, extension)) {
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

    fn lock(&self, id: &str) -> Result<File, StoreError> {
        let path = self.path(id, "jsonl");
        let file = OpenOptions::new().read(true).append(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(id.to_owned())),
            Err(TryLockError::Error(error)) => Err(at(&path)(error)),
        }
    }

    fn file_names(&self) -> Result<HashSet<String>, StoreError> {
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

    fn path(&self, id: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{id}.{extension}"))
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

/// A log's workspace and the start of its first prompt.
fn heading(path: &Path) -> io::Result<(String, String)> {
    let mut cwd = String::new();
    for line in BufReader::with_capacity(2048, File::open(path)?).split(b'\n').take(TITLE_RECORDS) {
        let prompt = match reader::parse(&line?).map(|event| event.body) {
            Some(Body::SessionStart(start)) => {
                cwd.clone_from(&start.cwd);
                continue;
            }
            Some(Body::UserQueued(queued)) => queued.message.shown(),
            Some(Body::UserMessage(message)) => message.shown(),
            _ => continue,
        };
        let start: String = prompt.trim_start().chars().take(TITLE_LENGTH).collect();
        return Ok((cwd, start.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    Ok((cwd, String::new()))
}
