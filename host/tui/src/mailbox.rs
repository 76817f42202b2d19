//! How other threads reach the screen's loop. Posting only enqueues, and never waits for a frame.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::{Session, Subscriber};
use tellin_events::Event;

use crate::commands::ScreenCommand;
use crate::completion::Request;
use crate::document::Coloured;

pub enum Message {
    Replay(Vec<Event>),
    Live(Event),
    Coloured(Coloured),
    Candidates(Request, Vec<String>),
    Command(ScreenCommand, String),
    Exit(crate::Exit),
    /// Another thread panicked.
    Panic(String),
}

struct Shared {
    messages: Mutex<Vec<Message>>,
    /// The id of the session on the screen.
    shown: Mutex<String>,
    /// Readable while there are messages.
    bell: UnixStream,
    ringer: UnixStream,
}

#[derive(Clone)]
pub struct Mailbox(Arc<Shared>);

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        let (bell, ringer) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ringer.set_nonblocking(true)?;
        Ok(Self(Arc::new(Shared {
            messages: Mutex::default(),
            shown: Mutex::default(),
            bell,
            ringer,
        })))
    }

    pub fn post(&self, message: Message) {
        let mut messages = self.0.messages.lock();
        messages.push(message);
        let is_first = messages.len() == 1;
        drop(messages);
        if is_first {
            let _ = (&self.0.ringer).write(&[0]);
        }
    }

    pub fn take(&self) -> Vec<Message> {
        let _ = (&self.0.bell).read(&mut [0; 64]);
        std::mem::take(&mut self.0.messages.lock())
    }

    /// What to poll for messages.
    pub fn bell(&self) -> &UnixStream {
        &self.0.bell
    }
}

impl Subscriber for Mailbox {
    /// What follows the session's opening is this process's own work, begun before the screen
    /// subscribed and perhaps still running, so it counts as live.
    fn opened(&self, session: &Session, so_far: &[Event]) {
        let (opening, own) = so_far.split_at(so_far.len().min(1));
        let end = opening.first().map_or(0, |event| event.seq);
        let mut past = Vec::new();
        let read =
            session.pages().scan(|event| past.extend((event.seq < end).then(|| event.clone())));
        past.extend_from_slice(opening);
        let mut shown = self.0.shown.lock();
        session.id().clone_into(&mut shown);
        self.post(Message::Replay(past));
        own.iter().for_each(|event| self.post(Message::Live(event.clone())));
        if let Err(error) = read {
            self.post(Message::Panic(format!("The log cannot be read: {error}")));
        }
    }

    /// A session that has left the seat may still be ending its work.
    fn event(&self, session: &Session, event: &Event) {
        let shown = self.0.shown.lock();
        if *shown == session.id() {
            self.post(Message::Live(event.clone()));
        }
    }
}
