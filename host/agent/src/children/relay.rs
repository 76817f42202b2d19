//! Tells a session what its child does, and books the child's cost to it.

use std::sync::Arc;

use parking_lot::Mutex;
use tellin_events::{AssistantChunk, Body, ChildEvent, Event, Level, PluginUsage, TurnEnd};

use crate::{Session, Subscriber};

/// Deltas pass only as a sign of life, at most this often.
const HEARTBEAT_MS: i64 = 1000;

/// It emits under the child's journal's lock, so a parent's is always taken after its child's.
pub(super) struct Relay {
    parent: Session,
    plugin: String,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    steps: u32,
    ending: Option<Arc<TurnEnd>>,
    last_passed: i64,
}

impl Relay {
    pub(super) fn new(parent: &Session, plugin: &str) -> Self {
        Self { parent: parent.clone(), plugin: plugin.into(), progress: Mutex::default() }
    }

    /// The steps that the child has begun, and how its last turn ended.
    pub(super) fn progress(&self) -> (u32, Option<Arc<TurnEnd>>) {
        let progress = self.progress.lock();
        (progress.steps, progress.ending.clone())
    }

    /// What the parent's front end gets of an event.
    fn passed(&self, event: &Event) -> Option<Body> {
        let mut progress = self.progress.lock();
        let body = match &event.body {
            Body::AssistantChunk(chunk) if chunk.delta.is_some() => {
                if event.time - progress.last_passed < HEARTBEAT_MS {
                    return None;
                }
                AssistantChunk { kind: chunk.kind, delta: Some(String::new()) }.into()
            }
            Body::StepStart(start) => {
                progress.steps = start.step;
                event.body.clone()
            }
            Body::TurnEnd(end) => {
                progress.ending = Some(end.clone());
                event.body.clone()
            }
            Body::RequestPrefix(_) | Body::UserQueued(_) | Body::FileRead(_) => return None,
            Body::TurnCancel(_) | Body::PluginWait(_) | Body::ChildEvent(_) => event.body.clone(),
            body if body.is_logged() => body.clone(),
            _ => return None,
        };
        progress.last_passed = event.time;
        Some(body)
    }
}

impl Subscriber for Relay {
    fn event(&self, child: &Session, event: &Event) {
        let usage = match &event.body {
            Body::AssistantMessage(reply) => reply.usage,
            Body::CompactSummary(summary) => summary.usage,
            Body::LlmUsage(spent) => Some(spent.usage),
            Body::PluginUsage(spent) => Some(spent.usage),
            _ => None,
        };
        if let Some(usage) = usage {
            self.parent.journal().emit(PluginUsage { plugin: self.plugin.clone(), usage }.into());
        }
        // What went wrong is for the user, who may never open the child's transcript.
        if matches!(&event.body, Body::UiNotice(notice) if notice.level != Level::Info) {
            self.parent.journal().emit(event.body.clone());
        } else if let Some(body) = self.passed(event) {
            let event = Event { body, ..*event };
            self.parent.journal().emit(ChildEvent { id: child.id().into(), event }.into());
        }
    }
}
