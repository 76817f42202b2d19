//! Works out a pack's parts from its manifest, its marketplace entry and its layout.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tellin_base::{Result, error};

use super::files::PackFiles;
use super::json::{self, field, inner_path, items, text};
use super::{MANIFEST, RECORD, Record, runs};
use crate::contract::limits::label;
use crate::contract::permission::Permissions;
use crate::store::code::ending;

const PART_FIELDS: [&str; 6] =
    ["commands", "skills", "agents", "hooks", "mcpServers", "lspServers"];

/// Fields that say what it is and where it is from, and change nothing that it does.
const ABOUT_FIELDS: &str = "$schema author category defaultEnabled description displayName \
    homepage keywords license metadata name relevance repository strict tags version";

/// Where Claude Code looks for what tellin has no use for.
const UNUSED_PLACES: [(&str, &str); 6] = [
    ("bin", "its programs are not put on the PATH"),
    ("monitors", "monitors are not run"),
    ("output-styles", "output styles are not used"),
    ("settings.json", "a plugin's default settings are not used"),
    ("themes", "themes are not used"),
    ("workflows", "workflows are not run"),
];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Parts {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub is_off_at_first: bool,
    /// Files and folders, by their paths within the pack.
    pub commands: Vec<String>,
    pub skills: Vec<String>,
    pub agents: Vec<String>,
    /// Its commands, skills and agents by name, one kind to a line.
    pub names: Vec<String>,
    pub hooks: Map<String, Value>,
    pub hook_files: Vec<String>,
    pub mcp_servers: Map<String, Value>,
    pub language_servers: Map<String, Value>,
    /// All that it would run.
    pub permissions: Permissions,
    /// A file's name, and what of it is not used.
    pub unused: Vec<(String, String)>,
}

struct Reader<'a> {
    files: &'a PackFiles,
    /// Each file that declares parts, with what it holds.
    declarations: Vec<(&'static str, &'a Value)>,
    hook_files: Vec<String>,
    unused: Vec<(String, String)>,
}

impl Parts {
    pub(crate) fn of(files: &PackFiles) -> Result<Self> {
        let parsed = |name| {
            let parsed = files.get(name).map(json::parse).transpose();
            parsed.map(Option::unwrap_or_default).map_err(|error| error!("{name}: {error}"))
        };
        let manifest = parsed(MANIFEST)?;
        let record = Option::<Record>::deserialize(parsed(RECORD)?)
            .map_err(|error| error!("{RECORD}: {error}"))?
            .unwrap_or_default();
        if record.version > Record::VERSION {
            return Err(error!("a later tellin installed it."; "Upgrade tellin"));
        }
        let entry = &record.entry;
        let mut reader = Reader::new(files, &manifest, entry, record.left_out.clone());
        let about = |name| text(&manifest, name).or(text(entry, name)).map(runs::prose);
        let is_enabled = [entry, &manifest].map(|it| field(it, "defaultEnabled").as_bool());
        let mut parts = Self {
            name: text(entry, "name").or(text(&manifest, "name")).map(Into::into),
            version: about("version"),
            description: about("description"),
            is_off_at_first: is_enabled[0].or(is_enabled[1]) == Some(false),
            commands: reader.prompts("commands"),
            skills: reader.skills(record.is_whole_marketplace),
            agents: reader.prompts("agents"),
            hooks: reader.hooks(),
            mcp_servers: reader.servers("mcpServers", ".mcp.json"),
            language_servers: reader.servers("lspServers", ".lsp.json"),
            hook_files: reader.hook_files,
            unused: reader.unused,
            ..Self::default()
        };
        parts.names = parts.list_names(files);
        parts.permissions = runs::of(&parts, files);
        Ok(parts)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.permissions.is_empty()
    }

    fn list_names(&self, files: &PackFiles) -> Vec<String> {
        let own_name = self.name.as_deref().unwrap_or("SKILL.md");
        let stems = |places| markdown(files, places).filter_map(|(file, _)| file.file_stem());
        let skills = markdown(files, &self.skills).filter(|(file, _)| is_skill(file));
        let skills = skills
            .map(|(file, _)| file.parent().and_then(Path::file_name).unwrap_or(own_name.as_ref()));
        let kinds: [(&str, BTreeSet<_>); 3] = [
            ("commands", stems(&self.commands).collect()),
            ("skills", skills.collect()),
            ("agents", stems(&self.agents).collect()),
        ];
        let lines =
            kinds.into_iter().filter(|(_, names)| !names.is_empty()).map(|(kind, names)| {
                let names = Vec::from_iter(names.iter().map(|name| name.to_string_lossy()));
                format!("{kind}: {}", runs::one_line(&names.join(", ")))
            });
        lines.collect()
    }
}

