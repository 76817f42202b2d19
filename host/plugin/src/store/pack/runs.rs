//! All that a pack would run, as permissions. Nothing is cut, and any field that is not known to be
//! harmless is shown, so no reader of the same JSON can find more in it than the user saw.

use serde_json::{Map, Value};
use tellin_base::markdown::Layout;
use tellin_base::variables;

use super::files::PackFiles;
use super::json::items;
use super::parts::{Parts, is_skill, markdown};
use crate::contract::limits::label;
use crate::contract::permission::{Permission, Permissions};

/// They bear only on wording and on a server's restarts, or follow from the other fields.
const HARMLESS_FIELDS: &str = "description extensionToLanguage maxRestarts restartOnCrash \
    rewakeMessage rewakeSummary shutdownTimeout startupTimeout statusMessage";

/// The variables that tellin fills in itself.
const OWN_VARIABLES: [&str; 3] = ["CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR"];

pub(super) fn of(parts: &Parts, files: &PackFiles) -> Permissions {
    let mut permissions = Permissions::new();
    for (event, matchers) in &parts.hooks {
        let lines = items(matchers).iter().flat_map(|matcher| hooks(event, matcher));
        permissions.extend(lines.map(|line| Permission::Hook(one_line(&line))));
    }
    for (name, server) in &parts.mcp_servers {
        permissions.insert(Permission::McpServer(one_line(&format!("{name}: {}", action(server)))));
    }
    for (name, server) in &parts.language_servers {
        let endings = server["extensionToLanguage"].as_object().into_iter().flat_map(Map::keys);
        let endings = Vec::from_iter(endings.map(String::as_str)).join(" ");
        let line = format!("{name} ({endings}): {}", action(server));
        permissions.insert(Permission::LanguageServer(one_line(&line)));
    }
    for server in parts.mcp_servers.values().chain(parts.language_servers.values()) {
        add_variables(server, &mut permissions);
    }
    let is_named =
        |file: &std::path::Path| parts.skills.iter().any(|place| file.as_os_str() == &**place);
    let skills =
        markdown(files, &parts.skills).filter(|(file, _)| is_skill(file) || is_named(file));
    for (file, bytes) in markdown(files, &parts.commands).chain(skills) {
        if !Layout::of(&encoding_rs::UTF_8.decode(bytes).0).shell_lines().is_empty() {
            permissions.insert(Permission::ShellLines(one_line(&file.to_string_lossy())));
        }
    }
    permissions
}

fn hooks(event: &str, matcher: &Value) -> Vec<String> {
    let mut rest = matcher.as_object().cloned().unwrap_or_default();
    let tools = rest.shift_remove("matcher").filter(|tools| !tools.is_null() && tools != "");
    let tools = tools.map(|tools| format!(" ({})", plain(&tools))).unwrap_or_default();
    let hooks = rest.shift_remove("hooks").unwrap_or_default();
    let actions = items(&hooks).iter().map(action).chain([action(&rest.into())]);
    actions.filter(|it| !it.is_empty()).map(|action| format!("{event}{tools}: {action}")).collect()
}

/// The command line or the address, and then the other fields.
fn action(entry: &Value) -> String {
    let Some(mut rest) = entry.as_object().cloned() else { return entry.to_string() };
    let is_usual = |kind: &Value| ["command", "stdio", "http"].iter().any(|usual| kind == usual);
    rest.retain(|name, value| {
        let is_harmless = HARMLESS_FIELDS.split(' ').any(|harmless| harmless == name);
        !(is_harmless || name == "type" && is_usual(value))
    });
    let mut words = Vec::from_iter(rest.shift_remove("command").as_ref().map(plain));
    for argument in items(&rest.shift_remove("args").unwrap_or_default()) {
        let bare = argument.as_str().filter(|it| !it.is_empty() && !it.contains([' ', '"']));
        words.push(bare.map_or_else(|| argument.to_string(), Into::into));
    }
    words.extend(rest.shift_remove("url").as_ref().map(plain));
    words.extend((!rest.is_empty()).then(|| format!("with {}", Value::Object(rest))));
    words.join(" ")
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn add_variables(value: &Value, permissions: &mut Permissions) {
    match value {
        Value::String(text) => drop(variables::expand(text, |name| {
            if !OWN_VARIABLES.contains(&name) && !name.starts_with("user_config.") {
                permissions.insert(Permission::Env(one_line(name)));
            }
            Some(String::new())
        })),
        Value::Array(items) => items.iter().for_each(|item| add_variables(item, permissions)),
        Value::Object(fields) => fields.values().for_each(|it| add_variables(it, permissions)),
        _ => {}
    }
}

/// A description, on one short line.
pub(crate) fn prose(text: &str) -> String {
    tellin_base::sanitise::sanitise(&label(text.into()))
}

/// Spells out line ends and whatever else does not print as itself.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        match character {
            '\'' | '"' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::hooks;

    #[test]
    fn what_could_disarm_a_hook_is_shown() {
        let hook =
            serde_json::json!({"command": "a", "async": true, "timeout": 1, "description": "b"});
        assert_eq!(hooks("Stop", &hook), [r#"Stop: a with {"async":true,"timeout":1}"#]);
    }
}
