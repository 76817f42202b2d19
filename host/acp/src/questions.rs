//! The agent's questions, as permission requests or, where the editor has them, as forms.

use std::path::Path;

use agent_client_protocol_schema::v1::{self as acp, PermissionOptionKind as Kind};
use serde_json::{Value, json};
use tellin_events::{Answer, AskOpen, Card, Choice, Question};

use crate::cards::{escaped, tool_content};
use crate::updates::signed;

const FIELD: &str = "answer";

pub(crate) enum Asked {
    /// `call` is the running tool call that waits, by the model's id.
    Permission {
        call: Option<String>,
        title: String,
        content: Vec<acp::ToolCallContent>,
        options: Options,
    },
    Form {
        title: String,
        choices: Vec<Choice>,
    },
    /// The editor has no way to ask it. The text says so.
    Impossible(String),
}

/// Each option's name and kind, and the answer that it means.
pub(crate) struct Options(Vec<(String, Kind, Answer)>);

pub(crate) fn plan(ask: &AskOpen, has_forms: bool, cwd: &Path) -> Asked {
    let titled = |title: &str| signed(ask.plugin.as_deref(), title);
    let drawn =
        |cards: &[Card]| cards.iter().flat_map(|card| tool_content(card, cwd)).collect::<Vec<_>>();
    let permission = |call, title, content, mut options: Vec<_>, no: &str| {
        options.push((no.to_owned(), Kind::RejectOnce, Answer::No(None)));
        Asked::Permission { call, title: titled(title), content, options: Options(options) }
    };
    match &ask.question {
        Question::Approval(approval) => {
            let mut content =
                vec![escaped(&format!("{} {}", approval.title, approval.reason)).into()];
            content.extend(drawn(&approval.detail));
            let mut options = vec![("Allow".to_owned(), Kind::AllowOnce, Answer::Yes)];
            for (answer, words) in approval.wider_answers() {
                options.push((format!("Allow {words}"), Kind::AllowAlways, answer));
            }
            permission(approval.call.clone(), &approval.title, content, options, "Deny")
        }
        Question::Confirm { title, detail } => permission(
            None,
            title,
            drawn(detail),
            vec![("Yes".to_owned(), Kind::AllowOnce, Answer::Yes)],
            "No",
        ),
        Question::Select { title, choices } if has_forms && !choices.is_empty() => {
            Asked::Form { title: titled(title), choices: choices.clone() }
        }
        Question::Select { title, choices } => {
            let option = |(index, choice): (usize, &Choice)| {
                (choice.label.clone(), Kind::AllowOnce, Answer::Choice(index))
            };
            permission(
                None,
                title,
                Vec::new(),
                choices.iter().enumerate().map(option).collect(),
                "Cancel",
            )
        }
        // The protocol forbids asking for a secret in a form.
        Question::Input { title, secret: false } if has_forms => {
            Asked::Form { title: titled(title), choices: Vec::new() }
        }
        Question::Input { title, .. } => Asked::Impossible(format!(
            "This editor cannot ask \"{}\". Run tellin in a terminal for that.",
            titled(title)
        )),
    }
}

impl Options {
    pub(crate) fn offered(&self) -> Vec<acp::PermissionOption> {
        let numbered = self.0.iter().enumerate();
        numbered
            .map(|(index, (name, kind, _))| {
                acp::PermissionOption::new(index.to_string(), name, *kind)
            })
            .collect()
    }

    /// Only one of the options offered can mean yes.
    pub(crate) fn answer(&self, response: acp::RequestPermissionResponse) -> Option<Answer> {
        let acp::RequestPermissionOutcome::Selected(selected) = response.outcome else {
            return None;
        };
        let (.., answer) = self.0.get(selected.option_id.0.parse::<usize>().ok()?)?;
        Some(answer.clone())
    }
}

/// A form with one field: a choice, or without choices a line of text.
pub(crate) fn form(session: &str, title: &str, choices: &[Choice]) -> Value {
    let mut field = json!({ "type": "string", "title": title });
    if !choices.is_empty() {
        let option = |(index, choice): (usize, &Choice)| json!({ "const": index.to_string(), "title": choice.label, "description": choice.detail });
        field["oneOf"] = choices.iter().enumerate().map(option).collect();
    }
    let schema = json!({ "type": "object", "properties": { FIELD: field }, "required": [FIELD] });
    json!({ "sessionId": session, "mode": "form", "message": title, "requestedSchema": schema })
}

pub(crate) fn form_answer(response: &Value, choices: usize) -> Option<Answer> {
    let text = response["content"][FIELD].as_str().filter(|_| response["action"] == "accept")?;
    match choices {
        0 => Some(Answer::Text(text.to_owned())),
        _ => text.parse().ok().filter(|&index| index < choices).map(Answer::Choice),
    }
}
