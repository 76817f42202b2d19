//! Inline mode's record of how much of the transcript has left for the terminal's history.
//!
//! The record is a position in the source text, so it holds through a resize, and every part of
//! the text leaves exactly once.

use std::rc::Rc;

use super::Transcript;
use super::cell::Cell;
use super::cells::CellId;
use super::header::Header;
use crate::text::Row;

/// The most rows that one frame writes, so that keys are heard during a long replay.
const BATCH: usize = 1000;

/// The start of a cell's head, or an offset into its text.
#[derive(Clone, Copy, Default)]
struct Mark {
    cell: CellId,
    offset: Option<usize>,
}

/// The rows that have not left yet.
#[derive(Default)]
struct Pending {
    rows: Vec<Rc<Row>>,
    /// Where the record may move to, each with the number of rows before it.
    stops: Vec<(usize, Mark)>,
    /// How many rows are final, and need not wait for anything.
    ready: usize,
    /// More rows follow than one frame takes.
    truncated: bool,
}

/// A frame's share of the transcript.
#[derive(Default)]
pub(crate) struct Page {
    pub rows: Vec<Rc<Row>>,
    /// This many of the rows are written for good. The rest stay live.
    pub written: usize,
    /// Another frame must follow at once.
    pub backlog: bool,
}

#[derive(Default)]
pub(crate) struct Ledger {
    written: Mark,
    /// The furthest stop among the last frame's live rows.
    on_screen: Option<(usize, Mark)>,
}

impl Ledger {
    /// The next rows, of which no more than `room` stay live.
    pub(crate) fn page(&mut self, transcript: &mut Transcript, room: usize) -> Page {
        let mut pending = self.pending(transcript);
        if let Some((index, header)) = transcript.running()
            && !header.brief
            && pending.stop_in(index).is_some_and(|before| pending.rows.len() - before > room)
            && pending.stops.last().is_some_and(|(_, mark)| mark.cell > index)
        {
            abbreviate_header(transcript);
            pending = self.pending(transcript);
        }
        let mut stops = &pending.stops[..];
        let mut timing = Vec::new();
        match transcript.running() {
            Some((_, header)) if header.brief => {
                let shown = transcript.cells.shown();
                timing.push(Row::default());
                timing.extend(Header { brief: false, ..header }.rows(shown, shown.now));
            }
            Some((index, _)) => stops = &stops[..stops.partition_point(|(_, m)| m.cell <= index)],
            None => {}
        }
        let overflow = (pending.rows.len() + timing.len()).saturating_sub(room);
        let wanted = if pending.truncated { usize::MAX } else { overflow.max(pending.ready) };
        let stop = stops.iter().find(|(rows, _)| *rows >= wanted).or(stops.last()).copied();
        let (written, mark) = stop.unwrap_or((0, self.written));
        self.written = mark;

        let Pending { mut rows, stops, truncated, .. } = pending;
        let backlog = truncated && written > 0;
        if backlog {
            rows.truncate(written);
        }
        rows.extend(timing.into_iter().map(Rc::new));
        // Rows that may still change cannot leave, so only their end shows.
        let hidden = (rows.len() - written).saturating_sub(room);
        rows.drain(written..written + hidden);
        let furthest = stops.last().filter(|_| hidden == 0 && !backlog);
        self.on_screen = furthest.map(|(rows, mark)| (rows - written, *mark));
        Page { rows, written, backlog }
    }

    /// Lets go of as many of the last frame's live rows as can stay as they are, and tells how
    /// many. After a resize the terminal may have moved them out of reach.
    pub(crate) fn release(&mut self, transcript: &mut Transcript) -> usize {
        let Some((rows, mark)) = self.on_screen.take() else { return 0 };
        if transcript.running_header().is_some_and(|header| header < mark.cell) {
            abbreviate_header(transcript);
        }
        self.written = mark;
        rows
    }

