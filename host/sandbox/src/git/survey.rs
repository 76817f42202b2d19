//! Finds the places from which git, run in the workspace, would take programs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tellin_base::disk::read_resolved;
use tellin_base::git::pointer;
use tellin_base::path::resolve;

use super::grammar::entries;
use super::index::Gitlinks;

const MAX_CONFIG: u64 = 32 << 20;
/// How the names of git's hooks begin.
const HOOK_NAMES: [&str; 11] = [
    "applypatch-",
    "commit-msg",
    "fsmonitor-",
    "p4-",
    "post-",
    "pre-",
    "prepare-",
    "proc-receive",
    "push-to-",
    "reference-transaction",
    "sendemail-",
];

/// Only places that a confined command can write to are kept.
#[derive(Default)]
pub(super) struct Places {
    /// Git folders, and files that stand in for one.
    pub stores: BTreeSet<PathBuf>,
    /// What `core.hooksPath` names, and whether that is the top of a working tree.
    pub hook_folders: BTreeMap<PathBuf, bool>,
    /// Included files.
    pub configs: BTreeSet<PathBuf>,
    /// The steps on the way to those, any of which could be swapped for a link.
    pub steps: BTreeSet<PathBuf>,
}

impl Places {
    /// Takes in those of `other` that `is_new`.
    pub(super) fn add(&mut self, other: Self, is_new: impl Fn(&PathBuf) -> bool) {
        self.stores.extend(other.stores.into_iter().filter(&is_new));
        self.hook_folders.extend(other.hook_folders.into_iter().filter(|(path, _)| is_new(path)));
        self.configs.extend(other.configs.into_iter().filter(&is_new));
        self.steps.extend(other.steps.into_iter().filter(&is_new));
    }

    /// Whether a file counts as a hook. At the top of a working tree, most do not.
    pub(super) fn is_hook(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_named = name == "update" || HOOK_NAMES.iter().any(|start| name.starts_with(start));
        let is_top = path.parent().and_then(|folder| self.hook_folders.get(folder));
        is_top.is_some_and(|is_top| is_named || !is_top)
    }
}

pub(super) struct Surveyor {
    pub workspace: PathBuf,
    /// The git folder that commits go to, if that is elsewhere.
    pub store: Option<PathBuf>,
    pub is_writable: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    /// Further writable folders, each of which may be in a repository of its own.
    pub granted: Mutex<Vec<PathBuf>>,
    pub home: Option<PathBuf>,
    /// The system's and the user's config files.
    pub global: Vec<PathBuf>,
}

/// What a repository's config files say, whatever the conditions of their includes.
#[derive(Clone, Default)]
struct Settings {
    files: BTreeSet<PathBuf>,
    hook_folders: Vec<PathBuf>,
    trees: Vec<PathBuf>,
    has_long_ids: bool,
}

impl Surveyor {
    pub(super) fn survey(&self, gitlinks: &mut Gitlinks) -> Places {
        self.survey_with(&self.global, gitlinks)
    }

    /// Git finds repositories without the system's and the user's config, so those are not read.
    pub(super) fn stores(&self, gitlinks: &mut Gitlinks) -> BTreeSet<PathBuf> {
        self.survey_with(&[], gitlinks).stores
    }

