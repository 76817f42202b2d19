//! Keeps confined commands from planting programs that git would later run unconfined.
//! It reads and writes the repository's files itself, and runs git only confined and read-only.

mod config;
mod grammar;
mod guard;
mod history;
mod index;
mod survey;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use guard::Watch;
pub use guard::{GitGuard, Reverted};
pub(crate) use history::History;

use tellin_base::git::pointer;
use tokio::task::spawn_blocking;

use crate::ledger::is_shared;
use crate::{Policy, Sandbox};

impl Sandbox {
    /// Puts back what has changed in git's hooks and configuration while confined processes run.
    pub async fn revert_git_changes(&self) -> Vec<Reverted> {
        let Some(guard) = self.0.git.get().filter(|guard| guard.is_watching()).cloned() else {
            return Vec::new();
        };
        spawn_blocking(move || guard.revert()).await.unwrap_or_default()
    }

    /// Has `watch` tell of the next change to git's hooks and configuration.
    pub async fn watch_git_files(
        &self,
        mut watch: tellin_base::Watch,
    ) -> io::Result<tellin_base::Watch> {
        let guard = self.git().clone();
        spawn_blocking(move || watch.aim(guard.targets()).map(|()| watch)).await?
    }

    pub async fn have_git_files_changed(&self) -> bool {
        let guard = self.git().clone();
        spawn_blocking(move || guard.differs()).await.unwrap_or(true)
    }

    /// Whether a confined process runs, whose changes to git's files may yet be put back. It blocks.
    pub fn is_guarding_git(&self) -> bool {
        self.0.git.get().is_some_and(|guard| guard.has_watchers())
    }

    /// The same without blocking, and so yes where it cannot tell.
    pub fn may_be_guarding_git(&self) -> bool {
        self.0.git.get().is_some_and(|guard| guard.is_watching())
    }

    /// Does blocking work as if a confined process did, and puts back what it has planted.
    pub fn guarding_git<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Reverted>) {
        let _watch = self.git().watch(&[]);
        (work(), self.git().revert())
    }

    /// Makes changes again that were put back.
    pub async fn reapply_git_changes(&self, changes: Vec<Reverted>) -> io::Result<()> {
        let sandbox = self.clone();
        spawn_blocking(move || sandbox.git().reapply(&changes)).await?
    }
}

impl Policy {
    /// The project's working tree, then its git folder if that lies elsewhere.
    pub fn project(&self) -> Vec<PathBuf> {
        let tree = self.repository.tree.as_ref().unwrap_or(&self.workspace);
        let store = self.repository.store.iter().filter(|store| !store.starts_with(tree));
        [tree].into_iter().chain(store).cloned().collect()
    }
}

/// Where the workspace's repository keeps its data.
#[derive(Debug, Default)]
pub(crate) struct Repository {
    /// The folder that a commit writes to, where that is not the workspace's own `.git`: in a
    /// subfolder of a repository, a linked worktree or a submodule.
    pub store: Option<PathBuf>,
    /// The top of the working tree, where the workspace is a folder inside it.
    pub tree: Option<PathBuf>,
}

impl Repository {
    pub(crate) fn around(workspace: &Path, home: Option<&Path>) -> Self {
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists());
        // A repository of dotfiles does not make every project under it part of itself.
        let holds_home = |top: &Path| home.is_some_and(|home| home.starts_with(top));
        let top = top.filter(|top| !holds_home(top) && !is_shared(top) && top.parent().is_some());
        let store = top.and_then(store_of).filter(|store| *store != workspace.join(".git"));
        let tree = top.filter(|top| store.is_some() && *top != workspace).map(Path::to_owned);
        Self { store, tree }
    }
}

/// A `.git` file can name any folder, so it counts only where git's own layout vouches for it.
fn store_of(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let target = pointer(&dot_git, "gitdir: ")?;
    if pointer(&target.join("gitdir"), "").is_some_and(|back| back == dot_git) {
        let worktrees = target.parent().filter(|parent| parent.ends_with("worktrees"))?;
        return worktrees.parent().map(Path::to_owned);
    }
    let mut outer = top.ancestors().skip(1);
    outer.any(|folder| target.starts_with(folder.join(".git/modules"))).then_some(target)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
