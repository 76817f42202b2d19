//! A step's header: where its time went.

use std::time::{Duration, UNIX_EPOCH};

use tellin_events::{Progress, StepTiming, tenths};

use super::cell::margin;
use super::cells::Presentation;
use crate::text::{Row, flow};
use crate::theme;

/// The longest bucket is coloured once it has taken this long.
const SLOW_MS: u64 = 3000;
/// Ever tighter ways to write a header: the joint, and the forms of the date and of the time.
const FORMS: [(&str, &str, &str); 5] = [
    (" · ", "%Y-%m-%d ", "%H:%M:%S"),
    (" · ", "%m-%d ", "%H:%M:%S"),
    (" · ", "%m-%d ", "%H:%M"),
    ("  ", "%m-%d ", "%H:%M"),
    (" ", "%m-%d ", "%H:%M"),
];

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub timing: StepTiming,
    pub started: i64,
    /// Only `Model wait` shows, because the header had to be written while the step ran.
    pub brief: bool,
    /// The model says something in this step, which sets it apart from the calls before it.
    pub speaks: bool,
}

impl Header {
    pub(super) fn start(time: i64) -> Self {
        Self { timing: StepTiming::start(time), started: time, brief: false, speaks: false }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.timing.progress(), Progress::Ended(_))
    }

    /// When the step ended, or else began.
    pub(super) fn time(&self) -> i64 {
        match self.timing.progress() {
            Progress::Ended(time) => time,
            _ => self.started,
        }
    }

    /// One row where the width allows it. The date shows unless it is that of `earlier`.
    pub(crate) fn rows(&self, shown: &Presentation, earlier: i64) -> Vec<Row> {
        let figures = self.figures(shown.now);
        let mut forms = FORMS.iter().map(|(joint, date, time)| {
            let joint = Row::new(joint, theme::DIM);
            let mut row = flow(figures.clone(), &joint, &Row::default(), usize::MAX).remove(0);
            if let Some(ending) = self.ending(earlier, date, time) {
                // In the terminal's history a row that reaches the edge would be rewrapped by a resize.
                match shown.is_inline {
                    true => row.append(&joint),
                    false => row.pad_to(
                        shown
                            .width
                            .saturating_sub(ending.width())
                            .max(row.width() + joint.width().min(2)),
                    ),
                }
                row.append(&ending);
            }
            row
        });
        if let Some(row) = forms.find(|row| row.width() <= shown.width) {
            return vec![row];
        }
        // A figure is never parted from its name.
        let (joint, date, time) = FORMS[0];
        let items = figures.iter().cloned().chain(self.ending(earlier, date, time)).collect();
        flow(items, &Row::new(joint, theme::DIM), &margin().with("· ", theme::DIM), shown.width)
    }

    fn figures(&self, now: i64) -> Vec<Row> {
        let buckets = self.timing.buckets(now).take(if self.brief { 1 } else { usize::MAX });
        let buckets: Vec<_> = buckets.collect();
        let longest = buckets.iter().map(|(_, ms)| *ms).max().filter(|ms| *ms >= SLOW_MS);
        let figures = buckets.iter().map(|(phase, ms)| {
            let style = if Some(*ms) == longest { theme::WARNING } else { theme::DIM };
            Row::new(&format!("{} {}", phase.bucket(), tenths(*ms)), style)
        });
        [margin().with("Assistant", theme::DIM)].into_iter().chain(figures).collect()
    }

    fn ending(&self, earlier: i64, date: &str, time: &str) -> Option<Row> {
        let text = match self.timing.progress() {
            _ if self.brief => return None,
            Progress::Running => return None,
            Progress::Ended(ended) => {
                let date = if local(ended, "%F") == local(earlier, "%F") { "" } else { date };
                format!("Completed {}", local(ended, &[date, time].concat()))
            }
            Progress::Interrupted | Progress::Discarded => "Interrupted".into(),
        };
        Some(Row::new(&text, theme::DIM))
    }
}

fn local(ms: i64, format: &str) -> String {
    tellin_base::dates::local(UNIX_EPOCH + Duration::from_millis(ms.max(0) as u64), format)
}
