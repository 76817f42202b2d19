//! `config.toml`: the user's, with a trusted project's laid over it. Also the stored keys.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use tellin_base::Error;
use tellin_events::Mode;
use toml::{Table, Value};

use crate::dollars::Dollars;
use crate::{folders::Folders, text_file};

/// `Ui` is the `[ui]` table, whose keys only the terminal knows.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(bound = "Ui: JsonSchema + Default")]
pub struct Settings<Ui: Default = Table> {
    /// The model, as `provider/id`. `/model` sets it.
    pub model: Option<String>,
    /// The reasoning effort to start with, such as `high`. Otherwise the provider's default.
    pub effort: Option<String>,
    /// What tools may do without asking: `read-only`, `workspace` (the default) or `full`.
    pub mode: Mode,
    /// Stop a turn after this many model requests. Otherwise there is no limit.
    pub max_steps: Option<NonZeroU32>,
    /// Stop a turn once its prompt has cost this many US dollars, or where the price is unknown.
    pub max_cost: Option<Dollars>,
    /// Compact between steps at 80% of the context window. On by default.
    pub auto_compact: bool,
    /// Drop old, large tool output from the context, in batches. On by default.
    pub prune: bool,
    /// The providers on this machine that the first run and `/model` look for. By default all.
    pub local_servers: Vec<String>,
    pub providers: BTreeMap<String, tellin_model::ProviderSettings>,
    pub sandbox: tellin_sandbox::SandboxSettings,
    pub ui: Ui,
    pub plugins: BTreeMap<String, tellin_plugin::PluginSettings>,
    pub mcp: BTreeMap<String, tellin_mcp::McpServer>,
    /// Each file that was read, with what it set.
    #[serde(skip)]
    pub sources: Vec<(PathBuf, Table)>,
}

impl<Ui: Default> Default for Settings<Ui> {
    fn default() -> Self {
        Self {
            model: None,
            effort: None,
            mode: Mode::default(),
            max_steps: None,
            max_cost: None,
            auto_compact: true,
            prune: true,
            local_servers: tellin_model::local_servers(),
            providers: BTreeMap::new(),
            sandbox: Default::default(),
            ui: Default::default(),
            plugins: BTreeMap::new(),
            mcp: BTreeMap::new(),
            sources: Vec::new(),
        }
    }
}

impl Settings {
    /// `project` is the path and text of a project's file that the user trusts.
    pub fn load<Ui: DeserializeOwned + Default>(
        folders: &Folders,
        project: Option<(PathBuf, String)>,
    ) -> anyhow::Result<Self> {
        let user = folders.settings_file();
        let files = text_file::read(&user)?.map(|text| (user, text)).into_iter().chain(project);
        let (mut merged, mut sources) = (Table::new(), Vec::new());
        for (path, text) in files {
            // Checked by itself first, while faults can still be traced to their lines.
            let text = respelled::<Settings<Ui>>(text);
            parse::<Settings<Ui>>(&path, &text)?;
            let table: Table = parse(&path, &text)?;
            overlay(&mut merged, table.clone());
            sources.push((path, table));
        }
        Ok(Settings { sources, ..merged.try_into()? })
    }

    /// Where a top-level key was set, as `path:line`.
    pub fn origin(&self, key: &str) -> Option<String> {
        let (path, _) = self.sources.iter().rfind(|(_, table)| table.contains_key(key))?;
        let text = text_file::read(path).ok()??;
        let start = toml_edit::Document::parse(&*text).ok()?.get(key)?.span()?.start;
        Some(format!("{}:{}", path.display(), line_at(&text, start)))
    }
}

/// The keys entered at set-up, by provider.
pub(crate) fn stored_keys(folders: &Folders) -> anyhow::Result<BTreeMap<String, String>> {
    let path = folders.keys_file();
    text_file::read(&path)?.map_or(Ok(BTreeMap::new()), |text| parse(&path, &text))
}

/// Says whether there was one.
pub fn forget_key(folders: &Folders, provider: &str) -> anyhow::Result<bool> {
    let count = stored_keys(folders)?.len();
    let path = folders.keys_file();
    let mut document: toml_edit::DocumentMut =
        text_file::read(&path)?.unwrap_or_default().parse()?;
    document.retain(|name, _| !name.eq_ignore_ascii_case(provider));
    let had_one = document.len() < count;
    if had_one {
        text_file::write(&path, &document.to_string())?;
    }
    Ok(had_one)
}

/// Sets one value, named by its tables and key, and keeps the file's comments and layout.
pub(crate) fn save(path: &Path, tables: &[&str], key: &str, value: &str) -> anyhow::Result<()> {
    let text = text_file::read(path)?.unwrap_or_default();
    parse::<Table>(path, &text)?;
    let mut document: toml_edit::DocumentMut = text.parse()?;
    let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
    for name in tables {
        let mut new = toml_edit::Table::new();
        new.set_implicit(true);
        let inner = table.entry(name).or_insert(new.into()).as_table_like_mut();
        table = inner
            .ok_or_else(|| anyhow!("{name} in {} is not a table. Correct it.", path.display()))?;
    }
    let slot = table.entry(key).or_insert(toml_edit::Item::None);
    let mut value = toml_edit::Value::from(value);
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = value.into();
    text_file::write(path, &document.to_string())
}

fn overlay(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => overlay(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// The text with each name that is wrong only in its letter case spelled as it is defined.
fn respelled<T: DeserializeOwned>(mut text: String) -> String {
    while let Err(error) = toml::from_str::<T>(&text)
        && let Some((span, name)) = error.span().zip(nearest_name(error.message()))
        && let Some(written) = text.get_mut(span)
        && let Some(word) = Some(written.trim_matches(['"', '\''])).filter(|word| *word != name)
        && word.to_ascii_lowercase() == name
    {
        written.make_ascii_lowercase();
    }
    text
}

/// The message never quotes the line, which may hold a key.
fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> anyhow::Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let jargon = [
            ("\n", "; "),
            ("a nonzero u32", "a whole number above 0"),
            ("expected u32", "expected a whole number"),
            ("expected u64", "expected a whole number"),
            ("expected f64", "expected a number"),
        ];
        let fault = error.message().trim_end_matches('.').to_owned();
        let fault = jargon.iter().fold(fault, |fault, (from, to)| fault.replace(from, to));
        let fix = match nearest_name(&fault) {
            Some(name) => format!("Did you mean `{name}`?"),
            None => "Correct or remove that line.".to_owned(),
        };
        Error::usage(format!("{}:{line}: {fault}. {fix}", path.display())).into()
    })
}

/// In serde's "unknown field `a`, expected one of `b`, `c`", the expected name nearest to `a`.
fn nearest_name(fault: &str) -> Option<&str> {
    let mut quoted = fault.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let wrong = quoted.next()?.to_lowercase();
    // Other agents write `mcp_servers` or `mcpServers`.
    if wrong.starts_with("mcp") && quoted.clone().any(|name| name == "mcp") {
        return Some("mcp");
    }
    let scored = quoted.map(|name| (strsim::damerau_levenshtein(&wrong, name), name));
    let (edits, name) = scored.min_by_key(|(edits, _)| *edits)?;
    (edits <= name.len().div_ceil(3)).then_some(name)
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
