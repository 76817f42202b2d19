//! Every file of a pack, hidden ones too, since its hooks and servers may use any.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::runs::one_line;
use crate::contract::limits::{SCRIPT_BYTES, SCRIPT_FILES, size};
use crate::store::snapshot::read_file;
use crate::store::walk::Tree;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Plain = 0,
    Program = 1,
    /// Its bytes are its target. None is ever installed.
    Link = 2,
}

/// By their paths within the pack.
#[derive(Debug, Default)]
pub(crate) struct PackFiles {
    pub by_name: BTreeMap<String, (Kind, Vec<u8>)>,
    bytes: usize,
}

/// What other programs leave in a folder. It is not installed.
pub(crate) fn is_litter(name: &OsStr) -> bool {
    is_unpinned(name) || name == "__pycache__"
}

/// The litter from which nothing is loaded. Python would run what is in a `__pycache__`.
pub(crate) fn is_unpinned(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git") || name == ".DS_Store"
}

/// Whether a link at `name` leads to what the digest covers, provided that all the others do.
fn stays_inside(name: &str, target: &Path) -> bool {
    let climb = |step: &Component| matches!(step, Component::ParentDir | Component::CurDir);
    let climbs = target.components().filter(|step| *step == Component::ParentDir).count();
    let mut descent = target.components().skip_while(climb);
    climbs <= name.matches('/').count()
        && descent.all(|step| matches!(step, Component::Normal(name) if !is_unpinned(name)))
}

impl PackFiles {
    pub(crate) fn of(folder: &Path, entries: &Tree) -> io::Result<Self> {
        let mut files = Self::default();
        for (name, link) in files.add_tree("", folder, entries)? {
            let target = fs::read_link(link)?;
            if !stays_inside(&name, &target) {
                return Err(io::Error::other(format!(
                    "the link {} may lead out of it. Put a copy or a relative link in its place",
                    one_line(&name)
                )));
            }
            files.add(name, Kind::Link, target.into_os_string().into_vec())?;
        }
        Ok(files)
    }

    /// Adds the files of `root`'s tree as those of `place`. Gives the links, by name and by path.
    pub(crate) fn add_tree(
        &mut self,
        place: &str,
        root: &Path,
        entries: &Tree,
    ) -> io::Result<Vec<(String, PathBuf)>> {
        let mut links = Vec::new();
        for (path, metadata) in entries {
            let inner = path.strip_prefix(root).ok().and_then(Path::to_str).ok_or_else(|| {
                io::Error::other(format!("the name of {} is not UTF-8", path.display()))
            })?;
            let name = format!("{place}/{inner}").trim_matches('/').to_owned();
            if metadata.is_symlink() {
                links.push((name, path.clone()));
            } else if metadata.is_file() {
                let bytes = read_file(path, SCRIPT_BYTES)
                    .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
                let kind = if metadata.mode() & 0o100 == 0 { Kind::Plain } else { Kind::Program };
                self.add(name, kind, bytes)?;
            }
        }
        Ok(links)
    }

    pub(crate) fn add(&mut self, name: String, kind: Kind, bytes: Vec<u8>) -> io::Result<()> {
        self.bytes += bytes.len();
        self.by_name.insert(name, (kind, bytes));
        if self.bytes > SCRIPT_BYTES || self.by_name.len() > SCRIPT_FILES {
            let most = size(SCRIPT_BYTES);
            let limit = format!("it is over the limit of {SCRIPT_FILES} files or {most}");
            return Err(io::Error::other(limit));
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        let file = self.by_name.get(name).filter(|(kind, _)| *kind != Kind::Link);
        file.map(|(_, bytes)| &bytes[..])
    }

    /// The file of that name, or all below that folder.
    pub(crate) fn at<'a>(&'a self, place: &'a str) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let near = self.by_name.range(place.to_owned()..);
        near.take_while(move |(name, _)| name.starts_with(place))
            .filter(move |(name, (kind, _))| {
                *kind != Kind::Link && Path::new(name).starts_with(place)
            })
            .map(|(name, (_, bytes))| (name.as_str(), &bytes[..]))
    }

    pub(crate) fn has(&self, place: &str) -> bool {
        self.at(place).next().is_some()
    }

    pub(crate) fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new_derive_key("tellin pack 1");
        for (name, (kind, bytes)) in &self.by_name {
            for part in [name.as_bytes(), &[*kind as u8], bytes] {
                hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
            }
        }
        hasher.finalize().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::stays_inside;

    #[test]
    fn a_link_may_lead_only_to_what_is_pinned() {
        for target in ["c", "./c/d", "../c", ".."] {
            assert!(stays_inside("a/b", target.as_ref()), "{target}");
        }
        for target in ["/c", "../../c", "c/../d", "../.git/c"] {
            assert!(!stays_inside("a/b", target.as_ref()), "{target}");
        }
    }
}
