//! Installing and updating a plugin. Nothing of it runs but its `init`, and what is copied is the
//! very bytes that were inspected.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tellin_base::private;
use tellin_base::{Result, error};

use super::inspect::{Inspection, find, place_aside, version_of};
use super::obtain::{Holding, Obtained, obtain, obtain_again};
use super::{unmovable, unwritable, write_files, write_pack};
use crate::live::packs::Pack;
use crate::store::code::{Form, ending};
use crate::store::discovery::{Found, Origin, is_name};
use crate::store::grants::{Grant, Grants};
use crate::store::pack::files::{PackFiles, is_unpinned};
use crate::store::pack::runs::one_line;
use crate::store::settings::Options;
use crate::store::walk::tree_without;

/// A plugin that has been fetched and inspected, and awaits the user's yes.
pub struct Candidate {
    pub plugin: Inspection,
    /// Where it came from, without any credentials.
    pub source: String,
    /// The same for people, with where a marketplace says that it is.
    pub place: String,
    /// The installed version that it would replace.
    pub replaces: Option<(Found, Grant)>,
    is_folder: bool,
    /// An update leaves a disabled plugin off, and a pack may ask to begin so.
    pub stays_disabled: bool,
    files: PackFiles,
}

impl Candidate {
    /// `source` is a path, a URL, `GIT[#REF][:FOLDER]`, `npm:NAME[@VERSION]` or `NAME@MARKETPLACE`.
    pub async fn fetch(
        options: &Options,
        source: &str,
        name: Option<&str>,
    ) -> Result<Holding<Self>> {
        if name.is_some_and(|name| !is_name(name)) {
            return Err(error!("A plugin's name has up to 64 letters, digits, - and _."));
        }
        Ok(match obtain(options, source, name).await? {
            Holding::Plugin(obtained) => Holding::Plugin(Self::of(options, obtained)?),
            Holding::Marketplace(marketplace) => Holding::Marketplace(marketplace),
        })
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
        let mut obtained = obtain_again(options, &source, name).await?;
        // It must not lose the dependencies that it has.
        if let Some(error) = obtained.shortfall.take() {
            return Err(error);
        }
        Ok(Self { stays_disabled: grant.disabled, ..Self::of(options, obtained)? })
    }

    fn of(options: &Options, obtained: Obtained) -> Result<Self> {
        let Obtained { mut plugin, source, place, is_folder, files, .. } = obtained;
        let Inspection { found, code, .. } = &mut plugin;
        let replaces = replaced(options, &found.name, matches!(code.form, Form::Pack(_)))?;
        let file = match &code.form {
            _ if is_folder => found.name.clone(),
            Form::Script(_) => format!("{}.{}", found.name, ending(&found.path)),
            _ => format!("{}.wasm", found.name),
        };
        found.origin = Origin::User;
        found.path = options.folders.plugins.join(file);
        let stays_disabled =
            replaces.is_none() && matches!(&code.form, Form::Pack(parts) if parts.is_off_at_first);
        Ok(Self { plugin, source, place, replaces, is_folder, stays_disabled, files })
    }

    /// Its parts, where they are once it is installed.
    pub fn pack(&self, options: &Options) -> Option<Pack> {
        Pack::of(&self.plugin.found, &self.plugin.code, &options.folders)
    }

    /// Each of a pack's files that differs from the installed copy's, and how.
    pub fn changed_files(&self) -> Vec<String> {
        let is_pack = matches!(self.plugin.code.form, Form::Pack(_));
        let Some((old, _)) = self.replaces.as_ref().filter(|(old, _)| is_pack && old.path.is_dir())
        else {
            return Vec::new();
        };
        let old =
            tree_without(&old.path, is_unpinned).and_then(|tree| PackFiles::of(&old.path, &tree));
        let (old, new) = (old.unwrap_or_default().by_name, &self.files.by_name);
        let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
        let change = |name: &String| {
            let how = match (old.get(name), new.get(name)) {
                (None, _) => "new",
                (_, None) => "gone",
                (before, after) if before != after => "changed",
                _ => return None,
            };
            Some(format!("{} ({how})", one_line(name)))
        };
        names.into_iter().filter_map(change).collect()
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
            Form::Pack(_) => write_pack(path, &self.files),
            Form::Component(bytes) => fs::write(path, &**bytes),
            Form::Embedded(embedded) => fs::write(path, embedded.unpacked()),
        }
    }
}

/// Only an installed plugin is ever replaced. A pack could not do a bundled namesake's work.
fn replaced(options: &Options, name: &str, is_pack: bool) -> Result<Option<(Found, Grant)>> {
    match find(options, name) {
        Ok((found, grant)) if grant.installed_from.is_some() => Ok(Some((found, grant))),
        Ok((found, _)) if found.gives_way() && !is_pack => Ok(None),
        Ok((found, _)) => Err(error!(
            "There is a plugin named {name} already: {}. Give this one another with --name.",
            found.place()
        )),
        Err(_) => Ok(None),
    }
}
