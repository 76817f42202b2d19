//! A list of cells that lays out only those that are looked at.
//!
//! A cell is drawn in parts: part 0 is its head, and the rest are its text's pieces. A folded
//! cell is all head.

use std::cell::RefCell;
use std::rc::Rc;

use tellin_base::text::counted;

use super::cell::{Cell, Speech};
use crate::document::{Document, Highlighter, Rows, share};
use crate::settings::ToolOutput;
use crate::text::{Breaks, Row, wrap};
use crate::theme;

/// How many cells keep their rows.
const KEPT: usize = 512;

/// Everything but the cells themselves that decides how they are drawn.
#[derive(Clone)]
pub struct Presentation {
    pub width: usize,
    pub now: i64,
    pub tool_output: ToolOutput,
    pub fold_reasoning: bool,
    pub expand_key: String,
    pub reasoning_key: String,
    pub highlighter: Rc<RefCell<Highlighter>>,
}

/// A row's address under the current presentation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub cell: usize,
    pub part: usize,
    pub row: usize,
}

/// A byte of a cell's text. It holds under any presentation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub cell: usize,
    pub offset: usize,
}

struct Laid {
    head: Rows,
    body: Option<Document>,
}

struct Slot {
    cell: Cell,
    /// The header of the step that the cell is part of.
    step: Option<usize>,
    unfolded: bool,
    laid: Option<Box<Laid>>,
}

pub struct Cells {
    slots: Vec<Slot>,
    shown: Presentation,
    /// The cells that may have rows, oldest first.
    laid: Vec<usize>,
    /// Changes whenever places do.
    edition: u64,
}

impl Cells {
    pub fn new(shown: Presentation) -> Self {
        Self { slots: Vec::new(), shown, laid: Vec::new(), edition: 0 }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[cfg(test)]
    pub fn laid_out(&self) -> usize {
        self.slots.iter().filter(|slot| slot.laid.is_some()).count()
    }

    pub fn get(&self, index: usize) -> &Cell {
        &self.slots[index].cell
    }

    pub fn step_of(&self, index: usize) -> Option<usize> {
        self.slots[index].step
    }

    pub fn push(&mut self, cell: Cell, step: Option<usize>) -> usize {
        self.slots.push(Slot { cell, step, unfolded: false, laid: None });
        self.slots.len() - 1
    }

    /// A cell to change. It will be laid out afresh.
    pub fn change(&mut self, index: usize) -> &mut Cell {
        self.slots[index].laid = None;
        &mut self.slots[index].cell
    }

    /// Adds to a streaming cell, which keeps the rows that it has.
    pub fn stream(&mut self, index: usize, delta: &str) {
        let slot = &mut self.slots[index];
        if let Cell::Speech { text: Speech::Streaming(text), .. } = &mut slot.cell {
            text.push_str(delta);
            slot.laid.take_if(|laid| laid.body.is_none());
        }
    }

    /// Replaces a cell with its final form, keeping the rows if they show the start of that.
    pub fn settle(&mut self, index: usize, cell: Cell) {
        let slot = &mut self.slots[index];
        let holds = |body: &mut Document| body.catch_up(&cell.text());
        slot.laid.take_if(|laid| !laid.body.as_mut().is_some_and(holds));
        slot.cell = cell;
    }

    pub fn unfold(&mut self, index: usize) {
        if !std::mem::replace(&mut self.slots[index].unfolded, true) {
            self.slots[index].laid = None;
            self.edition += 1;
        }
    }

    pub fn shown(&self) -> &Presentation {
        &self.shown
    }

    pub fn edition(&self) -> u64 {
        self.edition
    }

    pub fn set_now(&mut self, now: i64) {
        self.shown.now = now;
    }

    pub fn set_width(&mut self, width: usize) {
        if width != self.shown.width {
            self.present(|shown| shown.width = width);
        }
    }

    pub fn present(&mut self, change: impl FnOnce(&mut Presentation)) {
        change(&mut self.shown);
        self.forget(self.laid.len());
        self.edition += 1;
    }

    /// Folds again whatever a search unfolded.
    pub fn refold(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.unfolded = false);
    }

    fn forget(&mut self, count: usize) {
        self.laid.drain(..count).for_each(|index| self.slots[index].laid = None);
    }

