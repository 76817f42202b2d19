//! Reading the transcript in full screen: scrolling, searching and selecting.

use std::rc::Rc;

use crate::editor::{Block, Editor};
use crate::keys::{Action, Keymap};
use crate::terminal::Mouse;
use crate::text::Row;
use crate::theme;
use crate::transcript::{CellId, Cells, Found, Hunt, Point, Selection, Viewport};

pub(super) const WHEEL_ROWS: isize = 3;

#[derive(Default)]
pub(super) struct Reading {
    viewport: Viewport,
    /// What is highlighted: a drag's selection or the search's match.
    selection: Option<Selection>,
    drag: Option<Drag>,
    query: Option<Editor>,
    /// No match comes after the one that is highlighted.
    is_last_match: bool,
    /// The search that is under way, and whether it carries on from the other end.
    hunt: Option<(Hunt, bool)>,
}

struct Drag {
    from: Selection,
    was_following: bool,
}

impl Reading {
    pub(super) fn follow(&mut self) {
        self.viewport.follow();
    }

    pub(super) fn is_following(&self) -> bool {
        self.viewport.is_following() || self.drag.as_ref().is_some_and(|drag| drag.was_following)
    }

    pub(super) fn jump_to(&mut self, cells: &mut Cells, cell: CellId) {
        self.viewport.jump_to(cells, cell);
    }

    /// Brings a cell's start into view, at the top unless the end then fits.
    pub(super) fn bring_up(&mut self, cells: &mut Cells, cell: CellId) {
        self.viewport.jump_to(cells, cell.max(self.viewport.floor));
        self.viewport.scroll(cells, 0);
    }

    /// Just after the last cell in view.
    pub(super) fn end_of_view(&self) -> Option<CellId> {
        self.viewport.visible().last().map(|(place, _)| place.cell.next())
    }

    pub(super) fn clear_before(&mut self, cell: CellId) {
        *self = Self::default();
        self.viewport.floor = cell;
    }

    /// Whether this row of the screen shows the transcript.
    pub(super) fn covers(&self, row: usize) -> bool {
        row < self.viewport.visible().len()
    }

    pub(super) fn unselect(&mut self) {
        self.selection.take_if(|_| self.query.is_none());
    }

    /// Scrolls, if that is what `action` does.
    pub(super) fn scroll(&mut self, cells: &mut Cells, action: Action) -> bool {
        self.viewport.act(cells, action)
    }

    /// Gives the selected text when a drag ends.
    pub(super) fn mouse(
        &mut self,
        cells: &mut Cells,
        event: Mouse,
        column: usize,
        row: usize,
    ) -> Option<String> {
        let (is_inside, viewport) = (self.covers(row), &mut self.viewport);
        match event {
            Mouse::WheelUp => viewport.scroll(cells, -WHEEL_ROWS),
            Mouse::WheelDown => viewport.scroll(cells, WHEEL_ROWS),
            Mouse::Press => {
                self.selection = None;
                self.query = None;
                self.hunt = None;
                let from = Selection::at(viewport, column, row)?;
                self.drag = Some(Drag { from, was_following: viewport.is_following() });
                viewport.hold(cells);
            }
            Mouse::Drag => {
                let drag = self.drag.as_mut()?;
                self.selection = Some(drag.from.through(Selection::at(viewport, column, row)?));
                if row == 0 || !is_inside {
                    viewport.scroll(cells, if row == 0 { -1 } else { 1 });
                    drag.was_following = viewport.is_following();
                }
            }
            Mouse::Release => {
                let drag = self.drag.take()?;
                let clicked = drag.from.start.cell;
                if self.selection.is_none() && is_inside && cells.can_expand(clicked) {
                    let is_expanded = cells.is_expanded(clicked);
                    cells.expand(clicked, !is_expanded);
                    viewport.scroll(cells, 0);
                } else if drag.was_following {
                    viewport.follow();
                }
                return Some(self.selection?.text(cells)).filter(|text| !text.is_empty());
            }
        }
        None
    }

