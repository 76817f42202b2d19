//! Hands packs' language servers to the diagnostics plugin, and tells what of a pack is not used.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use tellin_agent::Registrar;
use tellin_base::{Result, error, variables};
use tellin_plugin::{Configuration, Pack, PluginHost};
use tellin_sandbox::Sandbox;

use crate::unused::{Unused, say_once};
use crate::{Folders, Launch, Survey};

/// The fields of a server that the plugin reads. The first four may hold variables.
const FIELDS: [&str; 11] = [
    "command",
    "args",
    "env",
    "workspaceFolder",
    "extensionToLanguage",
    "initializationOptions",
    "settings",
    "startupTimeout",
    "restartOnCrash",
    "maxRestarts",
    "diagnostics",
];

pub(crate) fn install(plugins: &PluginHost, registrar: Registrar, folders: &Folders) {
    let folders = folders.clone();
    plugins.configure("diagnostics", move |packs| {
        let (servers, unused) = survey(&folders, packs);
        say_once(&registrar, &folders, &unused);
        let settings = (!servers.is_empty()).then(|| ("from_plugins".into(), servers.into()));
        Configuration { settings: Map::from_iter(settings), ..Configuration::default() }
    });
}

pub fn unused(folders: &Folders, packs: &[Pack]) -> Vec<Unused> {
    survey(folders, packs).1
}

impl Launch {
    /// What those who read a pack's parts cannot use of them. Nothing is started.
    pub fn remarks_on(&self, pack: Pack) -> Vec<String> {
        let protected = self.folders.protected(Vec::new());
        let sandbox =
            Sandbox::new(&self.folders.workspace, self.settings.sandbox.clone(), protected);
        let remarks = |packs: Vec<Pack>| {
            let (servers, hooks) =
                (self.mcp_servers(&packs), self.claude.findings(&packs, &sandbox));
            let languages = unused(&self.folders, &packs);
            let library = Survey::of(self, packs, &sandbox);
            let unused = [library.unused, hooks.unused, servers.unused, languages].concat();
            let unused = unused.iter().map(|one| format!("Not used: {one}")).collect();
            [library.faults, hooks.faults, servers.faults, unused].concat()
        };
        let without = remarks(Vec::new());
        let mut with = remarks(vec![Pack { unused: Vec::new(), ..pack }]);
        with.retain(|remark| !without.contains(remark));
        with
    }
}

/// The language servers by `PACK:NAME`, and all that is not used.
fn survey(folders: &Folders, packs: &[Pack]) -> (Map<String, Value>, Vec<Unused>) {
    let (mut servers, mut unused) = (Map::new(), Vec::new());
    let mut served = BTreeMap::new();
    for pack in packs {
        for (file, what) in &pack.unused {
            unused.push(Unused { file: folders.short(file), what: what.clone() });
        }
        for (name, entry) in &pack.language_servers {
            let name = format!("{}:{name}", pack.name);
            let mut note = |what: String| {
                let what = format!("the language server {name} {what}");
                unused.push(Unused { file: folders.short(&pack.folder), what });
            };
            let server = match server(entry, pack, folders, &mut note) {
                Ok(server) => server,
                Err(why) => {
                    note(format!("is left out: {why}"));
                    continue;
                }
            };
            for ending in server["extensionToLanguage"].as_object().into_iter().flat_map(Map::keys)
            {
                let first = served.entry(ending.clone()).or_insert_with(|| name.clone());
                if *first != name {
                    note(format!("is not used for {ending}, which {first} has"));
                }
            }
            servers.insert(name, server);
        }
    }
    (servers, unused)
}

/// The entry as the plugin takes it, with its variables filled in.
fn server(
    entry: &Value,
    pack: &Pack,
    folders: &Folders,
    note: &mut impl FnMut(String),
) -> Result<Value> {
    let own = [
        ("CLAUDE_PLUGIN_ROOT", &pack.folder),
        ("CLAUDE_PLUGIN_DATA", &pack.data),
        ("CLAUDE_PROJECT_DIR", &folders.workspace),
    ];
    let own = own.map(|(name, path)| (name, path.display().to_string()));
    let value_of = |name: &str| match own.iter().find(|(own, _)| *own == name) {
        Some((_, path)) => Some(path.clone()),
        None => std::env::var(name).ok(),
    };
    let mut server = serde_json::json!({"env": {}});
    for (key, value) in entry.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
        match FIELDS.iter().position(|field| field.eq_ignore_ascii_case(key)) {
            Some(index @ ..4) => server[FIELDS[index]] = filled(value, &value_of)?,
            Some(index) => server[FIELDS[index]] = value.clone(),
            None if key == "transport" && value == "stdio" => {}
            None => note(format!("has `{key}`, which is not used")),
        }
    }
    if !server["command"].is_string() || !server["extensionToLanguage"].is_object() {
        return Err(error!("it needs a `command` and an `extensionToLanguage`"));
    }
    if server["diagnostics"] == false {
        return Err(error!(
            "it has `diagnostics: false`, and tellin uses a server for nothing else"
        ));
    }
    let env = server["env"].as_object_mut().ok_or("its `env` is no object")?;
    env.extend(own.map(|(name, path)| (name.into(), path.into())));
    Ok(server)
}

/// A text, or a list or an object of them. Numbers and flags become text.
fn filled(value: &Value, value_of: &impl Fn(&str) -> Option<String>) -> Result<Value> {
    match value {
        Value::String(text) => variables::expand(text, value_of).map(Value::from),
        Value::Array(items) => items.iter().map(|item| filled(item, value_of)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| Ok((key.clone(), filled(it, value_of)?))).collect()
        }
        other => Ok(other.to_string().into()),
    }
}
