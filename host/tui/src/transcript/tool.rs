//! A tool's card: one cell for the call, and one for its output.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use tellin_events::{Card, Content, ToolCall, ToolKind, ToolResult};

use super::cell::{Fold, Look, card_format, card_text};
use crate::document::{Format, Setting};
use crate::text::Row;
use crate::theme;

/// How much of a running call's output is kept. Its result replaces it.
const LIVE_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Call {
    pub call: Arc<ToolCall>,
    pub state: State,
}

#[derive(Clone)]
pub(crate) enum State {
    /// With the latest output.
    Running(String),
    Done(Arc<ToolResult>),
    /// Its step ended without a result.
    Abandoned,
}

impl Call {
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub(crate) fn add_output(&mut self, more: &str) {
        let State::Running(output) = &mut self.state else { return };
        output.push_str(more);
        if output.len() > LIVE_BYTES {
            output.drain(..output.floor_char_boundary(output.len() - LIVE_BYTES / 2));
        }
    }

    /// The input in a form that a person reads at a glance.
    pub(crate) fn summary(&self) -> Cow<'_, str> {
        let input = &self.call.input;
        let main = match (self.call.kind, &*self.call.subject()) {
            (_, []) => None,
            (_, [subject]) => Some(Cow::from(*subject)),
            (ToolKind::Execute, [command, place, ..]) => {
                Some(format!("{command}  (in {place})").into())
            }
            (_, [subject, place, ..]) => Some(format!("{subject} in {place}").into()),
        };
        let summary = main.unwrap_or_else(|| match input {
            Value::Object(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{name}: {value}"));
                fields.collect::<Vec<_>>().join(", ").into()
            }
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        });
        if !self.call.changed_by.is_empty() {
            return format!("(changed by {}) {summary}", self.call.changed_by.join(", ")).into();
        }
        // The call's row is its text's first row, so there must be one.
        if summary.is_empty() { " ".into() } else { summary }
    }

    pub(crate) fn output(&self) -> Cow<'_, str> {
        let result = match &self.state {
            State::Running(output) => return output.into(),
            State::Abandoned => return "".into(),
            State::Done(result) => result,
        };
        match (&result.card, &*result.content) {
            (Some(card), _) => card_text(card),
            (None, [Content::Text(text)]) => without_status(text, result.status.as_deref()),
            (None, parts) => {
                let parts = parts.iter().map(|part| match part {
                    Content::Text(text) => text.clone(),
                    Content::Image { media_type, .. } => format!("[{media_type}]"),
                    Content::Other(_) => "[content of an unknown kind]".into(),
                });
                parts.collect::<Vec<_>>().join("\n").into()
            }
        }
    }

    pub(crate) fn look(&self) -> Look {
        let (status, mark, style) = match &self.state {
            State::Running(_) => (Some("…"), theme::DIM, theme::DIM),
            State::Abandoned => (Some("interrupted"), theme::DIM, theme::DIM),
            State::Done(result) if result.is_error => {
                (result.status.as_deref().or(Some("failed")), theme::BAD, theme::BAD)
            }
            State::Done(result) => (result.status.as_deref(), theme::GOOD, theme::DIM),
        };
        let name = Row::new("● ", mark).with(&self.call.name, theme::BOLD);
        let lead = name.shortened(40).with("  ", theme::PLAIN);
        let mut gutter = Row::default();
        gutter.pad_to(lead.width());
        let mut edge = status.map(|status| Row::new(status, style).shortened(30));
        if matches!(&self.state, State::Done(result) if result.unconfined) {
            let mark = Row::new("unsandboxed ", theme::WARNING);
            edge = Some(mark.before(&edge.unwrap_or_default()));
        }
        let body = Setting { gutter, lead: Some(lead), edge, ..Setting::default() };
        Look { body: Some(body), fold: Some(Fold { rows: 3, from_end: false }), ..Look::default() }
    }

    pub(crate) fn output_look(&self) -> Look {
        let card = match &self.state {
            State::Done(result) => result.card.as_ref(),
            _ => None,
        };
        // A command's outcome is at its end.
        let from_end = self.is_running() || self.call.kind == ToolKind::Execute;
        let (rows, style) = match card {
            None | Some(Card::Text(_)) => (if from_end { 5 } else { 3 }, theme::DIM),
            Some(_) => (20, theme::PLAIN),
        };
        let look = Look::of(card.map_or(Format::Verbatim, card_format), style);
        Look { fold: Some(Fold { rows, from_end }), ..look }
    }
}

/// The model is told the status in a line such as `[exit 1]`. The card has it at its edge.
fn without_status<'a>(text: &'a str, status: Option<&str>) -> Cow<'a, str> {
    let Some(line) = status.map(|status| format!("[{status}]")) else { return text.into() };
    let mut lines: Vec<_> = text.split('\n').collect();
    let Some(index) = lines.iter().rposition(|other| *other == line) else { return text.into() };
    lines.remove(index);
    lines.join("\n").into()
}