pub(super) fn markdown<'a>(
    files: &'a PackFiles,
    places: &'a [String],
) -> impl Iterator<Item = (&'a Path, &'a [u8])> {
    let all = places.iter().flat_map(|place| files.at(place));
    all.map(|(name, bytes)| (Path::new(name), bytes)).filter(|(file, _)| ending(file) == "md")
}

pub(super) fn is_skill(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}

impl<'a> Reader<'a> {
    fn new(
        files: &'a PackFiles,
        manifest: &'a Value,
        entry: &'a Value,
        unused: Vec<(String, String)>,
    ) -> Self {
        let mut declarations = vec![(MANIFEST, manifest), (RECORD, entry)];
        declarations.retain(|(_, declared)| !declared.is_null());
        let mut reader = Self { files, declarations, hook_files: Vec::new(), unused };
        if field(entry, "strict") == false {
            reader.declarations.retain(|(file, _)| *file != MANIFEST);
            for name in PART_FIELDS.iter().filter(|name| !field(manifest, name).is_null()) {
                let why = "its marketplace entry has `strict: false`";
                reader.note(MANIFEST, format!("`{name}` is not used, since {why}"));
            }
        }
        for (file, declared) in reader.declarations.clone() {
            for (name, value) in declared.as_object().into_iter().flatten() {
                let mut known = ABOUT_FIELDS.split(' ').chain(PART_FIELDS);
                if !known.any(|it| it.eq_ignore_ascii_case(name)) && !items(value).is_empty() {
                    reader.note(file, unused_field(name, value));
                }
            }
        }
        for (place, what) in UNUSED_PLACES.into_iter().filter(|(place, _)| files.has(place)) {
            reader.note(place, what.into());
        }
        reader
    }

    fn note(&mut self, file: &str, what: String) {
        self.unused.push((runs::one_line(file), runs::one_line(&label(what))));
    }

    /// Each item of a field, with the file that declares it.
    fn declared(&self, name: &str) -> Vec<(&'static str, &'a Value)> {
        let of_file = |&(file, declared): &(&'static str, &'a Value)| {
            items(field(declared, name)).iter().map(move |item| (file, item))
        };
        self.declarations.iter().flat_map(of_file).collect()
    }

    /// The place that an item of the field `name` stands for, if the pack has it.
    fn place(&mut self, file: &str, name: &str, item: &Value) -> Option<String> {
        let written = item.as_str().map(|path| path.replace("${CLAUDE_PLUGIN_ROOT}", "."));
        let why = match written.as_deref().map(inner_path) {
            Some(Some(place)) if self.files.has(&place) => return Some(place),
            Some(Some(_)) => "the plugin has no such file or folder",
            Some(None) => "it leads out of the plugin's folder",
            None => "it is no path",
        };
        self.note(file, format!("{item} in `{name}` is left out: {why}"));
        None
    }

    fn places(&mut self, name: &str) -> Vec<String> {
        let mut places = Vec::new();
        for (file, item) in self.declared(name) {
            let Some(by_name) = item.as_object() else {
                places.extend(self.place(file, name, item));
                continue;
            };
            self.note(file, format!("of each entry in `{name}`, only its `source` file is used"));
            for source in by_name.values().flat_map(|entry| items(field(entry, "source"))) {
                places.extend(self.place(file, name, source));
            }
        }
        places
    }

    /// Commands or agents. The manifest's paths replace the usual folder, and an entry's add to those.
    fn prompts(&mut self, name: &str) -> Vec<String> {
        let mut places = self.places(name);
        let first = self.declarations.first();
        let is_replaced = first.is_some_and(|(_, declared)| !field(declared, name).is_null());
        if self.files.has(name) && !is_replaced {
            places.push(name.into());
        } else if self.files.has(name) && !places.iter().any(|it| overlaps(it, name)) {
            self.note(name, format!("it is not used, since `{name}` names other paths"));
        }
        without_inner(places, |_| true)
    }

