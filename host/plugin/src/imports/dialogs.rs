//! `dialogs`: forms, and the desktop notice.

use std::time::Duration;

use tellin_events::{Answer, Card, FieldKind, FieldValue, Form, FormField, Question, UiNotify};

use super::ui::{DIALOG_BYTES, choices};
use super::{Guest, Link, Task};
use crate::contract::api::dialogs::{self, Outcome, Value};
use crate::contract::limits::{FIELDS, MESSAGE_BYTES, PROMPT_BYTES, clip, label, size};
use crate::contract::wit::Error;

/// What the user is to edit must not be cut, so too much of it is an error.
fn editable(text: String) -> Result<String, Error> {
    if text.len() > PROMPT_BYTES {
        return Err(Error::Limit(format!("A field holds at most {}.", size(PROMPT_BYTES))));
    }
    Ok(text)
}

fn field(given: dialogs::Field) -> Result<FormField, Error> {
    let kind = match given.kind {
        dialogs::FieldKind::Line(text) => FieldKind::Line(editable(text)?),
        dialogs::FieldKind::Text(text) => FieldKind::Text(editable(text)?),
        dialogs::FieldKind::Toggle(is_on) => FieldKind::Toggle(is_on),
        dialogs::FieldKind::One(one) => {
            FieldKind::One { choices: choices(one.choices)?, other: one.other }
        }
        dialogs::FieldKind::Many(many) => {
            let choices = choices(many.choices)?;
            let mut chosen: Vec<_> = many.chosen.iter().map(|index| *index as usize).collect();
            chosen.sort_unstable();
            chosen.dedup();
            if chosen.last().is_some_and(|last| *last >= choices.len()) {
                return Err(Error::Invalid("What is marked must be among the choices.".into()));
            }
            FieldKind::Many { choices, chosen }
        }
    };
    Ok(FormField { label: label(given.label), kind })
}

fn size_of_field(field: &FormField) -> usize {
    match &field.kind {
        FieldKind::Line(text) | FieldKind::Text(text) => text.len(),
        FieldKind::Toggle(_) => 0,
        FieldKind::One { choices, .. } | FieldKind::Many { choices, .. } => {
            choices.iter().map(|choice| choice.label.len() + choice.detail.len()).sum()
        }
    }
}

fn question(form: dialogs::Form) -> Result<Question, Error> {
    if form.fields.len() > FIELDS {
        return Err(Error::Invalid(format!("A form has at most {FIELDS} fields.")));
    }
    let title = label(form.title);
    let text = clip(form.text, MESSAGE_BYTES);
    if form.fields.is_empty() {
        let detail = (!text.is_empty()).then_some(Card::Text(text)).into_iter().collect();
        return Ok(Question::Confirm { title, detail });
    }
    let fields: Vec<_> = form.fields.into_iter().map(field).collect::<Result<_, _>>()?;
    if fields.iter().map(size_of_field).sum::<usize>() > DIALOG_BYTES {
        return Err(Error::Limit(format!("A form holds at most {}.", size(DIALOG_BYTES))));
    }
    Ok(Question::Form(Form { title, text, fields }))
}

fn value(value: FieldValue) -> Value {
    match value {
        FieldValue::Text(text) => Value::Text(text),
        FieldValue::Flag(is_on) => Value::Flag(is_on),
        FieldValue::Choice(index) => Value::Choice(index as u32),
        FieldValue::Choices(all) => Value::Choices(all.into_iter().map(|it| it as u32).collect()),
    }
}

impl Link {
    async fn form(self, question: Question, timeout_ms: Option<u32>) -> Result<Outcome, Error> {
        let session = self.session();
        let plugin = Some(self.plugin.name());
        let mut is_late = false;
        // One that times out counts as declined, or a row of them could hold the keys for good.
        let answer = async {
            let Some(ms) = timeout_ms else { return session.ask(plugin, question).await };
            let answer =
                session.ask_within(plugin, question, Duration::from_millis(ms.into())).await;
            is_late = answer.is_none();
            answer.unwrap_or(Answer::No(None))
        };
        let answer = self.dialog(answer).await?;
        Ok(match answer {
            Answer::Form(values) => Outcome::Answered(values.into_iter().map(value).collect()),
            Answer::Yes => Outcome::Answered(Vec::new()),
            _ if is_late => Outcome::TimedOut,
            _ if session.can_ask() => Outcome::Dismissed,
            _ => Outcome::Unattended,
        })
    }
}

impl dialogs::Host for Guest {
    async fn ask(&mut self, form: dialogs::Form) -> Result<Outcome, Error> {
        let timeout_ms = form.timeout_ms;
        self.link()?.clone().form(question(form)?, timeout_ms).await
    }

    fn start_ask(&mut self, form: dialogs::Form) -> Result<u32, Error> {
        self.link()?;
        let timeout_ms = form.timeout_ms;
        let question = question(form)?;
        self.start(Task::Work, DIALOG_BYTES, |link| link.form(question, timeout_ms))
    }

    async fn finish_ask(&mut self, task: u32) -> Result<Outcome, Error> {
        self.finish(task).await
    }

    fn notify(&mut self, text: String) -> Result<(), Error> {
        let link = self.link()?;
        if !link.plugin.rates.lock().desktop_notices.take(1.0) {
            return Err(link.over_limit("desktop notices; it must slow down"));
        }
        let notice = UiNotify { plugin: link.plugin.name().into(), text: label(text) };
        link.session().root().emit(notice);
        Ok(())
    }
}
