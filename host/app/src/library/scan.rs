//! Finds and reads Markdown commands, skills and agents. A bad file is reported, and never stops the rest.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tellin_agent::AgentDefinition;
use tellin_events::CommandSpec;
use tellin_sandbox::Sandbox;

use super::front_matter::{self, Document};
use super::prompts::{PromptCommand, Template};
use crate::{folders::Folders, text_file};

/// How deep commands and skills may be grouped in subfolders.
const MAX_DEPTH: usize = 4;

/// The Agent Skills specification's limit.
const MAX_DESCRIPTION: usize = 1024;

const NO_DESCRIPTION: &str =
    "it has no `description` in its front matter. Add one that says when to use the skill.";

#[derive(Default)]
pub struct Found {
    pub commands: BTreeMap<String, PromptCommand>,
    /// Each skill's line for the system prompt, by name.
    pub skills: BTreeMap<String, String>,
    pub agents: BTreeMap<String, AgentDefinition>,
    pub faults: Vec<String>,
    pub unused: Vec<crate::Unused>,
    /// Where a change would alter all this: each root, folder and linked file.
    pub places: Vec<PathBuf>,
}

/// The folders of commands, skills and agents. On a clash of names the later folder wins: the project's
/// over the user's, tellin's own over other agents', and any of those over a plugin's.
fn roots(folders: &Folders, packs: &[PathBuf]) -> [Vec<PathBuf>; 3] {
    let of = |kind: &str, shared: &[&str]| {
        let mut roots: Vec<_> = packs.iter().map(|pack| pack.join(kind)).collect();
        roots.extend(shared.iter().map(|name| folders.home.join(name).join(kind)));
        roots.push(folders.config.join(kind));
        for level in folders.project_levels() {
            roots.extend(shared.iter().chain([&".tellin"]).map(|name| level.join(name).join(kind)));
        }
        roots
    };
    [
        of("commands", &[".claude"]),
        of("skills", &[".claude", ".agents"]),
        of("agents", &[".claude"]),
    ]
}

pub fn scan(folders: &Folders, packs: &[PathBuf], sandbox: &Sandbox) -> Found {
    let mut scan = Scan { sandbox, folders, found: Found::default() };
    let [commands, skills, agents] = roots(folders, packs);
    commands.iter().for_each(|root| scan.commands(&Entry::root(root, packs), 0));
    skills.iter().for_each(|root| scan.skills(&Entry::root(root, packs), 0));
    agents.iter().for_each(|root| scan.agents(&Entry::root(root, packs), 0));
    scan.found.places.extend(commands.into_iter().chain(skills).chain(agents));
    scan.found
}

struct Scan<'a> {
    sandbox: &'a Sandbox,
    folders: &'a Folders,
    found: Found,
}

