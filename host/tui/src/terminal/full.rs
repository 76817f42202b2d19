//! The alternate screen. A frame repaints only the rows that differ from the last one's.

use std::rc::Rc;

use super::{Painter, Size};
use crate::editor::Block;
use crate::text::Row;

#[derive(Default)]
pub(crate) struct FullScreen {
    /// What the terminal shows, where that is known.
    painted: Vec<Rc<Row>>,
    caret: Option<(usize, usize)>,
}

impl FullScreen {
    pub(crate) fn draw(&mut self, frame: Block, size: Size, painter: &mut Painter) {
        let length = painter.output.len();
        for (index, row) in frame.rows.iter().enumerate() {
            match self.painted.get(index) {
                Some(old) if Rc::ptr_eq(old, row) || old.looks_like(row) => {}
                Some(old) => {
                    painter.control(format_args!("\x1b[{};1H", index + 1));
                    painter.repaint(old, row, size.columns);
                }
                None => {
                    painter.control(format_args!("\x1b[{};1H\x1b[K", index + 1));
                    painter.write(row, size.columns);
                }
            }
        }
        let moved = painter.output.len() > length || frame.caret != self.caret;
        if let Some((column, row)) = frame.caret.filter(|_| moved) {
            painter.control(format_args!("\x1b[{};{}H", row + 1, column + 1));
        }
        (self.painted, self.caret) = (frame.rows, frame.caret);
    }
}
