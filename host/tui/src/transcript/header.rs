//! A step's header: where its time went.

use jiff::{Timestamp, tz::TimeZone};
use tellin_events::{Progress, StepTiming, tenths};

use crate::text::{Row, flow};
use crate::theme;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub timing: StepTiming,
    /// Only `Model wait` shows, because the header had to be written while the step ran.
    pub brief: bool,
}

impl Header {
    /// One row where the width allows it. A figure is never parted from its name.
    pub(crate) fn rows(&self, now: i64, width: usize) -> Vec<Row> {
        let mut items: Vec<_> = (self.timing.buckets(now))
            .map(|(phase, ms)| format!("{} {}", phase.bucket(), tenths(ms)))
            .collect();
        match self.timing.progress() {
            _ if self.brief => items.truncate(1),
            Progress::Running => {}
            Progress::Ended(time) => items.push(format!("Completed {}", local(time))),
            Progress::Interrupted | Progress::Discarded => items.push("Interrupted".into()),
        }
        let items = items.iter().map(|item| Row::new(item, theme::DIM));
        let items = [Row::new("Assistant", theme::BOLD)].into_iter().chain(items).collect();
        flow(items, &Row::new(" · ", theme::DIM), &Row::new("· ", theme::DIM), width)
    }
}

fn local(time: i64) -> String {
    let instant = Timestamp::from_millisecond(time).unwrap_or_default();
    TimeZone::system().to_datetime(instant).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
