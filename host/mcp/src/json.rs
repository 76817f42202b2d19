//! Servers as Claude Code describes them: a project's `.mcp.json`, and a pack's list.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use tellin_base::text::shorten;
use tellin_base::{Result, error};

use crate::settings::{McpServer, OAuthSettings};

const USED: [&str; 12] = [
    "alwaysLoad",
    "args",
    "command",
    "cwd",
    "disabled",
    "enabled",
    "env",
    "headers",
    "oauth",
    "timeout",
    "type",
    "url",
];
/// Claude Code ignores a shorter one too.
const LEAST_TIMEOUT_MS: f64 = 1000.0;
const USED_FOR_OAUTH: [&str; 4] = ["callbackPort", "clientId", "clientSecret", "scopes"];

/// The caller adds the file's name to each message.
#[derive(Debug, Default, PartialEq)]
pub struct McpJson {
    pub servers: BTreeMap<String, McpServer>,
    /// What is wrong with the file, or with each server that was left out.
    pub problems: Vec<String>,
    /// What is meant for other programs.
    pub unused: Vec<String>,
}

/// Reads the file that other agents share.
pub fn parse_mcp_json(text: &str) -> McpJson {
    parse_file(text.trim_start_matches('\u{feff}'))
        .unwrap_or_else(|problem| McpJson { problems: vec![problem.into()], ..McpJson::default() })
}

/// One bad server does not stop the rest. No entry can allow a tool, a host or a folder.
pub fn parse_mcp_servers(table: &Map<String, Value>) -> McpJson {
    let mut parsed = McpJson::default();
    for (name, entry) in table {
        match server(entry.clone()) {
            Ok(server) => {
                let mut keys = other_keys(entry, &USED, "");
                keys.extend(other_keys(&entry["oauth"], &USED_FOR_OAUTH, "oauth."));
                let is_too_short =
                    entry["timeout"].as_f64().is_some_and(|it| it < LEAST_TIMEOUT_MS);
                keys.extend(is_too_short.then(|| "timeout".into()));
                let unused = |key| format!("`{key}` of the server \"{name}\" is not used");
                parsed.unused.extend(keys.into_iter().map(unused));
                parsed.servers.insert(name.clone(), server);
            }
            Err(problem) => {
                parsed.problems.push(format!("the server \"{name}\" is left out: {problem}"))
            }
        }
    }
    parsed
}

fn parse_file(text: &str) -> Result<McpJson> {
    if text.trim().is_empty() {
        return Ok(McpJson::default());
    }
    let file: Value = serde_json::from_str(text).map_err(|error| {
        error!("it is not valid JSON: {error}. JSON has no comments, trailing commas or ``` fences")
    })?;
    let mut lists = fields(file.clone())?;
    let key = if lists.contains_key("mcpservers") { "mcpservers" } else { "servers" };
    let others = other_keys(&file, &["$schema", key], "");
    let mut parsed = match lists.remove(key) {
        Some(Value::Object(table)) => parse_mcp_servers(&table),
        None if others.is_empty() => McpJson::default(),
        _ => {
            let form = r#"{"mcpServers": {"NAME": {"command": "…"}}}"#;
            return Err(error!("it lists no servers."; "Write {form}"));
        }
    };
    parsed.unused.extend(others.iter().map(|key| format!("`{key}` is not used")));
    Ok(parsed)
}

fn other_keys(object: &Value, used: &[&str], prefix: &str) -> Vec<String> {
    let keys = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let others = keys.filter(|(key, _)| !used.iter().any(|used| used.eq_ignore_ascii_case(key)));
    others.map(|(key, _)| format!("{prefix}{}", shorten(key, 60))).collect()
}

/// An object's fields by lower-case name, without those that are null.
fn fields(object: Value) -> Result<Map<String, Value>> {
    let Value::Object(fields) = object else { return Err(error!("expected an object in braces")) };
    let mut present = Map::new();
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        if present.insert(name.to_lowercase(), value).is_some() {
            return Err(error!("\"{name}\" is given twice"));
        }
    }
    Ok(present)
}

fn text(name: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(error!("\"{name}\" takes text, not {value}")),
    }
}

fn number<T: std::str::FromStr>(name: &str, value: &Value) -> Result<T> {
    text(name, value)?.parse().map_err(|_| error!("\"{name}\" cannot be {value}"))
}

fn oauth(entry: Value) -> Result<OAuthSettings> {
    let entry = fields(entry).map_err(|problem| problem.during("for \"oauth\","))?;
    let get = |name: &str| entry.get(&name.to_lowercase());
    let field = |name| get(name).map(|value| text(name, value)).transpose();
    Ok(OAuthSettings {
        client_id: field("clientId")?,
        client_secret: field("clientSecret")?,
        callback_port: get("callbackPort").map(|port| number("callbackPort", port)).transpose()?,
        scopes: match get("scopes") {
            Some(Value::Array(scopes)) => {
                scopes.iter().map(|scope| text("scopes", scope)).collect::<Result<_>>()?
            }
            _ => field("scopes")?.unwrap_or_default().split_whitespace().map(Into::into).collect(),
        },
    })
}

