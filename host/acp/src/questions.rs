//! The agent's questions, as permission requests or, where the editor has them, as forms.

use std::path::Path;

use agent_client_protocol_schema::v1::{self as acp, PermissionOptionKind as Kind};
use tellin_events::{
    Answer, AskOpen, Card, Choice, FieldKind, FieldValue, Form, FormField, Question,
};

use crate::cards::{escaped, tool_content};
use crate::updates::signed;

pub(crate) enum Asked {
    /// `call` is the running tool call that waits, by the model's id.
    Permission {
        call: Option<String>,
        title: String,
        content: Vec<acp::ToolCallContent>,
        options: Options,
    },
    Form {
        form: Form,
        answer: fn(Vec<FieldValue>) -> Answer,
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
    let one_field = |title: &str, kind| {
        let fields = vec![FormField { label: String::new(), kind }];
        let form = Form { title: titled(title), text: String::new(), fields };
        Asked::Form { form, answer: plain_answer }
    };
    let offered = |choices: &[Choice], answer: fn(usize) -> Answer| {
        let numbered = choices.iter().enumerate();
        numbered.map(|(index, it)| (it.label.clone(), Kind::AllowOnce, answer(index))).collect()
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
        Question::Select { title, choices, .. } if has_forms && !choices.is_empty() => {
            one_field(title, FieldKind::One { choices: choices.clone(), other: false })
        }
        Question::Select { title, choices, .. } => {
            permission(None, title, Vec::new(), offered(choices, Answer::Choice), "Cancel")
        }
        Question::Form(form) if has_forms => Asked::Form {
            form: Form { title: titled(&form.title), ..form.clone() },
            answer: Answer::Form,
        },
        Question::Form(Form { title, text, fields })
            if let [FormField { kind: FieldKind::One { choices, .. }, .. }] = &fields[..] =>
        {
            let content = (!text.is_empty()).then(|| escaped(text).into()).into_iter().collect();
            let options = offered(choices, |index| Answer::Form(vec![FieldValue::Choice(index)]));
            permission(None, title, content, options, "Cancel")
        }
        // The protocol forbids asking for a secret in a form.
        Question::Input { title, secret: false } if has_forms => {
            one_field(title, FieldKind::Line(String::new()))
        }
        Question::Input { title, .. } | Question::Form(Form { title, .. }) => {
            Asked::Impossible(format!(
                "This editor cannot ask \"{}\". Run tellin in a terminal for that.",
                titled(title)
            ))
        }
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

/// The answer to a list or an input, which was asked as a form.
fn plain_answer(mut values: Vec<FieldValue>) -> Answer {
    match values.pop() {
        Some(FieldValue::Choice(index)) => Answer::Choice(index),
        Some(FieldValue::Text(text)) => Answer::Text(text),
        _ => Answer::No(None),
    }
}
