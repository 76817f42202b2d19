//! A server's flat JSON Schema as a form, and the user's answers as its JSON.

use serde_json::{Map, Number, Value};
use tellin_base::text::shorten;
use tellin_events::{Choice, FieldKind, FieldValue, FormField};

const MAX_FIELDS: usize = 50;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const LABEL_BYTES: usize = 300;

pub(crate) struct Fields {
    schema: Value,
    fields: Vec<Field>,
}

struct Field {
    name: String,
    schema: Value,
    is_required: bool,
    /// The default, and then the user's last answer. Null is none.
    value: Value,
}

impl Fields {
    /// `None` past the limits.
    pub(crate) fn of(schema: Value) -> Option<Self> {
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let field = |(name, schema): (&String, &Value)| Field {
            name: name.clone(),
            is_required: required.contains(&name.as_str().into()),
            value: schema["default"].clone(),
            schema: schema.clone(),
        };
        let fields: Vec<_> =
            schema["properties"].as_object().into_iter().flatten().map(field).collect();
        (fields.len() <= MAX_FIELDS && schema.to_string().len() <= MAX_SCHEMA_BYTES)
            .then_some(Self { schema, fields })
    }

    pub(crate) fn shown(&self) -> Vec<FormField> {
        self.fields.iter().map(Field::shown).collect()
    }

    /// The error says what is wrong with the answers, which are kept for the next showing.
    pub(crate) fn take(&mut self, answers: Vec<FieldValue>) -> Result<Value, String> {
        let mut content = Map::new();
        for (field, answer) in self.fields.iter_mut().zip(answers) {
            field.value = field.read(answer);
            if !field.value.is_null() {
                content.insert(field.name.clone(), field.value.clone());
            }
        }
        let content = content.into();
        // A schema that cannot be compiled here is left to the server.
        let validator =
            jsonschema::options().should_validate_formats(true).build(&self.schema).ok();
        let faults = validator.iter().flat_map(|it| it.iter_errors(&content)).map(|fault| {
            let name = fault.instance_path().to_string();
            format!("{}.", fault.masked_with(name.trim_start_matches('/').to_owned()))
        });
        match faults.collect::<Vec<_>>().join("\n") {
            faults if faults.is_empty() => Ok(content),
            faults => Err(faults),
        }
    }
}

impl Field {
    fn shown(&self) -> FormField {
        let mut label = self.schema["title"].as_str().unwrap_or(&self.name).to_owned();
        if !self.is_required {
            label += " (optional)";
        }
        if let Some(description) = self.schema["description"].as_str() {
            label += &format!(": {description}");
        }
        let options = self.options();
        let choice = |(_, label): &(Value, String)| Choice {
            label: shorten(label, LABEL_BYTES).into(),
            detail: String::new(),
        };
        let choices: Vec<_> = options.iter().map(choice).collect();
        let kind = match (self.schema["type"].as_str(), &self.value) {
            (Some("boolean"), value) => FieldKind::Toggle(*value == true),
            (Some("array"), value) => {
                let is_chosen =
                    |at: &usize| value.as_array().is_some_and(|all| all.contains(&options[*at].0));
                FieldKind::Many { choices, chosen: (0..options.len()).filter(is_chosen).collect() }
            }
            _ if !choices.is_empty() => FieldKind::One { choices, other: false },
            (_, Value::Null) => FieldKind::Line(String::new()),
            (_, Value::String(text)) => FieldKind::Line(text.replace(['\r', '\n'], " ")),
            (_, number) => FieldKind::Line(number.to_string()),
        };
        FormField { label: shorten(&label, LABEL_BYTES).into(), kind }
    }

    /// Each value with its label. Of single choices, the one that holds comes first.
    fn options(&self) -> Vec<(Value, String)> {
        let is_many = self.schema["type"] == "array";
        let list = if is_many { &self.schema["items"] } else { &self.schema };
        let option = |value: &Value, title: &Value| {
            (value.clone(), title.as_str().or(value.as_str()).unwrap_or_default().to_owned())
        };
        let plain = list["enum"].as_array().into_iter().flatten().enumerate();
        let mut options: Vec<_> =
            plain.map(|(at, it)| option(it, &list["enumNames"][at])).collect();
        let titled = list["oneOf"].as_array().or(list["anyOf"].as_array()).into_iter().flatten();
        options.extend(titled.map(|it| option(&it["const"], &it["title"])));
        if !is_many && !options.is_empty() {
            options.extend((!self.is_required).then(|| (Value::Null, "No answer".into())));
            options.sort_by_key(|(value, _)| *value != self.value);
        }
        options
    }

    fn read(&self, answer: FieldValue) -> Value {
        let options = self.options();
        let at = |index: usize| options.get(index).map(|(value, _)| value.clone());
        match answer {
            FieldValue::Flag(flag) => flag.into(),
            FieldValue::Choice(index) => at(index).unwrap_or_default(),
            FieldValue::Choices(none) if none.is_empty() && !self.is_required => Value::Null,
            FieldValue::Choices(chosen) => chosen.into_iter().filter_map(at).collect(),
            FieldValue::Text(text) if text.trim().is_empty() => Value::Null,
            FieldValue::Text(text) if self.schema["type"] == "string" => text.into(),
            FieldValue::Text(text) => {
                text.trim().parse::<Number>().map_or(text.into(), Value::Number)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_field_is_shown_checked_and_read_back() {
        let schema = json!({ "type": "object", "required": ["age", "size"], "properties": {
            "age": { "type": "integer", "minimum": 18 },
            "mail": { "type": "string", "format": "email" },
            "size": { "type": "string", "enum": ["s", "m"], "enumNames": ["Small", "Medium"], "default": "m" },
            "pet": { "type": "string", "oneOf": [{ "const": "c", "title": "Cat" }] },
            "tags": { "type": "array", "items": { "enum": ["x", "y"] }, "default": ["y"] },
            "sure": { "type": "boolean", "default": true },
        }});
        let mut fields = Fields::of(schema).unwrap();
        let shown = fields.shown();
        assert!(
            matches!(&shown[2].kind, FieldKind::One { choices, .. } if choices[0].label == "Medium")
        );
        assert!(matches!(&shown[4].kind, FieldKind::Many { chosen, .. } if *chosen == [1]));
        let answers = |age: &str, mail: &str| {
            use FieldValue::*;
            vec![
                Text(age.into()),
                Text(mail.into()),
                Choice(0),
                Choice(0),
                Choices(vec![0, 1]),
                Flag(false),
            ]
        };
        let faults = fields.take(answers("7", "nobody")).unwrap_err();
        assert!(faults.contains("age is less than") && faults.contains("mail is not"), "{faults}");
        assert_eq!(fields.shown()[0].kind, FieldKind::Line("7".into()));
        assert!(fields.take(answers("", "")).unwrap_err().contains("\"age\" is a required"));
        let content = json!({ "age": 30, "size": "m", "tags": ["x", "y"], "sure": false });
        assert_eq!(fields.take(answers(" 30 ", "")), Ok(content));
    }
}