    /// Opens the search, or adds `text` to its query.
    pub(super) fn search(&mut self, cells: &mut Cells, text: &str) {
        let query = self.query.get_or_insert_default();
        let is_longer = !query.is_empty() && query.before_caret().len() == query.text().len();
        query.type_text(&text.replace(['\r', '\n'], " "));
        // A longer query matches only where the shorter did, which spares reading the log again.
        match self.selection {
            _ if is_longer && self.hunt.is_some() && self.is_last_match => self.advance(cells),
            None if is_longer && self.hunt.is_none() => {}
            Some(Selection { start, .. }) if is_longer && self.is_last_match => {
                self.last_match(cells, Point { offset: start.offset + 1, ..start });
            }
            _ => self.restart_search(cells),
        }
    }

    pub(super) fn is_searching(&self) -> bool {
        self.query.is_some()
    }

    /// Takes a key while the search is open.
    pub(super) fn act_in_search(&mut self, cells: &mut Cells, action: Action) -> bool {
        let Some(query) = &mut self.query else { return false };
        match action {
            Action::Cancel | Action::Interrupt => {
                self.query = None;
                self.selection = None;
                self.hunt = None;
            }
            Action::Submit | Action::Search | Action::Up => self.next_match(cells, true),
            Action::Down => self.next_match(cells, false),
            _ => {
                if !query.act(action) {
                    return false;
                }
                self.restart_search(cells);
            }
        }
        true
    }

    fn restart_search(&mut self, cells: &mut Cells) {
        self.last_match(cells, Point { cell: cells.end(), offset: 0 });
    }

    /// Goes to the last match of all, given that none starts at `limit` or later.
    fn last_match(&mut self, cells: &mut Cells, limit: Point) {
        self.hunt = Some((Hunt::new(Some(limit), true), false));
        self.is_last_match = true;
        self.advance(cells);
    }

    /// Goes to an earlier match or a later one, wrapping round at the ends.
    fn next_match(&mut self, cells: &mut Cells, backwards: bool) {
        if self.hunt.is_some() {
            return;
        }
        self.hunt = Some(match self.selection {
            Some(now) => (Hunt::new(Some(now.start), backwards), true),
            None => (from_far_end(cells, backwards), false),
        });
        self.is_last_match = false;
        self.advance(cells);
    }

    /// Whether a search has more of the log to read. Each frame reads a slice.
    pub(super) fn is_hunting(&self) -> bool {
        self.hunt.is_some()
    }

    pub(super) fn advance(&mut self, cells: &mut Cells) {
        let Some((mut hunt, wraps)) = self.hunt.take() else { return };
        let found = match self.query.as_ref().filter(|query| !query.is_empty()) {
            Some(query) => hunt.advance(cells, self.viewport.floor, query.text()),
            None => Found::Nothing,
        };
        match found {
            Found::NotYet => self.hunt = Some((hunt, wraps)),
            Found::Nothing if wraps => {
                self.hunt = Some((from_far_end(cells, hunt.backwards), false))
            }
            Found::Nothing => self.selection = None,
            Found::Match(found) => {
                self.selection = Some(found);
                self.viewport.reveal(cells, found.start);
            }
        }
    }

    pub(super) fn search_view(&mut self, width: usize, keys: &Keymap) -> Block {
        let Some(query) = &mut self.query else { return Block::default() };
        let mut block = query.view(&Row::new("Search: ", theme::BOLD), width, 1);
        let [up, down, close] =
            [Action::Up, Action::Down, Action::Cancel].map(|key| keys.name(key));
        let note = match self.selection {
            _ if self.hunt.is_some() => Row::new("  searching…", theme::DIM),
            None if !query.is_empty() => Row::new("  no match", theme::WARNING),
            _ => Row::new(&format!("  {up} earlier · {down} later · {close} closes"), theme::DIM),
        };
        block.rows[0] = Rc::new(block.rows[0].before(&note).shortened(width));
        block
    }

    /// The transcript's rows in view: `height` of them, unless there are fewer in all.
    pub(super) fn rows(&mut self, cells: &mut Cells, height: usize) -> Vec<Rc<Row>> {
        let visible = self.viewport.render(cells, height).iter();
        let mut rows: Vec<_> = match &self.selection {
            Some(selection) => visible.map(|(at, row)| selection.highlight(at.cell, row)).collect(),
            None => visible.map(|(_, row)| row.clone()).collect(),
        };
        let pinned = self.viewport.pinned(cells);
        rows[..pinned.len()].clone_from_slice(&pinned);
        rows
    }
}

fn from_far_end(cells: &Cells, backwards: bool) -> Hunt {
    Hunt::new(backwards.then(|| Point { cell: cells.end(), offset: 0 }), backwards)
}
