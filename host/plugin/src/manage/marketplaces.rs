//! The marketplaces that the user has added. A folder is read where it is. Any other is copied to
//! the cache, and fetched again when the user updates it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tellin_base::{Result, error, private, stored};

use super::catalog::Catalog;
use super::source::{Fetched, Source};
use super::unwritable;
use crate::store::discovery::is_plugin_name;
use crate::store::pack::files::is_litter;
use crate::store::settings::{Folders, Options};
use crate::store::walk::tree_without;

#[derive(Default, Serialize, Deserialize)]
struct Added {
    marketplaces: BTreeMap<String, Addition>,
}

#[derive(Serialize, Deserialize)]
struct Addition {
    source: String,
}

/// A Claude Code marketplace: a list of plugins, and where to get each.
pub struct Marketplace {
    pub name: String,
    pub(super) catalog: Catalog,
    /// What is not in the cache yet.
    fetched: Option<Fetched>,
}

fn record(folders: &Folders) -> PathBuf {
    folders.data.join("marketplaces.json")
}

fn copy_of(folders: &Folders, name: &str) -> PathBuf {
    folders.cache.join("marketplaces").join(name)
}

impl Marketplace {
    pub(super) fn of(source: &Source, fetched: Fetched, name: Option<&str>) -> Result<Self> {
        let catalog = Catalog::read(&fetched.path, source.to_string())?;
        let name =
            name.or(catalog.name()).filter(|name| is_plugin_name(name)).ok_or_else(|| {
                error!(
                    "A marketplace needs a name of up to 64 letters, digits, dots, - and _.";
                    "Give it one with --name."
                )
            })?;
        let fetched = (!matches!(source, Source::Path(_))).then_some(fetched);
        Ok(Self { name: name.into(), catalog, fetched })
    }

    /// The source of each that has been added, by its name.
    pub fn all(options: &Options) -> Result<BTreeMap<String, String>> {
        let added: Added = stored::read(&record(&options.folders))?;
        Ok(added.marketplaces.into_iter().map(|(name, added)| (name, added.source)).collect())
    }

    fn source_of(options: &Options, name: &str) -> Result<String> {
        Self::all(options)?.remove(name).ok_or_else(|| {
            error!(
                "There is no marketplace {name}.";
                "Add it with `tellin plugin install` and its repository's URL."
            )
        })
    }

    /// As it was when it was last fetched.
    pub async fn open(options: &Options, name: &str) -> Result<Self> {
        let source = Self::source_of(options, name)?;
        match Catalog::read(&copy_of(&options.folders, name), source) {
            Ok(catalog) => Ok(Self { name: name.into(), catalog, fetched: None }),
            Err(_) => Self::update(options, name).await,
        }
    }

    /// Fetches it again. No installed plugin changes by that.
    pub async fn update(options: &Options, name: &str) -> Result<Self> {
        let source = Source::recorded(&Self::source_of(options, name)?)?;
        let fetched = source.fetch(false).await?;
        let mut marketplace = Self::of(&source, fetched, Some(name))?;
        marketplace.keep_copy(&options.folders)?;
        Ok(marketplace)
    }

    pub fn source(&self) -> &str {
        &self.catalog.source
    }

    /// Each plugin's name, with its description or why it cannot be installed.
    pub fn plugins(&self) -> Vec<(String, Result<String>)> {
        self.catalog.plugins()
    }

    /// Records it. A namesake is never replaced, since its plugins would then update from elsewhere.
    pub fn add(&mut self, options: &Options) -> Result<()> {
        let name = self.name.clone();
        if let Some(other) = Self::all(options)?.remove(&name).filter(|it| it != self.source()) {
            return Err(error!(
                "There is a marketplace named {name} already, from {other}.";
                "Give this one another with --name, or first run `tellin plugin remove @{name}`."
            ));
        }
        self.keep_copy(&options.folders)?;
        stored::update(&record(&options.folders), |added: &mut Added| {
            added.marketplaces.insert(name, Addition { source: self.source().into() });
        })
    }

    /// Forgets it. The plugins that came from it stay.
    pub fn remove(options: &Options, name: &str) -> Result<()> {
        Self::source_of(options, name)?;
        fs::remove_dir_all(copy_of(&options.folders, name)).ok();
        stored::update(&record(&options.folders), |added: &mut Added| {
            added.marketplaces.remove(name);
        })
    }

    fn keep_copy(&mut self, folders: &Folders) -> Result<()> {
        let Some(fetched) = self.fetched.take() else { return Ok(()) };
        let place = copy_of(folders, &self.name);
        replace_folder(&fetched.path, &place).map_err(unwritable(&place))?;
        self.catalog.folder = place;
        Ok(())
    }
}

/// Makes `place` a copy of `folder`, which may be on another disk. Nobody sees half of it.
fn replace_folder(folder: &Path, place: &Path) -> io::Result<()> {
    let parent = place.parent().unwrap_or(place);
    private::create_folder(parent)?;
    let stage = tempfile::tempdir_in(parent)?;
    let staged = stage.path().join("new");
    for (path, metadata) in tree_without(folder, is_litter)? {
        let copy = staged.join(path.strip_prefix(folder).map_err(io::Error::other)?);
        if metadata.is_dir() {
            fs::create_dir(copy)?;
        } else if metadata.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(path)?, copy)?;
        } else {
            fs::copy(path, copy)?;
        }
    }
    if place.exists() {
        fs::rename(place, stage.path().join("old"))?;
    }
    fs::rename(staged, place)
}
