//! What checkpoints leave out: build output, dependency trees, and what is past a limit.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::FileType;
use tellin_base::disk::read_resolved;
use tellin_base::git::read_index;

use crate::folder::{Folder, Status};
use crate::git::Repository;
use crate::listing::{Omission, Totals};

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub file: u64,
    /// A file in `.git`, where one pack may hold the whole history.
    pub git_file: u64,
    pub ignored_file: u64,
    pub ignored_folder_entries: u64,
    pub ignored_folder_bytes: u64,
    /// For the whole workspace.
    pub entries: u64,
    pub bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            file: 128 << 20,
            git_file: 2 << 30,
            ignored_file: 4 << 20,
            ignored_folder_entries: 1000,
            ignored_folder_bytes: 32 << 20,
            entries: 1_000_000,
            bytes: 8 << 30,
        }
    }
}

/// Folders that tools fill, whether or not git is told to ignore them.
const GENERATED_FOLDERS: [&str; 15] = [
    ".dart_tool",
    ".mypy_cache",
    ".next",
    ".nuxt",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".zig-cache",
    "__pycache__",
    "bower_components",
    "node_modules",
];
/// The files by which a cache and a Python environment announce themselves.
const GENERATED_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// These count as generated only where git ignores them.
const OUTPUT_FOLDERS: [&str; 16] = [
    ".build",
    ".cache",
    ".gradle",
    ".terraform",
    ".venv",
    "DerivedData",
    "Pods",
    "_build",
    "build",
    "coverage",
    "dist",
    "obj",
    "out",
    "target",
    "vendor",
    "venv",
];
const OUTPUT_EXTENSIONS: [&str; 7] = ["a", "class", "dylib", "o", "pyc", "rlib", "so"];

pub(crate) const IGNORE_FILE: &str = ".gitignore";
const MAX_IGNORE_FILE: u64 = 1 << 20;
const MAX_INDEX: u64 = 1 << 30;

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|listed| name == *listed)
}

/// What was made from a file, kept until the file changes.
struct Parsed<T>(HashMap<PathBuf, (u64, Arc<T>)>);

impl<T> Parsed<T> {
    fn get(&mut self, path: &Path, limit: u64, parse: impl FnOnce(&[u8]) -> T) -> Option<Arc<T>> {
        let stamp = Status(rustix::fs::lstat(path).ok()?).stamp();
        if let Some((_, parsed)) = self.0.get(path).filter(|(known, _)| *known == stamp) {
            return Some(parsed.clone());
        }
        let parsed = Arc::new(parse(&read_resolved(path, limit).ok()?));
        self.0.insert(path.into(), (stamp, parsed.clone()));
        Some(parsed)
    }
}

/// The ignore rules of one folder.
struct Level {
    folder: PathBuf,
    /// The strongest first.
    rules: Vec<Arc<Gitignore>>,
    is_top: bool,
}

/// Judges paths in the working tree. It reads ignore files and git's index only where they decide.
pub(crate) struct Coverage {
    pub limits: Limits,
    top: PathBuf,
    /// From the top down to the folder of the last path that was judged.
    levels: Vec<Level>,
    ignore_files: Parsed<Gitignore>,
    /// The hashes of the paths in an index, and of their folders.
    indexes: Parsed<HashSet<u64>>,
    hasher: RandomState,
}

impl Coverage {
    pub(crate) fn new(top: &Path, limits: Limits) -> Self {
        Self {
            limits,
            top: top.into(),
            levels: Vec::new(),
            ignore_files: Parsed(HashMap::new()),
            indexes: Parsed(HashMap::new()),
            hasher: RandomState::new(),
        }
    }

    /// Call it before each checkpoint.
    pub(crate) fn look_again(&mut self) {
        self.levels.clear();
    }

    pub(crate) fn omits_file(
        &mut self,
        path: &Path,
        size: u64,
        in_ignored_folder: bool,
    ) -> Option<Omission> {
        let why = if path.extension().is_some_and(|end| is_among(end, &OUTPUT_EXTENSIONS)) {
            Omission::Generated
        } else if size > self.limits.ignored_file {
            Omission::LargeAndIgnored
        } else {
            return None;
        };
        let is_ignored = in_ignored_folder || self.ignores(path, false);
        (is_ignored && !self.is_tracked(path)).then_some(why)
    }

