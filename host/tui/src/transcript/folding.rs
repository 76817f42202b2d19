//! Which cells are expanded, and which are folded away with their finished turn.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::cells::{CellId, Cells};
use crate::settings::ToolOutput;

/// A long walk lets go of old chapters this often, in cells.
const TRIM_EVERY: usize = 1024;
/// How far back a card is looked for, in cells.
const REACH: usize = 2048;

#[derive(Default)]
pub(super) struct Folding {
    /// The cells that the user has opened or closed, one by one.
    chosen: BTreeMap<CellId, bool>,
    /// The folded turns that the user has opened: where each begins, by the cell that ends it.
    opened_turns: BTreeMap<CellId, CellId>,
    /// Where the running turn begins.
    live_turn: Option<CellId>,
    /// The far end of a run of folded cells, by its near end and whether that is its start. A frame
    /// steps over the run at once, however long the turn was.
    runs: BTreeMap<(CellId, bool), CellId>,
}

impl Cells {
    pub(crate) fn is_expanded(&mut self, id: CellId) -> bool {
        self.folding.chosen.get(&id).copied().unwrap_or_else(|| match self.get(id) {
            Some(Cell::Speech { .. }) => !self.shown.fold_reasoning,
            _ => self.shown.tool_output == ToolOutput::Expanded,
        })
    }

    /// Opens or closes one cell, both of a tool's card, or a folded turn by its last row.
    pub(crate) fn expand(&mut self, id: CellId, is_expanded: bool) {
        self.folding.opened_turns.remove(&id);
        if is_expanded
            && matches!(self.get(id), Some(Cell::Summary(_)))
            && self.is_in_folded_turn(id)
        {
            let start = self.start_of_turn(id);
            self.folding.opened_turns.insert(id, start);
        }
        let twin = match self.get(id) {
            Some(Cell::Call(_)) => Some(id.next()),
            Some(Cell::Output(_)) => self.before(id),
            _ => None,
        };
        for id in twin.into_iter().chain([id]) {
            self.folding.chosen.insert(id, is_expanded);
        }
        self.folding.runs.clear();
        self.present(|_| ());
    }

    /// The cell after the end of the turn before.
    fn start_of_turn(&mut self, mut id: CellId) -> CellId {
        for walked in 1.. {
            match self.before(id) {
                Some(before) if !matches!(self.get(before), Some(Cell::Summary(_))) => id = before,
                _ => break,
            }
            if walked % TRIM_EVERY == 0 {
                self.trim();
            }
        }
        id
    }

    /// Whether the cell has more to show when it is expanded.
    pub(crate) fn can_expand(&mut self, id: CellId) -> bool {
        matches!(
            self.get(id),
            Some(
                Cell::Call(_)
                    | Cell::Output(_)
                    | Cell::User(_)
                    | Cell::Summary(_)
                    | Cell::Speech { reasoning: true, .. }
            )
        )
    }

    /// The nearest call or reasoning before `id`.
    pub(crate) fn card_before(&mut self, mut id: CellId) -> Option<CellId> {
        for _ in 0..REACH {
            id = self.before(id)?;
            match self.get(id)? {
                Cell::Call(_) => return Some(id),
                cell @ Cell::Speech { reasoning: true, .. } if !cell.text().is_empty() => {
                    return Some(id);
                }
                _ => {}
            }
        }
        None
    }

    /// Forgets what was opened or closed one by one.
    pub(crate) fn refold(&mut self) {
        self.folding.chosen.clear();
        self.folding.opened_turns.clear();
        self.folding.runs.clear();
    }

    pub(super) fn begin_turn(&mut self) {
        self.folding.live_turn = Some(self.end());
    }

    pub(super) fn end_turn(&mut self) {
        if self.folding.live_turn.take().is_some() && self.shown.tool_output == ToolOutput::Turns {
            self.present(|_| ());
        }
    }

    fn is_in_folded_turn(&self, id: CellId) -> bool {
        // Inline mode writes each step before its turn is finished.
        self.shown.tool_output == ToolOutput::Turns
            && !self.shown.is_inline
            && self.folding.live_turn.is_none_or(|start| id < start)
            && self.folding.opened_turns.range(id..).next().is_none_or(|(_, start)| id < *start)
    }

    pub(super) fn is_folded_away(&mut self, id: CellId) -> bool {
        self.is_in_folded_turn(id)
            && !self.folding.chosen.contains_key(&id)
            && self.get(id).is_some_and(|cell| cell.is_detail() && !cell.is_open())
    }

    /// The cell after `id`, or before it, past any that are folded away.
    pub(super) fn shown_next_to(&mut self, id: CellId, forwards: bool) -> Option<CellId> {
        let step = |cells: &mut Self, id| if forwards { cells.after(id) } else { cells.before(id) };
        let near = step(self, id)?;
        if !self.is_folded_away(near) {
            return Some(near);
        }
        let mut far = self.folding.runs.get(&(near, forwards)).copied().unwrap_or(near);
        for walked in 1.. {
            match step(self, far) {
                Some(next) if self.is_folded_away(next) => far = next,
                _ => break,
            }
            if walked % TRIM_EVERY == 0 {
                self.trim();
            }
        }
        self.folding.runs.insert((near, forwards), far);
        step(self, far)
    }
}