    fn survey_with(&self, global_files: &[PathBuf], gitlinks: &mut Gitlinks) -> Places {
        let mut places = Places::default();
        let mut global = Settings::default();
        places.stores.extend(self.store.clone());
        for file in global_files {
            self.read_config(file, &mut global, &mut places);
        }
        for file in &global.files {
            self.keep(file, &mut places.configs);
        }
        let outer = self.workspace.ancestors().skip(1).find(|folder| folder.join(".git").exists());
        // Each is a working tree, and where its git folder is looked for.
        let with_dot_git = |tree: &Path| (tree.to_owned(), tree.join(".git"));
        let mut pending: Vec<_> =
            outer.into_iter().chain([&*self.workspace]).map(with_dot_git).collect();
        for folder in self.granted.lock().iter() {
            let top = folder.ancestors().find(|top| top.join(".git").exists());
            pending.push(with_dot_git(top.unwrap_or(folder)));
        }
        // With no usable `.git`, git takes the folder itself for a repository if it looks like one.
        let has = |name| self.workspace.join(name).exists();
        if has("HEAD") && (has("objects") || has("commondir")) {
            pending.push((self.workspace.clone(), self.workspace.clone()));
        }

        let mut visited = BTreeSet::new();
        while let Some((tree, dot_git)) = pending.pop() {
            if !visited.insert(dot_git.clone()) {
                continue;
            }
            self.keep(&dot_git, &mut places.stores);
            let Some(own) = git_folder(&dot_git) else { continue };
            let common = pointer(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
            self.keep(&own, &mut places.stores);

            let mut settings = global.clone();
            for file in [common.join("config"), own.join("config.worktree")] {
                self.read_config(&file, &mut settings, &mut places);
            }
            for folder in &settings.hook_folders {
                let folder = self.follow(&tree.join(folder), &mut places);
                // Husky's generated hooks, in `_`, run the scripts beside that folder.
                let beside = folder.parent().filter(|_| folder.ends_with("_"));
                for folder in beside.into_iter().chain([&*folder]) {
                    if self.can_write(folder) {
                        places.hook_folders.insert(folder.to_owned(), tree.starts_with(folder));
                    }
                }
            }
            let trees = settings.trees.iter().map(|tree| own.join(tree)).chain([tree]);
            let links = gitlinks.of(&own, if settings.has_long_ids { 32 } else { 20 });
            let nested = trees.flat_map(|tree| links.iter().map(move |link| tree.join(link)));
            let nested = nested.filter_map(|tree| resolve(&tree).ok());
            let is_near = |tree: &PathBuf| self.can_write(tree) || self.workspace.starts_with(tree);
            pending.extend(nested.filter(is_near).map(|tree| with_dot_git(&tree)));
        }
        places
    }

    pub(super) fn can_write(&self, path: &Path) -> bool {
        self.granted.lock().iter().any(|folder| path.starts_with(folder))
            || (self.is_writable)(path)
    }

    fn keep(&self, path: &Path, set: &mut BTreeSet<PathBuf>) {
        if self.can_write(path) {
            set.insert(path.to_owned());
        }
    }

    /// Resolves a path, and notes its steps.
    fn follow(&self, path: &Path, places: &mut Places) -> PathBuf {
        for step in path.ancestors() {
            if let (Some(Ok(folder)), Some(name)) = (step.parent().map(resolve), step.file_name())
                && self.can_write(&folder)
            {
                places.steps.insert(folder.join(name));
            }
        }
        resolve(path).unwrap_or_default()
    }

    fn read_config(&self, file: &Path, settings: &mut Settings, places: &mut Places) {
        let Some(Ok(real)) = file.is_file().then(|| resolve(file)) else { return };
        if !settings.files.insert(real.clone()) {
            return;
        }
        let config = read_resolved(&real, MAX_CONFIG).unwrap_or_default();
        for entry in entries(&config).unwrap_or_default() {
            let value = entry.value.as_deref().unwrap_or_default();
            let value = OsStr::from_bytes(value.strip_prefix(b":(optional)").unwrap_or(value));
            let path = tellin_base::path::expand_home(value.as_ref(), self.home.as_deref());
            match (entry.section().as_str(), entry.name().as_str()) {
                _ if value.is_empty() => {}
                ("core", "hookspath") => settings.hook_folders.push(path),
                ("core", "worktree") => settings.trees.push(path),
                ("extensions", "objectformat") => settings.has_long_ids = value == "sha256",
                ("include" | "includeif", "path") => {
                    let included = file.parent().unwrap_or(file).join(path);
                    self.keep(&self.follow(&included, places), &mut places.configs);
                    self.read_config(&included, settings, places);
                }
                _ => {}
            }
        }
    }
}

/// The git folder that a `.git` is, or leads to.
pub(super) fn git_folder(dot_git: &Path) -> Option<PathBuf> {
    let kind = dot_git.symlink_metadata().ok()?.file_type();
    let folder = match () {
        () if kind.is_dir() => return Some(dot_git.to_owned()),
        () if kind.is_file() => pointer(dot_git, "gitdir: ")?,
        () => resolve(dot_git).ok()?,
    };
    folder.join("HEAD").exists().then_some(folder)
}
