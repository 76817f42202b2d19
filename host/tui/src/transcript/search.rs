//! Finds text in the cells' sources, folded or not, in any letter case.

use std::ops::Range;

use super::cells::{CellId, Cells, Point};
use super::selection::Selection;

/// The nearest match that starts before `from`, or after it, in the cells from `floor` on.
/// `None` comes before everything.
pub(crate) fn find(
    cells: &mut Cells,
    floor: CellId,
    query: &str,
    from: Option<Point>,
    backwards: bool,
) -> Option<Selection> {
    let mut cell = from.map_or(floor, |from| from.cell.max(floor));
    while cell >= floor {
        cells.trim();
        let point = |offset| Point { cell, offset };
        let found = match (&cells.text(cell), backwards) {
            (text, true) => matches(text, query).rfind(|range| Some(point(range.start)) < from),
            (text, false) => matches(text, query).find(|range| Some(point(range.start)) > from),
        };
        if let Some(range) = found {
            return Some(Selection { start: point(range.start), end: point(range.end) });
        }
        cell = if backwards { cells.before(cell) } else { cells.after(cell) }?;
    }
    None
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
