//! A rule that holds only for some paths.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet};

use crate::markdown::{Entry, Notes};

#[derive(Clone)]
pub(crate) struct Rule {
    pub file: Entry,
    pub text: String,
    /// The folder from which the patterns are meant.
    base: PathBuf,
    pub patterns: Vec<Glob>,
}

/// Each pattern is compiled once in a session, and not before a path is touched.
pub(super) type Matchers = HashMap<Glob, GlobSet>;

impl Rule {
    pub(super) fn new(
        file: Entry,
        text: String,
        base: &Path,
        patterns: &[String],
        notes: &mut Notes,
    ) -> Self {
        const LONGEST: usize = 1024;
        let parse = |pattern: &String| {
            let bare = pattern.trim_start_matches("./").trim_matches('/');
            let glob = GlobBuilder::new(bare).literal_separator(true).build().ok();
            let glob = glob.filter(|_| pattern.len() <= LONGEST);
            if glob.is_none() {
                notes.unused(
                    &file.path,
                    format!("{pattern} is not a valid pattern, and matches nothing"),
                );
            }
            glob
        };
        Self {
            patterns: patterns.iter().filter_map(parse).collect(),
            file,
            text,
            base: base.into(),
        }
    }

    /// A pattern that matches a folder covers all that is in it.
    pub(super) fn covers(&self, path: &Path, matchers: &mut Matchers) -> bool {
        let Ok(inside) = path.strip_prefix(&self.base) else { return false };
        let is_match = |glob: &Glob| {
            if !matchers.contains_key(glob) {
                matchers.insert(glob.clone(), GlobSet::new([glob]).unwrap_or_default());
            }
            let mut steps = inside.ancestors().filter(|step| !step.as_os_str().is_empty());
            // `*` is for the files of one folder, not for what its subfolders hold.
            match glob.glob().ends_with('*') {
                true => steps.next().is_some_and(|path| matchers[glob].is_match(path)),
                false => steps.any(|step| matchers[glob].is_match(step)),
            }
        };
        self.patterns.iter().any(is_match)
    }
}