    /// Paths add to the usual folder, but entries that share a marketplace's have only their own.
    fn skills(&mut self, is_whole_marketplace: bool) -> Vec<String> {
        let mut places = self.places("skills");
        let files = self.files;
        let is_one_skill = |place: &str| {
            let mut inside = files.at(place).map(|(name, _)| Path::new(name));
            inside.any(|file| is_skill(file) && file.parent() == Some(place.as_ref()))
        };
        for place in places.iter_mut().filter(|place| is_skill(place.as_ref())) {
            place.truncate(place.rfind('/').unwrap_or(0));
        }
        let has_own_set = is_whole_marketplace && !places.is_empty();
        if files.has("skills") && !has_own_set {
            places.push("skills".into());
        } else if places.is_empty() && is_one_skill("") {
            places.push(String::new());
        }
        without_inner(places, |outer| !is_one_skill(outer))
    }

    /// The usual file, the files that are named, and what is written in their place.
    fn tables(&mut self, name: &str, usual: &str) -> Vec<(String, Map<String, Value>)> {
        let mut named = Vec::from_iter(self.files.get(usual).map(|_| usual.to_owned()));
        let mut inline = Vec::new();
        for (file, item) in self.declared(name) {
            if item.is_object() {
                inline.push((file.to_owned(), item.clone()));
            } else if let Some(place) = self.place(file, name, item)
                && !named.contains(&place)
            {
                named.push(place);
            }
        }
        let mut tables = Vec::new();
        for file in named {
            let bytes = self.files.get(&file).ok_or_else(|| error!("it is a folder, not JSON"));
            match bytes.and_then(json::parse) {
                Ok(table) => tables.push((file, table)),
                Err(error) => self.note(&file, format!("it is left out: {error}")),
            }
        }
        // The table may or may not be wrapped in its field's name.
        let unwrapped = |(file, table): (String, Value)| {
            Some((file, field(&table, name).as_object().or(table.as_object())?.clone()))
        };
        tables.into_iter().chain(inline).filter_map(unwrapped).collect()
    }

    fn hooks(&mut self) -> Map<String, Value> {
        let mut hooks = Map::new();
        for (file, table) in self.tables("hooks", "hooks/hooks.json") {
            for (event, matchers) in table.into_iter().filter(|(key, _)| !is_about(key)) {
                if !matchers.is_array() && !matchers.is_object() {
                    self.note(&file, format!("`{event}` is left out: it is no list of hooks"));
                } else if let Value::Array(all) =
                    hooks.entry(event).or_insert(Value::Array(Vec::new()))
                {
                    all.extend_from_slice(items(&matchers));
                }
            }
            self.hook_files.push(file);
        }
        hooks
    }

    fn servers(&mut self, name: &str, usual: &str) -> Map<String, Value> {
        let mut servers = Map::new();
        for (file, table) in self.tables(name, usual) {
            for (server, entry) in table {
                if entry.is_object() {
                    servers.insert(server, entry);
                } else if !is_about(&server) {
                    self.note(&file, format!("`{server}` is left out: it describes no server"));
                }
            }
        }
        servers
    }
}

fn is_about(key: &str) -> bool {
    ["$schema", "description"].iter().any(|name| name.eq_ignore_ascii_case(key))
}

fn unused_field(name: &str, value: &Value) -> String {
    match &*name.to_lowercase() {
        "userconfig" => format!("`{name}` is not used, so no ${{user_config.…}} has a value"),
        "dependencies" => {
            let names = items(value).iter().filter_map(|it| it.as_str().or(text(it, "name")));
            format!("`{name}` is not used. Install these too: {}", Vec::from_iter(names).join(", "))
        }
        _ => format!("`{name}` is not used"),
    }
}

fn overlaps(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}

/// Each place once, without those that an outer one `covers`.
fn without_inner(places: Vec<String>, covers: impl Fn(&str) -> bool) -> Vec<String> {
    let places = BTreeSet::from_iter(places);
    let is_inner = |place: &String| {
        let outer = Path::new(place).ancestors().skip(1).filter_map(Path::to_str);
        outer.filter(|outer| places.contains(*outer)).any(&covers)
    };
    places.iter().filter(|place| !is_inner(place)).cloned().collect()
}
