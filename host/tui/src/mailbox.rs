//! How other threads reach the screen's loop. Posting only enqueues, and never waits for a frame.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_events::{Body, Event};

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
        Ok(Self(Arc::new(Shared { messages: Mutex::default(), bell, ringer })))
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

impl tellin_agent::Subscriber for Mailbox {
    /// What follows the session's opening is this process's own work, begun before the screen
    /// subscribed and perhaps still running, so it counts as live.
    fn replay(&self, events: &[Event]) {
        let opens =
            |event: &Event| matches!(event.body, Body::SessionStart(_) | Body::SessionResume(_));
        let (past, own) =
            events.split_at(events.iter().rposition(opens).map_or(events.len(), |at| at + 1));
        self.post(Message::Replay(past.to_vec()));
        own.iter().for_each(|event| self.live(event));
    }

    fn live(&self, event: &Event) {
        self.post(Message::Live(event.clone()));
    }
}
