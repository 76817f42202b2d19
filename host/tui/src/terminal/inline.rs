//! The inline screen: a live area at the end of the terminal's own history.
//!
//! Rows enter the history by ordinary newlines. A row that is already on screen when it becomes
//! final is not sent again: the live area merely starts below it from then on. The cursor is only
//! ever moved relative to itself, so the terminal is never asked where it is.

use std::rc::Rc;

use super::{Painter, Size};
use crate::editor::Block;
use crate::text::Row;

#[derive(Default)]
pub(crate) struct InlineScreen {
    live: Vec<Rc<Row>>,
    /// The cursor's column, and its row in the live area.
    cursor: (usize, usize),
}

impl InlineScreen {
    /// Draws `frame` from the top of the live area. Its first `written` rows stay for good.
    pub(crate) fn draw(&mut self, frame: Block, written: usize, size: Size, painter: &mut Painter) {
        let (length, blank) = (painter.output.len(), Row::default());
        if self.live.is_empty() {
            // Keys typed ahead were echoed here.
            painter.output.push_str("\r\x1b[K");
        }
        let mut index = 0;
        for line in frame.rows.chunk_by(|row, _| row.continued) {
            let old = self.live.get(index..index + line.len());
            if !old.is_some_and(|old| old.iter().zip(line).all(|(old, new)| old.looks_like(new))) {
                self.move_to(index, painter);
                match (line, self.live.get(index)) {
                    ([row], old) if old.is_none_or(|old| !old.continued) => {
                        painter.repaint(old.map_or(&blank, |old| old), row, size.columns);
                    }
                    // Written in one go, a long line is wrapped by the terminal and copies whole.
                    _ => {
                        self.erase_from(index, painter);
                        line.iter().for_each(|row| painter.write(row, size.columns));
                        self.cursor.1 += line.len() - 1;
                    }
                }
            }
            index += line.len();
        }
        if self.live.len() > index {
            self.erase_from(index, painter);
        }
        let (column, row) = frame.caret.unwrap_or((0, index.saturating_sub(1).max(written)));
        if painter.output.len() > length || (column, row) != self.cursor {
            self.move_to(row, painter);
            painter.control(format_args!("\x1b[{}G", column + 1));
        }
        self.live = frame.rows[written..].to_vec();
        self.cursor = (column, row - written);
    }

    /// Whether a change to this size may have rewrapped the live area or pushed it off screen.
    pub(crate) fn is_disturbed_by(&self, size: Size) -> bool {
        let too_wide = |row: &Rc<Row>| row.continued || row.width() > size.columns;
        self.live.len() >= size.rows || self.live.iter().any(too_wide)
    }

    /// Erases the live area but for its first `kept` rows, which stay for good. `reflowed_to` is
    /// the width to which the terminal has rewrapped it, if it has.
    pub(crate) fn clear(&mut self, kept: usize, reflowed_to: Option<usize>, painter: &mut Painter) {
        let (column, row) = self.cursor;
        if let Some(columns) = reflowed_to {
            let between = self.live.get(kept..row).unwrap_or_default();
            let lines = between.chunk_by(|row, _| row.continued);
            let widths = lines.map(|line| line.iter().map(|row| row.width()).sum::<usize>());
            let above: usize = widths.map(|width| width.div_ceil(columns).max(1)).sum();
            self.cursor.1 = kept + above + column / columns;
        }
        self.erase_from(kept, painter);
        *self = Self::default();
    }

    fn move_to(&mut self, row: usize, painter: &mut Painter) {
        match std::mem::replace(&mut self.cursor.1, row) {
            from if from > row => painter.control(format_args!("\x1b[{}A", from - row)),
            from => painter.output.push_str(&"\r\n".repeat(row - from)),
        }
    }

    fn erase_from(&mut self, row: usize, painter: &mut Painter) {
        self.move_to(row, painter);
        // From the very first cell, tmux would save the screen to its history before erasing it.
        painter.output.push_str("\r\x1b[K\x1b[C\x1b[J\r");
        self.live.truncate(row);
    }
}
