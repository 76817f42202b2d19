//! Breaks a line into rows.

use ratatui::style::Style;

use super::{Row, graphemes};
use crate::theme;

/// Where a line may break.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Breaks {
    /// After a space or around a wide character, where there is one.
    Words,
    /// At the edge, as a terminal would.
    Anywhere,
}

/// At least one row. Only a grapheme wider than `width` makes one too wide.
pub(crate) fn wrap(line: Row, width: usize, breaks: Breaks) -> Vec<Row> {
    if line.width() <= width {
        return vec![line];
    }
    let mut rows = Vec::new();
    let (mut start, mut used) = (0, 0);
    // The latest place to break this row, and the width up to there.
    let mut opening = None;
    for (at, grapheme, cells) in graphemes(line.text()) {
        if breaks == Breaks::Words && cells > 1 && at > start {
            opening = Some((at, used));
        }
        if breaks == Breaks::Words && grapheme == " " && used >= width && at > start {
            rows.push(line.slice(start..at, used));
            (start, used, opening) = (at + 1, 0, None);
            continue;
        }
        while used + cells > width && at > start {
            let (end, taken) = opening.take().unwrap_or((at, used));
            let mut row = line.slice(start..end, taken);
            row.continued = breaks == Breaks::Anywhere;
            rows.push(row);
            (start, used) = (end, used - taken);
        }
        used += cells;
        if breaks == Breaks::Words && grapheme == " " {
            opening = Some((at + 1, used));
        }
    }
    if start < line.text().len() {
        rows.push(line.slice(start..line.text().len(), used));
    }
    rows
}

/// `line` behind `lead`, with its further rows behind `gutter`, which is as wide.
pub(crate) fn hang(lead: &Row, gutter: &Row, line: Row, width: usize) -> Vec<Row> {
    let rows = wrap(line, width.saturating_sub(lead.width()).max(1), Breaks::Words);
    let margins = std::iter::once(lead).chain(std::iter::repeat(gutter));
    margins.zip(&rows).map(|(margin, row)| margin.before(row)).collect()
}

/// Keeps `height` of the rows, and ends them in an ellipsis if there were more.
pub(crate) fn cut_to(mut rows: Vec<Row>, height: usize, width: usize) -> Vec<Row> {
    if rows.len() > height {
        rows.truncate(height);
        let last = rows.pop().map(|last| last.with("…", theme::DIM).shortened(width));
        rows.extend(last);
    }
    rows
}

/// The start of `text` in at most `height` rows, ending in an ellipsis if there is more.
pub(crate) fn wrap_within(text: &str, style: Style, width: usize, height: usize) -> Vec<Row> {
    let start = &text[..text.floor_char_boundary(16 * 1024)];
    let mut rows = start.lines().flat_map(|line| wrap(Row::new(line, style), width, Breaks::Words));
    let mut shown: Vec<_> = rows.by_ref().take(height.max(1)).collect();
    let is_cut = rows.next().is_some() || start.len() < text.len();
    if let Some(last) = shown.last_mut().filter(|_| is_cut) {
        *last = last.clone().with("…", style).shortened(width);
    }
    shown
}

/// Lays `items` side by side, starting a new row, with `indent`, rather than breaking one.
pub(crate) fn flow(items: Vec<Row>, separator: &Row, indent: &Row, width: usize) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for item in items {
        match rows.last_mut() {
            Some(row) if row.width() + separator.width() + item.width() <= width => {
                row.append(separator);
                row.append(&item);
            }
            Some(_) => rows.push(indent.before(&item).shortened(width)),
            None => rows.push(item.shortened(width)),
        }
    }
    rows
}
