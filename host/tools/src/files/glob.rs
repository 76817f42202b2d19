//! The globs of `find` and `grep`.

use std::path::Path;

use ignore::overrides::{Override, OverrideBuilder};
use tellin_base::{Result, error};

use super::look_alike::fold;

/// A pattern with a slash may be meant from the searched folder or from the workspace.
pub(super) struct Glob {
    exact: Vec<Override>,
    /// For names that only look like the pattern. An exclusion has none.
    folded: Vec<Override>,
    is_ascii: bool,
}

impl Glob {
    pub(super) fn new(given: &str, root: &Path, workspace: &Path) -> Result<Self> {
        let path = Path::new(given);
        let inner = [root, workspace, ".".as_ref()].into_iter().find_map(|base| {
            path.strip_prefix(base).ok().filter(|inner| !inner.as_os_str().is_empty())
        });
        let pattern = inner.map_or(given.into(), |inner| format!("/{}", inner.display()));
        let leads_out = match given.split_once('/') {
            Some(("", rest)) if inner.is_none() => rest.split_once('/').is_some_and(|(top, _)| {
                Path::new("/").join(top).is_dir() && !root.join(top).exists()
            }),
            Some((first, _)) => {
                first == ".." || first.starts_with(['~', '$']) && !root.join(first).exists()
            }
            None => false,
        };
        if leads_out {
            return Err(error!(
                "The glob {given} leads out of the searched folder."; "Give its folder as path."
            ));
        }

        let mut bases = vec![if root.is_dir() { root } else { workspace }];
        let is_exclusion = pattern.starts_with('!');
        if root.starts_with(workspace) && bases[0] != workspace && !is_exclusion {
            bases.push(workspace);
        }
        let build = |base: &Path, pattern: &str| OverrideBuilder::new(base).add(pattern)?.build();
        let exact = bases.iter().map(|base| build(base, &pattern)).collect::<Result<_, _>>();
        let folded = bases
            .iter()
            .filter(|_| !is_exclusion)
            .filter_map(|base| build(fold(&base.to_string_lossy()).as_ref(), &fold(&pattern)).ok());
        Ok(Self {
            exact: exact.map_err(|error| error!("The glob is not valid: {error}."))?,
            folded: folded.collect(),
            is_ascii: pattern.is_ascii(),
        })
    }

    pub(super) fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let any = |globs: &[Override], path: &Path| {
            globs.iter().any(|glob| match glob.num_whitelists() {
                0 => !glob.matched(path, is_folder).is_ignore(),
                _ => glob.matched(path, is_folder).is_whitelist(),
            })
        };
        let may_look_alike = || !(self.is_ascii && path.as_os_str().is_ascii());
        any(&self.exact, path)
            || may_look_alike() && any(&self.folded, fold(&path.to_string_lossy()).as_ref())
    }
}
