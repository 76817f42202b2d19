//! Keeps the docs true: references are generated from the definitions, and examples are checked.
//! `UPDATE_DOCS=1 cargo test --workspace reference` rewrites the generated parts.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};
use schemars::generate::SchemaSettings;
use serde_json::Value;
use tellin_events::{KINDS, data_schemas};

use crate::args::Args;

type Settings = tellin_app::Settings<tellin_tui::Settings>;

const MARKER: &str = "<!-- The rest is generated. -->\n";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn assert_ends_with(page: &str, generated: &str) {
    let path = root().join("docs").join(page);
    let committed = fs::read_to_string(&path).unwrap();
    let current = format!("{}{MARKER}\n{generated}", committed.split_once(MARKER).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(
        committed == current,
        "{page} is stale. Run `UPDATE_DOCS=1 cargo test --workspace reference`."
    );
}

/// Each fenced block of this language in the README and the docs, with its page.
fn examples(language: &str) -> Vec<(PathBuf, String)> {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        pages.chain([root().join("README.md")]).filter(|page| page.extension().unwrap() == "md");
    let blocks = pages.flat_map(|page| {
        let text = fs::read_to_string(&page).unwrap();
        let fence = format!("```{language}\n");
        let blocks = text
            .split(&fence)
            .skip(1)
            .map(|rest| (page.clone(), rest.split_once("```").unwrap().0.to_owned()));
        blocks.collect::<Vec<_>>()
    });
    blocks.collect()
}

fn schemas() -> schemars::SchemaGenerator {
    SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator()
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn type_name(schema: &Value) -> String {
    let cases = ["oneOf", "anyOf", "enum", "type"].iter().find_map(|key| schema[key].as_array());
    let names: Vec<_> = match (cases, schema.get("const").unwrap_or(schema).as_str()) {
        (_, Some(value)) => return format!("`{value}`"),
        (Some(cases), _) if schema["enum"].is_null() && schema["type"].is_array() => {
            cases.iter().filter_map(|name| name.as_str().map(String::from)).collect()
        }
        (Some(cases), _) => cases.iter().map(type_name).collect(),
        (None, _) => schema["type"].as_str().map(String::from).into_iter().collect(),
    };
    let names = names.into_iter().filter(|name| !name.is_empty() && name != "null");
    names.map(|name| name.replace("object", "table")).collect::<Vec<_>>().join(", ")
}

fn settings_tables(name: &str, schema: &Value, text: &mut String) {
    let heading = if name.is_empty() { "The top level".to_owned() } else { format!("`[{name}]`") };
    *text += &format!("### {heading}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n");
    let mut nested = Vec::new();
    for (key, field) in schema["properties"].as_object().unwrap() {
        let path = format!("{name}.{key}").trim_start_matches('.').to_owned();
        if field["properties"].is_object() {
            nested.push((path, field));
        } else if field["additionalProperties"]["properties"].is_object() {
            nested.push((path + ".NAME", &field["additionalProperties"]));
        } else {
            let default = Some(field["default"].to_string())
                .filter(|value| !["null", "[]", "{}"].contains(&&**value));
            let default = default.map(|value| format!("`{value}`")).unwrap_or_default();
            *text += &format!(
                "| `{key}` | {} | {default} | {} |\n",
                type_name(field),
                description(field)
            );
        }
    }
    for (path, table) in nested {
        text.push('\n');
        settings_tables(&path, table, text);
    }
}

#[test]
fn the_settings_reference_is_current() {
    let mut text = String::new();
    settings_tables("", schemas().root_schema_for::<Settings>().as_value(), &mut text);
    assert_ends_with("settings.md", &text);
}

#[test]
fn the_flags_reference_is_current() {
    assert_ends_with("usage.md", &format!("```text\n{}```\n", Args::command().render_help()));
}

#[test]
fn the_events_reference_is_current() {
    let mut text = String::from("| Type | Logged | Data | Meaning |\n|---|---|---|---|\n");
    for (kind, schema) in KINDS.iter().zip(data_schemas(&mut schemas())) {
        let schema = schema.to_value();
        let fields = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| format!("`{name}`"));
        let (fields, logged) =
            (fields.collect::<Vec<_>>().join(", "), if kind.logged { "yes" } else { "no" });
        text += &format!("| `{}` | {logged} | {fields} | {} |\n", kind.name, description(&schema));
    }
    assert_ends_with("events.md", &text);
}

#[test]
fn every_settings_example_is_valid() {
    let examples = examples("toml");
    assert!(!examples.is_empty());
    for (page, example) in examples {
        toml::from_str::<Settings>(&example).unwrap_or_else(|error| panic!("{page:?}: {error}"));
    }
}

#[test]
fn every_command_line_example_parses() {
    let examples = examples("sh");
    let commands = examples.iter().flat_map(|(_, example)| example.split(['\n', ';', '|', '>']));
    let lines: Vec<_> = commands.filter(|command| command.trim().starts_with("tellin")).collect();
    assert!(!lines.is_empty());
    for line in lines {
        Args::try_parse_from(shlex::split(line).unwrap())
            .unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}

#[test]
fn every_event_example_is_read_back_as_written() {
    let examples = examples("jsonl");
    assert!(!examples.is_empty());
    for line in examples.iter().flat_map(|(_, example)| example.lines()) {
        let event: tellin_events::Event = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_string(&event).unwrap(), line);
    }
}