impl Scan<'_> {
    fn commands(&mut self, folder: &Entry, depth: usize) {
        let mut names = BTreeMap::new();
        for entry in self.entries(folder) {
            let path = &entry.path;
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
                if depth < MAX_DEPTH {
                    self.commands(&entry, depth + 1);
                }
                continue;
            }
            let name = command_name(&path.file_stem().unwrap_or_default().to_string_lossy());
            if let Some(first) = names.insert(name.clone(), path.clone()) {
                let (first, second) = (first.display(), path.display());
                self.found
                    .faults
                    .push(format!("{first} is left out: {second} is /{name} too. Rename one."));
            }
            if let Some(command) = self.load(&entry, |document| {
                PromptCommand::new(name.clone(), path.display().to_string(), document)
            }) {
                self.found.commands.insert(name, command);
            }
        }
    }

    fn skills(&mut self, folder: &Entry, depth: usize) {
        let entries = self.entries(folder);
        let is_skill = |entry: &&Entry| {
            entry.path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
        };
        let Some(file) = entries.iter().find(is_skill) else {
            return entries
                .iter()
                .filter(|_| depth < MAX_DEPTH)
                .for_each(|entry| self.skills(entry, depth + 1));
        };
        let (location, folder) = (self.folders.short(&file.path), &folder.path);
        let skill = self.load(file, |mut document| {
            let description = document.fields.remove("description").context(NO_DESCRIPTION)?;
            let description: String = description.chars().take(MAX_DESCRIPTION).collect();
            let folder_name = || folder.file_name().unwrap_or_default().to_string_lossy().into();
            let name = document.fields.remove("name").unwrap_or_else(folder_name);
            Ok((command_name(&name), description, document))
        });
        let Some((name, description, Document { mut fields, body })) = skill else { return };
        match fields.get("disable-model-invocation") {
            Some(value) if value.eq_ignore_ascii_case("true") => self.found.skills.remove(&name),
            _ => self
                .found
                .skills
                .insert(name.clone(), format!("- {name} ({location}): {description}")),
        };
        let text =
            format!("Use the skill \"{name}\". Its files are in {}.\n\n{body}", folder.display());
        let spec = CommandSpec {
            name: format!("skill:{name}"),
            description,
            hint: fields.remove("argument-hint"),
            ..CommandSpec::default()
        };
        let file = file.path.display().to_string();
        self.found.commands.insert(
            spec.name.clone(),
            PromptCommand { spec, file, template: Template::Literal(text) },
        );
    }

    fn agents(&mut self, folder: &Entry, depth: usize) {
        for entry in self.entries(folder) {
            let stem = entry.path.file_stem().unwrap_or_default().to_string_lossy();
            if !entry.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            {
                if depth < MAX_DEPTH {
                    self.agents(&entry, depth + 1);
                }
            } else if !stem.eq_ignore_ascii_case("readme")
                && let Some(agent) = self.load(&entry, |mut document| {
                    let name = document.fields.remove("name").unwrap_or_else(|| stem.to_string());
                    super::agents::definition(command_name(&name), document)
                })
            {
                self.found.agents.insert(agent.name.clone(), agent);
            }
        }
    }

    fn load<T>(
        &mut self,
        file: &Entry,
        build: impl FnOnce(Document) -> anyhow::Result<T>,
    ) -> Option<T> {
        if file.real.is_none() {
            self.found.places.extend(file.resolve());
        }
        let text = text_file::read_for_model(&file.path, file.resolve(), self.sandbox);
        let loaded = text.and_then(|text| {
            let built = text.map(|text| front_matter::parse(&text).and_then(build)).transpose();
            built.with_context(|| format!("{} is left out", file.path.display()))
        });
        loaded.map_err(|error| self.found.faults.push(format!("{error:#}"))).ok().flatten()
    }

    /// A folder's entries in order, without hidden ones. Empty for anything but a folder.
    fn entries(&mut self, folder: &Entry) -> Vec<Entry> {
        if folder.is_packed && folder.path.is_symlink() {
            return Vec::new();
        }
        let Ok(entries) = fs::read_dir(&folder.path) else { return Vec::new() };
        let Ok(real) = folder.resolve() else { return Vec::new() };
        let visible = entries.flatten().filter_map(|entry| {
            let name = entry.file_name();
            let is_hidden = name.as_encoded_bytes().starts_with(b".") || name == "node_modules";
            let is_link = entry.file_type().map_or(true, |kind| kind.is_symlink());
            let is_left_out = is_hidden || is_link && folder.is_packed;
            (!is_left_out).then(|| Entry {
                path: entry.path(),
                real: (!is_link).then(|| real.join(name)),
                is_packed: folder.is_packed,
            })
        });
        let mut entries: Vec<_> = visible.collect();
        entries.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        self.found.places.push(real);
        entries
    }
}

/// A file or folder as the user knows it.
struct Entry {
    path: PathBuf,
    /// Its resolved path, where its folder's tells that. Resolving each costs more than reading it.
    real: Option<PathBuf>,
    /// Whether it is a plugin's. A digest leaves links out, so none is followed there.
    is_packed: bool,
}

impl Entry {
    fn root(path: &Path, packs: &[PathBuf]) -> Self {
        let is_packed = packs.iter().any(|pack| path.parent() == Some(pack.as_path()));
        Self { path: path.to_owned(), real: None, is_packed }
    }

    fn resolve(&self) -> std::io::Result<PathBuf> {
        self.real.clone().map_or_else(|| self.path.canonicalize(), Ok)
    }
}

/// A name that can be typed after a slash: lower case, with dashes for spaces.
fn command_name(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '/').filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_lowercase();
    name.trim_start_matches(|c: char| !c.is_alphanumeric()).to_owned()
}
