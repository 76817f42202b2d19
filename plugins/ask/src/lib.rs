//! `ask` lets the model put a question to the user, and waits for the answer.

use serde::Deserialize;
use tellin_sdk::dialogs::{Field, FieldKind, Form, OneOf, Outcome, Value};
use tellin_sdk::{Choice, Plugin, Result, Tool, ToolKind, later};

tellin_sdk::plugin!(init);

const DESCRIPTION: &str = "Ask the user one question and wait. Only for a decision that is theirs \
    and that you cannot look up. They can always answer in their own words.";
/// Written out because it is sent with every request, where each byte counts.
const SCHEMA: &str = r#"{"type":"object","properties":{"question":{"type":"string"},
    "choices":{"type":"array","items":{"type":"string"},"description":"Short, best first"}},
    "required":["question"]}"#;
/// A longer question goes below the title, where it wraps and can be paged.
const TITLE_BYTES: usize = 200;

#[derive(Deserialize)]
struct Input {
    question: String,
    #[serde(default)]
    choices: Vec<String>,
}

fn init(plugin: &mut Plugin) {
    let tool = Tool::new("ask", DESCRIPTION).read_only().needs_user();
    plugin.async_tool(tool.subject(ToolKind::Other, &["question"]), SCHEMA, ask);
}

async fn ask(Input { question, mut choices }: Input) -> Result<String> {
    choices.retain(|choice| !choice.trim().is_empty());
    let (title, text) = match question.trim() {
        "" => return Err("The question is empty.".into()),
        long if long.len() > TITLE_BYTES || long.contains('\n') => ("The model asks", long),
        short => (short, ""),
    };
    let kind = if choices.is_empty() {
        FieldKind::Text(String::new())
    } else {
        let choices = choices.iter().map(|choice| Choice::new(choice, "")).collect();
        FieldKind::One(OneOf { choices, other: true })
    };
    let fields = vec![Field { label: String::new(), kind }];
    let form = Form { title: title.into(), text: text.into(), fields, timeout_ms: None };
    let answer = match later::form(&form).await? {
        Outcome::Answered(mut values) => values.pop(),
        _ => None,
    };
    Ok(match answer {
        Some(Value::Choice(index)) if let Some(choice) = choices.get(index as usize) => {
            format!("The user chose: {choice}")
        }
        Some(Value::Text(words)) if !words.trim().is_empty() => format!("The user wrote: {words}"),
        _ => "The user did not answer. Do not ask again: stop, or go on and say what you assume."
            .into(),
    })
}
