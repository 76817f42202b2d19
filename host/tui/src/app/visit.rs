//! A look at a child agent's transcript. The session's own goes on behind it.

use std::io;

use tellin_events::Event;
use tellin_session::Pages;

use super::App;
use super::reading::Reading;
use crate::mailbox::Visited;
use crate::transcript::{Cell, Transcript};

pub(super) struct Visit {
    number: u64,
    transcript: Transcript,
    reading: Reading,
}

impl App {
    /// The session's transcript, whichever is on the screen.
    pub(super) fn own_transcript(&mut self) -> &mut Transcript {
        self.visit.as_mut().map_or(&mut self.transcript, |visit| &mut visit.transcript)
    }

    pub(super) fn visited(&mut self, number: u64, news: Visited) {
        let is_shown = self.visit.as_ref().is_some_and(|visit| visit.number == number);
        match news {
            Visited::Opened(pages, _) if self.inline => match all_of(&pages) {
                Ok(events) => {
                    self.transcript.show(Cell::Aside("The subagent's transcript so far:".into()));
                    self.transcript.quote(&events);
                    self.transcript.show(Cell::Aside("End of the subagent's transcript.".into()));
                }
                Err(error) => drop(self.transcript.show(Cell::unreadable(&error))),
            },
            Visited::Opened(pages, live_from) => {
                self.end_visit();
                let theirs = Transcript::resume(self.shown().clone(), &pages, live_from);
                let transcript = std::mem::replace(&mut self.transcript, theirs);
                self.visit =
                    Some(Visit { number, transcript, reading: std::mem::take(&mut self.reading) });
            }
            Visited::Event(event) if is_shown => self.transcript.apply(&event),
            Visited::CaughtUp if is_shown => self.transcript.await_whole_reply(),
            Visited::Event(_) | Visited::CaughtUp => {}
        }
    }

    pub(super) fn end_visit(&mut self) {
        if let Some(Visit { transcript, reading, .. }) = self.visit.take() {
            self.transcript = transcript;
            self.reading = reading;
            self.opened_card = None;
        }
    }
}

fn all_of(pages: &Pages) -> io::Result<Vec<Event>> {
    let mut events = Vec::new();
    pages.scan(|event| events.push(event.clone()))?;
    Ok(events)
}
