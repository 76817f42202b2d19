//! Lists folders of Markdown files, and reads them. Each is opened where it was judged to be.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::disk::read_start_resolved;
use tellin_plugin::Pack;
use tellin_sandbox::Sandbox;

use super::{Notes, Reach};
use crate::text_file;

/// How deep files may be grouped in subfolders.
const MAX_DEPTH: usize = 4;
/// How many entries one walk looks at, since a link may lead to any tree.
const MAX_ENTRIES: usize = 50_000;

/// Whose a file is.
#[derive(Clone)]
pub(crate) enum Origin {
    User,
    Project,
    Pack(Arc<Pack>),
}

impl Origin {
    pub(crate) fn pack(&self) -> Option<&Pack> {
        match self {
            Self::Pack(pack) => Some(pack),
            _ => None,
        }
    }
}

/// A file or folder.
#[derive(Clone)]
pub(crate) struct Entry {
    /// As the user knows it.
    pub path: PathBuf,
    pub real: PathBuf,
    pub origin: Origin,
    pub is_folder: bool,
    /// How many folders it is below its root.
    pub depth: usize,
    /// It, or something below it, is secret. Asking that of each file costs more than reading it.
    holds_secret: bool,
}

impl Entry {
    pub(crate) fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// The entry of this name in this folder, if it is a file and no link.
    pub(crate) fn child(&self, name: impl AsRef<Path>) -> Self {
        Self {
            path: self.path.join(&name),
            real: self.real.join(&name),
            origin: self.origin.clone(),
            is_folder: false,
            depth: self.depth + 1,
            holds_secret: self.holds_secret,
        }
    }

    pub(crate) fn read(&self, sandbox: &Sandbox) -> anyhow::Result<String> {
        text_file::read_for_model(&self.path, &self.real, sandbox)
    }

    /// The whole lines at the file's start that fit in `buffer`. `None` leaves all that is unusual
    /// to [`Entry::read`]: other encodings and line ends, secrets, and errors.
    pub(crate) fn peek<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a str> {
        if self.holds_secret {
            return None;
        }
        let mut length = read_start_resolved(&self.real, buffer).ok()?;
        if length == buffer.len() {
            length = buffer.iter().rposition(|byte| *byte == b'\n')?;
        }
        let text = str::from_utf8(&buffer[..length]).ok()?;
        (!text.contains('\r') && !text.starts_with('\u{feff}')).then_some(text)
    }
}

pub(crate) struct Walk<'a> {
    pub reach: &'a Reach,
    pub notes: Notes,
    /// Where a change would alter what was found.
    pub places: Vec<PathBuf>,
    /// What is outside the project, about which the user has yet to be asked.
    pub undecided: BTreeSet<PathBuf>,
    is_shared: IsShared,
    entries_left: usize,
}

/// Whether a link plainly leads to what is meant for sharing between projects, and so need not ask.
pub(crate) type IsShared = fn(&Entry) -> bool;

impl<'a> Walk<'a> {
    pub(crate) fn new(reach: &'a Reach, is_shared: IsShared) -> Self {
        let (notes, places, undecided) = Default::default();
        Self { reach, notes, places, undecided, is_shared, entries_left: MAX_ENTRIES }
    }

    /// The file or folder at `path`, if there is one.
    pub(crate) fn root(&mut self, path: PathBuf, origin: Origin) -> Option<Entry> {
        self.places.push(path.clone());
        path.symlink_metadata().ok().filter(|_| !self.reach.puts_off())?;
        self.resolve(path, origin, 0)
    }

    /// Whether `by`, as it stands at `place`, may bring in `real` for the project.
    pub(crate) fn may_bring(&mut self, by: &Entry, place: &Path, real: &Path) -> bool {
        let Reach { folders, consent, .. } = self.reach;
        if real.starts_with(folders.project_levels()[0]) {
            return true;
        }
        let answer = consent.import(real, place);
        match answer {
            Some(true) => {}
            Some(false) => {
                let what = format!("you refused {}. /trust asks again", folders.short(real));
                self.notes.unused(&by.path, what);
            }
            None => drop(self.undecided.insert(real.into())),
        }
        answer == Some(true)
    }

    /// A link that a repository or the agent could have made is an import by other means.
    fn may_follow(&mut self, link: &Entry) -> bool {
        let is_projects = || match link.origin {
            Origin::Project => true,
            Origin::User => link.path.parent().is_some_and(&*self.reach.agent_can_write),
            Origin::Pack(_) => false,
        };
        // Reading a secret is refused whatever the answer.
        let is_secret = link.holds_secret && !link.is_folder;
        is_secret
            || (self.is_shared)(link)
            || !is_projects()
            || self.may_bring(link, &link.path, &link.real)
    }

    /// A digest leaves links out, so none is followed in a pack.
    fn resolve(&mut self, path: PathBuf, origin: Origin, depth: usize) -> Option<Entry> {
        if let Some(pack) = origin.pack()
            && path.ancestors().take_while(|step| *step != pack.folder).any(Path::is_symlink)
        {
            self.notes.unused(&path, "a link in a plugin is not followed");
            return None;
        }
        let Ok(real) = path.canonicalize() else {
            let fault = format!("{} is a link to nothing. Mend or remove it.", path.display());
            self.notes.faults.push(fault);
            return None;
        };
        let is_folder = real.is_dir();
        let holds_secret = match is_folder {
            true => self.reach.sandbox.policy().holds_secret(&real),
            false => text_file::may_hold_credentials(&real, &self.reach.sandbox),
        };
        let entry = Entry { path, real, origin, is_folder, depth, holds_secret };
        (entry.path == entry.real || self.may_follow(&entry)).then(|| {
            self.places.push(entry.real.clone());
            entry
        })
    }

    /// A folder's entries in order, without hidden ones.
    pub(crate) fn entries(&mut self, folder: &Entry) -> Vec<Entry> {
        if folder.depth > MAX_DEPTH {
            self.notes
                .unused(&folder.path, format!("more than {MAX_DEPTH} folders deep is not read"));
            return Vec::new();
        }
        let listing = fs::read_dir(&folder.real)
            .map_err(|error| anyhow::anyhow!("Cannot read {}: {error}.", folder.path.display()));
        let Some(listing) = self.notes.ok(listing) else { return Vec::new() };
        self.places.push(folder.real.clone());
        let mut entries = Vec::new();
        for found in listing.flatten() {
            let Some(left) = self.entries_left.checked_sub(1) else {
                self.notes.unused(&folder.path, format!("only {MAX_ENTRIES} files are looked at"));
                break;
            };
            self.entries_left = left;
            let name = found.file_name();
            if name.as_encoded_bytes().starts_with(b".") || name == "node_modules" {
                continue;
            }
            let entry = folder.child(name);
            entries.extend(match found.file_type() {
                Ok(kind) if !kind.is_symlink() => Some(Entry { is_folder: kind.is_dir(), ..entry }),
                _ => self
                    .resolve(entry.path, entry.origin, entry.depth)
                    .filter(|linked| !folder.real.starts_with(&linked.real)),
            });
        }
        entries.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        entries
    }

    /// The Markdown files at or below `entry`, in order.
    pub(crate) fn files(&mut self, entry: Entry) -> Vec<Entry> {
        let mut files = Vec::new();
        let mut waiting = vec![entry];
        while let Some(entry) = waiting.pop() {
            if entry.is_folder {
                waiting.extend(self.entries(&entry).into_iter().rev());
            } else if text_file::is_markdown(&entry.path) {
                files.push(entry);
            }
        }
        files
    }
}
