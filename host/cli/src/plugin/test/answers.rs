//! What the text of an `answer:` step means for each kind of question.

use serde_json::Value;
use tellin_base::{Result, error};
use tellin_events::{Answer, Choice, FieldKind, FieldValue, Form, Question};

/// An empty text dismisses any dialog.
pub(super) fn interpret(question: &Question, text: &str) -> Result<Answer> {
    match question {
        _ if text.is_empty() => Ok(Answer::No(None)),
        Question::Input { .. } => Ok(Answer::Text(text.into())),
        Question::Select { choices, .. } => choose(choices, text).map(Answer::Choice),
        Question::Form(form) => fill_in(form, text).map(Answer::Form),
        Question::Approval(_) | Question::Confirm { .. } => {
            Ok(if is_yes(text)? { Answer::Yes } else { Answer::No(None) })
        }
    }
}

fn is_yes(text: &str) -> Result<bool> {
    match &*text.to_lowercase() {
        "yes" | "true" => Ok(true),
        "no" | "false" => Ok(false),
        _ => Err(error!("Its answer is yes or no, not {text}.")),
    }
}

fn choose(choices: &[Choice], text: &str) -> Result<usize> {
    let labels: Vec<_> = choices.iter().map(|choice| &*choice.label).collect();
    let exact = labels.iter().position(|label| *label == text);
    exact
        .or_else(|| labels.iter().position(|label| label.to_lowercase() == text.to_lowercase()))
        .ok_or_else(|| error!("{text} is none of its choices: {}.", labels.join(", ")))
}

fn fill_in(form: &Form, text: &str) -> Result<Vec<FieldValue>> {
    let count = form.fields.len();
    let texts = match count {
        1 => vec![text.into()],
        _ => serde_json::from_str::<Vec<Value>>(text).unwrap_or_default(),
    };
    if texts.len() != count {
        return Err(error!("Its answer is a JSON array of {count} values, one for each field."));
    }
    let fields = form.fields.iter().zip(texts);
    fields.map(|(field, given)| value_of(&field.kind, &given)).collect()
}

fn value_of(kind: &FieldKind, given: &Value) -> Result<FieldValue> {
    let text = given.as_str().map_or_else(|| given.to_string(), Into::into);
    match kind {
        FieldKind::Line(_) | FieldKind::Text(_) => Ok(FieldValue::Text(text)),
        FieldKind::Toggle(_) => is_yes(&text).map(FieldValue::Flag),
        FieldKind::One { choices, other } => match choose(choices, &text) {
            Err(_) if *other => Ok(FieldValue::Text(text)),
            chosen => chosen.map(FieldValue::Choice),
        },
        FieldKind::Many { choices, .. } => {
            let listed = serde_json::from_str::<Vec<String>>(&text);
            let labels = listed.unwrap_or_else(|_| text.split(',').map(Into::into).collect());
            let chosen = labels.iter().map(|label| choose(choices, label.trim()));
            let chosen = chosen.collect::<Result<std::collections::BTreeSet<_>>>()?;
            Ok(FieldValue::Choices(chosen.into_iter().collect()))
        }
    }
}

#[cfg(test)]
mod tests {
    use tellin_events::FormField;

    use super::*;

    #[test]
    fn a_form_takes_a_value_for_each_field() {
        let choices =
            || ["A", "B"].map(|it| Choice { label: it.into(), detail: String::new() }).into();
        let many = || FieldKind::Many { choices: choices(), chosen: Vec::new() };
        let form = |kinds: Vec<FieldKind>| {
            let fields = kinds.into_iter().map(|kind| FormField { label: String::new(), kind });
            Form { title: String::new(), text: String::new(), fields: fields.collect() }
        };
        assert_eq!(fill_in(&form(vec![many()]), "b, a"), Ok(vec![FieldValue::Choices(vec![0, 1])]));
        let one = FieldKind::One { choices: choices(), other: true };
        let three = form(vec![one, FieldKind::Toggle(false), many()]);
        let expected = vec![
            FieldValue::Text("C".into()),
            FieldValue::Flag(true),
            FieldValue::Choices(vec![1]),
        ];
        assert_eq!(fill_in(&three, r#"["C", true, ["B"]]"#), Ok(expected));
        assert!(fill_in(&three, r#"["C", true]"#).is_err());
        assert!(fill_in(&three, r#"["C", true, "C"]"#).is_err());
    }
}
