//! Converts a value to the form that its schema asks for, and finds what the schema has no place for.

use serde_json::{Map, Value};
use tellin_base::text::shorten;

use super::{repeated, respelled};

/// How many references and unions are followed for one value. They can go round.
const MOST_STEPS: usize = 64;
/// How often a value may be converted on the way down, since a conversion can nest it.
const MOST_DEPTH: usize = 32;
/// Every integer below this is exact as a float.
const EXACT: f64 = (1u64 << 53) as f64;

/// Gives a sentence for each parameter that would otherwise be dropped.
pub(super) fn fit(schema: &Value, input: &mut Value) -> Vec<String> {
    let mut fitter = Fitter { root: schema, faults: Vec::new() };
    if let Value::String(text) = input
        && let Some(inner) = fitter.parse(text).filter(Value::is_object)
    {
        *input = inner;
    }
    fitter.value(schema, input, 0);
    fitter.faults
}

struct Fitter<'a> {
    root: &'a Value,
    faults: Vec<String>,
}

impl<'a> Fitter<'a> {
    fn value(&mut self, schema: &'a Value, value: &mut Value, depth: usize) {
        let forms = self.forms(schema);
        if depth > MOST_DEPTH {
            return;
        }
        if !forms.iter().any(|form| admits(form, value)) {
            let mut kinds = forms.iter().flat_map(|form| kinds(form));
            if let Some(converted) = kinds.find_map(|kind| self.convert(value, kind)) {
                *value = converted;
            }
        }
        // Where several forms are possible, nobody can say which was meant.
        let mut possible = forms.into_iter().filter(|form| admits(form, value));
        let (Some(form), None) = (possible.next(), possible.next()) else { return };
        match value {
            Value::Object(fields) => self.fields(form, fields, depth),
            Value::Array(items) if form.get("prefixItems").is_none() => {
                items.iter_mut().for_each(|item| self.value(&form["items"], item, depth + 1));
            }
            Value::String(text) => {
                let choices =
                    form["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
                if let Some(choice) =
                    respelled(text, choices).filter(|it| it.eq_ignore_ascii_case(text))
                {
                    *text = choice.into();
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, form: &'a Value, fields: &mut Map<String, Value>, depth: usize) {
        let Some(known) = form["properties"].as_object() else { return };
        let names = known.keys().map(String::as_str);
        let is_open = is_open(form) || known.is_empty() && depth > 0;
        for (given, mut value) in std::mem::take(fields) {
            let name = respelled(&given, names.clone()).filter(|name| !is_open || *name == given);
            let Some(name) = name else {
                if is_open {
                    self.value(&form["additionalProperties"], &mut value, depth + 1);
                } else if value.is_null() {
                    continue;
                } else {
                    self.faults.push(unknown(&given, names.clone().collect()));
                }
                fields.insert(given, value);
                continue;
            };
            // Many models fill in a parameter that they mean to leave out.
            let is_blank = value.is_null() || value == "" || value == "null";
            if is_blank && !self.forms(&known[name]).iter().any(|form| admits(form, &value)) {
                continue;
            }
            self.value(&known[name], &mut value, depth + 1);
            if fields.insert(name.into(), value).is_some() {
                self.faults.push(format!("\"{name}\" is given twice"));
            }
        }
    }

    /// The schemas of which a value must fit one, with references and unions followed.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        const ANYTHING: &Value = &Value::Null;
        let (mut forms, mut waiting) = (Vec::new(), vec![schema]);
        for _ in 0..MOST_STEPS {
            let Some(schema) = waiting.pop() else { return forms };
            let union = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
            let wrapped = schema["allOf"].as_array().filter(|all| all.len() == 1);
            match (schema["$ref"].as_str(), union.or(wrapped)) {
                _ if schema.get("type").or(schema.get("properties")).is_some() => {
                    forms.push(schema)
                }
                (Some(reference), _) => {
                    let target = reference.strip_prefix('#').and_then(|at| self.root.pointer(at));
                    waiting.push(target.unwrap_or(ANYTHING));
                }
                (None, Some(members)) => waiting.extend(members.iter().rev()),
                (None, None) => forms.push(schema),
            }
        }
        vec![ANYTHING]
    }

    /// The same value as a `kind`, if it can be one without loss.
    fn convert(&mut self, value: &Value, kind: &str) -> Option<Value> {
        let converted = match (kind, value) {
            ("integer", Value::Number(number)) => {
                let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT)?;
                (whole as i64).into()
            }
            ("integer" | "number", Value::String(text)) => {
                let number: Value = serde_json::from_str(text).ok().filter(Value::is_number)?;
                let digits = text.bytes().filter(u8::is_ascii_digit).count();
                match number {
                    _ if !number.is_f64() => number,
                    _ if digits > f64::DIGITS as usize => return None,
                    _ if kind == "integer" => self.convert(&number, kind)?,
                    _ => number,
                }
            }
            ("boolean", Value::String(text)) => {
                text.trim().to_lowercase().parse::<bool>().ok()?.into()
            }
            ("boolean", Value::Number(number)) => {
                (number.as_u64().filter(|it| *it < 2)? == 1).into()
            }
            // A float has lost how it was written, as in version 1.10.
            ("string", Value::Number(number)) if !number.is_f64() => number.to_string().into(),
            ("string", Value::Bool(truth)) => truth.to_string().into(),
            ("object", Value::String(text)) => self.parse(text)?,
            ("array", Value::String(text)) if text.trim_start().starts_with('[') => {
                self.parse(text)?
            }
            ("array", item) if !item.is_null() => vec![item.clone()].into(),
            (_, Value::Array(items)) if items.len() == 1 => items[0].clone(),
            _ => return None,
        };
        is(kind, &converted).then_some(converted)
    }

    fn parse(&mut self, json: &str) -> Option<Value> {
        self.faults.extend(repeated::key(json).map(|key| format!("\"{key}\" is given twice")));
        serde_json::from_str(json).ok()
    }
}

/// Whether a schema with `properties` says that there may be others.
fn is_open(form: &Value) -> bool {
    let extends =
        ["patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas"];
    let allows = |keyword| form.get(keyword).is_some_and(|others| *others != false);
    extends.into_iter().chain(["additionalProperties", "unevaluatedProperties"]).any(allows)
}

fn unknown(given: &str, names: Vec<&str>) -> String {
    let given = shorten(given, 60);
    match names.join(", ") {
        names if names.is_empty() => format!("there is no parameter \"{given}\", nor any other"),
        names => format!("there is no parameter \"{given}\", only {names}"),
    }
}

fn kinds(form: &Value) -> impl Iterator<Item = &str> {
    let several = form["type"].as_array().into_iter().flatten();
    several.chain([&form["type"]]).filter_map(Value::as_str)
}

fn admits(form: &Value, value: &Value) -> bool {
    kinds(form).next().is_none() || kinds(form).any(|kind| is(kind, value))
}

fn is(kind: &str, value: &Value) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fitted(parameter: Value, value: Value) -> (Value, Vec<String>) {
        let point = json!({"type": "object", "properties": {"x_at": {"type": "integer"}}});
        let schema = json!({"properties": {"a": parameter}, "$defs": {"point": point, "ring": {"$ref": "#/$defs/ring"}}});
        let mut input = json!({"a": value});
        let faults = fit(&schema, &mut input);
        (input["a"].take(), faults)
    }

    #[test]
    fn a_value_is_converted_only_where_nothing_is_lost() {
        for (kind, given, expected) in [
            ("integer", json!(" 2"), json!(2)),
            ("integer", json!(2.0), json!(2)),
            ("integer", json!("2.0"), json!(2)),
            ("integer", json!("2.5"), json!("2.5")),
            ("integer", json!("007"), json!("007")),
            ("integer", json!(""), json!(null)),
            ("number", json!("0.5"), json!(0.5)),
            ("number", json!("123456789012345678901"), json!("123456789012345678901")),
            ("number", json!("30s"), json!("30s")),
            ("boolean", json!("False"), json!(false)),
            ("boolean", json!("no"), json!("no")),
            ("string", json!(404), json!("404")),
            ("string", json!(1.10), json!(1.1)),
            ("string", json!(""), json!("")),
            ("string", json!(["ls"]), json!("ls")),
            ("string", json!(["ls", "-l"]), json!(["ls", "-l"])),
            ("array", json!("[1, 2]"), json!([1, 2])),
            ("array", json!("[1, 2"), json!("[1, 2")),
            ("array", json!("one"), json!(["one"])),
            ("object", json!("{\"b\": 1}"), json!({"b": 1})),
        ] {
            assert_eq!(fitted(json!({"type": kind}), given), (expected, vec![]));
        }
    }

    #[test]
    fn references_unions_and_lists_are_followed() {
        let points = json!({"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/point"}}, {"type": "null"}]});
        assert_eq!(fitted(points.clone(), json!("[{\"xAt\": \"1\"}]")).0, json!([{"x_at": 1}]));
        assert_eq!(
            fitted(points.clone(), json!([{"y": 1}])).1,
            ["there is no parameter \"y\", only x_at"]
        );
        assert_eq!(fitted(points, json!([{"x_at": 1, "XAt": 2}])).1, ["\"x_at\" is given twice"]);
        assert_eq!(fitted(json!({"type": ["string", "integer"]}), json!("1")).0, "1");
        assert_eq!(fitted(json!({"enum": ["up", "down"]}), json!("Up")).0, "up");
        assert_eq!(fitted(json!({"$ref": "#/$defs/ring"}), json!("1")).0, "1");
    }

    #[test]
    fn an_open_object_takes_any_field() {
        for open in [
            json!({"type": "object"}),
            json!({"properties": {"b": {}}, "additionalProperties": true}),
        ] {
            assert_eq!(fitted(open, json!({"B": null})), (json!({"B": null}), vec![]));
        }
    }
}
