//! The one way out for events: stamp, log, fold, then tell the subscribers.

use std::any::Any;
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::MutexGuard;
use tellin_events::{Body, Event, SessionSaving, SessionUsage};
use tellin_session::{Log, State};

use crate::{Fold, Session, Subscriber};

/// It keeps no event: only what the folds make of them.
pub(crate) struct Journal {
    pub log: Log,
    pub state: State,
    /// Why the file lacks some of the log.
    pub unsaved: Option<String>,
    pub subscribers: Vec<Arc<dyn Subscriber>>,
    folds: Vec<Box<dyn Fold>>,
    standing: Standing,
    /// The `seq` of the first event since this process opened the log.
    opened_at: u64,
}

/// A session's journal, locked.
pub(crate) struct Pen<'a> {
    session: &'a Session,
    journal: MutexGuard<'a, Journal>,
}

impl Journal {
    /// Folds the log in one pass. Also gives the numbers of its damaged lines.
    pub(crate) fn replay(
        mut log: Log,
        mut folds: Vec<Box<dyn Fold>>,
    ) -> io::Result<(Self, Vec<usize>)> {
        let mut state = State::default();
        let damaged = log.replay(|event| {
            state.apply(&event);
            for fold in &mut folds {
                fold.apply(&event);
            }
        })?;
        let journal = Self {
            log,
            opened_at: state.last_seq.saturating_add(1),
            state,
            unsaved: None,
            subscribers: Vec::new(),
            folds,
            standing: Standing::default(),
        };
        Ok((journal, damaged))
    }

    /// A number that no other event of this session has used as an id.
    pub(crate) fn next_id(&self) -> u64 {
        self.state.last_seq.saturating_add(1)
    }

    pub(crate) fn fold<F: Fold + Default>(&mut self) -> &F {
        if !self.folds.iter().any(|fold| (&**fold as &dyn Any).is::<F>()) {
            let mut late = F::default();
            if let Err(error) = self.log.pages().scan(|event| late.apply(event)) {
                tracing::warn!(%error, "a fold could not read the whole log");
            }
            self.folds.push(Box::new(late));
        }
        let mut folds = self.folds.iter();
        folds.find_map(|fold| (&**fold as &dyn Any).downcast_ref()).expect("it was just added")
    }

    fn usage(&self) -> Body {
        SessionUsage { total: self.state.usage, context: self.state.history.tokens() }.into()
    }

    fn since_opening(&self) -> Vec<Event> {
        let mut events: Vec<Event> = Vec::new();
        loop {
            let next = events.last().map_or(self.opened_at, |last| last.seq.saturating_add(1));
            match self.log.pages().from(next) {
                Ok(page) if !page.is_empty() && next < u64::MAX => events.extend(page),
                _ => return events,
            }
        }
    }
}

impl<'a> Pen<'a> {
    pub(crate) fn new(session: &'a Session) -> Self {
        Self { session, journal: session.0.journal.lock() }
    }

    pub(crate) fn subscribe(&mut self, subscriber: Arc<dyn Subscriber>) {
        subscriber.opened(self.session, &self.since_opening());
        for body in self.standing.bodies().into_iter().chain([self.usage()]) {
            subscriber.event(self.session, &self.stamp(body));
        }
        self.subscribers.push(subscriber);
    }

    /// Gives the event's `seq`.
    pub(crate) fn emit(&mut self, body: Body) -> u64 {
        let event = self.stamp(body);
        if !event.body.is_logged() {
            self.standing.apply(&event.body);
            self.publish(&event);
            return event.seq;
        }
        tracing::debug!(session = self.session.id(), seq = event.seq, kind = event.body.kind());
        let unsaved = self.log.append(&event).err();
        self.state.apply(&event);
        for fold in &mut self.folds {
            fold.apply(&event);
        }
        self.publish(&event);
        let changes_usage = matches!(
            event.body,
            Body::RequestPrefix(_)
                | Body::AssistantMessage(_)
                | Body::CompactSummary(_)
                | Body::ContextRewrite(_)
                | Body::LlmUsage(_)
                | Body::PluginUsage(_)
                | Body::TurnEnd(_)
        );
        if changes_usage {
            self.emit(self.usage());
        }
        self.report_saving(unsaved.map(|error| format!("{}: {error}", self.log.path().display())));
        event.seq
    }

    /// Writes what an earlier failure held back, and gives the file to sync.
    pub(crate) fn flush(&mut self) -> Option<Arc<File>> {
        if self.log.flush().is_ok() {
            self.report_saving(None);
        }
        self.log.file()
    }

    pub(crate) fn report_saving(&mut self, error: Option<String>) {
        if error.is_some() != self.unsaved.is_some() {
            tracing::warn!(?error, "saving the log");
            self.unsaved.clone_from(&error);
            self.emit(SessionSaving { error }.into());
        }
    }

    /// Later events reach neither the file nor anybody.
    pub(crate) fn close(&mut self) {
        self.flush();
        self.log.release();
        for subscriber in std::mem::take(&mut self.subscribers) {
            subscriber.closed(self.session);
        }
    }

    fn stamp(&mut self, body: Body) -> Event {
        self.state.last_seq = self.next_id();
        Event { seq: self.state.last_seq, time: self.session.clock().now(), body }
    }

    fn publish(&self, event: &Event) {
        for subscriber in &self.subscribers {
            subscriber.event(self.session, event);
        }
    }
}

impl Deref for Pen<'_> {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.journal
    }
}

impl DerefMut for Pen<'_> {
    fn deref_mut(&mut self) -> &mut Journal {
        &mut self.journal
    }
}

/// The live events that still hold, for whoever comes late.
#[derive(Default)]
pub(crate) struct Standing(Vec<Body>);

impl Standing {
    pub(crate) fn bodies(&self) -> Vec<Body> {
        self.0.clone()
    }

    pub(crate) fn apply(&mut self, body: &Body) {
        let holds = match body {
            Body::ModelSelect(_)
            | Body::ModeSelect(_)
            | Body::CommandList(_)
            | Body::JobCount(_)
            | Body::SessionSaving(_)
            | Body::CheckpointState(_)
            | Body::AskOpen(_) => true,
            Body::AskClose(_) => false,
            Body::UiPanel(panel) => panel.card.is_some(),
            Body::UiFooter(item) => item.text.is_some(),
            _ => return,
        };
        self.0.retain(|old| !supersedes(body, old));
        self.0.extend(holds.then(|| body.clone()));
    }
}

fn supersedes(new: &Body, old: &Body) -> bool {
    match (new, old) {
        (Body::AskOpen(_), _) => false,
        (Body::AskClose(new), Body::AskOpen(old)) => new.id == old.id,
        (Body::UiPanel(new), Body::UiPanel(old)) => new.plugin == old.plugin && new.key == old.key,
        (Body::UiFooter(new), Body::UiFooter(old)) => {
            new.plugin == old.plugin && new.key == old.key
        }
        _ => new.kind() == old.kind(),
    }
}
