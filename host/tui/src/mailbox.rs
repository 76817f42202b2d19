//! How other threads reach the screen's loop. Posting only enqueues, and never waits for a frame.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tellin_agent::{Session, Subscriber};
use tellin_events::{Body, Event};
use tellin_session::Pages;

use crate::backlog::{self, Backlog};
use crate::commands::ScreenCommand;
use crate::completion::Request;
use crate::document::Coloured;

/// Once the waiting events weigh this much, later ones go into a backlog.
const MOST_BYTES: usize = 2 << 20;

/// A session to show from now on.
pub(crate) struct Opening {
    pub id: String,
    /// Filled in by the screen's loop, since a subscriber may not ask for it.
    pub name: Option<String>,
    pub pages: Pages,
    /// Events before this one are read from the pages. The rest come live.
    pub seq: u64,
}

pub(crate) enum Message {
    Replay(Opening),
    Live(Event),
    Backlog(Backlog),
    /// With the number of the visit.
    Visited(u64, Visited),
    Coloured(Coloured),
    Candidates(Request, Vec<String>),
    Command(ScreenCommand, String),
    Overview(crate::Overview),
    /// What the clipboard held, or why nothing came of it.
    Image(Result<tempfile::TempPath, &'static str>),
    Exit(crate::Exit),
    /// Another thread panicked.
    Panic(String),
}

/// News of a child agent whose transcript the user has opened.
pub(crate) enum Visited {
    /// Its log, and the `seq` from which its events come live.
    Opened(Pages, u64),
    Event(Event),
    /// All that it had logged has come, but not the deltas of a reply that is under way.
    CaughtUp,
}

/// Passes a running child's events on, until the user opens another.
pub(crate) struct Visitor {
    pub mailbox: Mailbox,
    pub number: u64,
    /// The number of the latest visit.
    pub latest: Arc<AtomicU64>,
}

impl Subscriber for Visitor {
    fn opened(&self, child: &Session, so_far: &[Event]) {
        let step = so_far.iter().rposition(|event| matches!(event.body, Body::StepStart(_)));
        let live = &so_far[step.unwrap_or(0)..];
        let opened = Visited::Opened(child.pages().clone(), live.first().map_or(0, |it| it.seq));
        self.mailbox.post(Message::Visited(self.number, opened));
        for event in live {
            self.event(child, event);
        }
        if matches!(live.last().map(|event| &event.body), Some(Body::AssistantChunk(_))) {
            self.mailbox.post(Message::Visited(self.number, Visited::CaughtUp));
        }
    }

    fn event(&self, _: &Session, event: &Event) {
        if self.latest.load(Ordering::Relaxed) == self.number {
            self.mailbox.post(Message::Visited(self.number, Visited::Event(event.clone())));
        }
    }
}

#[derive(Default)]
struct Queue {
    messages: Vec<Message>,
    bytes: usize,
}

struct Inbox {
    queue: Mutex<Queue>,
    /// The id of the session on the screen.
    shown: Mutex<String>,
    /// Readable while there are messages.
    bell: UnixStream,
    ringer: UnixStream,
}

#[derive(Clone)]
pub(crate) struct Mailbox(Arc<Inbox>);

impl Mailbox {
    pub(crate) fn new() -> io::Result<Self> {
        let (bell, ringer) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ringer.set_nonblocking(true)?;
        Ok(Self(Arc::new(Inbox { queue: Mutex::default(), shown: Mutex::default(), bell, ringer })))
    }

    pub(crate) fn post(&self, message: Message) {
        self.enqueue(|queue| queue.messages.push(message));
    }

    pub(crate) fn post_event(&self, event: &Event) {
        self.enqueue(|queue| match queue.messages.last_mut() {
            Some(Message::Backlog(backlog)) => backlog.add(event),
            _ if queue.bytes > MOST_BYTES => {
                let mut backlog = Backlog::default();
                backlog.add(event);
                queue.messages.push(Message::Backlog(backlog));
            }
            _ => {
                queue.bytes += backlog::weight(event);
                queue.messages.push(Message::Live(event.clone()));
            }
        });
    }

    fn enqueue(&self, add: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.queue.lock();
        let is_first = queue.messages.is_empty();
        add(&mut queue);
        drop(queue);
        if is_first {
            let _ = (&self.0.ringer).write(&[0]);
        }
    }

    pub(crate) fn take(&self) -> Vec<Message> {
        let _ = (&self.0.bell).read(&mut [0; 64]);
        std::mem::take(&mut *self.0.queue.lock()).messages
    }

    /// What to poll for messages.
    pub(crate) fn bell(&self) -> &UnixStream {
        &self.0.bell
    }
}

impl Subscriber for Mailbox {
    /// What follows the session's opening is this process's own work, begun before the screen
    /// subscribed and perhaps still running, so it counts as live.
    fn opened(&self, session: &Session, so_far: &[Event]) {
        let mut shown = self.0.shown.lock();
        session.id().clone_into(&mut shown);
        self.post(Message::Replay(Opening {
            id: shown.clone(),
            name: None,
            pages: session.pages().clone(),
            seq: so_far.first().map_or(0, |event| event.seq),
        }));
        for event in so_far {
            self.post_event(event);
        }
    }

    /// A session that has left the seat may still be ending its work.
    fn event(&self, session: &Session, event: &Event) {
        let shown = self.0.shown.lock();
        if *shown == session.id() {
            self.post_event(event);
        }
    }
}
