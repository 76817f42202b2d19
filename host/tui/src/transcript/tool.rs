//! A tool's card: one cell for the call, and one for its output.

use std::borrow::Cow;
use std::sync::Arc;

use ratatui::style::Style;
use serde_json::Value;
use tellin_base::text::counted;
use tellin_events::{Card, Content, ToolCall, ToolKind, ToolResult};

use super::cell::{Look, card_format, card_text, margin, output_gutter};
use super::digest::{self, Line};
use super::handed::Handed;
use crate::document::{Format, Setting};
use crate::text::{Row, cut_to, hang, lines};
use crate::theme;

/// How many rows a closed card gives to its subject, to plain output, and to a card of the tool's own.
const SUBJECT_ROWS: usize = 3;
const OUTPUT_ROWS: usize = 3;
const CARD_ROWS: usize = 16;
/// No more of a line than this can show in a closed card.
const SHOWN_BYTES: usize = 2048;
/// How much of a running call's output is kept. Its result replaces it.
const LIVE_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Call {
    pub call: Arc<ToolCall>,
    pub state: State,
    pub handed: Option<Box<Handed>>,
}

#[derive(Clone)]
pub(crate) enum State {
    /// With the latest output.
    Running(String),
    Done(Arc<ToolResult>),
    /// Its step ended without a result.
    Abandoned,
}

/// What a closed card shows of the output.
#[derive(Default)]
struct Digest {
    /// Each line, and the most rows that it may take.
    lines: Vec<(Row, usize)>,
    /// How many lines the output has, if some of them are left out.
    total: Option<usize>,
}

impl Call {
    pub(super) fn running(call: Arc<ToolCall>) -> Self {
        Self { call, state: State::Running(String::new()), handed: None }
    }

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