    fn laid(&mut self, index: usize) -> &mut Laid {
        if self.slots[index].laid.is_none() && !self.laid.contains(&index) {
            if self.laid.len() == KEPT {
                self.forget(KEPT / 2);
            }
            self.laid.push(index);
        }
        // A step's second speech stands apart from its first.
        let follows_speech = |before| {
            matches!(
                (self.get(before), self.get(index)),
                (Cell::Speech { .. }, Cell::Speech { .. })
            ) && !self.get(before).text().is_empty()
        };
        let apart =
            self.slots[index].laid.is_none() && index.checked_sub(1).is_some_and(follows_speech);
        let Slot { cell, unfolded, laid, .. } = &mut self.slots[index];
        let laid = laid.get_or_insert_with(|| {
            Box::new(lay_out(cell, &self.shown, *unfolded, index == 0, apart))
        });
        if let (Cell::Speech { text: Speech::Streaming(text), .. }, Some(body)) =
            (cell, &mut laid.body)
            && text.len() > body.len()
        {
            body.extend(&text[body.len()..]);
        }
        laid
    }

    /// The cell's text in pieces, unless it is folded or hidden.
    pub fn body(&mut self, index: usize) -> Option<&Document> {
        self.laid(index).body.as_ref()
    }

    pub fn parts(&mut self, index: usize) -> usize {
        1 + self.body(index).map_or(0, Document::pieces)
    }

    pub fn rows(&mut self, cell: usize, part: usize) -> Rows {
        let highlighter = self.shown.highlighter.clone();
        let laid = self.laid(cell);
        match &mut laid.body {
            _ if part == 0 => laid.head.clone(),
            Some(body) if part <= body.pieces() => {
                body.rows(part - 1, &mut highlighter.borrow_mut())
            }
            _ => Rows::default(),
        }
    }

    /// The place after the last row.
    pub fn end(&self) -> Place {
        Place { cell: self.len(), ..Place::default() }
    }

    /// Up to `count` rows from `from` on.
    pub fn forward(&mut self, from: Place, count: usize) -> Vec<(Place, Rc<Row>)> {
        let (mut found, mut at) = (Vec::new(), from);
        while found.len() < count && at.cell < self.len() {
            let rows = self.rows(at.cell, at.part);
            let wanted = rows.iter().enumerate().skip(at.row).take(count - found.len());
            found.extend(wanted.map(|(row, content)| (Place { row, ..at }, content.clone())));
            at = match at.part + 1 {
                part if part < self.parts(at.cell) => Place { part, row: 0, ..at },
                _ => Place { cell: at.cell + 1, part: 0, row: 0 },
            };
        }
        found
    }

    /// The place `count` rows before `from`, or the first of cell `floor`.
    pub fn back(&mut self, from: Place, mut count: usize, floor: usize) -> Place {
        let mut at = from;
        while count > at.row {
            count -= at.row;
            (at.cell, at.part) = match at.part {
                0 if at.cell <= floor => return Place { cell: floor, part: 0, row: 0 },
                0 => (at.cell - 1, self.parts(at.cell - 1) - 1),
                part => (at.cell, part - 1),
            };
            at.row = self.rows(at.cell, at.part).len();
        }
        Place { row: at.row - count, ..at }
    }

    /// The row that shows `point`, or the nearest one.
    pub fn locate(&mut self, Point { cell, offset }: Point) -> Place {
        let part = self.body(cell).map_or(0, |body| body.pieces().min(body.piece_at(offset) + 1));
        let rows = self.rows(cell, part);
        let row = rows.iter().position(|row| row.source().is_some_and(|s| s.end > offset));
        Place { cell, part, row: row.unwrap_or(rows.len().saturating_sub(1)) }
    }
}

fn lay_out(cell: &Cell, shown: &Presentation, unfolded: bool, first: bool, apart: bool) -> Laid {
    let (look, width) = (cell.look(shown, unfolded), shown.width);
    let gutter = look.body.as_ref().map(|body| body.gutter.clone()).unwrap_or_default();
    let gap = (look.gap && !first || apart).then(Row::default);
    let titles = look.head.into_iter().flat_map(|row| match gutter.width() {
        // A wrapped row would start without the gutter.
        0 => wrap(row, width, Breaks::Words),
        _ => vec![row.shortened(width)],
    });
    let mut head = share(gap.into_iter().chain(titles));
    let text = cell.text();
    let mut body = look.body.map(|setting| Document::new(&text, setting, width));
    if let Some(fold) = look.fold
        && let Some(mut body) = body.take()
    {
        let highlighter = &mut shown.highlighter.borrow_mut();
        let (mut rows, whole) = body.excerpt(fold.rows, fold.from_end, highlighter);
        if !whole {
            let lines = counted(text.lines().count(), "line");
            let note = format!("… {lines} in all · {} expands", shown.expand_key);
            let note = Rc::new(gutter.with(&note, theme::DIM).shortened(width));
            rows.insert(if fold.from_end { 0 } else { rows.len() }, note);
        }
        head = head.iter().cloned().chain(rows).collect();
    }
    Laid { head, body }
}
