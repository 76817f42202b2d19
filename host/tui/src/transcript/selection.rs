//! A stretch of the cells' source text, chosen by dragging or found by a search.

use std::ops::Range;
use std::rc::Rc;

use super::cells::{CellId, Cells, Point};
use super::viewport::Viewport;
use crate::text::Row;
use crate::theme;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Selection {
    pub start: Point,
    pub end: Point,
}

impl Selection {
    /// The grapheme at a place on the screen. It is empty where there is no text.
    pub(crate) fn at(viewport: &Viewport, column: usize, row: usize) -> Option<Self> {
        let visible = viewport.visible();
        let (index, column) = match row < visible.len() {
            true => (row, column),
            false => (visible.len().checked_sub(1)?, usize::MAX),
        };
        let (place, content) = &visible[index];
        let range = content.source_at(column).unwrap_or_else(|| {
            let own = visible[..index].iter().rev().take_while(|(at, _)| at.cell == place.cell);
            let offset = own.filter_map(|(_, row)| row.source()).next().map_or(0, |s| s.end);
            offset..offset
        });
        let point = |offset| Point { cell: place.cell, offset };
        Some(Self { start: point(range.start), end: point(range.end) })
    }

    /// Covers both, and everything between.
    pub(crate) fn through(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    fn within(&self, cell: CellId) -> Option<Range<usize>> {
        let start = if cell == self.start.cell { self.start.offset } else { 0 };
        let end = if cell == self.end.cell { self.end.offset } else { usize::MAX };
        (self.start.cell..=self.end.cell).contains(&cell).then_some(start..end)
    }

    pub(crate) fn highlight(&self, cell: CellId, row: &Rc<Row>) -> Rc<Row> {
        let marked = self.within(cell).map(|range| row.marked(&range, theme::SELECTED));
        marked.map_or_else(|| row.clone(), Rc::new)
    }

    /// The source text, with a line break between cells.
    pub(crate) fn text(&self, cells: &mut Cells) -> String {
        let mut copied = String::new();
        let mut next = Some(self.start.cell);
        while let Some(cell) = next
            && let Some(range) = self.within(cell)
        {
            cells.trim();
            next = cells.after(cell);
            let text = cells.text(cell);
            let part =
                &text[text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end)];
            if !part.is_empty() && !copied.is_empty() && !copied.ends_with('\n') {
                copied.push('\n');
            }
            copied.push_str(part);
        }
        copied
    }
}