    /// The input in a form that a person reads at a glance. All of it follows, if that is not all.
    pub(crate) fn summary(&self) -> Cow<'_, str> {
        match (self.call.kind, &*self.call.subject(), &self.call.input) {
            (_, [], Value::String(text)) => text.into(),
            (_, [], input) => match digest::in_words(input) {
                (words, true) => words.into(),
                (words, false) => format!("{words}\n{input:#}").into(),
            },
            (_, [subject], _) => (*subject).into(),
            (ToolKind::Execute, [command, place, ..], _) => {
                format!("{command}  (in {place})").into()
            }
            (_, [subject, place, ..], _) => format!("{subject} in {place}").into(),
        }
    }

    pub(crate) fn output(&self) -> Cow<'_, str> {
        let result = match &self.state {
            State::Running(output) => return digest::plain(output.into()),
            State::Abandoned => return "".into(),
            State::Done(result) => result,
        };
        let text = match (&result.card, &*result.content) {
            (Some(card), _) => return card_text(card),
            (None, [Content::Text(text)]) => without_status(text, result.status.as_deref()),
            (None, parts) => {
                let parts = parts.iter().map(|part| match part {
                    Content::Text(text) => text.clone(),
                    Content::Image { media_type, .. } => format!("[{media_type}]"),
                    Content::Other(_) => "[content of an unknown kind]".into(),
                });
                parts.collect::<Vec<_>>().join("\n").into()
            }
        };
        // What is in a file is shown as it is.
        if self.only_looks() { text } else { digest::plain(text) }
    }

    fn only_looks(&self) -> bool {
        matches!(self.call.kind, ToolKind::Read | ToolKind::Search)
    }

    fn result(&self) -> Option<&ToolResult> {
        match &self.state {
            State::Done(result) => Some(result),
            _ => None,
        }
    }

    /// The call's rows: its mark, its name, its subject, and beside that how it ended.
    pub(crate) fn look(&self, width: usize, is_open: bool) -> Look {
        let mark = match self.result() {
            None => theme::DIM,
            Some(result) if result.is_error => theme::BAD,
            Some(_) => theme::GOOD,
        };
        let name = Row::new("● ", mark).with(&self.call.name, theme::BOLD);
        let lead = name.shortened((width / 2).max(8)).with(" ", theme::PLAIN);
        let gutter = Row::blank(lead.width());
        let mut outcome = self.outcome(is_open);
        if !self.call.changed_by.is_empty() {
            let changed = format!("  (changed by {})", self.call.changed_by.join(", "));
            outcome = Row::new(&changed, theme::PLUGIN).shortened(width / 3).before(&outcome);
        }

        let text = self.summary();
        let shown = match is_open {
            true => text.len(),
            false if self.call.subject().is_empty() => {
                text.find('\n').unwrap_or(text.len()).min(SHOWN_BYTES)
            }
            false => SHOWN_BYTES,
        };
        let names_file = matches!(self.call.kind, ToolKind::Read | ToolKind::Edit)
            && self.call.subject().len() == 1;
        let mut rows = Vec::new();
        for (at, line) in lines(&text, 0..text.floor_char_boundary(shown)) {
            let line = match names_file {
                true => Row::of_line(line, theme::ACCENT, at).linked(line),
                false => Row::of_line(line, theme::PLAIN, at),
            };
            rows.extend(hang(if at == 0 { &lead } else { &gutter }, &gutter, line, width));
        }
        let room = width.saturating_sub(outcome.width()).max(width / 2);
        if !is_open {
            rows = cut_to(rows, if self.only_looks() { 1 } else { SUBJECT_ROWS }, width);
        }
        match rows.pop() {
            None => rows.push(lead.clipped(lead.width() - 1).before(&outcome)),
            Some(last) if last.width() <= room || !is_open && self.only_looks() => {
                rows.push(last.shortened(room).before(&outcome));
            }
            Some(last) => rows.extend([last, Row::blank(lead.width() - 2).before(&outcome)]),
        }
        rows.extend(self.handed.iter().flat_map(|handed| handed.rows(width, is_open)));
        Look { head: rows, ..Look::default() }
    }

    /// How the call ended, after two spaces. Nothing, if there is nothing to say.
    fn outcome(&self, is_open: bool) -> Row {
        let result = match &self.state {
            State::Running(_) => return Row::new("  …", theme::DIM),
            State::Abandoned => return Row::new("  interrupted", theme::DIM),
            State::Done(result) => result,
        };
        let mut row = Row::new(if result.unconfined { " unsandboxed" } else { "" }, theme::WARNING);
        let status = result.status.as_deref().or(result.is_error.then_some("failed"));
        for word in status.into_iter().flat_map(str::split_whitespace) {
            let style = match word.as_bytes() {
                _ if result.is_error => theme::BAD,
                [b'+', b'1'..=b'9', ..] => theme::GOOD,
                [b'-', b'1'..=b'9', ..] => theme::BAD,
                _ => theme::DIM,
            };
            row.push(&format!(" {word}"), style);
        }
        let mut row = row.shortened(44);
        if let Some(total) = (!is_open).then(|| self.digest().total).flatten() {
            let joint = if row.width() == 0 { "" } else { " ·" };
            row.push(&format!("{joint} {}", counted(total, "line")), theme::DIM);
        }
        if row.width() == 0 { row } else { Row::blank(1).before(&row) }
    }

    pub(crate) fn output_look(&self, width: usize, is_open: bool) -> Look {
        let gutter = output_gutter();
        let (format, style, gutter) = match self.result().and_then(|result| result.card.as_ref()) {
            Some(Card::Diff { path, .. }) => {
                (Format::Diff { path: path.clone(), is_brief: !is_open }, theme::PLAIN, margin())
            }
            Some(card @ Card::Text(_)) => (card_format(card), theme::DIM, gutter),
            Some(card) => (card_format(card), theme::PLAIN, gutter),
            None if is_open => (Format::Verbatim, theme::DIM, gutter),
            None => {
                let rows =
                    self.digest().lines.into_iter().flat_map(|(line, height)| match height {
                        1 => vec![gutter.before(&line).shortened(width)],
                        _ => cut_to(hang(&gutter, &gutter, line, width), height, width),
                    });
                return Look { head: rows.collect(), ..Look::default() };
            }
        };
        let body = Some(Setting { format, style, gutter, ..Setting::default() });
        Look { body, fold: (!is_open).then_some(CARD_ROWS), ..Look::default() }
    }

    fn digest(&self) -> Digest {
        let result = self.result();
        let has_failed = result.is_some_and(|result| result.is_error);
        if result.is_some_and(|result| result.card.is_some()) || self.only_looks() && !has_failed {
            return Digest::default();
        }
        let status = result.and_then(|result| result.status.as_deref());
        let text = self.output();
        // A running call is laid out for every frame, and shows only its end.
        let skipped = if self.is_running() { text.len().saturating_sub(SHOWN_BYTES) } else { 0 };
        let mut all = digest::telling(&text, text.floor_char_boundary(skipped)..text.len());
        let has_run = self.call.kind == ToolKind::Execute
            && !matches!(status, None | Some("denied" | "not run"))
            && !text.starts_with("Not run: ");
        let notes = if has_run { digest::take_notes(&mut all) } else { Vec::new() };
        all.retain(|(_, line)| *line != "(no output)" && Some(*line) != status);

        let (chosen, style, height) = if has_failed && has_run {
            (digest::explaining(&all), theme::PLAIN, 2)
        } else if has_failed {
            let reason = all.first().copied().and_then(digest::for_the_user);
            (reason.into_iter().collect(), theme::PLAIN, 4)
        } else if self.call.kind == ToolKind::Execute || result.is_none() {
            (all[all.len().saturating_sub(OUTPUT_ROWS)..].to_vec(), theme::DIM, 1)
        } else if text.starts_with(['{', '['])
            && let Ok(json) = serde_json::from_str(&text)
        {
            let words = Row::new(digest::in_words(&json).0.as_str(), theme::DIM);
            return Digest { lines: vec![(words, 2)], total: None };
        } else {
            (all[..all.len().min(OUTPUT_ROWS)].to_vec(), theme::DIM, 1)
        };
        let is_cut = result.is_some() && chosen.len() < all.len() && all.len() > 1;
        let total = is_cut.then(|| text.lines().count());
        let chosen = chosen.into_iter().map(|line| (row_of(line, style), height));
        let notes = notes.into_iter().filter_map(digest::for_the_user);
        let notes = notes.map(|note| (row_of(note, theme::WARNING), 2));
        Digest { lines: chosen.chain(notes).collect(), total }
    }
}

fn row_of((at, line): Line, style: Style) -> Row {
    Row::of_line(&line[..line.floor_char_boundary(SHOWN_BYTES)], style, at)
}

/// The model is told the status in a line such as `[exit 1]` or `[job 2: running]`. The card has it
/// beside the call.
fn without_status<'a>(text: &'a str, status: Option<&str>) -> Cow<'a, str> {
    let Some(status) = status else { return text.into() };
    let tells = |line: &&str| {
        let words = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let before = words.and_then(|words| words.strip_suffix(status));
        before.is_some_and(|before| before.is_empty() || before.ends_with(": "))
    };
    let mut lines: Vec<_> = text.split('\n').collect();
    let Some(index) = lines.iter().rposition(tells) else { return text.into() };
    lines.remove(index);
    lines.join("\n").into()
}
