//! How MCP servers are described: `[mcp.NAME]` in the settings, and a project's `.mcp.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tellin_base::{Result, error};

/// An MCP server: a `command` to start, or a `url` to reach. In these, and in `args`, `env` and
/// `headers`, `${NAME}` and `${NAME:-default}` stand for environment variables.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// The program of a server that speaks on standard input and output.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Variables to add to the program's environment.
    pub env: BTreeMap<String, String>,
    /// The program's folder, if not the workspace.
    pub cwd: Option<String>,
    /// The address of a streamable HTTP server.
    pub url: Option<String>,
    /// Headers for each HTTP request, such as `Authorization`.
    pub headers: BTreeMap<String, String>,
    /// Tools that run without asking, by the server's own names, or `["*"]` for all.
    pub allow: Vec<String>,
    /// Seconds that starting, or one call, may take.
    pub timeout: u32,
    /// Start this server.
    pub enabled: bool,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            allow: Vec::new(),
            timeout: 120,
            enabled: true,
        }
    }
}

impl McpServer {
    /// Whether this sets only `allow` or `enabled`, for a server that a `.mcp.json` defines.
    pub fn is_only_a_decision(&self) -> bool {
        let decision = Self { allow: self.allow.clone(), enabled: self.enabled, ..Self::default() };
        *self == decision && *self != Self::default()
    }
}

/// What a `.mcp.json` holds.
#[derive(Debug, Default, PartialEq)]
pub struct McpJson {
    pub servers: BTreeMap<String, McpServer>,
    /// What is wrong with the file, or with each server that was left out. The caller adds the
    /// file's name.
    pub problems: Vec<String>,
}

/// Reads the file that other agents share. One bad server does not stop the rest, fields meant for
/// other programs are skipped, and nothing in it can allow a tool.
pub fn parse_mcp_json(text: &str) -> McpJson {
    let mut parsed = McpJson::default();
    match server_table(text.trim_start_matches('\u{feff}')) {
        Err(problem) => parsed.problems.push(problem.to_string()),
        Ok(table) => {
            for (name, entry) in table {
                match server(entry) {
                    Ok(server) => drop(parsed.servers.insert(name, server)),
                    Err(problem) => parsed
                        .problems
                        .push(format!("the server \"{name}\" is left out: {problem}")),
                }
            }
        }
    }
    parsed
}

fn server_table(text: &str) -> Result<Map<String, Value>> {
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    let file = serde_json::from_str(text).map_err(|error| {
        error!("it is not valid JSON: {error}. JSON has no comments, trailing commas or ``` fences")
    })?;
    let mut file = fields(file)?;
    match file.remove("mcpservers").or_else(|| file.remove("servers")) {
        Some(Value::Object(table)) => Ok(table),
        None if file.is_empty() => Ok(Map::new()),
        _ => Err(r#"it lists no servers. Write {"mcpServers": {"NAME": {"command": "…"}}}"#.into()),
    }
}

/// An object's fields by lower-case name, without those that are null.
fn fields(object: Value) -> Result<Map<String, Value>> {
    let Value::Object(fields) = object else { return Err(error!("expected an object in braces")) };
    let present = fields.into_iter().filter(|(_, value)| !value.is_null());
    Ok(present.map(|(name, value)| (name.to_lowercase(), value)).collect())
}

fn server(entry: Value) -> Result<McpServer> {
    let entry = fields(entry)?;
    let text = |name: &str, value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(error!("\"{name}\" takes text, not {value}")),
    };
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
    let flag = |name, default| match entry.get(name) {
        None => Ok(default),
        Some(value) => {
            value.as_bool().ok_or(format!("\"{name}\" must be true or false, without quotes"))
        }
    };
    if field("type")?.is_some_and(|kind| kind.eq_ignore_ascii_case("sse")) {
        return Err(
            error!("tellin does not speak the old SSE transport."; "Use the server's streamable HTTP address, with \"type\": \"http\""),
        );
    }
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
        ..McpServer::default()
    };
    server.address()?;
    Ok(server)
}

pub(crate) enum Address<'a> {
    Command(&'a str),
    Url(&'a str),
}

impl McpServer {
    pub(crate) fn address(&self) -> Result<Address<'_>, &'static str> {
        match (&self.command, &self.url) {
            (Some(command), None) => Ok(Address::Command(command.trim())),
            (None, Some(url)) => Ok(Address::Url(url.trim())),
            _ => Err("give it either a command or a url"),
        }
    }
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
            r#"{"mcpServers": {"bad": {"args": "x"}, "good": {"url": "u", "allow": ["*"]}}}"#,
        );
        assert_eq!(parsed.servers["good"], McpServer { url: Some("u".into()), ..<_>::default() });
        assert_eq!(
            parsed.problems,
            ["the server \"bad\" is left out: \"args\" must be a list in square brackets"]
        );
        assert!(parse_mcp_json("{\n\"a\": 1,\n}").problems[0].contains("line 3"));
    }
}
