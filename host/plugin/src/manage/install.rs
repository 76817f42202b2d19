//! Installing and updating a plugin. Nothing of it runs but its `init`, and what is copied is the
//! very bytes that were inspected.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tellin_base::private;
use tellin_base::{Result, error};

use super::inspect::{Inspection, find, inspect, inspect_found, place_aside, version_of};
use super::source::Source;
use super::{unmovable, unwritable, write_files};
use crate::store::code::{Form, ending};
use crate::store::discovery::{Found, Origin, is_name};
use crate::store::grants::{Grant, Grants};
use crate::store::settings::Options;

/// A plugin that has been fetched and inspected, and awaits the user's yes.
pub struct Candidate {
    pub plugin: Inspection,
    /// Where it came from, without any credentials.
    pub source: String,
    /// The installed version that it would replace.
    pub replaces: Option<(Found, Grant)>,
    is_folder: bool,
    /// An update leaves a disabled plugin off.
    stays_disabled: bool,
}

impl Candidate {
    /// `source` is a path, a URL, `GIT[#REF][:FOLDER]` or `npm:NAME[@VERSION]`.
    pub async fn fetch(options: &Options, source: &str, name: Option<&str>) -> Result<Self> {
        if name.is_some_and(|name| !is_name(name)) {
            return Err(error!("A plugin's name has up to 64 letters, digits, - and _."));
        }
        Self::named(options, Source::parse(source)?, name).await
    }

    /// What the source of an installed plugin holds by now.
    pub async fn update(options: &Options, name: &str) -> Result<Self> {
        let (found, grant) = find(options, name)?;
        let source = grant.installed_from.ok_or_else(|| {
            error!(
                "{name} was not installed, so it has no source to update from: it is {}.",
                found.place()
            )
        })?;
        let candidate = Self::named(options, Source::recorded(&source)?, Some(name)).await?;
        Ok(Self { stays_disabled: grant.disabled, ..candidate })
    }

    async fn named(options: &Options, source: Source, name: Option<&str>) -> Result<Self> {
        let fetched = source.fetch().await?;
        let mut found = match name {
            Some(name) => {
                Found { origin: Origin::Flag, name: name.into(), path: fetched.path.clone() }
            }
            None => Found::at(&fetched.path)?,
        };
        let replaces = replaced(options, &found.name)?;
        let mut plugin = inspect_found(options, found.clone()).await?;

        let is_folder = fetched.path.is_dir();
        let file = match &plugin.code.form {
            Form::Script(_) if is_folder => found.name.clone(),
            Form::Script(_) => format!("{}.{}", found.name, ending(&fetched.path)),
            _ => format!("{}.wasm", found.name),
        };
        found.origin = Origin::User;
        found.path = options.folders.plugins.join(file);
        plugin.found = found;
        Ok(Self { plugin, source: source.to_string(), replaces, is_folder, stays_disabled: false })
    }

    /// Whether installing it would change nothing.
    pub fn is_installed(&self) -> bool {
        self.replaces.as_ref().is_some_and(|(found, grant)| {
            let digest = self.plugin.digest();
            found.read().is_ok_and(|code| code.digest == digest)
                && grant.digest.as_deref() == Some(digest)
                && grant.installed_from.as_ref() == Some(&self.source)
                && grant.permissions == self.plugin.manifest.permissions
                && grant.disabled == self.stays_disabled
        })
    }

    /// Whether it asks for anything that the version it replaces was not granted.
    pub fn wants_more(&self) -> bool {
        let wanted = &self.plugin.manifest.permissions;
        self.replaces.as_ref().is_none_or(|(_, grant)| !wanted.is_subset(&grant.permissions))
    }

    /// The version in the `package.json` of what it replaces.
    pub fn replaced_version(&self) -> Option<String> {
        version_of(&self.replaces.as_ref()?.0.read().ok()?)
    }

    /// Grants what the plugin asks for, pins its digest, and puts it in the user's folder.
    /// Gives the place that the old copy was moved to.
    pub fn install(&self, options: &Options) -> Result<Option<PathBuf>> {
        let (folder, target) = (&options.folders.plugins, &self.plugin.found.path);
        let unwritable = unwritable(target);
        private::create_folder(folder).map_err(&unwritable)?;
        // Hidden, so that a running shell sees the plugin only once it is whole and granted.
        let stage =
            tempfile::Builder::new().prefix(".new").tempdir_in(folder).map_err(&unwritable)?;
        let staged = stage.path().join("plugin");
        self.write(&staged).map_err(&unwritable)?;
        let old = self.replaces.as_ref().map(|(old, _)| &old.path);
        let kept = old.map(|old| place_aside(old)).transpose()?;
        Grants::change(&options.folders, &self.plugin.found, |grant| {
            grant.approve(self.plugin.digest(), &self.plugin.manifest);
            grant.installed_from = Some(self.source.clone());
            grant.installed_as = grant.digest.clone();
            grant.disabled = self.stays_disabled;
        })?;
        if let Some((old, kept)) = old.zip(kept.as_ref()) {
            // A file is replaced in one step, so that a running shell never finds it missing.
            let is_overwritten = old == target && old.is_file() && staged.is_file();
            let moved =
                if is_overwritten { fs::copy(old, kept).map(drop) } else { fs::rename(old, kept) };
            moved.map_err(unmovable(old))?;
        }
        fs::rename(staged, target).map_err(unwritable)?;
        Ok(kept)
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        match &self.plugin.code.form {
            Form::Script(script) if self.is_folder => write_files(path, &script.modules),
            Form::Script(script) => {
                script.modules.values().try_for_each(|text| fs::write(path, text))
            }
            Form::Component(bytes) => fs::write(path, &**bytes),
            Form::Embedded(embedded) => fs::write(path, embedded.bytes),
        }
    }
}

/// Inspects whatever could be installed, or a known plugin by its name, and tells where it is.
pub async fn inspect_source(options: &Options, text: &str) -> Result<(Inspection, String)> {
    let is_known = !Path::new(text).is_file() && find(options, text).is_ok();
    if is_known {
        let plugin = inspect(options, text.as_ref()).await?;
        let place = plugin.found.place();
        return Ok((plugin, place));
    }
    let source = Source::parse(text)?;
    let fetched = source.fetch().await?;
    Ok((inspect_found(options, Found::at(&fetched.path)?).await?, source.to_string()))
}

/// Only an installed plugin is ever replaced.
fn replaced(options: &Options, name: &str) -> Result<Option<(Found, Grant)>> {
    match find(options, name) {
        Ok((found, grant)) if grant.installed_from.is_some() => Ok(Some((found, grant))),
        Ok((found, _)) if found.gives_way() => Ok(None),
        Ok((found, _)) => Err(error!(
            "There is a plugin named {name} already: {}. Give this one another with --name.",
            found.place()
        )),
        Err(_) => Ok(None),
    }
}
