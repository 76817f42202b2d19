//! Remembers a repository's hooks and configuration while confined processes run, and puts back
//! what they change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use tellin_base::disk::{read_resolved, write_resolved};
use tellin_base::path::resolve;
use tellin_base::{CLOCK_LAG, last_change};

use super::index::Gitlinks;
use super::survey::{Places, Surveyor, git_folder};
use super::{children, config};
use crate::policy::Policy;

/// Hooks can be whole programs. A larger one is compared by its size and time alone.
const MAX_FILE: u64 = 32 << 20;
/// Besides hooks, what in a git folder can name a program.
const STORE_FILES: [&str; 3] = ["config", "config.worktree", "commondir"];
/// Submodules nest, and their names may hold slashes.
const MAX_DEPTH: usize = 16;
/// Work that takes less than this holds the runtime up less than a hand-over to a thread is worth.
const BRIEF: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node {
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    /// Something that cannot be copied. It can be removed, but not brought back.
    Opaque {
        size: u64,
        modified: Option<SystemTime>,
    },
}

type Snapshot = BTreeMap<PathBuf, Node>;

pub struct GitGuard {
    surveyor: Surveyor,
    state: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    watchers: usize,
    /// When the first confined process started. An older file is not the agent's.
    since: Option<Duration>,
    gitlinks: Gitlinks,
    places: Places,
    /// The files in writable folders that hooks link to.
    linked: BTreeSet<PathBuf>,
    baseline: Snapshot,
    /// How long the baseline took.
    took: Option<Duration>,
}

/// Held for as long as a confined process lives.
pub(crate) struct Watch(Arc<GitGuard>);

/// A change that was put back, and can be made again if the user approves.
#[derive(Clone, Debug)]
pub struct Reverted {
    pub path: PathBuf,
    /// Why putting it back failed, if it did.
    pub failure: Option<String>,
    pub(super) kept: Option<Node>,
    pub(super) wanted: Option<Node>,
}

impl GitGuard {
    /// `config_home` is `XDG_CONFIG_HOME`.
    pub(crate) fn new(
        policy: &Policy,
        config_home: Option<PathBuf>,
        is_writable: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let in_home = |name| policy.home.as_ref().map(|home| home.join(name));
        let own = config_home.or_else(|| in_home(".config")).map(|home| home.join("git/config"));
        let global = [Some("/etc/gitconfig".into()), own, in_home(".gitconfig")];
        let surveyor = Surveyor {
            workspace: policy.workspace.clone(),
            store: policy.repository.store.clone(),
            is_writable: Box::new(is_writable),
            granted: Mutex::default(),
            home: policy.home.clone(),
            global: global.into_iter().flatten().collect(),
        };
        Arc::new(Self { surveyor, state: Mutex::default() })
    }

    /// Guards these folders too, from now on. Call it before anything is written in them.
    pub fn include(&self, folders: &[PathBuf]) {
        let new: Vec<_> = folders.iter().filter(|new| !self.surveyor.can_write(new)).collect();
        if new.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        let old = self.surveyor.granted.lock().clone();
        self.surveyor.granted.lock().extend(new.into_iter().cloned());
        if state.watchers > 0 {
            // What is in the old folders may be a running job's doing, and is no baseline.
            let is_new = |path: &PathBuf| {
                !(self.surveyor.is_writable)(path)
                    && !old.iter().any(|folder| path.starts_with(folder))
            };
            let places = self.surveyor.survey(&mut state.gitlinks);
            state.places.add(places, is_new);
            let found = state.snapshot().into_iter().filter(|(path, _)| is_new(path));
            state.baseline.extend(found);
        }
    }

    /// Whether git would take a program from this resolved path, though it is in no `.git`.
    pub fn covers(&self, path: &Path) -> bool {
        let mut state = self.state.lock();
        if state.watchers == 0 {
            self.take_baseline(&mut state);
        }
        let Places { stores, configs, .. } = &state.places;
        state.baseline.contains_key(path)
            || state.linked.contains(path)
            || configs.contains(path)
            || state.places.is_hook(path)
            || stores
                .iter()
                .any(|store| *store != self.surveyor.workspace && path.starts_with(store))
    }

    /// Whether git takes programs from files that a commit could hold.
    pub(super) fn guards_working_tree(&self) -> bool {
        let mut state = self.state.lock();
        if state.watchers == 0 {
            self.take_baseline(&mut state);
        }
        let Places { stores, hook_folders, configs, .. } = &state.places;
        let mut named = hook_folders.keys().chain(configs).chain(&state.linked);
        named.any(|path| !stores.iter().any(|store| path.starts_with(store)))
    }

