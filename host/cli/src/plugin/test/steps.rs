//! The steps of `tellin plugin test`.

use std::collections::VecDeque;

use serde_json::Value;
use tellin_base::Error;

const FORMS: &str = "A step is '/COMMAND ARGS', 'TOOL JSON' or 'prompt: TEXT'. After it may come \
    'reply: TEXT' and 'call: TOOL JSON' for the model, and 'answer: TEXT' for a dialog.";

/// Something that is done, with what the model and the user say while it runs.
#[derive(Debug, PartialEq)]
pub(super) struct Step {
    pub action: Action,
    pub lines: Lines,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Loading the plugin, and any replay.
    Start,
    Command(String),
    Prompt(String),
    Call(Call),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Call {
    pub tool: String,
    pub input: Value,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Lines {
    pub replies: VecDeque<Reply>,
    pub answers: VecDeque<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Reply {
    Text(String),
    Call(Call),
}

impl Call {
    fn parse(text: &str) -> Result<Self, Error> {
        let (tool, input) = text.split_once(' ').unwrap_or((text, "{}"));
        let input = serde_json::from_str(input).map_err(|error| {
            Error::usage(format!("The input of {tool} is not JSON: {error}. {FORMS}"))
        })?;
        Ok(Self { tool: tool.into(), input })
    }
}

impl Step {
    /// The first is always `Start`.
    pub(super) fn parse_all(texts: &[String]) -> Result<Vec<Self>, Error> {
        let mut steps = Vec::new();
        let mut step = Step { action: Action::Start, lines: Lines::default() };
        for text in texts {
            let labelled = text.split_once(':');
            let (label, rest) =
                labelled.map_or(("", ""), |(label, rest)| (label, rest.trim_start()));
            let action = match label {
                "reply" => {
                    step.lines.replies.push_back(Reply::Text(not_empty(label, rest)?));
                    continue;
                }
                "call" => {
                    step.lines
                        .replies
                        .push_back(Reply::Call(Call::parse(&not_empty(label, rest)?)?));
                    continue;
                }
                "answer" => {
                    step.lines.answers.push_back(rest.into());
                    continue;
                }
                "prompt" => Action::Prompt(not_empty(label, rest)?),
                _ if text.starts_with('/') => Action::Command(text.clone()),
                _ => Action::Call(Call::parse(text)?),
            };
            steps.push(std::mem::replace(&mut step, Step { action, lines: Lines::default() }));
        }
        steps.push(step);
        Ok(steps)
    }

    pub(super) fn needs_model(&self) -> bool {
        matches!(self.action, Action::Prompt(_)) || !self.lines.replies.is_empty()
    }

    /// The tools that the model is to call.
    pub(super) fn model_calls(&self) -> impl Iterator<Item = &str> {
        self.lines.replies.iter().filter_map(|reply| match reply {
            Reply::Call(call) => Some(&*call.tool),
            Reply::Text(_) => None,
        })
    }
}

fn not_empty(label: &str, text: &str) -> Result<String, Error> {
    match text.trim() {
        "" => Err(Error::usage(format!("The step '{label}:' is empty. {FORMS}"))),
        _ => Ok(text.into()),
    }
}