    /// The cell that is being written.
    pub(crate) fn position(&self) -> CellId {
        self.written.cell
    }

    /// Skips everything before `cell`.
    pub(crate) fn skip_to(&mut self, cell: CellId) {
        if self.written.cell < cell {
            *self = Self { written: Mark { cell, offset: None }, on_screen: None };
        }
    }

    fn pending(&self, transcript: &mut Transcript) -> Pending {
        let running = transcript.running_header();
        let cells = &mut transcript.cells;
        let mut pending = Pending::default();
        // Nothing after a cell that may still change can leave, or is ready.
        let (mut movable, mut ready) = (true, true);
        let mut next = cells.first_from(self.written.cell);
        while let Some(cell) = next {
            next = cells.after(cell);
            let resume = self.written.offset.filter(|_| cell == self.written.cell);
            let is_open = cells.get(cell).is_some_and(Cell::is_open);
            ready &= running.is_none_or(|header| cell < header) && !is_open;
            if resume.is_none() {
                if movable && !pending.stop(Mark { cell, offset: None }) {
                    return pending;
                }
                pending.rows.extend_from_slice(&cells.rows(cell, 0));
                ready &= !cells.awaits_colour(cell);
            }
            let only_grows = matches!(cells.get(cell), Some(Cell::Speech { .. }));
            movable &= !is_open || only_grows;
            let from = resume.unwrap_or(0);
            let pieces = cells.body(cell).map_or(0..0, |body| body.piece_at(from)..body.pieces());
            for piece in pieces {
                let rows = cells.rows(cell, piece + 1);
                let Some(body) = cells.body(cell) else { break };
                ready &= !body.awaits_colour(piece);
                let start = body.start_of(piece);
                let mut reached = start.max(from);
                if movable && !pending.stop(Mark { cell, offset: Some(reached) }) {
                    return pending;
                }
                for row in rows_from(&rows, (from > start).then_some(from)) {
                    let joined = pending.rows.last().is_some_and(|last| last.continued);
                    if let Some(source) = row.source() {
                        if movable
                            && !joined
                            && source.start >= reached
                            && reached > start.max(from)
                        {
                            let mark = Mark { cell, offset: Some(source.start) };
                            pending.stops.push((pending.rows.len(), mark));
                        }
                        reached = reached.max(source.end);
                    }
                    pending.rows.push(row);
                }
            }
            movable &= !is_open;
            if ready {
                pending.ready = pending.rows.len();
            }
        }
        // A header that nothing follows yet is still counting the model's wait.
        if movable && running.is_none_or(|header| cells.after(header).is_some()) {
            pending.stop(Mark { cell: cells.end(), offset: None });
        }
        pending
    }
}

impl Pending {
    /// Notes a stop after the rows so far, and tells whether the frame takes more.
    fn stop(&mut self, mark: Mark) -> bool {
        self.stops.push((self.rows.len(), mark));
        self.truncated = self.rows.len() >= BATCH;
        !self.truncated
    }

    /// How many rows come before `cell`.
    fn stop_in(&self, cell: CellId) -> Option<usize> {
        self.stops.iter().find(|(_, mark)| mark.cell == cell).map(|(rows, _)| *rows)
    }
}

/// A piece's rows, without whatever shows the source before `offset`.
fn rows_from(rows: &[Rc<Row>], offset: Option<usize>) -> Vec<Rc<Row>> {
    let Some(offset) = offset else { return rows.to_vec() };
    let written = |row: &&Rc<Row>| row.source().is_none_or(|source| source.end <= offset);
    let rest = rows.iter().skip_while(written).map(|row| match row.source() {
        Some(source) if source.start < offset => Rc::new(row.starting_at(offset)),
        _ => row.clone(),
    });
    rest.collect()
}

fn abbreviate_header(transcript: &mut Transcript) {
    if let Some((index, header)) = transcript.running() {
        transcript.set_header(index, Header { brief: true, ..header });
    }
}
