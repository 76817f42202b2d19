//! A bounded queue of events for a front end that writes to a pipe, whose reader may stall.

use std::sync::Arc;

use parking_lot::Mutex;
use tellin_events::{Body, Event};
use tokio::sync::Notify;

/// With this many events waiting, streamed text is merged and the next step waits.
const BACKLOG: usize = 1024;
/// How much of a running call's output waits for a reader that is behind. Its result follows.
const OUTPUT_TAIL: usize = 64 << 10;

/// `N` is what the front end tells itself, in order with the events.
pub struct Outbox<N> {
    items: Mutex<Vec<Outgoing<N>>>,
    filled: Notify,
    emptied: Notify,
}

pub enum Outgoing<N> {
    Event(Event),
    Note(N),
}

impl<N> Default for Outbox<N> {
    fn default() -> Self {
        Self { items: Mutex::default(), filled: Notify::new(), emptied: Notify::new() }
    }
}

impl<N> Outbox<N> {
    /// Never waits.
    pub fn push(&self, event: &Event) {
        let mut items = self.items.lock();
        if items.len() >= BACKLOG
            && let Some(Outgoing::Event(last)) = items.last_mut()
            && absorb(last, event)
        {
            return;
        }
        items.push(Outgoing::Event(event.clone()));
        self.filled.notify_one();
    }

    pub fn note(&self, note: N) {
        self.items.lock().push(Outgoing::Note(note));
        self.filled.notify_one();
    }

    /// All that waits, oldest first, once there is anything.
    pub async fn take(&self) -> Vec<Outgoing<N>> {
        loop {
            let items = std::mem::take(&mut *self.items.lock());
            if !items.is_empty() {
                self.emptied.notify_waiters();
                return items;
            }
            self.filled.notified().await;
        }
    }

    /// Returns once the reader has caught up, for [`crate::Subscriber::ready`].
    pub async fn has_room(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.items.lock().len() < BACKLOG {
                return;
            }
            emptied.await;
        }
    }
}

/// Adds `next` to `last` if it only continues it.
fn absorb(last: &mut Event, next: &Event) -> bool {
    match (&mut last.body, &next.body) {
        (Body::AssistantChunk(old), Body::AssistantChunk(new))
            if old.kind == new.kind && old.delta.is_some() && new.delta.is_some() =>
        {
            let text = Arc::make_mut(old).delta.get_or_insert_default();
            text.push_str(new.delta.as_deref().unwrap_or_default());
        }
        (Body::ToolOutput(old), Body::ToolOutput(new)) if old.id == new.id => {
            let text = &mut Arc::make_mut(old).text;
            text.push_str(&new.text);
            if text.len() > 2 * OUTPUT_TAIL {
                let cut = text.ceil_char_boundary(text.len() - OUTPUT_TAIL);
                text.replace_range(..cut, "[…]\n");
            }
        }
        _ => return false,
    }
    last.seq = next.seq;
    last.time = next.time;
    true
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tellin_events::{AssistantChunk, ChunkKind};

    use super::*;

    #[test]
    fn a_stalled_reader_loses_no_text_and_holds_the_next_step_up() {
        let outbox = Outbox::<()>::default();
        let body = Body::from(AssistantChunk { kind: ChunkKind::Text, delta: Some("ab".into()) });
        for seq in 0..100_000 {
            outbox.push(&Event { seq, time: 0, body: body.clone() });
        }
        assert!(outbox.has_room().now_or_never().is_none());
        let events = outbox.take().now_or_never().unwrap();
        let bytes = events.iter().map(|item| match item {
            Outgoing::Event(Event { body: Body::AssistantChunk(chunk), .. }) => {
                chunk.delta.as_ref().unwrap().len()
            }
            _ => 0,
        });
        assert_eq!((bytes.sum::<usize>(), events.len()), (200_000, BACKLOG));
        assert!(outbox.has_room().now_or_never().is_some());
    }
}
