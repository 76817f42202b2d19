//! Finds the files that patterns name, again and again. A folder is listed only if it has changed.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use tellin_base::Stamp;

/// Rules name these to spare the model's context, and no build works without them.
const FOR_TOOLS: &[&str] = &[
    ".git",
    ".next",
    ".venv",
    "__pycache__",
    "build",
    "coverage",
    "dist",
    "node_modules",
    "out",
    "package-lock.json",
    "pnpm-lock.yaml",
    "target",
    "vendor",
    "venv",
];
/// How far the search goes from each of its bases.
const SEARCHED_FOLDERS: usize = 50_000;

#[derive(Debug, Default)]
pub(super) struct Matches(HashMap<PathBuf, Listing>);

#[derive(Debug, Default)]
struct Listing {
    stamp: Option<Stamp>,
    found: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

/// Gives where a path leads, if it is a match.
type Judge<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

impl Matches {
    /// Those at `base` or up to `depth` folders below it, the nearest first, but for what builds need.
    pub(super) fn below(
        &mut self,
        base: &Path,
        depth: usize,
        project: &Path,
        judge: Judge,
    ) -> Vec<PathBuf> {
        let mut top = Listing::default();
        if let Ok(metadata) = base.metadata() {
            // A file that a rule names outright is closed wherever it is.
            let start = base.parent().filter(|_| metadata.is_file()).unwrap_or(project);
            top.add(base.into(), metadata.is_dir(), start, judge);
        }
        let mut found = top.found;
        let mut queue = VecDeque::from_iter(top.folders.into_iter().map(|base| (base, depth)));
        for _ in 0..SEARCHED_FOLDERS {
            let Some((folder, depth @ 1..)) = queue.pop_front() else { break };
            let Some((stamp, is_settled)) = Stamp::of(&folder) else { continue };
            let listing = self.0.entry(folder.clone()).or_default();
            if listing.stamp != Some(stamp) {
                *listing = Listing { stamp: is_settled.then_some(stamp), ..Listing::default() };
                for entry in folder.read_dir().into_iter().flatten().flatten() {
                    let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                    listing.add(entry.path(), is_folder, project, judge);
                }
            }
            found.extend_from_slice(&listing.found);
            queue.extend(listing.folders.iter().map(|inner| (inner.clone(), depth - 1)));
        }
        found
    }
}

impl Listing {
    fn add(&mut self, path: PathBuf, is_folder: bool, project: &Path, judge: Judge) {
        let mut names = path.strip_prefix(project).into_iter().flatten();
        if path.extension().is_some_and(|ending| ending == "lock")
            || names.any(|name| FOR_TOOLS.iter().any(|known| name == *known))
        {
            return;
        }
        match judge(&path) {
            Some(real) => self.found.push(real),
            None => self.folders.extend(is_folder.then_some(path)),
        }
    }
}