    /// `known` is the folder's size, where the last checkpoint has it.
    pub(crate) fn omits_folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        is_ignored: bool,
        known: Option<Totals>,
    ) -> Option<Omission> {
        let name = path.file_name()?;
        let why = if is_generated(folder, name) || is_ignored && is_among(name, &OUTPUT_FOLDERS) {
            Omission::Generated
        } else if is_ignored && !self.is_small(folder, known) {
            Omission::LargeAndIgnored
        } else {
            return None;
        };
        (!self.is_tracked(path)).then_some(why)
    }

    fn is_small(&self, folder: &Folder, known: Option<Totals>) -> bool {
        match known {
            Some(totals) => self.fits(&totals),
            None => self.measure(folder, &mut Totals::default()),
        }
    }

    fn fits(&self, totals: &Totals) -> bool {
        totals.entries <= self.limits.ignored_folder_entries
            && totals.bytes <= self.limits.ignored_folder_bytes
    }

    /// Adds up what would be covered, for as long as it fits.
    fn measure(&self, folder: &Folder, totals: &mut Totals) -> bool {
        let Ok(Some(names)) = folder.names(self.limits.ignored_folder_entries) else {
            return false;
        };
        names.iter().all(|name| {
            let Ok(status) = folder.status(name) else { return true };
            totals.entries += 1;
            if status.kind() == FileType::RegularFile && status.size() <= self.limits.ignored_file {
                totals.bytes += status.size();
            }
            let inner = (status.kind() == FileType::Directory).then(|| folder.enter(name));
            self.fits(totals)
                && match inner {
                    Some(Ok(inner)) if !is_generated(&inner, name) => self.measure(&inner, totals),
                    _ => true,
                }
        })
    }

    /// Whether a rule names this very path, whatever is true of its folders.
    pub(crate) fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        self.descend_to(path);
        for level in self.levels.iter().rev() {
            let mut matches = level.rules.iter().map(|rules| rules.matched(path, is_folder));
            if let Some(found) = matches.find(|found| !found.is_none()) {
                return found.is_ignore();
            }
            if level.is_top {
                break;
            }
        }
        false
    }

    fn is_tracked(&mut self, path: &Path) -> bool {
        self.descend_to(path);
        let Some(top) = self.levels.iter().rfind(|level| level.is_top) else { return false };
        let Some(repository) = Repository::at(&top.folder) else { return false };
        let hasher = &self.hasher;
        let tracked = self.indexes.get(&repository.index(), MAX_INDEX, |index| {
            let mut tracked = HashSet::new();
            read_index(index, repository.id_length(), |entry| {
                for path in Path::new(OsStr::from_bytes(entry.name)).ancestors() {
                    if !tracked.insert(hasher.hash_one(path.as_os_str())) {
                        break;
                    }
                }
            });
            tracked
        });
        let inner = path.strip_prefix(&top.folder).unwrap_or(path);
        tracked.is_some_and(|tracked| tracked.contains(&hasher.hash_one(inner.as_os_str())))
    }

    fn descend_to(&mut self, path: &Path) {
        let Some(folder) = path.parent() else { return };
        self.levels.retain(|level| folder.starts_with(&level.folder));
        let folders = folder.ancestors().take_while(|folder| folder.starts_with(&self.top));
        let folders: Vec<_> = folders.collect();
        for folder in folders.into_iter().rev().skip(self.levels.len()) {
            let repository = Repository::at(folder);
            let excludes = repository.as_ref().map(Repository::excludes);
            let rules = [folder.join(IGNORE_FILE)].into_iter().chain(excludes).filter_map(|file| {
                self.ignore_files.get(&file, MAX_IGNORE_FILE, |text| parse_rules(folder, text))
            });
            let rules = rules.collect();
            self.levels.push(Level { folder: folder.into(), rules, is_top: repository.is_some() });
        }
    }
}

fn is_generated(folder: &Folder, name: &OsStr) -> bool {
    is_among(name, &GENERATED_FOLDERS)
        || GENERATED_MARKS.iter().any(|mark| folder.status(mark).is_ok())
}

/// A rule that cannot be read ignores nothing, so more is covered and never less.
fn parse_rules(folder: &Path, text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        builder.add_line(None, line).ok();
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
