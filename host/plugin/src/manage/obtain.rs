//! From what the user names to an inspected plugin, or to a marketplace.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tellin_base::{Error, Result, error};

use super::gather::{Gathered, gather};
use super::inspect::{Inspection, find, inspect, inspect_found};
use super::marketplaces::Marketplace;
use super::source::{Fetched, Source, is_marketplace};
use super::{links, npm};
use crate::store::code::{Code, Form};
use crate::store::discovery::{Found, Origin, is_plugin_name};
use crate::store::grants::listed_in;
use crate::store::pack::parts::Parts;
use crate::store::pack::{self, files::PackFiles};
use crate::store::settings::Options;

/// What a source turns out to hold.
pub enum Holding<Plugin> {
    Plugin(Plugin),
    Marketplace(Box<Marketplace>),
}

impl<Plugin> Holding<Plugin> {
    pub fn plugin(self) -> Option<Plugin> {
        match self {
            Self::Plugin(plugin) => Some(plugin),
            Self::Marketplace(_) => None,
        }
    }
}

pub(super) struct Obtained {
    pub plugin: Inspection,
    /// As it is recorded, without any credentials.
    pub source: String,
    /// The same, with where a marketplace says that the plugin is.
    pub place: String,
    pub is_folder: bool,
    /// A pack's. Other code is all in the inspection.
    pub files: PackFiles,
    /// Why a pack lacks its dependencies.
    pub shortfall: Option<Error>,
}

pub(super) async fn obtain(
    options: &Options,
    text: &str,
    name: Option<&str>,
) -> Result<Holding<Obtained>> {
    if let Some((plugin, marketplace)) = listed_in(text) {
        return listed(options, plugin, marketplace, name).await.map(Holding::Plugin);
    }
    let source = Source::parse(text)?;
    let fetched = source.fetch(false).await?;
    if is_marketplace(&fetched.path) {
        return Ok(Holding::Marketplace(Marketplace::of(&source, fetched, name)?.into()));
    }
    examine(options, &source, fetched, name).await.map(Holding::Plugin)
}

/// What the recorded source of an installed plugin holds by now.
pub(super) async fn obtain_again(options: &Options, text: &str, name: &str) -> Result<Obtained> {
    if let Some((plugin, marketplace)) = listed_in(text) {
        return listed(options, plugin, marketplace, Some(name)).await;
    }
    let source = Source::recorded(text)?;
    examine(options, &source, source.fetch(false).await?, Some(name)).await
}

/// Inspects whatever could be installed, or a known plugin by its name, and tells where it is.
pub async fn inspect_source(
    options: &Options,
    text: &str,
) -> Result<Holding<(Inspection, String)>> {
    let is_known = !Path::new(text).is_file() && find(options, text).is_ok();
    if is_known {
        let plugin = inspect(options, text.as_ref()).await?;
        let place = plugin.found.place();
        return Ok(Holding::Plugin((plugin, place)));
    }
    Ok(match obtain(options, text, None).await? {
        Holding::Plugin(obtained) => Holding::Plugin((obtained.plugin, obtained.place)),
        Holding::Marketplace(marketplace) => Holding::Marketplace(marketplace),
    })
}

async fn listed(
    options: &Options,
    plugin: &str,
    marketplace: &str,
    name: Option<&str>,
) -> Result<Obtained> {
    let catalog = Marketplace::open(options, marketplace).await?.catalog;
    let mut entry = catalog.entry(plugin).cloned().ok_or_else(|| {
        error!(
            "The marketplace {marketplace} has no plugin {plugin}.";
            "`tellin plugin inspect @{marketplace}` lists them, and `tellin plugin update @{marketplace}` looks for new ones."
        )
    })?;
    let refused = |error: Error| error.during(format_args!("{plugin} cannot be installed."));
    let source = catalog.source_of(&entry).map_err(refused)?;
    let mut fetched = source.fetch(true).await?;
    let mut origin = source.to_string();
    let mut is_whole = false;
    if let Source::Path(folder) = &source {
        is_whole = catalog.folder.canonicalize().is_ok_and(|whole| whole == *folder);
        fetched.boundary = catalog.folder;
        origin = catalog.source;
    }
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|name, _| !name.eq_ignore_ascii_case("source"));
    }
    let source = format!("{plugin}@{marketplace}");
    let obtained = of_pack(&fetched, entry, is_whole, name, source).await?;
    Ok(Obtained { place: format!("{}, from {origin}", obtained.source), ..obtained })
}

async fn examine(
    options: &Options,
    source: &Source,
    fetched: Fetched,
    name: Option<&str>,
) -> Result<Obtained> {
    let mut path = fetched.path.clone();
    let is_folder = path.is_dir();
    if is_folder && pack::is_pack(&path) {
        return of_pack(&fetched, Value::Null, false, name, source.to_string()).await;
    }
    if is_folder {
        links::check_folder(&path)?;
    }
    if is_folder && !matches!(source, Source::Npm(_)) {
        path = npm::with_dependencies(path, fetched.scratch.path()).await?;
    }
    let found = match name {
        Some(name) => Found { origin: Origin::Flag, name: name.into(), path },
        None => Found::at(&path)?,
    };
    Ok(Obtained {
        plugin: inspect_found(options, found).await?,
        source: source.to_string(),
        place: source.to_string(),
        is_folder,
        files: PackFiles::default(),
        shortfall: None,
    })
}

async fn of_pack(
    fetched: &Fetched,
    entry: Value,
    is_whole_marketplace: bool,
    name: Option<&str>,
    source: String,
) -> Result<Obtained> {
    let Fetched { path, boundary, scratch } = fetched;
    let scratch = scratch.path().join("dependencies");
    let Gathered { files, shortfall } =
        gather(path, boundary, entry, is_whole_marketplace, &scratch).await?;
    let parts = Parts::of(&files).map_err(|why| error!("{source} cannot be loaded: {why}."))?;
    if parts.is_empty() {
        let unused = parts.unused.iter().map(|(file, what)| format!("\n{file}: {what}"));
        return Err(error!(
            "{source} has no command, skill, agent, hook or server that tellin can use.{}",
            String::from_iter(unused)
        ));
    }
    let folder_name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.or(parts.name.as_deref()).unwrap_or(&folder_name).to_owned();
    if !is_plugin_name(&name) {
        return Err(error!(
            "A plugin's name has up to 64 letters, digits, dots, - and _, so {name:?} will not do.";
            "Give it another with --name."
        ));
    }
    let code = Code { digest: files.digest(), form: Form::Pack(Arc::new(parts)) };
    let manifest = code.manifest_without_code().unwrap_or_default();
    let found = Found { origin: Origin::Flag, name, path: path.clone() };
    let plugin = Inspection { found, manifest, code };
    Ok(Obtained { plugin, place: source.clone(), source, is_folder: true, files, shortfall })
}
