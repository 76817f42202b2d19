//! A list of cells that lays out only those that are looked at.
//!
//! A cell is drawn in parts: part 0 is its head, and the rest are its text's pieces. A folded
//! cell is all head.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tellin_base::text::counted;

use super::cell::{Cell, Look, Speech};
use super::chapters::Chapters;
use super::folding::Folding;
use crate::document::{Document, Highlighter, Rows, share};
use crate::settings::ToolOutput;
use crate::text::Row;
use crate::theme;

/// How many cells keep their rows.
const KEPT: usize = 512;
/// Cells that the log lacks count from here, so that those made from it never take their ids.
const FIRST_UNLOGGED: u32 = 1 << 31;

/// Everything but the cells themselves that decides how they are drawn.
#[derive(Clone)]
pub(crate) struct Presentation {
    pub width: usize,
    pub now: i64,
    pub tool_output: ToolOutput,
    pub fold_reasoning: bool,
    pub expand_key: String,
    pub is_inline: bool,
    pub has_colour: bool,
    pub highlighter: Rc<RefCell<Highlighter>>,
}

/// Where a cell is in the order of all: it is the `nth` that was made once the event `seq` had come.
/// So a cell that is made again from the log has the id that it had. An id need not be any cell's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CellId {
    pub(super) seq: u64,
    pub(super) nth: u32,
}

impl CellId {
    pub(crate) fn next(self) -> Self {
        Self { nth: self.nth + 1, ..self }
    }
}

/// A row's address under the current presentation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub cell: CellId,
    pub part: usize,
    pub row: usize,
}

impl Place {
    pub(crate) fn start_of(cell: CellId) -> Self {
        Self { cell, part: 0, row: 0 }
    }
}

/// A byte of a cell's text. It holds under any presentation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Point {
    pub cell: CellId,
    pub offset: usize,
}

struct Laid {
    head: Rows,
    body: Option<Document>,
    /// The highlighter's generation, while the head's colours are still to come.
    awaits_colour: Option<u64>,
}

pub(super) struct Slot {
    pub cell: Cell,
    /// The header of the step that the cell is part of.
    step: Option<CellId>,
    laid: Option<Box<Laid>>,
}

impl Slot {
    pub(super) fn new(cell: Cell, step: Option<CellId>) -> Self {
        Self { cell, step, laid: None }
    }
}

pub(crate) struct Cells {
    /// Those in memory.
    pub(super) slots: BTreeMap<CellId, Slot>,
    /// Without them, all cells are in memory.
    pub(super) chapters: Option<Chapters>,
    pub(super) shown: Presentation,
    /// The id of the next cell.
    end: CellId,
    pub(super) folding: Folding,
    /// The cells that may have rows, oldest first.
    laid: Vec<CellId>,
    /// Changes whenever places do.
    edition: u64,
}

impl Cells {
    pub(crate) fn new(shown: Presentation) -> Self {
        Self {
            slots: BTreeMap::new(),
            chapters: None,
            shown,
            end: CellId::default(),
            folding: Folding::default(),
            laid: Vec::new(),
            edition: 0,
        }
    }

    /// Of the cells in memory.
    pub(crate) fn has_only_notices(&self) -> bool {
        self.slots.values().all(|slot| matches!(slot.cell, Cell::Notice(_)))
    }

    #[cfg(test)]
    pub(crate) fn in_memory(&self) -> usize {
        self.slots.len()
    }

    #[cfg(test)]
    pub(crate) fn laid_out(&self) -> usize {
        self.slots.values().filter(|slot| slot.laid.is_some()).count()
    }

    /// After every cell so far, and after none to come.
    pub(crate) fn end(&self) -> CellId {
        self.end
    }

    fn slot(&mut self, id: CellId) -> Option<&mut Slot> {
        self.load(id.seq);
        self.slots.get_mut(&id)
    }

    pub(crate) fn get(&mut self, id: CellId) -> Option<&Cell> {
        Some(&self.slot(id)?.cell)
    }

