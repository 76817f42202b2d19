//! Which folders a session's checkpoints cover, and where they are kept.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tellin_agent::Session;
use tellin_events::CheckpointPlace;
use tellin_snapshot::{Checkpoint, Limits, Options, Workspace};

use super::Ledger;
use crate::Toolbox;

/// A home folder holds far more than a project, and most of it is nobody's work in progress.
const HOME_ENTRIES: u64 = 50_000;
const HOME_BYTES: u64 = 512 << 20;

pub(crate) struct Checkpoints {
    /// Has a store for each working tree.
    folder: PathBuf,
    open: Mutex<Option<(Options, Workspace)>>,
}

impl Checkpoints {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::default() }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.open.is_locked()
    }

    /// It never waits: while the workspace is in use, the answer is no.
    pub(super) fn is_still_at(&self, options: &Options, latest: Checkpoint) -> bool {
        let Some(open) = self.open.try_lock() else { return false };
        open.as_ref().is_some_and(|(opened, it)| opened == options && it.is_still_at(latest))
    }

    /// Runs `work` with the workspace to itself. It blocks.
    pub(super) fn with<T>(
        &self,
        options: &Options,
        work: impl FnOnce(&mut Workspace) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut open = self.open.lock();
        let kept = open.take().filter(|(opened, _)| opened == options);
        let (_, workspace) = match kept {
            Some(kept) => open.insert(kept),
            None => open.insert((options.clone(), Workspace::open(options.clone())?)),
        };
        work(workspace)
    }
}

impl Toolbox {
    /// A session keeps its store wherever it is resumed, and its paths then lead into the present
    /// workspace. In its own it keeps its roots too, which a turn that deleted `.git` has obscured.
    pub(super) fn checkpoint_options(&self, session: &Session) -> Options {
        let policy = self.sandbox.policy();
        let logged = session.fold(|ledger: &Ledger| ledger.place.clone());
        let roots = match &logged {
            Some(place) if Path::new(&place.cwd) == policy.workspace && !place.roots.is_empty() => {
                place.roots.iter().map(PathBuf::from).collect()
            }
            _ => policy.project(),
        };
        let store = logged.map(|place| place.store).filter(|name| is_store_name(name));
        let store = store.unwrap_or_else(|| Options::store_name(&roots[0]));
        let mut options = Options {
            store: self.checkpoints.folder.join(store),
            roots,
            excluded: policy.own.clone(),
            limits: Limits::default(),
        };
        if let Some(home) = self.home_within(&options) {
            options.limits.entries = HOME_ENTRIES;
            options.limits.bytes = HOME_BYTES;
            options.excluded.extend(policy.secrets.iter().cloned());
            let entries = std::fs::read_dir(home).into_iter().flatten().flatten();
            let hidden = entries.filter(|entry| {
                let name = entry.file_name();
                name.as_encoded_bytes().starts_with(b".") && name != ".git" && entry.path().is_dir()
            });
            options.excluded.extend(hidden.map(|entry| entry.path()));
        }
        options
    }

    pub(super) fn home_within(&self, options: &Options) -> Option<&Path> {
        self.sandbox.policy().home.as_deref().filter(|home| home.starts_with(&options.roots[0]))
    }

    pub(super) fn checkpoint_place(&self, options: &Options) -> CheckpointPlace {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        CheckpointPlace {
            store: text(options.store.file_name().unwrap_or_default().as_ref()),
            cwd: text(&self.sandbox.policy().workspace),
            roots: options.roots.iter().map(|root| text(root)).collect(),
        }
    }
}

pub(super) fn is_store_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}