    fn take_baseline(&self, state: &mut Records) {
        let start = Instant::now();
        state.places = self.surveyor.survey(&mut state.gitlinks);
        state.linked.clear();
        state.baseline = state.snapshot();
        let links = state.baseline.iter().filter(|(_, node)| matches!(node, Node::Link(_)));
        for target in links.filter_map(|(link, _)| resolve(link).ok()).collect::<Vec<_>>() {
            if self.surveyor.can_write(&target) && !target.is_dir() {
                record_unless_folder(&target, &mut state.baseline);
                state.linked.insert(target);
            }
        }
        state.took = Some(start.elapsed());
    }

    /// Whether the next look at git's files can be expected to be brief, as the last one was.
    pub(crate) fn is_brief(&self) -> bool {
        let state = self.state.try_lock().filter(|state| state.gitlinks.are_small());
        state.and_then(|state| state.took).is_some_and(|took| took < BRIEF)
    }

    /// Takes in the repositories that the index has gained. No other place is added, since a
    /// setting that names one is itself put back.
    fn add_new_stores(&self, state: &mut Records) {
        for store in self.surveyor.stores(&mut state.gitlinks) {
            if !state.places.stores.contains(&store) {
                let mut found = Snapshot::new();
                record_store(&store, 0, &mut found);
                found.retain(|path, _| {
                    !state.baseline.contains_key(path)
                        && path.symlink_metadata().ok().as_ref().map(last_change) < state.since
                });
                state.baseline.append(&mut found);
                state.places.stores.insert(store);
            }
        }
    }

    pub(crate) fn watch(self: &Arc<Self>, granted: &[PathBuf]) -> Watch {
        self.include(granted);
        let mut state = self.state.lock();
        if state.watchers == 0 {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            state.since.get_or_insert(now.saturating_sub(CLOCK_LAG));
            self.take_baseline(&mut state);
        }
        state.watchers += 1;
        Watch(self.clone())
    }

    /// What to watch for a change to be put back, and whether each counts with all below it.
    pub(super) fn targets(&self) -> BTreeMap<PathBuf, bool> {
        let state = self.state.lock();
        let Places { stores, hook_folders, configs, .. } = &state.places;
        let named = state.baseline.keys().chain(configs).chain(hook_folders.keys()).cloned();
        let in_store = |store: &PathBuf| STORE_FILES.map(|name| store.join(name));
        let files = named.chain(stores.iter().flat_map(in_store)).map(|path| (path, false));
        files.chain(stores.iter().map(|store| (store.join("hooks"), true))).collect()
    }

    pub(super) fn differs(&self) -> bool {
        let state = self.state.lock();
        state.snapshot() != state.baseline
    }

    pub(super) fn has_watchers(&self) -> bool {
        self.state.lock().watchers > 0
    }

    /// Never waits: while the records are in use, the answer is yes.
    pub(super) fn is_watching(&self) -> bool {
        self.state.try_lock().is_none_or(|state| state.watchers > 0)
    }

    /// Puts back what changed since watching began.
    pub(super) fn revert(&self) -> Vec<Reverted> {
        let mut state = self.state.lock();
        if state.watchers == 0 {
            return Vec::new();
        }
        self.add_new_stores(&mut state);
        let now = state.snapshot();
        // Sorted, so that a link which stands in for a folder goes before the folder is refilled.
        let paths: BTreeSet<_> = state.baseline.keys().chain(now.keys()).collect();
        let reverted = paths.into_iter().filter_map(|path| {
            let (before, wanted) = (state.baseline.get(path), now.get(path));
            if before == wanted {
                return None;
            }
            let kept = state.allowed(path, before, wanted, &self.surveyor.workspace);
            (kept.as_ref() != wanted).then(|| Reverted {
                failure: place(path, kept.as_ref()).err().map(|error| error.to_string()),
                path: path.clone(),
                kept,
                wanted: wanted.cloned(),
            })
        });
        reverted.collect()
    }

    /// Makes changes again that the user has approved.
    pub(super) fn reapply(&self, changes: &[Reverted]) -> io::Result<()> {
        let mut state = self.state.lock();
        // Removals first: a folder may have to make way for a link.
        for change in changes.iter().rev() {
            place(&change.path, change.wanted.as_ref())?;
            match change.wanted.clone() {
                Some(node) => state.baseline.insert(change.path.clone(), node),
                None => state.baseline.remove(&change.path),
            };
        }
        Ok(())
    }
}