    pub(crate) fn text(&mut self, id: CellId) -> Cow<'_, str> {
        self.get(id).map(Cell::text).unwrap_or_default()
    }

    pub(crate) fn step_of(&mut self, id: CellId) -> Option<CellId> {
        self.slot(id)?.step
    }

    /// The cells that follow come from the event `seq`.
    pub(super) fn advance(&mut self, seq: u64) {
        self.end = self.end.max(CellId { seq, nth: 0 });
    }

    pub(crate) fn push(&mut self, cell: Cell, step: Option<CellId>) -> CellId {
        let id = self.end;
        self.end = id.next();
        self.slots.insert(id, Slot::new(cell, step));
        id
    }

    /// Adds a cell that could not be made again from the log.
    pub(super) fn push_unlogged(&mut self, cell: Cell, step: Option<CellId>) -> CellId {
        self.end.nth = self.end.nth.max(FIRST_UNLOGGED);
        if let Some(chapters) = &mut self.chapters {
            chapters.set_unlogged(self.end, true);
        }
        self.push(cell, step)
    }

    pub(super) fn remove(&mut self, id: CellId) {
        self.slots.remove(&id);
        if let Some(chapters) = &mut self.chapters {
            chapters.set_unlogged(id, false);
        }
    }

    /// A cell to change, which will be laid out afresh. One that is not in memory needs no change:
    /// the log has the event too.
    pub(super) fn change(&mut self, id: CellId) -> Option<&mut Cell> {
        let slot = self.slots.get_mut(&id)?;
        slot.laid = None;
        Some(&mut slot.cell)
    }

    /// Adds to a streaming cell, which keeps the rows that it has.
    pub(super) fn stream(&mut self, id: CellId, delta: &str) {
        if let Some(slot) = self.slots.get_mut(&id)
            && let Cell::Speech { text: Speech::Streaming(text), .. } = &mut slot.cell
        {
            text.push_str(delta);
            slot.laid.take_if(|laid| laid.body.is_none());
        }
    }

    /// Replaces a cell with its final form, keeping the rows if they show the start of that.
    pub(super) fn settle(&mut self, id: CellId, cell: Cell) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let holds = |body: &mut Document| body.catch_up(&cell.text());
        slot.laid.take_if(|laid| !laid.body.as_mut().is_some_and(holds));
        slot.cell = cell;
    }

    pub(crate) fn shown(&self) -> &Presentation {
        &self.shown
    }

    pub(crate) fn edition(&self) -> u64 {
        self.edition
    }

    pub(crate) fn set_now(&mut self, now: i64) {
        self.shown.now = now;
    }

    pub(crate) fn set_width(&mut self, width: usize) {
        if width != self.shown.width {
            self.present(|shown| shown.width = width);
        }
    }

    pub(crate) fn present(&mut self, change: impl FnOnce(&mut Presentation)) {
        change(&mut self.shown);
        self.forget(self.laid.len());
        self.edition += 1;
    }

    fn forget(&mut self, count: usize) {
        for id in self.laid.drain(..count) {
            self.slots.entry(id).and_modify(|slot| slot.laid = None);
        }
    }

    fn laid(&mut self, id: CellId) -> Option<&mut Laid> {
        let generation = self.shown.highlighter.borrow().generation();
        let is_stale = |laid: &Laid| laid.awaits_colour.is_some_and(|then| then != generation);
        if self.slot(id)?.laid.as_deref().is_none_or(is_stale) {
            self.lay(id);
        }
        let Slot { cell, laid, .. } = self.slots.get_mut(&id)?;
        let laid = laid.as_mut()?;
        if let (Cell::Speech { text: Speech::Streaming(text), .. }, Some(body)) =
            (cell, &mut laid.body)
            && text.len() > body.len()
        {
            body.extend(&text[body.len()..]);
        }
        Some(laid)
    }

    fn lay(&mut self, id: CellId) {
        if !self.laid.contains(&id) {
            if self.laid.len() == KEPT {
                self.forget(KEPT / 2);
            }
            self.laid.push(id);
        }
        let look = self.look(id).unwrap_or_default();
        if let Some(slot) = self.slots.get_mut(&id) {
            slot.laid = Some(Box::new(lay_out(&slot.cell, look, &self.shown)));
        }
    }

    /// How a cell is drawn among its neighbours.
    fn look(&mut self, id: CellId) -> Option<Look> {
        if self.is_folded_away(id) {
            return None;
        }
        let has_ended = matches!(self.get(id)?, Cell::Header(header) if header.has_ended());
        let earlier = has_ended.then(|| self.time_before(id)).flatten().unwrap_or(self.shown.now);
        let is_expanded = self.is_expanded(id);
        let mut look = self.slots.get(&id)?.cell.look(&self.shown, is_expanded, earlier);
        let Some(before) = self.before(id) else { return Some(Look { gap: false, ..look }) };

        let follows_more = self.is_expanded(before);
        let follows_output = matches!(self.get(before)?, Cell::Output(_))
            && (self.parts(before) > 1 || !self.rows(before, 0).is_empty());
        let follows_folded = self.is_folded_away(before);
        look.gap = match (&self.slots.get(&before)?.cell, &self.slots.get(&id)?.cell) {
            _ if follows_folded => look.gap || look.body.is_some(),
            // Steps of one row each read as one list.
            (Cell::Output(_), Cell::Header(header)) => header.speaks || follows_output,
            (Cell::Speech { reasoning: true, .. }, Cell::Speech { .. }) if !follows_more => false,
            // Speech stands apart from earlier speech, and from a notice that it might pass for.
            (before @ (Cell::Speech { .. } | Cell::Notice(_)), Cell::Speech { .. }) => {
                !before.text().is_empty()
            }
            _ => look.gap,
        };
        Some(look)
    }

    /// The time of the header before this cell.
    fn time_before(&mut self, mut id: CellId) -> Option<i64> {
        loop {
            id = self.before(id)?;
            if let Cell::Header(header) = self.get(id)?
                && !header.brief
            {
                return Some(header.time());
            }
        }
    }

    /// Whether the cell's head will be laid out again when its colours come.
    pub(super) fn awaits_colour(&mut self, id: CellId) -> bool {
        self.laid(id).is_some_and(|laid| laid.awaits_colour.is_some())
    }

    /// The cell's text in pieces, unless it is folded or hidden.
    pub(crate) fn body(&mut self, id: CellId) -> Option<&Document> {
        self.laid(id)?.body.as_ref()
    }

    pub(crate) fn parts(&mut self, id: CellId) -> usize {
        1 + self.body(id).map_or(0, Document::pieces)
    }

    pub(crate) fn rows(&mut self, cell: CellId, part: usize) -> Rows {
        let highlighter = self.shown.highlighter.clone();
        match self.laid(cell) {
            Some(laid) if part == 0 => laid.head.clone(),
            Some(Laid { body: Some(body), .. }) if part <= body.pieces() => {
                body.rows(part - 1, &mut highlighter.borrow_mut())
            }
            _ => Rows::default(),
        }
    }

    /// Up to `count` rows from `from` on.
    pub(crate) fn forward(&mut self, from: Place, count: usize) -> Vec<(Place, Rc<Row>)> {
        let mut found = Vec::new();
        let mut next = Some(from);
        while let Some(at) = next.filter(|_| found.len() < count) {
            let rows = self.rows(at.cell, at.part);
            let wanted = rows.iter().enumerate().skip(at.row).take(count - found.len());
            found.extend(wanted.map(|(row, content)| (Place { row, ..at }, content.clone())));
            next = match at.part + 1 {
                part if part < self.parts(at.cell) => Some(Place { part, row: 0, ..at }),
                _ => self.shown_next_to(at.cell, true).map(Place::start_of),
            };
        }
        found
    }

    /// The place `count` rows before `from`, or `floor` if that comes sooner.
    pub(crate) fn back(&mut self, from: Place, mut count: usize, floor: CellId) -> Place {
        let mut at = from;
        while count > at.row {
            count -= at.row;
            if at.part == 0 {
                let before = self.shown_next_to(at.cell, false).filter(|before| *before >= floor);
                let Some(before) = before else { return Place::start_of(floor) };
                at.cell = before;
                at.part = self.parts(before);
            }
            at.part -= 1;
            at.row = self.rows(at.cell, at.part).len();
        }
        Place { row: at.row - count, ..at }
    }

    /// The row that shows `point`, or the nearest one.
    pub(crate) fn locate(&mut self, Point { cell, offset }: Point) -> Place {
        let part = self.body(cell).map_or(0, |body| body.pieces().min(body.piece_at(offset) + 1));
        let rows = self.rows(cell, part);
        let row = rows.iter().position(|row| row.source().is_some_and(|s| s.end > offset));
        Place { cell, part, row: row.unwrap_or(rows.len().saturating_sub(1)) }
    }
}

fn lay_out(cell: &Cell, look: Look, shown: &Presentation) -> Laid {
    let width = shown.width;
    let gap = look.gap.then(Row::default);
    let head = share(gap.into_iter().chain(look.head.into_iter().map(|row| row.shortened(width))));
    let Some(setting) = look.body else { return Laid { head, body: None, awaits_colour: None } };
    let gutter = setting.gutter.clone();
    let text = cell.text();
    let mut body = Document::new(&text, setting, width);
    let Some(fold) = look.fold else { return Laid { head, body: Some(body), awaits_colour: None } };

    let highlighter = &mut shown.highlighter.borrow_mut();
    let (mut rows, whole) = body.excerpt(fold, highlighter);
    if !whole {
        let lines = counted(text.lines().count(), "line");
        let note = format!("… {lines} in all · {} expands", shown.expand_key);
        rows.push(Rc::new(gutter.with(&note, theme::DIM).shortened(width)));
    }
    Laid {
        head: head.iter().cloned().chain(rows).collect(),
        body: None,
        awaits_colour: body.lacks_colours().then(|| highlighter.generation()),
    }
}
