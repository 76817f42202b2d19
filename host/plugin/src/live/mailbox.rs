//! The bounded queue between the agent, which never waits, and one plugin's subscriber.

use std::collections::VecDeque;
use std::sync::Arc;

use tellin_events::{AssistantChunk, Body, ChunkKind, Event};

use crate::contract::delivery::{Parcel, for_plugin};
use crate::contract::limits::{KB, MAILBOX_DELTA_BYTES, MAILBOX_EVENTS, MB};
use crate::contract::manifest::KindSet;
use crate::contract::wit;

const BATCH_EVENTS: usize = 256;
const BATCH_BYTES: usize = MB;
const MERGED_DELTA_BYTES: usize = 64 * KB;

/// `S` is the session that each event is of.
#[derive(Debug)]
pub(crate) struct Mailbox<S> {
    kinds: KindSet,
    sees_content: bool,
    queue: VecDeque<(S, Item)>,
    delta_bytes: usize,
    missed: u64,
}

#[derive(Debug)]
enum Item {
    Event(KindSet, Arc<Parcel>),
    /// A run of deltas, under the latest one's number and time.
    Deltas {
        seq: u64,
        time: i64,
        kind: ChunkKind,
        text: String,
    },
}

fn delta_of(event: &Event) -> Option<(ChunkKind, &str)> {
    match &event.body {
        Body::AssistantChunk(chunk) => Some((chunk.kind, chunk.delta.as_deref()?)),
        _ => None,
    }
}

impl<S> Default for Mailbox<S> {
    /// Keeps everything until the plugin has loaded and said what it wants.
    fn default() -> Self {
        Self {
            kinds: KindSet::ALL,
            sees_content: true,
            queue: VecDeque::new(),
            delta_bytes: 0,
            missed: 0,
        }
    }
}

impl<S: Clone + PartialEq> Mailbox<S> {
    pub(crate) fn subscribe(&mut self, kinds: KindSet, sees_content: bool) {
        (self.kinds, self.sees_content) = (kinds, sees_content);
        if kinds == KindSet::default() {
            self.clear();
        }
    }

    pub(crate) fn wants(&self, kind: KindSet, event: &Event) -> bool {
        self.kinds.meets(kind) && (self.sees_content || delta_of(event).is_none())
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn clear(&mut self) {
        (self.queue, self.delta_bytes, self.missed) = (VecDeque::new(), 0, 0);
    }

    pub(crate) fn push(&mut self, session: &S, kind: KindSet, parcel: &Arc<Parcel>) {
        let event = &parcel.event;
        match (delta_of(event), self.queue.back_mut()) {
            (Some((new, delta)), Some((last, Item::Deltas { seq, time, kind, text })))
                if last == session && new == *kind && text.len() < MERGED_DELTA_BYTES =>
            {
                (*seq, *time) = (event.seq, event.time);
                text.push_str(delta);
            }
            (Some((kind, delta)), _) => {
                let (seq, time) = (event.seq, event.time);
                self.queue.push_back((
                    session.clone(),
                    Item::Deltas { seq, time, kind, text: delta.into() },
                ));
            }
            (None, _) => self.queue.push_back((session.clone(), Item::Event(kind, parcel.clone()))),
        }
        self.delta_bytes += delta_of(event).map_or(0, |(_, delta)| delta.len());
        while self.queue.len() > MAILBOX_EVENTS || self.delta_bytes > MAILBOX_DELTA_BYTES {
            self.pop();
            self.missed += 1;
        }
    }

    fn pop(&mut self) -> Option<Item> {
        let (_, item) = self.queue.pop_front()?;
        if let Item::Deltas { text, .. } = &item {
            self.delta_bytes -= text.len();
        }
        Some(item)
    }

    /// The oldest events, as far as they are of one session. They are still unserialised, so that
    /// the mailbox is held only for a moment.
    pub(crate) fn take(&mut self) -> Option<(S, Batch)> {
        let session = self.queue.front()?.0.clone();
        let alike =
            self.queue.iter().take(BATCH_EVENTS).take_while(|(of, _)| *of == session).count();
        let items = std::iter::from_fn(|| self.pop()).take(alike).collect();
        let missed = std::mem::take(&mut self.missed);
        Some((session, Batch { items, kinds: self.kinds, sees_content: self.sees_content, missed }))
    }
}

/// Yields the arguments of `on-events`, in portions that suit a guest's memory.
pub(crate) struct Batch {
    items: VecDeque<Item>,
    kinds: KindSet,
    sees_content: bool,
    missed: u64,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }
}

impl Iterator for Batch {
    type Item = (Vec<wit::Event>, u64);

    fn next(&mut self) -> Option<Self::Item> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(item) = self.items.pop_front()
        {
            let event = match item {
                Item::Event(kind, parcel) if self.kinds.meets(kind) => {
                    parcel.open(self.sees_content)
                }
                Item::Deltas { seq, time, kind, text }
                    if self.kinds.meets(KindSet::of("assistant/chunk")) =>
                {
                    let body = AssistantChunk { kind, delta: Some(text) }.into();
                    for_plugin(&Event { seq, time, body }, self.sees_content)
                }
                _ => None,
            };
            bytes += event.as_ref().map_or(0, |event| event.data.len());
            events.extend(event);
        }
        let missed = std::mem::take(&mut self.missed);
        (!events.is_empty() || missed > 0).then_some((events, missed))
    }
}

#[cfg(test)]
mod tests {
    use tellin_events::{TurnStart, UserMessage};

    use super::*;

    fn push(mailbox: &mut Mailbox<u8>, seq: u64, body: impl Into<Body>) {
        let event = Event { seq, time: 0, body: body.into() };
        mailbox.push(&0, KindSet::of(event.body.kind()), &Arc::new(Parcel::new(event)));
    }

    fn delta(text: &str) -> AssistantChunk {
        AssistantChunk { kind: ChunkKind::Text, delta: Some(text.into()) }
    }

    fn data(mailbox: &mut Mailbox<u8>) -> Vec<String> {
        mailbox.take().unwrap().1.flat_map(|(events, _)| events).map(|event| event.data).collect()
    }

    #[test]
    fn neighbouring_deltas_merge_and_order_is_kept() {
        let mut mailbox = Mailbox::default();
        push(&mut mailbox, 1, delta("a"));
        push(&mut mailbox, 2, delta("b"));
        push(&mut mailbox, 3, TurnStart { turn: 1 });
        push(&mut mailbox, 4, delta("c"));
        assert_eq!(
            data(&mut mailbox),
            [r#"{"kind":"text","delta":"ab"}"#, r#"{"turn":1}"#, r#"{"kind":"text","delta":"c"}"#]
        );
    }

    #[test]
    fn an_overflow_drops_the_oldest_and_says_how_many() {
        let mut mailbox = Mailbox::default();
        for seq in 0..MAILBOX_EVENTS as u64 + 7 {
            push(&mut mailbox, seq, TurnStart { turn: 1 });
        }
        let (events, missed) = mailbox.take().unwrap().1.next().unwrap();
        assert_eq!((events[0].seq, missed), (7, 7));
        assert_eq!(mailbox.take().unwrap().1.next().unwrap().1, 0);
    }

    #[test]
    fn what_queued_during_the_load_obeys_the_grant() {
        let mut mailbox = Mailbox::default();
        push(&mut mailbox, 1, UserMessage::text("private"));
        push(&mut mailbox, 2, delta("private"));
        push(&mut mailbox, 3, TurnStart { turn: 1 });
        mailbox.subscribe(KindSet::ALL, false);
        assert_eq!(data(&mut mailbox), [r#"{"turn":1}"#]);
    }
}
