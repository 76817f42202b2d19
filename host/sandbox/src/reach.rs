//! Where one command may write. Landlock can only allow a folder whole, so in a folder that holds
//! something protected, and in `/tmp`, the supervisor does the writing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Policy;
use crate::ledger::{self, Ledger};
use crate::policy::Unreadable;

#[derive(Clone)]
pub(crate) struct Reach {
    pub policy: Arc<Policy>,
    /// As it was when the command started.
    pub unreadable: Unreadable,
    /// What tellin keeps for commands in its own folders: their `TMPDIR`, and tools' caches.
    pub provided: Vec<PathBuf>,
    /// The workspace and what the user has granted, but for what is withheld.
    pub folders: Vec<PathBuf>,
    /// Nothing where `/tmp` and `/dev/shm` are shut.
    pub ledger: Option<Arc<Ledger>>,
}

impl Reach {
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.provided == other.provided
            && self.folders == other.folders
            && Arc::ptr_eq(&self.unreadable, &other.unreadable)
    }

    /// The folders that have nothing protected in them.
    pub(crate) fn whole(&self) -> impl Iterator<Item = &PathBuf> {
        let granted = self.folders.iter().filter(|folder| !self.policy.holds_barred(folder));
        self.provided.iter().chain(granted)
    }

    /// The folders that are granted around what they hold.
    pub(crate) fn split(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().filter(|folder| self.policy.holds_barred(folder))
    }

    /// Whether a file that a command makes might have no rule by which to read it.
    pub(crate) fn hides_new_files(&self) -> bool {
        let shared = self.ledger.iter().flat_map(|_| ledger::SHARED).map(Path::new);
        let mut folders = self.split().map(PathBuf::as_path).chain(shared);
        folders.any(|folder| self.unreadable.iter().any(|secret| secret.starts_with(folder)))
    }

    /// Whether it may change what is at a resolved path.
    pub(crate) fn can_write(&self, place: &Path) -> bool {
        self.provided.iter().any(|folder| place.starts_with(folder))
            || !self.policy.is_barred(place)
                && (self.folders.iter().any(|folder| self.policy.grants(folder, place))
                    || self.ledger.as_ref().is_some_and(|ledger| ledger.owns(place)))
    }

    /// Whether it may make, remove or rename the entry at a resolved path.
    pub(crate) fn can_replace(&self, place: &Path) -> bool {
        if self.policy.holds_barred(place) {
            return false;
        }
        let is_inside = place.parent().is_some_and(|folder| self.can_write(folder));
        let is_shared = self.ledger.is_some() && ledger::is_entry(place);
        let is_free = || !self.policy.is_barred(place) && ledger::is_free(place);
        (is_inside || is_shared) && self.can_write(place) || is_shared && is_free()
    }
}
