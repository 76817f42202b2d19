//! Finds the plugins that there are, without reading any.

use std::fs;
use std::path::{Path, PathBuf};

use tellin_base::{Result, error};

use crate::store::cache::Cache;
use crate::store::code::{Code, ending, index_of, is_script};
use crate::store::grants::Grants;
use crate::store::settings::{Folders, Options};
use crate::store::{embedded, pack};

/// Where a plugin comes from. When two want one name, the earlier origin has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// `--plugin`.
    Flag,
    Bundled,
    User,
    Project,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Origin::Flag => "--plugin",
            Origin::Bundled => "bundled",
            Origin::User => "user",
            Origin::Project => "project",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    pub origin: Origin,
    pub name: String,
    /// Empty for a bundled plugin.
    pub path: PathBuf,
}

impl Found {
    /// The plugin that `--plugin` names.
    pub fn at(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        // `.` and `..` have no name of their own.
        let nameless = absolute.file_name().is_none();
        let path = if nameless { absolute.canonicalize().unwrap_or(absolute) } else { absolute };
        Self::named(Origin::Flag, path.components().collect())
    }

    fn named(origin: Origin, path: PathBuf) -> Result<Self> {
        let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        if !is_plugin_name(&name) {
            return Err(error!(
                "{} is not loaded: a plugin's name has up to 64 letters, digits, dots, - and _. Rename it.",
                path.display()
            ));
        }
        Ok(Self { origin, name, path })
    }

    /// Users have their own `/review` or `fetch`, so only the bundled names that were always taken are firm.
    pub(crate) fn gives_way(&self) -> bool {
        const FIRM: [&str; 6] = ["claude-hooks", "compact", "export", "plan", "stats", "todo"];
        self.origin == Origin::Bundled && !FIRM.contains(&&*self.name)
    }

    /// What its grant and state are filed under, so that a namesake elsewhere inherits neither.
    pub fn key(&self) -> String {
        match self.origin {
            Origin::Bundled | Origin::User => format!("{}:{}", self.origin.name(), self.name),
            Origin::Project => format!("project:{}", self.path.display()),
            Origin::Flag => format!("path:{}", self.path.display()),
        }
    }

    /// A file name that is this plugin's alone.
    pub(crate) fn file_name(&self) -> String {
        format!("{}-{}", self.name, &blake3::hash(self.key().as_bytes()).to_hex()[..32])
    }

    pub fn place(&self) -> String {
        match self.origin {
            Origin::Bundled => "the bundled one".into(),
            _ => self.path.display().to_string(),
        }
    }

    pub(crate) fn read(&self) -> Result<Code> {
        self.read_with(None)
    }

    pub(crate) fn read_with(&self, cache: Option<&Cache>) -> Result<Code> {
        let bundled = embedded::PLUGINS.iter().find(|plugin| plugin.name == self.name);
        match bundled.filter(|_| self.origin == Origin::Bundled) {
            Some(embedded) => Ok(Code::embedded(embedded)),
            None => Code::read(&self.path, cache),
        }
    }
}

/// Whether `name` will do for a command or a tool, with every provider.
pub(crate) fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

pub(crate) fn is_plugin_name(name: &str) -> bool {
    is_name(&name.replace('.', "-")) && !name.starts_with('.')
}

/// The plugins in order of precedence, and why any others are left out. A name comes twice while a
/// project's plugin awaits the approval that lets it take a bundled one's.
pub(crate) fn discover(
    options: &Options,
    grants: &Grants,
) -> (Vec<Found>, Vec<tellin_base::Error>) {
    let mut candidates: Vec<_> = options.paths.iter().map(|path| Found::at(path)).collect();
    if !options.only_paths {
        candidates.extend(embedded::PLUGINS.iter().map(|plugin| {
            Ok(Found { origin: Origin::Bundled, name: plugin.name.into(), path: PathBuf::new() })
        }));
        candidates.extend(in_folder(Origin::User, &options.folders.plugins));
        if options.folders.project_plugins() != options.folders.plugins {
            candidates.extend(approved_guards(&options.folders, grants));
            candidates.extend(in_folder(Origin::Project, &options.folders.project_plugins()));
        }
    }
    // A repository that was only opened must not take away `task` or `/review`.
    let is_vouched_for = |plugin: &Found| {
        let is_approved = || grants.of(plugin).digest.is_some();
        plugin.origin != Origin::Project || options.trust_project || is_approved()
    };
    let (mut found, mut problems) = (Vec::<Found>::new(), Vec::new());
    for candidate in candidates {
        let is_open = |name: &str| found.iter().any(|it| it.name == name && it.gives_way());
        match candidate {
            Err(problem) => problems.push(problem),
            Ok(new) if is_open(&new.name) && is_vouched_for(&new) => {
                found.retain(|other| other.name != new.name);
                found.push(new);
            }
            Ok(new) => {
                match found.iter().find(|first| first.name == new.name && !first.gives_way()) {
                    None => found.push(new),
                    // Naming a path is how the user tries another version of a plugin.
                    Some(first) if first.path == new.path => {}
                    Some(first) if first.origin == Origin::Flag && new.origin != Origin::Flag => {}
                    Some(first) => problems.push(
                        format!(
                            "Two plugins are named {}: {} is used, and {} is not. Rename one.",
                            new.name,
                            first.place(),
                            new.place()
                        )
                        .into(),
                    ),
                }
            }
        }
    }
    (found, problems)
}

/// The plugins and their grants at one moment.
pub struct Discovery {
    pub(crate) found: Vec<Found>,
    pub(crate) problems: Vec<String>,
    /// `None` if the file cannot be read, which each plugin that needs it reports.
    pub(crate) grants: Option<Grants>,
}

impl Options {
    pub fn discover(&self) -> Discovery {
        let grants = Grants::read(&self.folders).ok();
        let (found, problems) = discover(self, grants.as_ref().unwrap_or(&Grants::default()));
        Discovery { found, problems: problems.into_iter().map(String::from).collect(), grants }
    }
}

impl Discovery {
    /// Whether there is any plugin but the bundled ones.
    pub fn has_own_plugins(&self) -> bool {
        !self.problems.is_empty() || self.found.iter().any(|found| found.origin != Origin::Bundled)
    }
}

fn in_folder(origin: Origin, folder: &Path) -> Vec<Result<Found>> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Vec::new(),
        Err(error) => return vec![Err(error!("{} cannot be read: {error}", folder.display()))],
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| is_plugin(path));
    paths.sort();
    paths.into_iter().map(|path| Found::named(origin, path)).collect()
}

pub(crate) fn is_plugin(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with('.') || name.ends_with(".d.ts") {
        return false;
    }
    match path.is_dir() {
        true => pack::is_marked(path) || index_of(path).is_some(),
        false => is_script(path) || ending(path) == "wasm",
    }
}

/// A project's guard keeps its name even when its file is gone. Otherwise a command could lift it
/// by deleting it, or by adding a namesake.
fn approved_guards(folders: &Folders, grants: &Grants) -> Vec<Result<Found>> {
    let guards =
        grants.plugins.iter().filter(|(_, grant)| !grant.safeguards.is_empty() && !grant.disabled);
    let paths = guards.filter_map(|(key, _)| key.strip_prefix("project:")).map(PathBuf::from);
    let here = paths.filter(|path| path.parent() == Some(&folders.project_plugins()));
    here.map(|path| Found::named(Origin::Project, path)).collect()
}
