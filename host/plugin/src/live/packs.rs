//! The folders of the running plugins that bring Markdown commands and skills.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::{Loading, Registrar};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// A cheap handle to that list.
#[derive(Clone, Default)]
pub struct Packs(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    /// By plugin.
    folders: BTreeMap<String, PathBuf>,
    follower: Option<UnboundedSender<Loading>>,
}

impl Packs {
    pub fn folders(&self) -> Vec<PathBuf> {
        self.0.lock().folders.values().cloned().collect()
    }

    /// Tells of each change. Commands and requests wait until the follower drops what it is sent.
    pub fn follow(&self) -> UnboundedReceiver<Loading> {
        let (sender, changes) = mpsc::unbounded_channel();
        self.0.lock().follower = Some(sender);
        changes
    }

    pub(crate) fn set(&self, plugin: &str, folder: Option<&Path>, registrar: &Registrar) {
        let mut shelf = self.0.lock();
        let before = match folder {
            Some(folder) => shelf.folders.insert(plugin.into(), folder.into()),
            None => shelf.folders.remove(plugin),
        };
        let follower = shelf.follower.clone().filter(|_| folder.is_some() || before.is_some());
        drop(shelf);
        if let Some(follower) = follower {
            drop(follower.send(registrar.loading("commands and skills")));
        }
    }
}
