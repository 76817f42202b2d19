//! Removes the checkpoints that no session names any more.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use tellin_events::Body;
use tellin_session::Store;
use tellin_snapshot::Checkpoint;

use super::workspace::is_store_name;

/// What one session's log names.
#[derive(Default)]
struct Needs {
    store: Option<String>,
    checkpoints: Vec<Checkpoint>,
}

/// The logs are the only record of who needs which checkpoint, so a fork shares its parent's.
pub struct Collector {
    sessions: Store,
    /// By session, with the time of the log that was read.
    needs: HashMap<String, (SystemTime, Needs)>,
    /// The stores of the sessions that are being deleted.
    loosened: Vec<String>,
}

impl Collector {
    pub fn new(sessions: Store) -> Self {
        Self { sessions, needs: HashMap::new(), loosened: Vec::new() }
    }

    /// Call it before a session is deleted.
    pub fn release(&mut self, id: &str) {
        self.loosened.extend(self.read(id).ok().and_then(|needs| needs.store));
    }

    /// Collects the released sessions' stores in `folder`, and those that no session names.
    pub fn collect(mut self, folder: &Path) -> io::Result<()> {
        let stores = match std::fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            listed => listed?,
        };
        self.refresh()?;
        for store in stores {
            let name = store?.file_name().to_string_lossy().into_owned();
            if is_store_name(&name)
                && (self.loosened.contains(&name) || self.needed(&name).is_empty())
            {
                let store = folder.join(&name);
                tellin_snapshot::collect(&store, || self.refresh().map(|()| self.needed(&name)))?;
            }
        }
        Ok(())
    }

    fn needed(&self, store: &str) -> Vec<Checkpoint> {
        let all = self.needs.values().map(|(_, needs)| needs);
        let of_store = all.filter(|needs| needs.store.as_deref() == Some(store));
        of_store.flat_map(|needs| needs.checkpoints.iter().copied()).collect()
    }

    /// A log that cannot be read is an error, since it may need anything.
    fn refresh(&mut self) -> io::Result<()> {
        let mut known = std::mem::take(&mut self.needs);
        for (modified, id) in self.sessions.dated().map_err(io::Error::other)? {
            let needs = match known.remove(&id).filter(|(read, _)| *read == modified) {
                Some((_, needs)) => needs,
                None => self.read(&id).map_err(io::Error::other)?,
            };
            self.needs.insert(id, (modified, needs));
        }
        Ok(())
    }

    fn read(&self, id: &str) -> Result<Needs, Box<dyn std::error::Error + Send + Sync>> {
        let mut needs = Needs::default();
        for event in self.sessions.read(id)?.mentioning("checkpoint") {
            let ids = match &event?.body {
                Body::CheckpointSave(save) => {
                    needs.store = save.place.as_ref().map(|it| it.store.clone()).or(needs.store);
                    vec![save.id.clone()]
                }
                Body::UndoStart(undo) => undo.checkpoints.iter().flatten().cloned().collect(),
                _ => continue,
            };
            needs.checkpoints.extend(ids.iter().filter_map(|id| id.parse::<Checkpoint>().ok()));
        }
        Ok(needs)
    }
}
