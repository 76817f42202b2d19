//! `--schema`: an answer that is valid against a JSON Schema, or a failure.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tellin_agent::{Hooks, Owner, Seat, Session};
use tellin_app::App;
use tellin_base::text::shorten;
use tellin_base::{Error, Result, error};
use tellin_events::{Body, Delivery, Event, Message, Outcome, Source, UserMessage};

/// How often the model is told what is wrong, and may answer again.
const MENDINGS: usize = 2;
const MOST_FAULTS_NAMED: usize = 10;
const FAULT_BYTES: usize = 300;

pub(crate) struct AnswerSchema {
    schema: Value,
    validator: jsonschema::Validator,
}

/// How the latest turn ended.
#[derive(Default)]
struct LastOutcome(Option<Outcome>);

impl tellin_agent::Fold for LastOutcome {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::TurnEnd(end) => self.0 = Some(end.outcome),
            Body::SessionResume(_) => self.0 = None,
            _ => {}
        }
    }
}

#[async_trait]
impl Hooks for AnswerSchema {
    async fn prompt_section(&self, session: &Session) -> Option<String> {
        session.parent().is_none().then(|| {
            format!(
                "# Your final answer\n\nA program reads it. Use your tools as usual, then end with \
                 a message that is only JSON, with no words or Markdown around it, and is valid \
                 against this JSON Schema:\n{}",
                self.schema
            )
        })
    }
}

impl AnswerSchema {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Arc<Self>> {
        let wrong = |what: String| Error::usage(format!("--schema {}: {what}", path.display()));
        let text = tellin_app::read_given(path).map_err(|error| wrong(format!("{error}.")))?;
        let schema: Value = serde_json::from_str(&text)
            .map_err(|error| wrong(format!("It is not JSON: {error}.")))?;
        let validator = jsonschema::options().should_validate_formats(true).build(&schema);
        let validator = validator.map_err(|error| {
            wrong(format!("It is not a JSON Schema that stands on its own: {error}."))
        })?;
        Ok(Arc::new(Self { schema, validator }))
    }

    /// Call it before a session opens.
    pub(crate) fn install(self: &Arc<Self>, app: &App) {
        let registrar = app.host.registrar(Owner::Host("schema"));
        registrar.add_fold::<LastOutcome>();
        registrar.set_hooks(Some(self.clone()));
    }

    /// The valid answer of an idle seat, once the model has mended it if need be. `None` if the
    /// turn failed, which has been reported.
    pub(crate) async fn answer(&self, app: &App, seat: &Seat) -> Result<Option<String>> {
        let mut mendings = 0;
        loop {
            let session = seat.session();
            match session.fold(|last: &LastOutcome| last.0) {
                Some(Outcome::Completed) => {}
                Some(_) => return Ok(None),
                None => return Err(error!("No model was asked, so --schema has no answer.")),
            }
            let text = match session.history().messages().last() {
                Some(Message::Assistant(reply)) => reply.text(),
                _ => String::new(),
            };
            let faults = match self.check(&text) {
                Ok(json) => return Ok(Some(json.into())),
                Err(faults) => faults,
            };
            if mendings == MENDINGS {
                let tries = MENDINGS + 1;
                return Err(error!(
                    "After {tries} tries the answer does not fit --schema:\n{faults}"
                ));
            }
            mendings += 1;
            let request = format!(
                "Your answer does not fit the JSON Schema:\n{faults}\n\
                 Send the whole answer again, as JSON alone."
            );
            let request = UserMessage { source: Source::Host, ..UserMessage::text(request) };
            session.send(request, Delivery::Steer);
            app.plugins.idle(seat).await;
        }
    }

    /// The JSON as the model wrote it, so that no number is rounded, or else its faults.
    fn check<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let json = unfenced(answer.trim());
        let value: Value =
            serde_json::from_str(json).map_err(|error| format!("- It is not JSON: {error}"))?;
        let faults = self.validator.iter_errors(&value).take(MOST_FAULTS_NAMED).map(|fault| {
            let place = match fault.instance_path().to_string() {
                root if root.is_empty() => "the answer".into(),
                pointer => pointer,
            };
            format!("- {}", shorten(&fault.masked_with(place).to_string(), FAULT_BYTES))
        });
        match faults.collect::<Vec<_>>() {
            faults if faults.is_empty() => Ok(json),
            faults => Err(faults.join("\n")),
        }
    }
}

/// Models put JSON in a code block whatever they are told.
fn unfenced(text: &str) -> &str {
    let inner = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.and_then(|inner| inner.split_once('\n')).map_or(text, |(_, code)| code.trim())
}
