//! A tool's schema in a form that every API takes. The agent still checks a call's input against
//! the original, so a looser schema lets nothing through.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const PLAIN_KEYWORDS: [&str; 6] =
    ["type", "description", "properties", "required", "items", "enum"];

/// An object that lists its properties, without what older drafts or careless authors write.
/// `plain_names` also takes out the property names that Anthropic refuses.
pub(crate) fn repaired(parameters: &Value, plain_names: bool) -> Value {
    let mut schema = parameters.as_object().cloned().unwrap_or_default();
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned();
    for combinator in COMBINATORS {
        let Some(Value::Array(branches)) = schema.shift_remove(combinator) else { continue };
        for (name, property) in
            branches.iter().filter_map(|b| b["properties"].as_object()).flatten()
        {
            properties.get_or_insert_default().entry(name).or_insert_with(|| property.clone());
        }
    }
    for refused_at_the_top in ["enum", "const", "not"] {
        schema.shift_remove(refused_at_the_top);
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.unwrap_or_default().into());
    let mut schema = schema.into();
    visit(&mut schema, &|schema| {
        repair(schema);
        if plain_names {
            describe_odd_names(schema);
        }
    });
    schema
}

/// Leaves only the keywords that every server knows.
pub(crate) fn make_plain(schema: &mut Value) {
    visit(schema, &|schema| {
        // Of several types, the first stands for all.
        let branches = COMBINATORS.iter().find_map(|name| schema.get(*name)?.as_array());
        let branch = branches.into_iter().flatten().find(|branch| branch["type"] != "null");
        for (keyword, value) in branch.and_then(Value::as_object).cloned().unwrap_or_default() {
            schema.entry(keyword).or_insert(value);
        }
        if let Some(Value::Array(types)) = schema.get("type") {
            let first = types.iter().find(|name| *name != "null").unwrap_or(&types[0]);
            schema["type"] = first.clone();
        }
        schema.retain(|keyword, value| match (keyword.as_str(), value) {
            ("enum", Value::Array(cases)) => cases.iter().all(Value::is_string),
            (keyword, _) => PLAIN_KEYWORDS.contains(&keyword),
        });
    });
}

/// Changes a schema and then each one within it.
fn visit(schema: &mut Value, change: &impl Fn(&mut Schema)) {
    let Value::Object(schema) = schema else { return };
    change(schema);
    for (keyword, value) in schema {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => named.values_mut().collect(),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().collect()
            }
            ("items" | "additionalProperties" | "not" | "if" | "then" | "else", one) => vec![one],
            _ => continue,
        };
        for schema in inner {
            visit(schema, change);
        }
    }
}

fn repair(schema: &mut Schema) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "additionalItems" => false,
        "default" | "const" => true,
        "required" | "enum" | "examples" => value.is_array(),
        "description" | "title" | "pattern" | "format" => value.is_string(),
        "properties" => value.is_object(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "type" => repair_type(value),
        _ => !value.is_null(),
    });
    // Draft 7 writes a tuple so. Its successor's form is not known everywhere either.
    if let Some(Value::Array(places)) = schema.get_mut("items") {
        places.dedup();
        schema["items"] = match places.len() {
            0 | 1 => places.pop().unwrap_or(json!({})),
            _ => json!({ "anyOf": places }),
        };
    }
    if schema.get("type").is_some_and(|name| name == "array") {
        schema.entry("items").or_insert(json!({}));
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut().filter(|property| !property.is_object()) {
            *property = json!({});
        }
    }
}

/// Says whether anything is left of it.
fn repair_type(value: &mut Value) -> bool {
    match value {
        Value::String(name) => {
            name.make_ascii_lowercase();
            TYPES.contains(&name.as_str())
        }
        Value::Array(names) => {
            !names.is_empty() && names.iter_mut().all(|name| name.is_string() && repair_type(name))
        }
        _ => false,
    }
}

/// Moves properties such as `$filter` into the description. A call can still have them, so no
/// name has to be mapped back.
fn describe_odd_names(schema: &mut Schema) {
    let is_taken = |name: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        (1..=64).contains(&name.len()) && name.chars().all(is_allowed)
    };
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    if properties.keys().all(|name| is_taken(name)) {
        return;
    }
    let (taken, odd): (Schema, Schema) =
        std::mem::take(properties).into_iter().partition(|(name, _)| is_taken(name));
    *properties = taken;
    let mut note = format!("It also takes these properties: {}.", Value::from(odd));
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        for name in required.extract_if(.., |name| !name.as_str().is_some_and(is_taken)) {
            note += &format!(" {name} is required.");
        }
    }
    schema.shift_remove("additionalProperties");
    let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    schema.insert("description".into(), format!("{before} {note}").trim_start().into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn property(schema: Value) -> Value {
        repaired(&json!({ "properties": { "p": schema } }), false)["properties"]["p"].take()
    }

    #[test]
    fn what_an_api_would_refuse_is_repaired_at_any_depth() {
        let number = json!({ "type": "number" });
        let cases = [
            (
                json!({ "items": [number, number], "additionalItems": false }),
                json!({ "items": number }),
            ),
            (json!({ "items": [number, {}] }), json!({ "items": { "anyOf": [number, {}] } })),
            (
                json!({ "anyOf": [{ "type": "ARRAY" }] }),
                json!({ "anyOf": [{ "type": "array", "items": {} }] }),
            ),
            (json!({ "type": "any", "required": true, "description": null }), json!({})),
            (json!({ "minimum": 0, "exclusiveMinimum": true }), json!({ "minimum": 0 })),
            (json!("string"), json!({})),
        ];
        for (written, sent) in cases {
            assert_eq!(property(written), sent);
        }
    }

    #[test]
    fn a_sound_schema_and_data_that_looks_like_keywords_are_left_alone() {
        let schema = json!({
            "type": ["object", "null"],
            "properties": { "type": { "enum": [null, 1] }, "required": { "default": null } },
            "default": { "type": "any", "items": [] },
        });
        assert_eq!(property(schema.clone()), schema);
    }

    #[test]
    fn claude_learns_of_odd_names_from_the_description() {
        let schema = json!({
            "properties": { "$filter": { "type": "string" }, "top": {} },
            "required": ["$filter", "top"],
            "additionalProperties": false,
        });
        let note = r#"It also takes these properties: {"$filter":{"type":"string"}}. "$filter" is required."#;
        assert_eq!(
            repaired(&schema, true),
            json!({ "type": "object", "properties": { "top": {} }, "required": ["top"], "description": note })
        );
        assert_eq!(repaired(&schema, false)["properties"], schema["properties"]);
    }

    #[test]
    fn a_plain_schema_keeps_names_types_and_descriptions() {
        let text = json!({ "type": "string", "pattern": "(?=a)" });
        let mut schema = json!({ "properties": {
            "a": { "anyOf": [{ "type": "null" }, text], "description": "A" },
            "b": { "type": ["null", "integer"], "enum": [1, 2] },
        }});
        make_plain(&mut schema);
        let plain =
            json!({ "a": { "description": "A", "type": "string" }, "b": { "type": "integer" } });
        assert_eq!(schema["properties"], plain);
    }
}
