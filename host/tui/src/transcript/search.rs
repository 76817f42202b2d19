//! Finds text in the cells' sources, folded or not, in any letter case.

use std::ops::Range;

use super::cells::{CellId, Cells, Point};
use super::selection::Selection;

/// How much one slice of a search reads, in bytes. Keys are heard between slices.
const SLICE: usize = 256 << 10;
/// What a cell counts for besides its text.
const CELL_COST: usize = 256;

/// A search for the nearest match that starts before a point, or after it.
pub(crate) struct Hunt {
    /// `None` comes before everything.
    from: Option<Point>,
    pub backwards: bool,
    /// The cell to read next.
    cell: CellId,
}

pub(crate) enum Found {
    Match(Selection),
    Nothing,
    NotYet,
}

impl Hunt {
    pub(crate) fn new(from: Option<Point>, backwards: bool) -> Self {
        Self { from, backwards, cell: from.map(|from| from.cell).unwrap_or_default() }
    }

    /// Reads one slice further, in the cells from `floor` on.
    pub(crate) fn advance(&mut self, cells: &mut Cells, floor: CellId, query: &str) -> Found {
        let from = self.from;
        let mut read = 0;
        while read < SLICE {
            let cell = self.cell.max(floor);
            let point = |offset| Point { cell, offset };
            let text = cells.text(cell);
            read += text.len() + CELL_COST;
            let found = match self.backwards {
                true => matches(&text, query).rfind(|range| Some(point(range.start)) < from),
                false => matches(&text, query).find(|range| Some(point(range.start)) > from),
            };
            if let Some(range) = found {
                return Found::Match(Selection {
                    start: point(range.start),
                    end: point(range.end),
                });
            }
            let next = if self.backwards { cells.before(cell) } else { cells.after(cell) };
            match next.filter(|next| *next >= floor) {
                Some(next) => self.cell = next,
                None => return Found::Nothing,
            }
        }
        Found::NotYet
    }
}

fn matches(text: &str, query: &str) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let first = query.chars().next().unwrap_or_default();
    let lead = |case: Option<char>| case.unwrap_or(first).encode_utf8(&mut [0; 4]).as_bytes()[0];
    let (lower, upper) = (lead(first.to_lowercase().next()), lead(first.to_uppercase().next()));
    memchr::memchr3_iter(lead(None), lower, upper, text.as_bytes()).filter_map(move |start| {
        let mut rest = text[start..].chars();
        let same = |a: char, b: char| match a.is_ascii() {
            true => a.eq_ignore_ascii_case(&b),
            false => a.to_lowercase().eq(b.to_lowercase()),
        };
        let is_match = query.chars().all(|wanted| rest.next().is_some_and(|c| same(c, wanted)));
        (is_match && !query.is_empty()).then(|| start..text.len() - rest.as_str().len())
    })
}
