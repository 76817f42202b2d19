//! What each running child agent is doing, in the words of the status line.

use std::sync::Arc;

use tellin_events::{Body, ChildStart, Event};

use super::turn::Turn;

#[derive(Default)]
pub(super) struct Children(Vec<Child>);

struct Child {
    start: Arc<ChildStart>,
    since: i64,
    turn: Turn,
    step: u32,
    questions: Vec<u64>,
}

impl Children {
    pub(super) fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::ChildStart(start) => self.0.push(Child {
                start: start.clone(),
                since: event.time,
                turn: Turn::start(event.time),
                step: 1,
                questions: Vec::new(),
            }),
            Body::ChildEnd(end) => self.0.retain(|child| child.start.id != end.id),
            Body::ChildEvent(passed) if let Some(child) = self.get(&passed.id) => {
                child.turn.apply(&passed.event);
                if let Body::StepStart(start) = &passed.event.body {
                    child.step = start.step;
                }
            }
            Body::AskOpen(ask)
                if let Some(child) = ask.child.as_ref().and_then(|id| self.get(id)) =>
            {
                child.questions.push(ask.id);
                child.turn.await_answer(ask.id);
            }
            Body::AskClose(close) => {
                for child in self.0.iter_mut().filter(|child| child.questions.contains(&close.id)) {
                    child.questions.retain(|id| *id != close.id);
                    child.turn.apply(event);
                }
            }
            _ => {}
        }
    }

    fn get(&mut self, id: &str) -> Option<&mut Child> {
        self.0.iter_mut().find(|child| child.start.id == id)
    }

    /// When the oldest began.
    pub(super) fn since(&self) -> Option<i64> {
        self.0.first().map(|child| child.since)
    }

    /// The name of one that waits for the user.
    pub(super) fn asking(&self) -> Option<&str> {
        self.0.iter().find(|child| !child.questions.is_empty()).map(|child| &*child.start.name)
    }

    pub(super) fn describe(&self, now: i64) -> impl Iterator<Item = (&ChildStart, String)> {
        self.0.iter().map(move |child| {
            let (label, clocks) = child.turn.describe(now, None);
            (&*child.start, format!("step {} · {label}{clocks}", child.step))
        })
    }
}