impl Records {
    /// Whether the repository, submodule or worktree that held this file is gone altogether.
    fn was_deleted_whole(&self, path: &Path, workspace: &Path) -> bool {
        let hooks = path.ancestors().filter(|folder| folder.ends_with("hooks"));
        let hooks =
            hooks.filter(|hooks| self.places.stores.iter().any(|store| hooks.starts_with(store)));
        let store = hooks.last().unwrap_or(path).parent();
        // A nested `.git` becomes a file when its data is moved elsewhere.
        let has_moved = |store: &Path| store.is_file() && !is_around(store, workspace);
        store.is_some_and(|store| {
            store.symlink_metadata().is_err() || has_moved(store) && git_folder(store).is_some()
        })
    }

    fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::new();
        let Places { stores, hook_folders, configs, steps } = &self.places;
        // What lies behind a link is not ours to change. The link itself is recorded.
        let is_direct = |path: &PathBuf| {
            path.parent().is_some_and(|folder| resolve(folder).is_ok_and(|real| real == folder))
        };
        for store in stores.iter().filter(|store| is_direct(store)) {
            record_store(store, 0, &mut snapshot);
        }
        let folders =
            hook_folders.keys().filter(|folder| !folder.is_symlink() && is_direct(folder));
        let hooks =
            folders.flat_map(|folder| children(folder)).filter(|path| self.places.is_hook(path));
        let links = steps.iter().filter(|step| step.is_symlink());
        let files = links.chain(configs).chain(&self.linked).filter(|path| is_direct(path));
        for path in files.cloned().chain(hooks) {
            record_unless_folder(&path, &mut snapshot);
        }
        snapshot
    }

    /// What may stay of a change without approval.
    fn allowed(
        &self,
        path: &Path,
        before: Option<&Node>,
        now: Option<&Node>,
        workspace: &Path,
    ) -> Option<Node> {
        let in_worktree =
            path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("worktrees"));
        let is_config = path.ends_with("config")
            || path.ends_with("config.worktree")
            || self.places.configs.contains(path);
        let is_nested = path.ends_with(".git") && !is_around(path, workspace);
        match (before, now) {
            (_, None) if is_nested || self.was_deleted_whole(path, workspace) => None,
            // A submodule's pointer is harmless, since the folder that it leads to is guarded too.
            (_, Some(Node::File { .. })) if is_nested && git_folder(path).is_some() => now.cloned(),
            (None, Some(Node::File { bytes, .. }))
                if in_worktree && path.ends_with("commondir") && bytes == b"../..\n" =>
            {
                now.cloned()
            }
            (None | Some(Node::File { .. }), Some(Node::File { bytes, mode })) if is_config => {
                let old = match before {
                    Some(Node::File { bytes, .. }) => bytes.as_slice(),
                    _ => &[],
                };
                Some(Node::File { bytes: config::with_programs_of(old, bytes), mode: *mode })
            }
            _ => before.cloned(),
        }
    }
}

/// Whether this `.git` is the workspace's own, or that of a folder above it.
fn is_around(dot_git: &Path, workspace: &Path) -> bool {
    dot_git.parent().is_some_and(|tree| workspace.starts_with(tree))
}

impl Watch {
    /// Puts back what has changed, and ends the watch.
    pub(crate) async fn end(self) -> Vec<Reverted> {
        if self.0.is_brief() {
            return self.0.revert();
        }
        tokio::task::spawn_blocking(move || self.0.revert()).await.unwrap_or_default()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.state.lock().watchers -= 1;
    }
}

impl Reverted {
    /// The file as it is now, and as the command wanted it, for a diff.
    pub fn versions(&self) -> [Vec<u8>; 2] {
        let text = |node: &Option<Node>| match node {
            None => Vec::new(),
            Some(Node::File { bytes, mode }) => {
                [format!("(mode {mode:o})\n").as_bytes(), bytes].concat()
            }
            Some(Node::Link(target)) => format!("(link to {})\n", target.display()).into_bytes(),
            Some(Node::Opaque { size, .. }) => format!("(unreadable, {size} bytes)\n").into_bytes(),
        };
        [text(&self.kept), text(&self.wanted)]
    }

