//! Gathers the files that a pack is installed with.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tellin_base::{Result, error};

use super::{is_program, npm};
use crate::contract::limits::label;
use crate::store::code::MANIFEST as PACKAGE;
use crate::store::pack::files::{Kind, PackFiles, is_litter};
use crate::store::pack::{RECORD, Record, json, runs};
use crate::store::package::Description;
use crate::store::walk::{check_count, tree_without};

/// Claude Code fetches dependencies only for a plugin that has one of these.
const LOCKS: [&str; 4] = ["npm-shrinkwrap.json", "package-lock.json", "bun.lock", "bun.lockb"];

pub(super) struct Gathered {
    pub files: PackFiles,
    /// Why its dependencies are missing.
    pub shortfall: Option<tellin_base::Error>,
}

struct Gatherer<'a> {
    boundary: &'a Path,
    files: PackFiles,
    left_out: Vec<(String, String)>,
    entries: usize,
}

/// Where `path` really is, if that is within `boundary` and is not git's own.
pub(super) fn within(boundary: &Path, path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let inner = real.strip_prefix(boundary.canonicalize().ok()?).ok()?;
    (!inner.iter().any(is_litter)).then_some(real)
}

/// A link to anything within `boundary` becomes a copy. `entry` is a marketplace's, or null.
pub(super) async fn gather(
    folder: &Path,
    boundary: &Path,
    entry: Value,
    is_whole_marketplace: bool,
    scratch: &Path,
) -> Result<Gathered> {
    let unreadable = |error: io::Error| error!("{} cannot be read: {error}.", folder.display());
    let mut gatherer =
        Gatherer { boundary, files: PackFiles::default(), left_out: Vec::new(), entries: 0 };
    folder.canonicalize().and_then(|real| gatherer.add("", &real, &[])).map_err(unreadable)?;
    let mut shortfall = None;
    match dependencies(&gatherer.files, scratch).await {
        Ok(Some(packages)) => {
            gatherer.files.by_name.retain(|name, _| !name.starts_with("node_modules/"));
            gatherer.add("node_modules", &packages, &[]).map_err(unreadable)?;
        }
        Ok(None) => {}
        Err(error) => {
            let cause = error.to_string();
            let cause = label(cause.lines().next().unwrap_or_default().into());
            gatherer.leave_out(PACKAGE, &format!("its dependencies are missing. {cause}"));
            shortfall = Some(error);
        }
    }
    let Gatherer { mut files, mut left_out, .. } = gatherer;
    left_out.sort();
    // A zip file or a package may have lost the modes.
    for (kind, _) in files.by_name.values_mut().filter(|(_, bytes)| is_program(bytes)) {
        *kind = Kind::Program;
    }
    let record = Record { version: Record::VERSION, entry, is_whole_marketplace, left_out };
    let record = serde_json::to_vec_pretty(&record).map_err(io::Error::from);
    record.and_then(|record| files.add(RECORD.into(), Kind::Plain, record)).map_err(unreadable)?;
    Ok(Gathered { files, shortfall })
}

impl Gatherer<'_> {
    /// `via` are the links that led to `real`.
    fn add(&mut self, place: &str, real: &Path, via: &[PathBuf]) -> io::Result<()> {
        let entries = tree_without(real, is_litter)?;
        self.entries += entries.len();
        check_count(self.entries)?;
        for (name, link) in self.files.add_tree(place, real, &entries)? {
            let target = within(self.boundary, &link);
            let via = [via, &[link]].concat();
            match target {
                Some(target) if via.iter().any(|link| link.starts_with(&target)) => {
                    self.leave_out(&name, "it is left out: it is a link to a folder that holds it");
                }
                Some(target) => self.add(&name, &target, &via)?,
                None => self.leave_out(&name, "it is left out: it is a link out of its source"),
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, name: &str, why: &str) {
        self.left_out.push((runs::one_line(name), runs::one_line(why)));
    }
}

/// A fresh `node_modules`, if the pack has a lock file and lacks what it depends on.
async fn dependencies(files: &PackFiles, scratch: &Path) -> Result<Option<PathBuf>> {
    let Some(package) = files.get(PACKAGE).filter(|_| LOCKS.iter().any(|it| files.has(it))) else {
        return Ok(None);
    };
    let package = Description(json::parse(package)?);
    let fetched = npm::missing_dependencies(&package, |name| files.get(name), scratch).await?;
    Ok(fetched.filter(|packages| packages.is_dir()))
}
