//! Lays out the editor. Only the text near the caret is read, so a draft's size does not matter.

use std::rc::Rc;

use unicode_segmentation::UnicodeSegmentation;

use super::Editor;
use crate::text::{Breaks, Row, wrap};
use crate::theme;

/// How many bytes on either side of the caret are laid out, at least.
const REACH: usize = 2048;

/// Rows, and the caret's column and row among them.
#[derive(Default)]
pub(crate) struct Block {
    pub rows: Vec<Rc<Row>>,
    pub caret: Option<(usize, usize)>,
}

impl Block {
    pub(crate) fn of(rows: impl IntoIterator<Item = Row>) -> Self {
        Self { rows: rows.into_iter().map(Rc::new).collect(), caret: None }
    }

    pub(crate) fn push(&mut self, row: Row) {
        self.rows.push(Rc::new(row));
    }

    /// Adds `other` below. The first caret stays.
    pub(crate) fn append(&mut self, other: Block) {
        let caret = other.caret.map(|(column, row)| (column, row + self.rows.len()));
        self.caret = self.caret.or(caret);
        self.rows.extend(other.rows);
    }
}

impl Editor {
    /// At most `height` rows, the first behind `prompt`.
    pub(crate) fn view(&mut self, prompt: &Row, width: usize, height: usize) -> Block {
        // The last column stays free for the caret.
        self.width = width.saturating_sub(prompt.width() + 1).max(1);
        let (rows, current) = self.rows_near_caret(height);
        let top = row_of(&rows, self.top).min(rows.len().saturating_sub(height));
        let top = top.clamp((current + 1).saturating_sub(height), current);
        self.top = start(&rows[top]);

        let shown = &rows[top..rows.len().min(top + height)];
        let mut block = Block::default();
        for (index, row) in shown.iter().enumerate() {
            let more_below = index + 1 == shown.len() && top + shown.len() < rows.len();
            let arrow = match index {
                _ if more_below => "↓ ",
                1 if self.top > 0 => "↑ ",
                _ => "",
            };
            let gutter = Row::new(&format!("{arrow:>0$}", prompt.width()), theme::DIM);
            block.push(if index == 0 { prompt } else { &gutter }.before(row));
        }
        block.caret = Some((prompt.width() + rows[current].column_of(self.caret), current - top));
        block
    }

    /// One row that shows only how long the text is.
    pub(crate) fn masked_view(&self, prompt: &Row, width: usize) -> Block {
        let room = width.saturating_sub(prompt.width() + 1);
        let length = |text: &str| text.graphemes(true).take(room).count();
        let row = prompt.clone().with(&"•".repeat(length(&self.expanded())), theme::PLAIN);
        Block { caret: Some((row.width(), 0)), rows: vec![Rc::new(row)] }
    }

    pub(super) fn move_vertically(&mut self, down: bool) -> bool {
        let (rows, current) = self.rows_near_caret(1);
        let target = if down { Some(current + 1) } else { current.checked_sub(1) };
        let Some(row) = target.and_then(|index| rows.get(index)) else { return false };
        let goal = *self.goal.get_or_insert(rows[current].column_of(self.caret));
        // The end of a wrapped row is the start of the next, so the caret stops short of it.
        let next = target.and_then(|index| rows.get(index + 1));
        let wraps = next.is_some_and(|next| row.source().is_some_and(|s| s.end == start(next)));
        let column = if wraps { goal.min(row.width().saturating_sub(1)) } else { goal };
        let offset = row.source_at(column).map_or(0, |source| source.start);
        self.caret = self.outside_token(self.text.floor_char_boundary(offset), down);
        true
    }

    /// The rows of up to `lines` lines on either side of the caret, and which holds the caret.
    fn rows_near_caret(&self, lines: usize) -> (Vec<Row>, usize) {
        let (text, caret) = (&*self.text, self.caret);
        // Rounding keeps a very long line's rows in place while the caret moves within them.
        let near = text.floor_char_boundary((caret / REACH).saturating_sub(1) * REACH);
        let far = text.floor_char_boundary(caret + 2 * REACH);
        let from = text[near..caret].rmatch_indices('\n').nth(lines).map(|(at, _)| near + at + 1);
        let until = text[caret..far].match_indices('\n').nth(lines).map(|(at, _)| caret + at);

        let (mut rows, mut at) = (Vec::new(), from.unwrap_or(near));
        for line in text[at..until.unwrap_or(far)].split('\n') {
            let mut row = Row::of_line(line, theme::PLAIN, at);
            for (token, _) in &self.pastes {
                for (start, _) in line.match_indices(token) {
                    row = row.marked(&(at + start..at + start + token.len()), theme::ACCENT);
                }
            }
            let width = if self.width == 0 { usize::MAX } else { self.width };
            rows.extend(wrap(row, width, Breaks::Words));
            at += line.len() + 1;
            // A space that fell into a break leaves the caret behind it without a row.
            let shown = rows.last().and_then(Row::source).map_or(0, |source| source.end);
            if shown < at - 1 {
                rows.push(Row::of_line("", theme::PLAIN, at - 1));
            }
        }
        let current = row_of(&rows, caret);
        (rows, current)
    }
}

fn start(row: &Row) -> usize {
    row.source().map_or(0, |source| source.start)
}

fn row_of(rows: &[Row], offset: usize) -> usize {
    rows.partition_point(|row| start(row) <= offset).saturating_sub(1)
}