    /// A shell line that makes the change again. `save` stores a copy of a file, and says where.
    pub fn restore_line(
        &self,
        save: impl FnOnce(&[u8]) -> io::Result<PathBuf>,
    ) -> io::Result<String> {
        let quoted = |path: &Path| {
            let text = path.to_str().ok_or(io::ErrorKind::InvalidFilename)?;
            shlex::try_quote(text).map(String::from).map_err(io::Error::other)
        };
        let path = quoted(&self.path)?;
        Ok(match &self.wanted {
            None => format!("rm {path}"),
            Some(Node::File { bytes, mode }) => {
                format!("install -m {mode:o} {} {path}", quoted(&save(bytes)?)?)
            }
            Some(Node::Link(target)) if self.path.is_dir() && !self.path.is_symlink() => {
                format!("mv {path} {path}.old && ln -s -- {} {path}", quoted(target)?)
            }
            Some(Node::Link(target)) => format!("ln -sfn -- {} {path}", quoted(target)?),
            Some(Node::Opaque { .. }) => {
                return Err(io::Error::other("it was too large to copy, or unreadable"));
            }
        })
    }
}

/// Records a git folder, or a folder that holds some, as `modules` and `worktrees` do.
fn record_store(store: &Path, depth: usize, snapshot: &mut Snapshot) {
    if !record_unless_folder(store, snapshot) || depth > MAX_DEPTH {
        return;
    }
    let names: Vec<_> = children(store).collect();
    let is_store = depth == 0
        || names.iter().any(|path| {
            ["HEAD", "config"].iter().any(|name| path.ends_with(name) && !path.is_dir())
        });
    for path in names {
        match path.file_name().and_then(|name| name.to_str()) {
            _ if !is_store && path.is_file() => {}
            _ if !is_store => record_store(&path, depth + 1, snapshot),
            Some("modules" | "worktrees") if record_unless_folder(&path, snapshot) => {
                children(&path).for_each(|inner| record_store(&inner, depth + 1, snapshot));
            }
            Some("hooks") => record_hooks(&path, 0, snapshot),
            Some(name) if STORE_FILES.contains(&name) => {
                record_unless_folder(&path, snapshot);
            }
            _ => {}
        }
    }
}

fn record_hooks(path: &Path, depth: usize, snapshot: &mut Snapshot) {
    if record_unless_folder(path, snapshot) && depth < MAX_DEPTH {
        // Git never runs its samples.
        let hooks = children(path).filter(|hook| hook.extension() != Some("sample".as_ref()));
        hooks.for_each(|hook| record_hooks(&hook, depth + 1, snapshot));
    }
}

/// Returns whether `path` is a real folder.
fn record_unless_folder(path: &Path, snapshot: &mut Snapshot) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return false };
    if metadata.is_dir() {
        reopen(path, &metadata);
    } else {
        let opaque = Node::Opaque { size: metadata.len(), modified: metadata.modified().ok() };
        snapshot.insert(path.to_owned(), node(path, &metadata).unwrap_or(opaque));
    }
    metadata.is_dir()
}

/// A folder that its owner cannot list would hide a hook that git can still run.
fn reopen(folder: &Path, metadata: &Metadata) {
    let mode = metadata.permissions().mode();
    if mode & 0o500 != 0o500 {
        fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)).ok();
    }
}

fn node(path: &Path, metadata: &Metadata) -> io::Result<Node> {
    if metadata.is_symlink() {
        return path.read_link().map(Node::Link);
    }
    let mode = metadata.permissions().mode() & 0o777;
    Ok(Node::File { bytes: read_resolved(path, MAX_FILE)?, mode })
}

/// Replaces whatever is at `path`, without writing through any link.
fn place(path: &Path, node: Option<&Node>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    if resolve(folder)? != folder {
        return Err(io::Error::other("its folder was replaced by a link"));
    }
    if let Ok(metadata) = folder.metadata()
        && metadata.permissions().mode() & 0o200 == 0
    {
        fs::set_permissions(folder, Permissions::from_mode(metadata.permissions().mode() | 0o200))?;
    }
    match path.symlink_metadata() {
        // It may hold the user's data, so it is moved aside rather than deleted.
        Ok(metadata) if metadata.is_dir() => {
            let aside = tempfile::Builder::new().prefix("replaced-").tempdir_in(folder)?;
            fs::rename(path, aside.keep())?;
        }
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    match node {
        None => Ok(()),
        Some(Node::File { bytes, mode }) => {
            write_resolved(path, bytes)?;
            fs::set_permissions(path, Permissions::from_mode(*mode))
        }
        Some(Node::Link(target)) => {
            fs::create_dir_all(folder)?;
            symlink(target, path)
        }
        Some(Node::Opaque { .. }) => Err(io::Error::other("tellin has no copy of it")),
    }
}
