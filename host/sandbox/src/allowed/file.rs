//! The rights that outlast a run, in one file that every tellin of the user shares.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tellin_base::Result;
use tellin_base::stored;

use super::{Grant, Right, Span};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Contents {
    everywhere: Vec<Entry>,
    projects: BTreeMap<PathBuf, Vec<Entry>>,
}

#[derive(Deserialize, PartialEq, Serialize)]
#[serde(untagged)]
enum Entry {
    Known(Right),
    /// From a later release. It allows nothing here, and is kept.
    Other(serde_json::Value),
}

/// Inode, length and time of change. Each save makes a new file.
type Stamp = (u64, u64, i64, i64);

/// It reads the disk, so it is not called at start-up.
pub(super) type FindProject = Box<dyn FnOnce() -> PathBuf + Send>;

pub(super) struct AllowedFile {
    path: PathBuf,
    project: LazyLock<PathBuf, FindProject>,
    last_read: Mutex<Option<(Stamp, Vec<Grant>)>>,
}

impl AllowedFile {
    pub(super) fn new(path: PathBuf, project: FindProject) -> Self {
        Self { path, project: LazyLock::new(project), last_read: Mutex::default() }
    }

    /// What holds in this project now, whichever process last changed it.
    pub(super) fn grants(&self) -> Result<Vec<Grant>> {
        let Ok(file) = self.path.metadata() else { return Ok(Vec::new()) };
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let mut last_read = self.last_read.lock();
        if let Some((_, grants)) = last_read.as_ref().filter(|(known, _)| *known == stamp) {
            return Ok(grants.clone());
        }
        let mut contents: Contents = stored::read(&self.path)?;
        let here = contents.projects.remove(&*self.project).unwrap_or_default();
        let mut grants = Vec::new();
        for (span, entries) in [(Span::Project, here), (Span::Everywhere, contents.everywhere)] {
            for entry in entries {
                if let Entry::Known(right) = entry {
                    grants.push(Grant { right, span });
                }
            }
        }
        *last_read = Some((stamp, grants.clone()));
        Ok(grants)
    }

    /// Adds or removes a grant for the project or for everywhere. It waits for the disk.
    pub(super) fn set(&self, grant: &Grant, is_allowed: bool) -> Result<()> {
        let saved = stored::update(&self.path, |contents: &mut Contents| {
            let entries = match grant.span {
                Span::Everywhere => &mut contents.everywhere,
                _ => contents.projects.entry(self.project.clone()).or_default(),
            };
            let entry = Entry::Known(grant.right.clone());
            entries.retain(|other| *other != entry);
            if is_allowed {
                entries.push(entry);
            }
            contents.projects.retain(|_, entries| !entries.is_empty());
        });
        self.last_read.lock().take();
        saved
    }
}
