//! A scrolling window onto cells. It follows their end, or holds still where the user reads.

use std::rc::Rc;

use super::cells::{CellId, Cells, Place, Point};
use crate::keys::Action;
use crate::text::Row;

#[derive(Clone, Copy)]
struct Anchor {
    place: Place,
    /// What the top row shows, by which it is found again once `place` means something else.
    point: Option<Point>,
    edition: u64,
}

#[derive(Default)]
pub(crate) struct Viewport {
    /// Cells before this one have been cleared away.
    pub floor: CellId,
    held: Option<Anchor>,
    height: usize,
    /// The rows of the last frame.
    visible: Vec<(Place, Rc<Row>)>,
}

impl Viewport {
    pub(crate) fn follow(&mut self) {
        self.held = None;
    }

    pub(crate) fn is_following(&self) -> bool {
        self.held.is_none()
    }

    /// Keeps the rows now in view there, whatever arrives.
    pub(crate) fn hold(&mut self, cells: &mut Cells) {
        let top = self.top(cells);
        self.hold_at(cells, top);
    }

    /// Puts a cell's start at the top.
    pub(crate) fn jump_to(&mut self, cells: &mut Cells, cell: CellId) {
        self.hold_at(cells, Place::start_of(cell));
    }

    /// Moves by whole rows, down if positive.
    pub(crate) fn scroll(&mut self, cells: &mut Cells, rows: isize) {
        let (top, count) = (self.top(cells), rows.unsigned_abs());
        let target = match rows {
            ..0 => cells.back(top, count, self.floor),
            _ => cells.forward(top, count + 1).last().map_or(top, |(place, _)| *place),
        };
        match cells.forward(target, self.height + 1).len() > self.height {
            true => self.hold_at(cells, target),
            false => self.follow(),
        }
    }

    /// Scrolls, if that is what `action` does.
    pub(crate) fn act(&mut self, cells: &mut Cells, action: Action) -> bool {
        // Pages overlap, as a pinned header may cover the top.
        let page = self.height.saturating_sub(3).max(1) as isize;
        match action {
            Action::PageUp => self.scroll(cells, -page),
            Action::PageDown => self.scroll(cells, page),
            Action::ScrollUp => self.scroll(cells, -1),
            Action::ScrollDown => self.scroll(cells, 1),
            Action::Top => self.jump_to(cells, self.floor),
            Action::Bottom => self.follow(),
            _ => return false,
        }
        true
    }

    /// Brings `point` to the middle, unfolding its cell if that hides it.
    pub(crate) fn reveal(&mut self, cells: &mut Cells, point: Point) {
        let place = cells.locate(point);
        let shown = cells.rows(place.cell, place.part).get(place.row).and_then(|row| row.source());
        if !shown.is_some_and(|shown| shown.contains(&point.offset)) {
            cells.expand(point.cell, true);
        }
        let place = cells.locate(point);
        let top = cells.back(place, self.height / 2, self.floor);
        self.hold_at(cells, top);
    }

    fn hold_at(&mut self, cells: &mut Cells, place: Place) {
        let ahead = cells.forward(place, 2);
        let mut own =
            ahead.iter().filter(|(at, _)| at.cell == place.cell && place.row + place.part > 0);
        let offset = own.find_map(|(_, row)| row.source()).map(|source| source.start);
        let point = offset.map(|offset| Point { cell: place.cell, offset });
        self.held = Some(Anchor { place, point, edition: cells.edition() });
    }

    fn top(&mut self, cells: &mut Cells) -> Place {
        let Some(anchor) = &mut self.held else {
            return cells.back(Place::start_of(cells.end()), self.height, self.floor);
        };
        if std::mem::replace(&mut anchor.edition, cells.edition()) != cells.edition() {
            let start = Place::start_of(anchor.place.cell);
            anchor.place = anchor.point.map_or(start, |point| cells.locate(point));
        }
        anchor.place
    }

    /// Lays out a frame's rows: `height` of them, unless there are fewer in all.
    pub(crate) fn render(&mut self, cells: &mut Cells, height: usize) -> &[(Place, Rc<Row>)] {
        self.height = height;
        let top = self.top(cells);
        self.visible = cells.forward(top, height);
        if self.visible.len() < height && self.held.take().is_some() {
            return self.render(cells, height);
        }
        &self.visible
    }

    pub(crate) fn visible(&self) -> &[(Place, Rc<Row>)] {
        &self.visible
    }

    /// Whether rows lie above the view, and below it.
    pub(crate) fn overflow(&self, cells: &mut Cells) -> (bool, bool) {
        let start = cells.forward(Place::start_of(self.floor), 1);
        let above = start.first().zip(self.visible.first()).is_some_and(|(a, b)| a.0 < b.0);
        (above, self.visible.last().is_some_and(|last| cells.forward(last.0, 2).len() > 1))
    }

    /// The header, if it has scrolled off, of a step that fills the view from the top to its middle.
    pub(crate) fn pinned(&self, cells: &mut Cells) -> Vec<Rc<Row>> {
        let Some(&(top, _)) = self.visible.first() else { return Vec::new() };
        let Some(header) = cells.step_of(top.cell) else { return Vec::new() };
        let all = cells.rows(header, 0);
        let gap = all.iter().take_while(|row| row.width() == 0).count();
        let rows = &all[gap..all.len().min(gap + self.height / 3)];
        let middle = self.visible.get(self.height / 2).and_then(|(at, _)| cells.step_of(at.cell));
        let is_off = top > Place { cell: header, part: 0, row: gap };
        if is_off && middle == Some(header) { rows.to_vec() } else { Vec::new() }
    }
}
