//! Folded reasoning: its last few rows while it streams, and its title once it is finished.

use super::cell::margin;
use crate::text::{Breaks, Row, lines, wrap};
use crate::theme;

const LIVE_ROWS: usize = 3;
/// At least this many bytes at the end are laid out for each delta, and at most twice as many.
const REACH: usize = 1024;
const MARKS: [char; 4] = ['*', '_', '#', ' '];

pub(super) fn rows(text: &str, is_streaming: bool, width: usize) -> Vec<Row> {
    let mut start = lines(text, 0..text.floor_char_boundary(REACH));
    let Some((at, first)) = start.find(|(_, line)| !line.trim().is_empty()) else {
        return Vec::new();
    };
    let indent = first.len() - first.trim_start_matches(MARKS).len();
    let title = Row::of_line(first.trim_matches(MARKS), theme::THOUGHT, at + indent);
    let title = margin().with("▸ ", theme::DIM).before(&title).shortened(width);
    if !is_streaming {
        return vec![title];
    }

    let has_title = first.starts_with("**") || first.starts_with('#');
    let body = if has_title { at + first.len() } else { at };
    // Rounding keeps the rows of a very long line in place while it grows.
    let near = text.floor_char_boundary((text.len() / REACH).saturating_sub(1) * REACH);
    let gutter = Row::blank(4);
    let room = width.saturating_sub(gutter.width()).max(1);
    let tail = lines(text, body.max(near)..text.len()).filter(|(_, line)| !line.trim().is_empty());
    let tail = tail
        .flat_map(|(at, line)| wrap(Row::of_line(line, theme::THOUGHT, at), room, Breaks::Words));
    let tail: Vec<_> = tail.collect();
    let tail =
        tail[tail.len().saturating_sub(LIVE_ROWS)..].iter().enumerate().map(|(index, row)| {
            match index == 0 && !has_title {
                true => margin().with("▸ ", theme::DIM).before(row),
                false => gutter.before(row),
            }
        });
    has_title.then_some(title).into_iter().chain(tail).collect()
}