fn server(entry: Value) -> Result<McpServer> {
    let entry = fields(entry)?;
    let field = |name| entry.get(name).map(|value| text(name, value)).transpose();
    let table = |name| match entry.get(name) {
        None => Ok(BTreeMap::new()),
        Some(Value::Object(table)) => table
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| Ok((key.clone(), text(name, value)?)))
            .collect(),
        Some(_) => Err(error!("\"{name}\" must be an object of names and values")),
    };
    let flag = |name: &str, default| match entry.get(&name.to_lowercase()) {
        None => Ok(default),
        Some(value) => {
            value.as_bool().ok_or(format!("\"{name}\" must be true or false, without quotes"))
        }
    };
    let unspoken = |transport: &str| error!("tellin does not speak {transport}."; "Use the server's streamable HTTP address, with \"type\": \"http\"");
    match field("type")?.unwrap_or_default().to_lowercase().as_str() {
        "sse" => return Err(unspoken("the old SSE transport")),
        "ws" => return Err(unspoken("WebSocket")),
        _ => {}
    }
    let timeout = entry.get("timeout").map(|time| number::<f64>("timeout", time)).transpose()?;
    let timeout =
        timeout.filter(|time| *time >= LEAST_TIMEOUT_MS).map(|time| (time / 1000.0).ceil() as u32);
    let usual = McpServer::default();
    let server = McpServer {
        command: field("command")?,
        args: match entry.get("args") {
            None => Vec::new(),
            Some(Value::Array(args)) => {
                args.iter().map(|arg| text("args", arg)).collect::<Result<_, _>>()?
            }
            Some(_) => return Err(error!("\"args\" must be a list in square brackets")),
        },
        env: table("env")?,
        cwd: field("cwd")?,
        url: field("url")?,
        headers: table("headers")?,
        enabled: flag("enabled", true)? && !flag("disabled", false)?,
        oauth: entry.get("oauth").cloned().map(oauth).transpose()?.unwrap_or_default(),
        always_load: flag("alwaysLoad", false)?,
        timeout: timeout.unwrap_or(usual.timeout),
        ..usual
    };
    server.address()?;
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "{\"mcpServers\": {\n\"a\": {\"command\": \"x\", \"args\": [\"80\"]}\n}}";
        let saved = "\u{feff}{\"MCPServers\": {\r\n\"a\": {\"Command\": \"x\", \"args\": [80], \"env\": null}\r\n}}\r\n";
        assert_eq!(parse_mcp_json(saved), parse_mcp_json(clean));
        assert_eq!(parse_mcp_json(clean).servers["a"].args, ["80"]);
    }

    #[test]
    fn one_bad_server_spares_the_rest_and_none_allows_its_own_tools() {
        let parsed = parse_mcp_json(
            r#"{"mcpServers": {"bad": {"args": "x"}, "good": {"url": "u", "allow": ["*"], "hosts": ["*"]}}}"#,
        );
        assert_eq!(parsed.servers["good"], McpServer { url: Some("u".into()), ..<_>::default() });
        assert_eq!(
            parsed.problems,
            ["the server \"bad\" is left out: \"args\" must be a list in square brackets"]
        );
        assert!(parse_mcp_json("{\n\"a\": 1,\n}").problems[0].contains("line 3"));
        let twice = parse_mcp_json(r#"{"mcpServers": {"a": {"url": "u", "URL": "v"}}}"#);
        assert!(twice.problems[0].contains("given twice"));
    }

    #[test]
    fn each_of_claude_codes_keys_is_used_or_named() {
        let parsed = parse_mcp_json(
            r#"{"inputs": [], "mcpServers": {"old": {"type": "sse", "url": "u"}, "a": {
                "type": "http", "url": "u", "timeout": 600000, "alwaysLoad": true, "headersHelper": "x",
                "oauth": {"clientId": "c", "callbackPort": 8080, "scopes": "r w", "authServerMetadataUrl": "m"}
            }}}"#,
        );
        let McpServer { timeout, always_load, oauth, .. } = &parsed.servers["a"];
        assert_eq!((*timeout, *always_load, oauth.callback_port), (600, true, Some(8080)));
        assert_eq!((oauth.client_id.as_deref(), oauth.scopes.len()), (Some("c"), 2));
        assert!(parsed.problems[0].contains("SSE"));
        let unused = [
            "`headersHelper` of the server \"a\" is not used",
            "`oauth.authServerMetadataUrl` of the server \"a\" is not used",
            "`inputs` is not used",
        ];
        assert_eq!(parsed.unused, unused);
    }
}
