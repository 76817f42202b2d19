//! The servers that the user and their plugins describe. A bad one never stops the rest.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tellin_sdk::Result;

/// Each may take two of a plugin's 64 permissions.
const MOST_SERVERS: usize = 30;
/// The longest that a permission may be.
const PATH_BYTES: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    /// With `languages`, the short way to describe one server.
    command: Value,
    languages: Value,
    servers: BTreeMap<String, Value>,
    /// The host sets this.
    from_plugins: BTreeMap<String, Value>,
}

/// One server, in the form of Claude Code's `.lsp.json`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Setup {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub workspace_folder: Option<String>,
    pub initialization_options: Value,
    pub settings: Value,
    pub startup_timeout: Option<u32>,
    pub read_only: Option<bool>,
    extension_to_language: BTreeMap<String, String>,
    restart_on_crash: Option<bool>,
    max_restarts: Option<u32>,
}

/// The servers by name, the user's own first, and what is wrong with any others.
pub fn read() -> (Vec<(String, Setup)>, Vec<String>) {
    let settings: Settings = match tellin_sdk::settings() {
        Ok(settings) => settings,
        Err(error) => return (Vec::new(), vec![error.message]),
    };
    let short = short_form(settings.command, settings.languages);
    let (mut setups, mut faults) = (Vec::new(), Vec::new());
    for (name, entry) in short.into_iter().chain(settings.servers).chain(settings.from_plugins) {
        let why = match Setup::of(entry) {
            Ok(_) if setups.len() == MOST_SERVERS => format!("there are over {MOST_SERVERS}"),
            Ok(setup) => {
                setups.push((name, setup));
                continue;
            }
            Err(error) => error.message,
        };
        faults.push(format!("The language server {name} is left out: {why}."));
    }
    (setups, faults)
}

/// What is not given is as for the project's own TypeScript 7.
fn short_form(command: Value, languages: Value) -> Option<(String, Value)> {
    let or = |given: Value, usual| if given.is_null() { usual } else { given };
    (!command.is_null() || !languages.is_null()).then(|| {
        let words = or(command, json!(["node_modules/.bin/tsc", "--lsp", "--stdio"]));
        let usual = json!({"ts": "typescript", "tsx": "typescriptreact", "js": "javascript"});
        let entry = json!({
            "command": words[0],
            "args": words.as_array().and_then(|words| words.get(1..)),
            "extensionToLanguage": or(languages, usual),
        });
        ("in config.toml".into(), entry)
    })
}

impl Setup {
    fn of(entry: Value) -> Result<Self> {
        let setup = Self::deserialize(entry)?;
        if setup.command.is_empty() || setup.extension_to_language.is_empty() {
            return Err("it needs a `command` and an `extensionToLanguage`".into());
        }
        // The host would refuse such a permission, and with it the whole plugin.
        let is_plain = |path: &String| {
            let prints = |c: char| "'\"\\".contains(c) || c.escape_debug().len() == 1;
            (1..=PATH_BYTES).contains(&path.len())
                && path.chars().all(|c| prints(c) && c != '*')
                && path.split('/').all(|name| name != "..")
        };
        if !is_plain(&setup.command) || !setup.env.get("CLAUDE_PLUGIN_DATA").is_none_or(is_plain) {
            return Err(format!(
                "its `command` must be a name or a path of up to {PATH_BYTES} bytes, with no `..`"
            )
            .into());
        }
        Ok(setup)
    }

    /// An ending in the very same letter case comes first, as `.C` is not `.c`.
    pub fn language_of(&self, path: &str) -> Option<String> {
        let find = |spell: fn(&str) -> String| {
            let fits = |ending: &str| {
                spell(path).ends_with(&format!(".{}", spell(ending.trim_start_matches('.'))))
            };
            let fitting = self.extension_to_language.iter().filter(|(ending, _)| fits(ending));
            fitting.max_by_key(|(ending, _)| ending.len()).map(|(_, language)| language.clone())
        };
        find(str::to_owned).or_else(|| find(str::to_ascii_lowercase))
    }

    pub fn restarts(&self) -> u32 {
        if self.restart_on_crash == Some(false) { 0 } else { self.max_restarts.unwrap_or(3) }
    }
}
