//! Takes up a session from its log: when it opens, and when the screen has fallen behind it.

use std::io;

use tellin_events::{Body, Delivery, Event, Source};
use tellin_session::Pages;

use super::App;
use crate::backlog::Backlog;
use crate::mailbox::Opening;
use crate::text::first_line;
use crate::transcript::{Cell, Transcript};

impl App {
    /// Starts afresh on a session. The agent repeats the live events that still hold.
    pub(super) fn replay(&mut self, opening: Opening) {
        let Opening { id, name, pages, seq } = opening;
        self.end_visit();
        self.transcript = Transcript::resume(self.shown().clone(), &pages, seq);
        self.reading = Default::default();
        self.ledger = Default::default();
        self.dialogs = Default::default();
        self.waiting.clear();
        self.panels.clear();
        self.status.clear();
        self.footer.reset();
        self.opened_card = None;
        self.overview = None;
        self.history.session = Some(id);
        // The transcript tells of a log that cannot be read.
        let first_prompt = || first_prompt(&pages, seq).ok().flatten();
        self.subject = name.as_deref().map(subject).or_else(first_prompt);
    }

    /// Shows the last pages of a log, until its session has opened.
    pub(crate) fn glimpse(&mut self, ending: &Pages) {
        self.transcript = Transcript::resume(self.shown().clone(), ending, u64::MAX);
    }

    /// Takes what the mailbox held back, in the order in which it happened.
    pub(super) fn catch_up(&mut self, backlog: Backlog) {
        let Backlog { mut logged, standing, skipped_deltas } = backlog;
        let pages = self.own_transcript().pages();
        let mut standing = standing.into_iter().peekable();
        while !logged.is_empty() {
            let events = pages.from(logged.start).unwrap_or_else(|error| {
                self.own_transcript().show(Cell::unreadable(&error));
                Vec::new()
            });
            logged.start = events.last().map_or(logged.end, |last| last.seq.saturating_add(1));
            for event in events.iter().filter(|event| event.seq < logged.end) {
                while let Some(earlier) = standing.next_if(|live| live.seq < event.seq) {
                    self.live(&earlier);
                }
                self.live(event);
            }
            self.trim();
        }
        for event in standing {
            self.live(&event);
        }
        if skipped_deltas {
            self.own_transcript().await_whole_reply();
        }
    }

    /// Keeps what an event says of the session beyond the transcript.
    pub(super) fn note(&mut self, event: &Event) {
        match &event.body {
            Body::UserQueued(queued) if queued.delivery != Delivery::Context => {
                self.waiting.push(queued.clone());
            }
            Body::UserWithdrawn(gone) => self.waiting.retain(|q| !gone.ids.contains(&q.id)),
            Body::UserMessage(message) => {
                self.waiting.retain(|queued| Some(queued.id) != message.queued);
                self.subject = self.subject.take().or_else(|| prompt_subject(event));
            }
            Body::SessionName(named) => self.subject = Some(subject(&named.name)),
            _ => {}
        }
    }
}

fn first_prompt(pages: &Pages, before: u64) -> io::Result<Option<String>> {
    let mut seq = 0;
    while seq < before {
        let events = pages.from(seq)?;
        if let Some(subject) = events.iter().find_map(prompt_subject) {
            return Ok(Some(subject));
        }
        seq = events.last().map_or(before, |last| last.seq.saturating_add(1));
    }
    Ok(None)
}

fn prompt_subject(event: &Event) -> Option<String> {
    let Body::UserMessage(message) = &event.body else { return None };
    matches!(message.source, Source::User | Source::Plugin(_)).then(|| subject(&message.shown()))
}

fn subject(text: &str) -> String {
    first_line(text).chars().take(100).collect()
}
