//! A form as the protocol's elicitation, and the editor's answer to it.

use serde_json::{Map, Value, json};
use tellin_events::{Choice, FieldKind, FieldValue, Form};

/// The first field's name is the same in every form.
fn key(index: usize) -> String {
    if index == 0 { "answer".into() } else { format!("answer_{index:02}") }
}

fn own_words_key(index: usize) -> String {
    key(index) + "_other"
}

fn options(choices: &[Choice]) -> Value {
    let option = |(index, choice): (usize, &Choice)| json!({ "const": index.to_string(), "title": choice.label, "description": choice.detail });
    choices.iter().enumerate().map(option).collect()
}

pub(crate) fn request(session: &str, form: &Form) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (index, field) in form.fields.iter().enumerate() {
        let mut property = match &field.kind {
            FieldKind::Line(text) | FieldKind::Text(text) if text.is_empty() => {
                json!({ "type": "string" })
            }
            FieldKind::Line(text) | FieldKind::Text(text) => {
                json!({ "type": "string", "default": text })
            }
            FieldKind::Toggle(is_on) => json!({ "type": "boolean", "default": is_on }),
            FieldKind::One { choices, .. } => {
                json!({ "type": "string", "oneOf": options(choices) })
            }
            FieldKind::Many { choices, chosen } => {
                let chosen: Vec<_> = chosen.iter().map(usize::to_string).collect();
                json!({ "type": "array", "items": { "anyOf": options(choices) }, "default": chosen })
            }
        };
        property["title"] =
            if field.label.is_empty() { &*form.title } else { &*field.label }.into();
        properties.insert(key(index), property);
        match field.kind {
            FieldKind::One { other: true, .. } => {
                let own = json!({ "type": "string", "title": "Or something else" });
                properties.insert(own_words_key(index), own);
            }
            FieldKind::One { .. } => required.push(key(index)),
            FieldKind::Line(_) if form.fields.len() == 1 => required.push(key(index)),
            _ => {}
        }
    }
    let message = format!("{}\n\n{}", form.title, form.text);
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    json!({ "sessionId": session, "mode": "form", "message": message.trim_end(), "requestedSchema": schema })
}

/// `None` unless the user accepted, with a value that fits each field. One that the editor leaves
/// out was left empty.
pub(crate) fn values(form: &Form, response: &Value) -> Option<Vec<FieldValue>> {
    if response["action"] != "accept" {
        return None;
    }
    let content = &response["content"];
    let position = |value: &Value, choices: &[Choice]| {
        value.as_str()?.parse().ok().filter(|index| *index < choices.len())
    };
    let values = form.fields.iter().enumerate().map(|(index, field)| {
        let own = content[own_words_key(index)].as_str().filter(|own| !own.trim().is_empty());
        Some(match (&field.kind, &content[key(index)]) {
            (FieldKind::Line(_) | FieldKind::Text(_), Value::Null) => FieldValue::Text("".into()),
            (FieldKind::Line(_), text) => {
                FieldValue::Text(text.as_str()?.replace(['\r', '\n'], " "))
            }
            (FieldKind::Text(_), text) => FieldValue::Text(text.as_str()?.into()),
            (FieldKind::Toggle(is_on), Value::Null) => FieldValue::Flag(*is_on),
            (FieldKind::Toggle(_), flag) => FieldValue::Flag(flag.as_bool()?),
            (FieldKind::One { other: true, .. }, _) if let Some(own) = own => {
                FieldValue::Text(own.into())
            }
            (FieldKind::One { choices, .. }, value) => {
                FieldValue::Choice(position(value, choices)?)
            }
            (FieldKind::Many { .. }, Value::Null) => FieldValue::Choices(Vec::new()),
            (FieldKind::Many { choices, .. }, values) => {
                let chosen = values.as_array()?.iter().map(|value| position(value, choices));
                let chosen: std::collections::BTreeSet<_> = chosen.collect::<Option<_>>()?;
                FieldValue::Choices(chosen.into_iter().collect())
            }
        })
    });
    values.collect()
}

#[cfg(test)]
mod tests {
    use agent_client_protocol_schema::v1::{ElicitationPropertySchema, ElicitationSchema};

    use super::*;

    fn form() -> Form {
        let choices = json!([{"label": "a", "detail": ""}, {"label": "b", "detail": ""}]);
        let fields = [
            json!({"line": "x"}),
            json!({"toggle": true}),
            json!({"one": {"choices": choices, "other": true}}),
            json!({"many": {"choices": choices, "chosen": [1]}}),
        ];
        let fields = fields.map(|kind| json!({"label": "L", "kind": kind}));
        serde_json::from_value(json!({"title": "T", "text": "", "fields": fields})).unwrap()
    }

    fn accepted(content: Value) -> Option<Vec<FieldValue>> {
        values(&form(), &json!({"action": "accept", "content": content}))
    }

    #[test]
    fn each_field_is_a_property_that_the_protocol_knows() {
        let schema = request("s", &form())["requestedSchema"].take();
        let schema: ElicitationSchema = serde_json::from_value(schema).unwrap();
        assert_eq!(schema.properties.len(), 5);
        let is_unknown = |property| matches!(property, &ElicitationPropertySchema::Other(_));
        assert!(!schema.properties.values().any(is_unknown));
    }

    #[test]
    fn an_answer_is_read_by_its_fields() {
        use FieldValue::*;
        let content = json!({"answer": "y", "answer_02": "0", "answer_03": ["1", "0", "1"]});
        let all = vec![Text("y".into()), Flag(true), Choice(0), Choices(vec![0, 1])];
        assert_eq!(accepted(content), Some(all));
        let own = accepted(json!({"answer_02": "0", "answer_02_other": "c"}));
        assert_eq!(own.unwrap()[2], Text("c".into()));
    }

    #[test]
    fn an_answer_that_does_not_fit_is_none() {
        assert_eq!(accepted(json!({})), None);
        assert_eq!(accepted(json!({"answer_02": "2"})), None);
        assert_eq!(accepted(json!({"answer_02": "0", "answer_03": ["7"]})), None);
        assert_eq!(values(&form(), &json!({"action": "decline"})), None);
    }
}
