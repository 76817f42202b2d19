//! Generates the events' JSON Schema, and their TypeScript types, from the Rust types.

use std::fs;

use anyhow::{Context, Result, bail};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use tellin_events::{KINDS, data_schemas};

use crate::root;

const SCHEMA: &str = "docs/events.schema.json";
const TYPES: &str = "plugins/js/tellin.d.ts";
const MARKER: &str = "// All below is generated from tellin's event types.\n";

pub(crate) fn write() -> Result<()> {
    for (path, text) in generated()? {
        fs::write(root().join(path), text).context(path)?;
    }
    Ok(())
}

fn generated() -> Result<[(&'static str, String); 2]> {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let kinds: Vec<_> =
        KINDS.iter().zip(data_schemas(&mut generator).into_iter().map(Value::from)).collect();
    let definitions = generator.take_definitions(true);

    // Written as conditions, so that a kind from a later release is valid too.
    let data_of_kind = kinds.iter().map(|(kind, data)| {
        json!({
            "description": if kind.logged { "Logged" } else { "Live only" },
            "if": { "properties": { "type": { "const": kind.name } } },
            "then": { "properties": { "data": data } },
        })
    });
    let schema = json!({
        "$schema": generator.settings().meta_schema,
        "title": "A tellin event",
        "type": "object",
        "required": ["seq", "time", "type", "data"],
        "properties": {
            "seq": { "description": "Rises within a session.", "type": "integer" },
            "time": { "description": "Epoch milliseconds.", "type": "integer" },
            "type": { "type": "string" },
        },
        "allOf": data_of_kind.collect::<Vec<_>>(),
        "$defs": definitions,
    });

    let committed = fs::read_to_string(root().join(TYPES))?;
    let (written, _) = committed.split_once(MARKER).context("tellin.d.ts has lost its marker")?;
    let mut types = format!("{written}{MARKER}\n");
    types += "declare namespace Tellin.Data {\n  /** The data of each kind of event. */\n";
    types += "  interface Kinds {\n";
    for (kind, data) in &kinds {
        types += &format!("    {:?}: {};\n", kind.name, type_of(data, "")?);
    }
    types += "  }\n";
    for (name, definition) in &definitions {
        let (comment, body) = (comment(definition, "  "), type_of(definition, "  ")?);
        types += &format!("\n{comment}  type {name} = {body};\n");
    }
    types += "}\n";
    Ok([(SCHEMA, serde_json::to_string_pretty(&schema)? + "\n"), (TYPES, types)])
}

/// The TypeScript for a schema that stands in a line indented by `indent`.
fn type_of(schema: &Value, indent: &str) -> Result<String> {
    let union = |members: Vec<Result<String>>| {
        Ok(members.into_iter().collect::<Result<Vec<_>>>()?.join(" | "))
    };
    if let Some(target) = schema["$ref"].as_str() {
        return Ok(target.trim_start_matches("#/$defs/").to_owned());
    }
    if let Some(cases) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return union(cases.iter().map(|case| type_of(case, indent)).collect());
    }
    if let Some(value) = schema.get("const") {
        return Ok(value.to_string());
    }
    if let Some(values) = schema["enum"].as_array() {
        return union(values.iter().map(|value| Ok(value.to_string())).collect());
    }
    let named = |name: &Value| {
        Ok(match name.as_str() {
            None => "any".to_owned(),
            Some("integer") => "number".to_owned(),
            Some("array") => format!("Array<{}>", type_of(&schema["items"], indent)?),
            Some("object") => object(schema, indent)?,
            Some(plain @ ("boolean" | "null" | "number" | "string")) => plain.to_owned(),
            Some(other) => bail!("The schema type {other} has no TypeScript form yet"),
        })
    };
    match &schema["type"] {
        Value::Array(names) => union(names.iter().map(named).collect()),
        name => named(name),
    }
}

fn object(schema: &Value, indent: &str) -> Result<String> {
    let (none, inner) = (Map::new(), format!("{indent}  "));
    let mut text = String::new();
    for (name, field) in schema["properties"].as_object().unwrap_or(&none) {
        let required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let (comment, mark) = (comment(field, &inner), if required { "" } else { "?" });
        text += &format!("{comment}{inner}{name}{mark}: {};\n", type_of(field, &inner)?);
    }
    Ok(if text.is_empty() {
        "Record<string, never>".into()
    } else {
        format!("{{\n{text}{indent}}}")
    })
}

fn comment(schema: &Value, indent: &str) -> String {
    let text = schema["description"].as_str();
    text.map(|text| format!("{indent}/** {} */\n", text.replace('\n', " "))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_schema_and_types_match_the_events() {
        for (path, text) in generated().unwrap() {
            let committed = fs::read_to_string(root().join(path)).unwrap();
            assert!(committed == text, "{path} is stale. Run `cargo xtask plugins`.");
        }
    }
}
