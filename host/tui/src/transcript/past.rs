//! Makes old cells from the log, with the same fold that made them live.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use tellin_events::{Body, Event};
use tellin_session::Pages;

use super::Transcript;
use super::cells::{CellId, Presentation, Slot};

/// How many pages past a chapter's end the result of one of its calls is looked for.
const LOOKAHEAD: usize = 16;

/// Whether the fold can start here, needing next to nothing of what came before.
pub(super) fn begins_chapter(body: &Body) -> bool {
    matches!(body, Body::TurnStart(_) | Body::StepStart(_))
}

/// About a page of whole chapters around `seq`, within `gap`: their range, and their cells.
pub(super) fn chapter(
    pages: &Pages,
    seq: u64,
    gap: Range<u64>,
    shown: &Presentation,
) -> io::Result<(Range<u64>, BTreeMap<CellId, Slot>)> {
    let mut transcript = Transcript::new(shown.clone());
    let mut unread = if seq == gap.start { seq } else { seq + 1 };
    let (start, events) = back_to_beginning(pages, gap.start..unread)?;
    transcript.recall(pages, &events)?;

    let mut end = (unread == gap.end).then_some(gap.end);
    let mut lookahead = LOOKAHEAD;
    while end.is_none_or(|end| transcript.awaits_more(end)) && lookahead > 0 {
        let events = pages.from(unread)?;
        let Some(last) = events.iter().map(|event| event.seq).max() else { break };
        unread = last.saturating_add(1);
        match end {
            Some(_) => lookahead -= 1,
            None if unread >= gap.end => end = Some(gap.end),
            None => {
                let begins = |event: &&Event| event.seq > seq && begins_chapter(&event.body);
                end = events.iter().rfind(begins).map(|event| event.seq);
            }
        }
        transcript.recall(pages, &events)?;
    }
    transcript.stop();
    let range = start..end.unwrap_or(gap.end);
    let mut slots = transcript.cells.slots;
    slots.retain(|id, _| range.contains(&id.seq));
    Ok((range, slots))
}

/// The last events in `within`, from the beginning of a chapter on, and the `seq` that it begins at.
pub(super) fn back_to_beginning(
    pages: &Pages,
    within: Range<u64>,
) -> io::Result<(u64, Vec<Event>)> {
    let mut read = Vec::new();
    let mut start = within.end;
    while start > within.start {
        let mut events = pages.before(start)?;
        start = events.iter().map(|event| event.seq).min().unwrap_or(0).max(within.start);
        events.retain(|event| event.seq >= within.start);
        let first = events.iter().position(|event| begins_chapter(&event.body));
        if let Some(first) = first.filter(|_| start > within.start) {
            start = events[first].seq;
            read.push(events.split_off(first));
            break;
        }
        read.push(events);
    }
    Ok((start, read.into_iter().rev().flatten().collect()))
}

impl Transcript {
    /// Applies logged events. A command may have begun any time before the first of them.
    pub(super) fn recall(&mut self, pages: &Pages, events: &[Event]) -> io::Result<()> {
        for event in events {
            if let Body::CommandDone(done) = &event.body
                && (done.output.is_some() || done.error.is_some())
                && !self.commands.contains_key(&done.id)
                && let Some(run) = run_of(pages, done.id, event.seq)?
            {
                self.apply(&Event { seq: 0, ..run });
            }
            self.apply(event);
        }
        Ok(())
    }

    /// Whether later events may still change a cell from before `seq`.
    fn awaits_more(&self, seq: u64) -> bool {
        self.running_header().iter().chain(self.calls.values()).any(|id| id.seq < seq)
    }
}

/// The `command/run` with this id, among the events of the same process before `seq`.
fn run_of(pages: &Pages, id: u64, mut seq: u64) -> io::Result<Option<Event>> {
    loop {
        let events = pages.before(seq)?;
        let Some(first) = events.iter().map(|event| event.seq).min() else { return Ok(None) };
        for event in events.into_iter().rev() {
            match &event.body {
                Body::CommandRun(run) if run.id == id => return Ok(Some(event)),
                Body::SessionResume(_) => return Ok(None),
                _ => {}
            }
        }
        seq = first;
    }
}
