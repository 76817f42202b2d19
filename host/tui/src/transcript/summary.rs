//! The row that ends a turn: its steps, where its time went, what it changed and what it cost.

use std::sync::Arc;

use ratatui::style::Style;
use tellin_base::text::counted;
use tellin_events::{Phase, TurnChanges, TurnTotals, tenths};

use super::cell::margin;
use super::cells::Presentation;
use crate::text::{Row, dollars, flow, hang};
use crate::theme;

const BAR_CELLS: u128 = 10;
/// Each bucket's part of the bar: its colour, and what tells it apart without colour.
const SHADES: [(Style, &str); 4] =
    [(theme::DIM, "░"), (theme::KEYWORD, "▒"), (theme::ACCENT, "▓"), (theme::GOOD, "█")];
/// Where a shorter turn's time went is not worth words.
const NAMED_MS: u64 = 1000;

pub(crate) struct Summary {
    /// A log from before these were kept has none.
    pub totals: Option<TurnTotals>,
    pub changes: Option<Arc<TurnChanges>>,
}

impl Summary {
    pub(super) fn text(&self) -> String {
        self.changes.as_deref().map(TurnChanges::summary).unwrap_or_default()
    }

    /// One row, or when it is open, every bucket and every file that the text names.
    pub(super) fn rows(&self, shown: &Presentation, is_open: bool) -> Vec<Row> {
        let width = shown.width;
        let text = self.text();
        let changes = (!text.is_empty()).then(|| Row::of_line(&text, theme::DIM, 0));
        let changed = |changes| hang(&margin(), &margin(), changes, width);
        let Some(totals) = &self.totals else { return changes.map(changed).unwrap_or_default() };

        let total = totals.buckets.iter().fold(0u64, |sum, ms| sum.saturating_add(*ms));
        let steps = counted(totals.steps as usize, "step");
        let mut row = margin().with(&format!("{steps} · {} ", tenths(total)), theme::DIM);
        row.append(&bar(totals.buckets, total, shown));
        let cost =
            totals.cost.filter(|cost| *cost > 0.0).map(|cost| format!(" · {}", dollars(cost)));
        let cost = Row::new(&cost.unwrap_or_default(), theme::DIM);
        let buckets = Phase::ALL.into_iter().zip(totals.buckets).filter(|(_, ms)| *ms > 0);
        if is_open {
            let legend = buckets.map(|(phase, ms)| {
                let words = format!(" {} {}", phase.bucket(), tenths(ms));
                margin().before(&stretch(phase, 1, shown)).with(&words, theme::DIM)
            });
            let legend = flow(legend.collect(), &Row::default(), &Row::default(), width);
            let changes = changes.into_iter().flat_map(changed);
            return [row.before(&cost)].into_iter().chain(legend).chain(changes).collect();
        }

        let changes = changes.map(|text| Row::new(" · ", theme::DIM).before(&text));
        let changes = changes.unwrap_or_default();
        if let Some((phase, ms)) = buckets.max_by_key(|(_, ms)| *ms).filter(|_| total >= NAMED_MS) {
            let share = u128::from(ms) * 100 / u128::from(total);
            let longest = format!(" {share}% {}", phase.bucket().to_lowercase());
            if row.width() + longest.len() + changes.width() + cost.width() <= width {
                row.push(&longest, theme::DIM);
            }
        }
        let room = width.saturating_sub(row.width() + cost.width());
        vec![row.before(&changes.shortened(room)).before(&cost)]
    }
}

fn bar(buckets: [u64; 4], total: u64, shown: &Presentation) -> Row {
    let total = u128::from(total.max(1));
    let mut row = Row::default();
    let mut so_far = 0;
    for (phase, ms) in Phase::ALL.into_iter().zip(buckets) {
        so_far += u128::from(ms);
        let end = ((so_far * BAR_CELLS + total / 2) / total).min(BAR_CELLS) as usize;
        row.append(&stretch(phase, end - row.width(), shown));
    }
    row
}

fn stretch(phase: Phase, cells: usize, shown: &Presentation) -> Row {
    let (style, shade) = SHADES[phase as usize];
    Row::new(&if shown.has_colour { "━" } else { shade }.repeat(cells), style)
}
