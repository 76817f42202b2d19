//! Looking at plugins and deciding about them, outside a running shell.

use std::fs;
use std::path::{Path, PathBuf};

use tellin_base::{Result, error};

use super::unmovable;
use crate::contract::limits::label;
use crate::contract::manifest::Manifest;
use crate::live::packs::Pack;
use crate::live::plugin::Plugin;
use crate::runtime::{Cache, Instance, Program};
use crate::store::code::{Code, Form};
use crate::store::discovery::{Found, Origin, discover};
use crate::store::grants::{Decision, Grant, Grants};
use crate::store::package::Description;
use crate::store::settings::Options;
use crate::store::state::{data_folder, state_path};
use crate::store::walk::tree;

/// A plugin whose `init` has run, with no way out of its sandbox.
#[derive(Debug)]
pub struct Inspection {
    pub found: Found,
    pub manifest: Manifest,
    pub(crate) code: Code,
}

impl Inspection {
    /// BLAKE3, of the component or of all of a script's modules.
    pub fn digest(&self) -> &str {
        &self.code.digest
    }

    /// As its `package.json` or its `plugin.json` has it.
    pub fn version(&self) -> Option<String> {
        version_of(&self.code)
    }

    /// Its Markdown commands, skills, agents and dependencies, and what of a pack is not used.
    pub fn contents(&self) -> String {
        match &self.code.form {
            Form::Script(script) => script.contents(),
            Form::Pack(parts) => {
                let unused =
                    parts.unused.iter().map(|(file, what)| format!("Not used: {file}: {what}"));
                let lines = parts.description.iter().chain(&parts.names).cloned().chain(unused);
                Vec::from_iter(lines).join("\n")
            }
            _ => String::new(),
        }
    }

    /// The permissions in plain words, marking what differs from the plugin's grant.
    pub fn permissions(&self, grant: &Grant) -> String {
        grant.compare(&self.manifest.permissions)
    }

    /// Records the user's approval of exactly this code.
    pub fn approve(&self, options: &Options) -> Result<()> {
        Grants::change(&options.folders, &self.found, |grant| {
            grant.approve(self.digest(), &self.manifest)
        })
    }
}

pub(super) fn version_of(code: &Code) -> Option<String> {
    match &code.form {
        Form::Script(script) => {
            Description::of(&script.modules, "").version().map(|version| label(version.into()))
        }
        Form::Pack(parts) => parts.version.clone(),
        _ => None,
    }
}

/// Inspects a file or folder or, failing that, the known plugin of that name.
pub async fn inspect(options: &Options, target: &Path) -> Result<Inspection> {
    let is_name = target.components().count() == 1
        && !target.is_file()
        && crate::store::code::index_of(target).is_none();
    let known = is_name.then(|| find(options, &target.to_string_lossy()).ok()).flatten();
    let found = known.map_or_else(|| Found::at(target), |(found, _)| Ok(found))?;
    inspect_found(options, found).await
}

pub(crate) async fn inspect_found(options: &Options, found: Found) -> Result<Inspection> {
    let settings = options.settings_of(&found);
    let (plugin, _inbox) = Plugin::new(found.clone(), settings, &options.folders.workspace);
    let inspect = async {
        let code = found.read()?;
        if let Some(manifest) = code.manifest_without_code() {
            return Ok((manifest, code));
        }
        let program = Program::prepare(code.clone(), Cache::new(&options.folders.cache)).await?;
        Ok::<_, String>((Instance::new(&program, &plugin).await?.1, code))
    };
    match inspect.await {
        Ok((manifest, code)) => Ok(Inspection { found, manifest, code }),
        Err(cause) => Err(error!("Plugin {} cannot be loaded: {cause}", found.name)),
    }
}

/// The named plugin and its grant, if the user has not approved this version and it needs that.
pub async fn awaiting_approval(
    options: &Options,
    name: &str,
) -> Result<Option<(Inspection, Grant)>> {
    let (found, grant) = find(options, name)?;
    Decision::Enable.check(name, &options.settings_of(&found))?;
    if found.origin == Origin::Bundled && !grant.revoked {
        return Ok(None);
    }
    let plugin = inspect_found(options, found).await?;
    let needs_approval = plugin.found.origin == Origin::Project
        || grant.installed_from.is_some()
        || !plugin.manifest.permissions.is_empty();
    let is_approved = grant.digest.as_deref() == Some(plugin.digest())
        && plugin.manifest.permissions.is_subset(&grant.permissions);
    Ok((needs_approval && !is_approved).then_some((plugin, grant)))
}

/// A plugin and the user's decisions about it.
#[derive(Debug)]
pub struct Listing {
    pub found: Found,
    pub grant: Grant,
    /// `enabled`, `disabled`, `not approved`, `changed` or `unreadable`.
    pub state: &'static str,
    /// Its parts, if it is enabled and has any.
    pub pack: Option<Pack>,
}

