//! A form. The field that has the keys is drawn in full, and each other as one row.

use tellin_events::{Answer, Form};

use super::Reaction;
use super::field::Field;
use crate::editor::{Block, Editor};
use crate::keys::{Action, Keymap};
use crate::text::{Row, wrap_within};
use crate::theme;

/// The rows that the field with the keys is left, however much else there is.
const FIELD_ROWS: usize = 4;

pub(super) struct Fields {
    title: String,
    text: String,
    /// Each with its label. There is at least one.
    fields: Vec<(String, Field)>,
    focus: usize,
    /// The first row of `text` that is shown, and how many fit if not all do.
    top: usize,
    page: Option<usize>,
}

impl Fields {
    /// `None` for a form with no field.
    pub(super) fn new(form: &Form) -> Option<Self> {
        let fields = form.fields.iter().map(|field| (field.label.clone(), Field::new(&field.kind)));
        let fields: Vec<_> = fields.collect();
        let title = form.title.clone();
        (!fields.is_empty()).then(|| Self {
            title,
            text: form.text.clone(),
            fields,
            focus: 0,
            top: 0,
            page: None,
        })
    }

    fn focused(&mut self) -> &mut Field {
        &mut self.fields[self.focus].1
    }

    /// The text of several lines that has the keys.
    pub(super) fn long_text(&mut self) -> Option<&mut Editor> {
        match self.focused() {
            Field::Text(editor) => Some(editor),
            _ => None,
        }
    }

    pub(super) fn type_text(&mut self, typed: &str) {
        self.focused().type_text(typed);
    }

    pub(super) fn act(&mut self, action: Action) -> Reaction {
        let count = self.fields.len();
        match action {
            Action::ExternalEditor if self.long_text().is_some() => return Reaction::Passed,
            Action::PageUp if let Some(rows) = self.page => {
                self.top = self.top.saturating_sub(rows)
            }
            Action::PageDown if let Some(rows) = self.page => self.top += rows,
            Action::Submit if self.focused().value().is_none() => {}
            Action::Submit if self.focus + 1 == count => {
                let values: Vec<_> = self.fields.iter().map(|(_, field)| field.value()).collect();
                match values.iter().position(Option::is_none) {
                    Some(unanswered) => self.focus = unanswered,
                    None => {
                        let values = values.into_iter().flatten().collect();
                        return Reaction::Answer(Answer::Form(values));
                    }
                }
            }
            Action::Submit | Action::Complete => self.focus = (self.focus + 1) % count,
            Action::Effort => self.focus = (self.focus + count - 1) % count,
            _ if self.focused().act(action) => {}
            Action::Down => self.focus = (self.focus + 1).min(count - 1),
            Action::Up => self.focus = self.focus.saturating_sub(1),
            _ => {}
        }
        Reaction::Taken
    }

    pub(super) fn view(&mut self, width: usize, height: usize, keys: &Keymap) -> Block {
        let mut block = Block::of(wrap_within(&self.title, theme::BOLD, width, height / 4));
        let spare = |block: &Block| height.saturating_sub(block.rows.len() + FIELD_ROWS + 1);
        if !self.text.is_empty() {
            let room = spare(&block).saturating_sub(self.fields.len());
            block.append(self.text_view(width, room, keys));
        }

        let count = self.fields.len();
        let shown = spare(&block).clamp(1, count);
        let first = self.focus.saturating_sub(shown / 2).min(count - shown);
        let room = height.saturating_sub(block.rows.len() + shown + 1);
        for (index, (label, field)) in self.fields.iter_mut().enumerate().skip(first).take(shown) {
            if index != self.focus {
                let row = Row::new(label, theme::DIM).shortened(width / 2).with(": ", theme::DIM);
                block.push(row.with(&field.summary(), theme::PLAIN).shortened(width));
                continue;
            }
            if !label.is_empty() {
                block.push(Row::new(label, theme::ACCENT.patch(theme::BOLD)).shortened(width));
            }
            block.append(field.view(width, room));
        }
        block.push(Row::new(&self.hint(keys), theme::DIM));
        block
    }

    fn text_view(&mut self, width: usize, height: usize, keys: &Keymap) -> Block {
        let rows = wrap_within(&self.text, theme::PLAIN, width, usize::MAX);
        self.page = (rows.len() > height.max(1)).then(|| height.saturating_sub(1).max(1));
        let Some(page) = self.page else { return Block::of(rows) };
        self.top = self.top.min(rows.len() - page);
        let [up, down] = [Action::PageUp, Action::PageDown].map(|key| keys.name(key));
        let place =
            format!("rows {}-{} of {} ({up}/{down})", self.top + 1, self.top + page, rows.len());
        let shown = rows.into_iter().skip(self.top).take(page);
        Block::of(shown.chain([Row::new(&place, theme::WARNING)]))
    }

    fn hint(&self, keys: &Keymap) -> String {
        let count = self.fields.len();
        let [submit, next, cancel] =
            [Action::Submit, Action::Complete, Action::Cancel].map(|key| keys.name(key));
        let place = (count > 1).then(|| format!("field {} of {count}", self.focus + 1));
        let mut parts: Vec<_> = place.into_iter().collect();
        parts.push(match self.focus + 1 == count {
            true => format!("{submit} answers"),
            false => format!("{submit} goes on"),
        });
        parts.extend(self.fields[self.focus].1.hint(keys));
        parts.extend((count > 1).then(|| format!("{next} moves")));
        parts.push(format!("{cancel} closes"));
        parts.join(" · ")
    }
}
