//! Finds text in the cells' sources, folded or not, in any letter case.

use std::ops::Range;

use super::cells::{Cells, Point};
use super::selection::Selection;

/// The nearest match that starts before `from`, or after it, in the cells from `floor` on.
/// `None` comes before everything.
pub fn find(
    cells: &Cells,
    floor: usize,
    query: &str,
    from: Option<Point>,
    backwards: bool,
) -> Option<Selection> {
    let search = |cell| {
        let text = cells.get(cell).text();
        let point = |offset| Point { cell, offset };
        let mut found = matches(&text, query);
        let range = match backwards {
            true => found.rfind(|range| Some(point(range.start)) < from),
            false => found.find(|range| Some(point(range.start)) > from),
        };
        range.map(|range| Selection { start: point(range.start), end: point(range.end) })
    };
    let here = from.map_or(0, |from| from.cell);
    match backwards {
        true => (floor..cells.len().min(here + 1)).rev().find_map(search),
        false => (here.max(floor)..cells.len()).find_map(search),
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