/// Every plugin, and why any others are left out. It runs none of them.
pub fn list(options: &Options) -> Result<(Vec<Listing>, Vec<tellin_base::Error>)> {
    let grants = Grants::read(&options.folders)?;
    let (found, problems) = discover(options, &grants);
    let listing = |found: Found| {
        let grant = grants.of(&found);
        let pinned = found.origin == Origin::Project || grant.installed_from.is_some();
        let enabled = options.settings_of(&found).enabled;
        let code = found.read().map(|code| grant.narrow(code));
        let wants_more = |code: &Code| {
            let manifest = code.manifest_without_code();
            manifest.is_some_and(|manifest| !manifest.permissions.is_subset(&grant.permissions))
        };
        let state = match (&code, &grant.digest) {
            _ if grant.disabled || !enabled => "disabled",
            (Err(_), _) => "unreadable",
            (Ok(_), None) if pinned || grant.revoked => "not approved",
            (Ok(code), Some(digest)) if pinned && code.digest != *digest => "changed",
            (Ok(code), _) if wants_more(code) => "not approved",
            _ => "enabled",
        };
        let code = code.ok().filter(|_| state == "enabled");
        let pack = code.and_then(|code| Pack::of(&found, &code, &options.folders));
        Listing { found, grant, state, pack }
    };
    Ok((found.into_iter().map(listing).collect(), problems))
}

/// The packs that a launch would have. It starts nothing.
pub fn packs(options: &Options) -> Vec<Pack> {
    let listings = list(options).unwrap_or_default().0;
    listings.into_iter().filter_map(|listing| listing.pack).collect()
}

/// Of a bundled plugin and a project's that would take its name, it gives the project's.
pub(crate) fn find(options: &Options, name: &str) -> Result<(Found, Grant)> {
    let grants = Grants::read(&options.folders)?;
    let found = discover(options, &grants).0.into_iter().rfind(|found| found.name == name);
    let found = found
        .ok_or_else(|| error!("There is no plugin {name}. `tellin plugin list` shows them."))?;
    let grant = grants.of(&found);
    Ok((found, grant))
}

pub fn decide(options: &Options, name: &str, decision: Decision) -> Result<()> {
    let (found, _) = find(options, name)?;
    decision.check(name, &options.settings_of(&found))?;
    Grants::change(&options.folders, &found, |grant| decision.apply(grant))
}

/// Takes a plugin out of the user's folder, and forgets its grant, state and data. Code that is not
/// exactly as it was installed may be the only copy, so it is moved aside, to the place returned.
pub fn remove(options: &Options, name: &str) -> Result<Option<PathBuf>> {
    let (found, grant) = find(options, name)?;
    let is_gone = found.origin == Origin::Project && found.path.symlink_metadata().is_err();
    let kept = match found.origin {
        Origin::User => discard(&found, &grant)?,
        _ if is_gone => None,
        origin => {
            let origin = origin.name();
            return Err(error!(
                "{name} is a {origin} plugin."; "Use `tellin plugin disable {name}`."
            ));
        }
    };
    fs::remove_file(state_path(&options.folders, &found)).ok();
    Grants::change(&options.folders, &found, |grant| *grant = Grant::default())?;
    let data = [data_folder(&options.folders, &found), options.folders.pack_data(&found)];
    data.iter().filter(|folder| folder.exists()).try_for_each(|folder| delete(folder))?;
    Ok(kept)
}

fn discard(found: &Found, grant: &Grant) -> Result<Option<PathBuf>> {
    let is_as_installed = found.read().is_ok_and(|code| {
        Some(&code.digest) == grant.installed_as.as_ref() && !holds_more(&found.path, &code)
    });
    if is_as_installed {
        return delete(&found.path).map(|()| None);
    }
    let kept = place_aside(&found.path)?;
    fs::rename(&found.path, &kept).map_err(unmovable(&found.path))?;
    Ok(Some(kept))
}

/// A digest leaves out the user's `.git`, and a script's also links and files such as `.env`.
fn holds_more(root: &Path, code: &Code) -> bool {
    let is_more = |path: &Path, metadata: &fs::Metadata| match &code.form {
        Form::Script(script) => {
            let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
            !metadata.is_dir() && !script.modules.contains_key(&*name)
        }
        _ => path.ends_with(".git"),
    };
    root.is_dir()
        && tree(root).map_or(true, |all| all.iter().any(|(path, metadata)| is_more(path, metadata)))
}

/// A free path for a plugin's old code, in `.removed/` beside it.
pub(super) fn place_aside(path: &Path) -> Result<PathBuf> {
    let bin = path.with_file_name(".removed");
    let folder = fs::create_dir_all(&bin)
        .and_then(|()| tempfile::Builder::new().prefix("").tempdir_in(&bin))
        .map_err(unmovable(path))?;
    Ok(folder.keep().join(path.file_name().unwrap_or_default()))
}

pub(crate) fn delete(path: &Path) -> Result<()> {
    let deleted = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    deleted.map_err(|error| error!("{} cannot be deleted: {error}", path.display()))
}
