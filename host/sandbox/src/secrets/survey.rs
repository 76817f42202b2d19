//! Finds the files that hold secrets, and notices when they appear or change.
//!
//! A folder is listed again only if its stamp has changed. The folders nearest the top are checked
//! on the spot, and the rest by a thread, so a step does not cost more in a larger workspace.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tellin_base::Stamp;

use super::dotenv::Holds;

/// How many folders and files are checked on the spot.
const NEAR: usize = 48;
/// A folder with more entries than this is left to the thread.
const CROWDED: usize = 400;
const MOST_FOLDERS: usize = 50_000;

const SKIPPED: [&str; 5] = [".git", ".hg", ".svn", "__pycache__", "node_modules"];
/// Build output and Python environments have one of these at their top.
const MARKS_OF_OUTPUT: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone)]
struct Folder {
    path: PathBuf,
    listed: Option<Stamp>,
    is_crowded: bool,
}

#[derive(Default)]
struct Places {
    /// In the order in which they were found: those nearest the top come first.
    folders: Vec<Folder>,
    folder_paths: HashSet<PathBuf>,
    files: Vec<(PathBuf, Holds)>,
    read: HashMap<PathBuf, Option<Stamp>>,
}

pub(super) struct Survey(Mutex<Places>);

/// Is given each file that is new or has changed.
pub(super) type Learn<'a> = &'a dyn Fn(&Path, Holds);

impl Survey {
    pub(super) fn of(roots: Vec<PathBuf>) -> Self {
        let mut places = Places::default();
        for root in roots {
            places.add_folder(root);
        }
        Self(Mutex::new(places))
    }

    /// Checks the nearest folders and files, and some that they bring to light. Returns whether
    /// that was all.
    pub(super) fn check_near(&self, learn: Learn) -> bool {
        let (folders, files) = self.counts();
        let mut is_all = true;
        for index in (0..folders.min(NEAR)).chain(folders..folders + NEAR) {
            match self.check_folder(index, CROWDED) {
                Some(was_listed) => is_all &= was_listed,
                None => break,
            }
        }
        let (now_folders, now_files) = self.counts();
        for index in (0..files.min(NEAR)).chain(files..now_files.min(files + NEAR)) {
            self.check_file(index, learn);
        }
        is_all && now_folders <= NEAR && now_files <= NEAR
    }

    pub(super) fn check_all(&self, learn: Learn) {
        let mut folder = 0;
        let mut file = 0;
        while self.check_folder(folder, usize::MAX).is_some() {
            folder += 1;
            while file < self.counts().1 {
                self.check_file(file, learn);
                file += 1;
            }
        }
    }

    /// Takes in a file that is being read, wherever it is, if its name says that it holds secrets.
    pub(super) fn include(&self, path: &Path, learn: Learn) {
        if let Some(holds) = path.file_name().and_then(|name| Holds::by_name(name.to_str()?))
            && path.is_file()
        {
            self.0.lock().add_file(path.to_owned(), holds);
            self.learn_if_changed(path, holds, learn);
        }
    }

    fn counts(&self) -> (usize, usize) {
        let places = self.0.lock();
        (places.folders.len(), places.files.len())
    }

    /// `None` past the last folder, and `false` for one with more than `most` entries.
    fn check_folder(&self, index: usize, most: usize) -> Option<bool> {
        let folder = self.0.lock().folders.get(index)?.clone();
        let Some((stamp, is_settled)) = Stamp::of(&folder.path) else { return Some(true) };
        if folder.listed == Some(stamp) {
            return Some(true);
        } else if folder.is_crowded && most == CROWDED {
            return Some(false);
        }
        let entries = fs::read_dir(&folder.path).into_iter().flatten().flatten();
        let entries: Vec<_> = entries.take(most.saturating_add(1)).collect();
        let is_output = index > 0
            && entries
                .iter()
                .any(|entry| MARKS_OF_OUTPUT.iter().any(|mark| entry.file_name() == *mark));
        let is_whole = entries.len() <= most;
        let mut places = self.0.lock();
        places.folders[index].is_crowded = entries.len() > CROWDED;
        places.folders[index].listed = (is_whole && is_settled).then_some(stamp);
        for entry in entries.iter().filter(|_| !is_output) {
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !SKIPPED.iter().any(|skipped| name == *skipped) {
                    places.add_folder(entry.path());
                }
            } else if let Some(holds) = name.to_str().and_then(Holds::by_name) {
                places.add_file(entry.path(), holds);
            }
        }
        Some(is_whole)
    }

    fn check_file(&self, index: usize, learn: Learn) {
        let (path, holds) = self.0.lock().files[index].clone();
        self.learn_if_changed(&path, holds, learn);
    }

    fn learn_if_changed(&self, path: &Path, holds: Holds, learn: Learn) {
        let Some((stamp, is_settled)) = Stamp::of(path) else { return };
        if self.0.lock().read.get(path) != Some(&Some(stamp)) {
            learn(path, holds);
            self.0.lock().read.insert(path.to_owned(), is_settled.then_some(stamp));
        }
    }
}

impl Places {
    fn add_folder(&mut self, path: PathBuf) {
        if self.folders.len() < MOST_FOLDERS && self.folder_paths.insert(path.clone()) {
            self.folders.push(Folder { path, listed: None, is_crowded: false });
        }
    }

    fn add_file(&mut self, path: PathBuf, holds: Holds) {
        if !self.read.contains_key(&path) {
            self.read.insert(path.clone(), None);
            self.files.push((path, holds));
        }
    }
}
