//! Lays out tables: columns as wide as their content where there is room, wrapped where not.

use std::ops::Range;

use pulldown_cmark::Alignment;

use crate::text::{Breaks, Row, lines, wrap};
use crate::theme;

const GAP: usize = 2;
/// With less room than this for each column, a record is written as running text.
const NARROWEST: usize = 4;

#[derive(Default)]
pub(super) struct Table {
    pub alignments: Vec<Alignment>,
    /// The header comes first.
    pub records: Vec<Vec<Row>>,
    /// This many records belong to an earlier piece, and only help to size the columns.
    pub hidden: usize,
}

impl Table {
    pub(super) fn rows(self, width: usize) -> Vec<Row> {
        let widths = self.column_widths(width);
        let mut rows = Vec::new();
        for (index, record) in self.records.into_iter().enumerate().skip(self.hidden) {
            let Some(widths) = &widths else {
                let line = record.into_iter().reduce(|a, b| a.with(" | ", theme::DIM).before(&b));
                rows.extend(wrap(line.unwrap_or_default(), width, Breaks::Words));
                continue;
            };
            let cells = record.into_iter().zip(widths);
            let cells: Vec<_> = cells.map(|(cell, &w)| wrap(cell, w, Breaks::Words)).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let parts = cells.iter().map(|cell| cell.get(line));
                rows.push(join(parts, widths, &self.alignments));
            }
            if index == 0 {
                let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                rows.push(Row::new(&rules.join(&" ".repeat(GAP)), theme::DIM));
            }
        }
        rows
    }

    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let count = self.records.iter().map(Vec::len).max()?;
        let mut widths = vec![1; count];
        for (column, cell) in self.records.iter().flat_map(|record| record.iter().enumerate()) {
            widths[column] = cell.width().max(widths[column]);
        }
        // Narrow columns get what they need, and the wide ones share the rest.
        let mut room = (width + GAP).checked_sub(count * GAP)?;
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by_key(|&column| widths[column]);
        for (done, column) in order.into_iter().enumerate() {
            let share = room / (count - done);
            if share < widths[column].min(NARROWEST) {
                return None;
            }
            widths[column] = widths[column].min(share);
            room -= widths[column];
        }
        Some(widths)
    }
}

fn join<'a>(
    parts: impl Iterator<Item = Option<&'a Row>>,
    widths: &[usize],
    alignments: &[Alignment],
) -> Row {
    let (mut row, mut start) = (Row::default(), 0);
    for (column, (part, width)) in parts.zip(widths).enumerate() {
        if let Some(part) = part {
            let spare = width.saturating_sub(part.width());
            row.pad_to(match alignments.get(column) {
                Some(Alignment::Right) => start + spare,
                Some(Alignment::Center) => start + spare / 2,
                _ => start,
            });
            row.append(part);
        }
        start += width + GAP;
    }
    row
}

/// The records at `own` of a tab-separated text whose first piece is at `head`.
pub(super) fn separated(
    text: &str,
    head: Range<usize>,
    own: Range<usize>,
    width: usize,
) -> Vec<Row> {
    let records = |range| {
        lines(text, range).map(|(start, line)| {
            let style = if start == 0 { theme::BOLD } else { theme::PLAIN };
            let cells = line.split('\t').scan(start, |next, cell| {
                Some(Row::of_line(cell, style, std::mem::replace(next, *next + cell.len() + 1)))
            });
            cells.collect()
        })
    };
    let mut table = Table::default();
    if head != own {
        table.records.extend(records(head));
        table.hidden = table.records.len();
    }
    table.records.extend(records(own));
    table.hidden = table.hidden.max(text.starts_with('\n').into());
    table.rows(width)
}
