//! What the user is to hear about the files that were looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use crate::{Folders, Unused};

/// How many of the files that share a remark a notice names.
const NAMED: usize = 3;

#[derive(Default)]
pub(crate) struct Notes {
    pub faults: Vec<String>,
    /// The files of each remark, since hundreds may share one.
    unused: BTreeMap<String, BTreeSet<OsString>>,
}

impl Notes {
    pub(crate) fn unused(&mut self, file: &Path, what: impl Into<String>) {
        self.unused.entry(what.into()).or_default().insert(file.into());
    }

    /// Keeps an error as a fault.
    pub(crate) fn ok<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.faults.push(format!("{error:#}"))).ok()
    }

    pub(crate) fn append(&mut self, other: Notes) {
        self.faults.extend(other.faults);
        for (what, files) in other.unused {
            self.unused.entry(what).or_default().extend(files);
        }
    }

    /// A line for each remark, with its first few files.
    pub(crate) fn in_brief(&self, folders: &Folders) -> Vec<Unused> {
        self.naming(NAMED, folders)
    }

    /// A line for each remark, with at most so many of its files.
    pub(crate) fn naming(&self, most: usize, folders: &Folders) -> Vec<Unused> {
        let line = |(what, files): (&String, &BTreeSet<OsString>)| {
            let named: Vec<_> =
                files.iter().take(most).map(|file| folders.short(file.as_ref())).collect();
            let file = match files.len() - named.len() {
                0 => named.join(", "),
                more => format!("{} and {more} more", named.join(", ")),
            };
            Unused { file, what: what.clone() }
        };
        self.unused.iter().map(line).collect()
    }
}
