//! Lists the sessions, each with its title and the folder in which it last ran.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use tellin_base::private::{self, Survives};
use tellin_events::Body;

use crate::store::at;
use crate::{Store, StoreError, reader};

/// A title is looked for in this many records, and is at most this many characters.
const TITLE_RECORDS: usize = 200;
const TITLE_LENGTH: usize = 100;

/// A session as a list shows it.
#[derive(Clone, Debug)]
pub struct Listing {
    pub id: String,
    pub place: Place,
    /// Its name, or else the start of its first prompt.
    pub title: String,
    pub modified: SystemTime,
}

/// A workspace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub path: String,
    /// Its inode and time of birth, which a rename keeps and a new folder never has.
    pub identity: Option<String>,
}

impl Place {
    pub fn of(folder: &Path) -> Self {
        let identity = folder.metadata().ok().and_then(|folder| {
            let born = folder.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
            Some(format!("{:x}-{:x}", folder.ino(), born.as_nanos()))
        });
        Self { path: folder.to_string_lossy().into_owned(), identity }
    }

    /// Whether `here` has this place's path, or is this folder under a new one.
    pub fn is(&self, here: &Place) -> bool {
        self.path == here.path || self.identity.is_some() && self.identity == here.identity
    }
}

impl Store {
    /// Each session's id, after the time of its last record.
    pub fn dated(&self) -> Result<Vec<(SystemTime, String)>, StoreError> {
        Ok(self.date(&self.file_names()?))
    }

    fn date(&self, names: &HashSet<String>) -> Vec<(SystemTime, String)> {
        let dated = names.iter().filter_map(|name| {
            let id = name.strip_suffix(".jsonl")?;
            let modified = fs::metadata(self.path(id, "jsonl")).ok()?.modified().ok()?;
            Some((modified, id.to_owned()))
        });
        dated.collect()
    }

    /// Every session, newest first. Each is opened only when the iterator reaches it.
    pub fn list(&self) -> Result<impl Iterator<Item = Listing>, StoreError> {
        let names = self.file_names()?;
        let mut dated = self.date(&names);
        dated.sort_unstable_by(|a, b| b.cmp(a));
        Ok(dated.into_iter().filter_map(move |(modified, id)| {
            let (place, title) = heading(&self.path(&id, "jsonl")).ok()?;
            let has = |extension| names.contains(&format!("{id}.{extension}"));
            let name = has("name").then(|| fs::read_to_string(self.path(&id, "name")).ok());
            let moved = has("place").then(|| self.indexed_place(&id));
            let place = moved.flatten().unwrap_or(place);
            Some(Listing { place, title: name.flatten().unwrap_or(title), modified, id })
        }))
    }

    /// Copies a `session/name` to where a listing finds it without reading the whole log.
    pub fn index_name(&self, id: &str, name: &str) -> Result<(), StoreError> {
        self.index(id, "name", name)
    }

    /// Notes where a stored session runs now, if that is not where it last ran.
    pub fn index_place(&self, id: &str, here: &Place) -> Result<(), StoreError> {
        let began = || Some(heading(&self.path(id, "jsonl")).ok()?.0);
        match self.indexed_place(id).or_else(began) {
            Some(last) if last == *here => Ok(()),
            _ => {
                let identity = here.identity.as_deref().unwrap_or_default();
                self.index(id, "place", &format!("{identity}\n{}", here.path))
            }
        }
    }

    fn indexed_place(&self, id: &str) -> Option<Place> {
        let text = fs::read_to_string(self.path(id, "place")).ok()?;
        let (identity, path) = text.split_once('\n')?;
        Some(Place { path: path.into(), identity: (!identity.is_empty()).then(|| identity.into()) })
    }

    fn index(&self, id: &str, extension: &str, text: &str) -> Result<(), StoreError> {
        let path = self.path(id, extension);
        private::replace(&path, text.as_bytes(), Survives::Crash).map_err(at(&path))
    }
}

/// A log's workspace and the start of its first prompt.
fn heading(path: &Path) -> io::Result<(Place, String)> {
    let mut place = Place::default();
    for line in BufReader::with_capacity(2048, File::open(path)?).split(b'\n').take(TITLE_RECORDS) {
        let prompt = match reader::parse(&line?).map(|event| event.body) {
            Some(Body::SessionStart(start)) => {
                place = Place { path: start.cwd.clone(), identity: start.folder.clone() };
                continue;
            }
            Some(Body::UserQueued(queued)) => queued.message.shown(),
            Some(Body::UserMessage(message)) => message.shown(),
            _ => continue,
        };
        let start: String = prompt.trim_start().chars().take(TITLE_LENGTH).collect();
        return Ok((place, start.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    Ok((place, String::new()))
}
