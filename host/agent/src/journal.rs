//! The one way out for events: stamp, log, project, then tell the subscribers.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use tellin_events::{
    Body, Event, FORMAT_VERSION, Level, SessionSaving, SessionStart, SessionUsage, UiNotice,
};
use tellin_session::{Blobs, Clock, Log, Session, State, resumption};

use crate::Subscriber;

pub(crate) struct Journal {
    pub id: String,
    pub blobs: Blobs,
    pub log: Log,
    pub state: State,
    /// The logged events.
    pub events: Vec<Event>,
    /// Why the log lacks some of `events`.
    pub unsaved: Option<String>,
    clock: Arc<dyn Clock>,
    subscribers: Vec<Arc<dyn Subscriber>>,
    /// Live events that still hold, for a subscriber that comes late.
    standing: Vec<Body>,
}

impl Journal {
    pub fn open(session: Session, cwd: &Path, clock: Arc<dyn Clock>) -> Self {
        let Session { id, log, blobs, records } = session;
        let state = State::of(&records.events);
        let mut opening = if records.events.is_empty() {
            let cwd = cwd.to_string_lossy().into_owned();
            vec![SessionStart { version: FORMAT_VERSION, id: id.clone(), cwd, parent: None }.into()]
        } else {
            resumption(&records.events, &state)
        };
        if let Some(first) = records.damaged.first() {
            let text = format!(
                "{} damaged record(s) in {} were skipped, the first on line {first}. The rest was recovered.",
                records.damaged.len(),
                log.path().display(),
            );
            opening.push(UiNotice { plugin: None, level: Level::Warning, text }.into());
        }
        let (events, subscribers, standing) = (records.events, Vec::new(), Vec::new());
        let mut journal =
            Self { id, blobs, log, state, events, unsaved: None, clock, subscribers, standing };
        opening.into_iter().for_each(|body| journal.emit(body));
        journal
    }

    /// Becomes `next`, keeping the subscribers and what holds for the process as a whole.
    pub fn switch_to(&mut self, next: Journal) {
        let previous = std::mem::replace(self, next);
        let outlives_session =
            |body: &Body| !matches!(body, Body::SessionSaving(_) | Body::SessionUsage(_));
        self.standing.extend(previous.standing.into_iter().filter(outlives_session));
        previous.subscribers.into_iter().for_each(|subscriber| self.subscribe(subscriber));
    }

    pub fn subscribe(&mut self, subscriber: Arc<dyn Subscriber>) {
        subscriber.replay(&self.events);
        for body in self.standing.clone().into_iter().chain([self.usage()]) {
            subscriber.live(&self.stamp(body));
        }
        self.subscribers.push(subscriber);
    }

    /// A number that no other event of this session has used as an id.
    pub fn next_id(&self) -> u64 {
        self.state.last_seq.saturating_add(1)
    }

    pub fn emit(&mut self, body: Body) {
        let event = self.stamp(body);
        if !event.body.is_logged() {
            self.remember(&event.body);
            return self.publish(&event);
        }
        let unsaved = self.log.append(&event).err();
        self.state.apply(&event);
        self.publish(&event);
        let changes_usage = matches!(
            event.body,
            Body::RequestPrefix(_)
                | Body::AssistantMessage(_)
                | Body::CompactSummary(_)
                | Body::PluginUsage(_)
                | Body::TurnEnd(_)
        );
        self.events.push(event);
        if changes_usage {
            self.emit(self.usage());
        }
        self.report_saving(unsaved.map(|error| format!("{}: {error}", self.log.path().display())));
    }

    /// Writes what an earlier failure held back, and gives the file to sync.
    pub fn flush(&mut self) -> Option<Arc<File>> {
        if self.log.flush().is_ok() {
            self.report_saving(None);
        }
        self.log.file()
    }

    pub fn report_saving(&mut self, error: Option<String>) {
        if error.is_some() != self.unsaved.is_some() {
            self.unsaved.clone_from(&error);
            self.emit(SessionSaving { error }.into());
        }
    }

    fn usage(&self) -> Body {
        SessionUsage { total: self.state.usage, context: self.state.history.tokens() }.into()
    }

    fn stamp(&mut self, body: Body) -> Event {
        self.state.last_seq = self.next_id();
        Event { seq: self.state.last_seq, time: self.clock.now(), body }
    }

    fn publish(&self, event: &Event) {
        self.subscribers.iter().for_each(|subscriber| subscriber.live(event));
    }

    fn remember(&mut self, body: &Body) {
        match body {
            Body::ModelSelect(_)
            | Body::ModeSelect(_)
            | Body::CommandList(_)
            | Body::JobCount(_)
            | Body::SessionSaving(_) => {
                self.standing.retain(|old| old.kind() != body.kind());
                self.standing.push(body.clone());
            }
            Body::AskOpen(_) => self.standing.push(body.clone()),
            Body::AskClose(close) => {
                self.standing
                    .retain(|old| !matches!(old, Body::AskOpen(open) if open.id == close.id));
            }
            Body::UiPanel(new) => {
                self.standing.retain(|old| !matches!(old, Body::UiPanel(old) if (&old.plugin, &old.key) == (&new.plugin, &new.key)));
                self.standing.extend(new.card.is_some().then(|| body.clone()));
            }
            Body::UiFooter(new) => {
                self.standing.retain(|old| !matches!(old, Body::UiFooter(old) if (&old.plugin, &old.key) == (&new.plugin, &new.key)));
                self.standing.extend(new.text.is_some().then(|| body.clone()));
            }
            _ => {}
        }
    }
}
