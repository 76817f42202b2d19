//! Which cells are in memory. The transcript is cut into chapters, each a range of the log that
//! begins with a turn or a step. Those not looked at lately are dropped, and made again from the
//! log when anything reaches them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tellin_session::Pages;

use super::cell::Cell;
use super::cells::{CellId, Cells, Slot};
use super::past;

/// How many chapters stay, unless one frame shows more.
const KEPT: usize = 16;

pub(super) struct Chapters {
    pages: Pages,
    /// By the `seq` that each begins at.
    resident: BTreeMap<u64, Chapter>,
    /// Where the last chapter begins. It is still growing, and always stays.
    live: u64,
    /// Cells that the log lacks, and which so stay too.
    unlogged: BTreeSet<CellId>,
    /// Counts trims.
    clock: u64,
}

struct Chapter {
    end: u64,
    used: u64,
}

impl Chapters {
    /// Of which all that come before `live` are still to be read.
    pub(super) fn new(pages: Pages, live: u64) -> Self {
        Self { pages, resident: BTreeMap::new(), live, unlogged: BTreeSet::new(), clock: 1 }
    }

    pub(super) fn pages(&self) -> &Pages {
        &self.pages
    }

    /// Ends the live chapter before `seq`.
    pub(super) fn begin(&mut self, seq: u64) {
        if seq > self.live {
            self.resident.insert(self.live, Chapter { end: seq, used: self.clock - 1 });
            self.live = seq;
        }
    }

    pub(super) fn set_unlogged(&mut self, id: CellId, is_unlogged: bool) {
        match is_unlogged {
            true => self.unlogged.insert(id),
            false => self.unlogged.remove(&id),
        };
    }

    /// The chapter that holds `seq`, which counts as used, or else the gap between chapters.
    fn find(&mut self, seq: u64) -> Result<Range<u64>, Range<u64>> {
        if seq >= self.live {
            return Ok(self.live..u64::MAX);
        }
        let start = match self.resident.range_mut(..=seq).next_back() {
            Some((start, chapter)) if seq < chapter.end => {
                chapter.used = self.clock;
                return Ok(*start..chapter.end);
            }
            earlier => earlier.map_or(0, |(_, chapter)| chapter.end),
        };
        Err(start..self.resident.range(seq..).next().map_or(self.live, |(start, _)| *start))
    }
}

impl Cells {
    /// The first cell at or after `id`.
    pub(crate) fn first_from(&mut self, id: CellId) -> Option<CellId> {
        let mut seq = id.seq;
        loop {
            seq = self.load(seq).end;
            let found = self.slots.range(id..).next().map(|(id, _)| *id);
            if seq == u64::MAX || found.is_some_and(|found| found.seq < seq) {
                return found;
            }
        }
    }

    pub(crate) fn after(&mut self, id: CellId) -> Option<CellId> {
        self.first_from(id.next())
    }

    pub(crate) fn before(&mut self, id: CellId) -> Option<CellId> {
        let mut seq = id.seq;
        loop {
            let start = self.load(seq).start;
            let found = self.slots.range(..id).next_back().map(|(id, _)| *id);
            if start == 0 || found.is_some_and(|found| found.seq >= start) {
                return found;
            }
            seq = start - 1;
        }
    }

    /// Brings the chapter that holds `seq` into memory until after the next trim, and gives its range.
    pub(super) fn load(&mut self, seq: u64) -> Range<u64> {
        let Some(chapters) = &mut self.chapters else { return 0..u64::MAX };
        let gap = match chapters.find(seq) {
            Ok(range) => return range,
            Err(gap) => gap,
        };
        let (range, slots) = past::chapter(&chapters.pages, seq, gap.clone(), &self.shown)
            .unwrap_or_else(|error| {
                let id = CellId { seq: gap.start, nth: 0 };
                (gap, [(id, Slot::new(Cell::unreadable(&error), None))].into())
            });
        chapters.resident.insert(range.start, Chapter { end: range.end, used: chapters.clock });
        self.slots.extend(slots);
        range
    }

    /// Drops the chapters that have gone unused the longest, but none used since the last trim.
    pub(crate) fn trim(&mut self) {
        let Some(chapters) = &mut self.chapters else { return };
        let excess = chapters.resident.len().saturating_sub(KEPT);
        if excess > 0 {
            let ids = |start, end| CellId { seq: start, nth: 0 }..CellId { seq: end, nth: 0 };
            let mut idle = Vec::new();
            for (&start, &Chapter { end, used }) in &chapters.resident {
                let mut slots = self.slots.range(ids(start, end));
                if used < chapters.clock && !slots.any(|(_, slot)| slot.cell.is_open()) {
                    idle.push((used, start, end));
                }
            }
            idle.sort_unstable();
            for (_, start, end) in idle.into_iter().take(excess) {
                chapters.resident.remove(&start);
                let is_logged = |id: &CellId, _: &mut Slot| !chapters.unlogged.contains(id);
                self.slots.extract_if(ids(start, end), is_logged).for_each(drop);
            }
        }
        chapters.clock += 1;
    }
}
