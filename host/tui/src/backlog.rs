//! The events that come while the screen is far behind, as when its terminal has stopped reading.
//! The agent does not wait and memory does not grow: what is logged is read back later, what is
//! streamed is skipped, and of the rest only what still holds is kept.

use std::ops::Range;

use tellin_events::{Body, Content, Event};

#[derive(Default)]
pub(crate) struct Backlog {
    /// The `seq`s of the logged events.
    pub logged: Range<u64>,
    /// Live events, in order.
    pub standing: Vec<Event>,
    /// Some of a reply's text was skipped.
    pub skipped_deltas: bool,
}

impl Backlog {
    pub(crate) fn add(&mut self, event: &Event) {
        match &event.body {
            body if body.is_logged() => {
                let start = if self.logged.is_empty() { event.seq } else { self.logged.start };
                self.logged = start..event.seq.saturating_add(1);
            }
            Body::AssistantChunk(_) => self.skipped_deltas = true,
            Body::ToolOutput(_) => {}
            body => {
                let earlier = self.standing.iter().position(|old| outdates(body, &old.body));
                let outdated = earlier.map(|position| self.standing.remove(position));
                let only_ends = matches!(body, Body::AskClose(_) | Body::PluginWait(_));
                if outdated.is_none() || !only_ends {
                    self.standing.push(event.clone());
                }
            }
        }
    }
}

fn outdates(new: &Body, old: &Body) -> bool {
    match (new, old) {
        (Body::UiPanel(new), Body::UiPanel(old)) => new.plugin == old.plugin && new.key == old.key,
        (Body::UiFooter(new), Body::UiFooter(old)) => {
            new.plugin == old.plugin && new.key == old.key
        }
        (Body::ChildEvent(new), Body::ChildEvent(old)) => {
            new.id == old.id && new.event.body.kind() == old.event.body.kind()
        }
        (Body::AskClose(close), Body::AskOpen(open)) => close.id == open.id,
        (Body::PluginWait(new), Body::PluginWait(old)) => {
            new.plugin == old.plugin && old.waiting && !new.waiting
        }
        (
            Body::SessionUsage(_)
            | Body::SessionSaving(_)
            | Body::ModelSelect(_)
            | Body::ModeSelect(_)
            | Body::TurnCancel(_)
            | Body::JobCount(_)
            | Body::CommandList(_),
            _,
        ) => new.kind() == old.kind(),
        _ => false,
    }
}

/// About how many bytes an event keeps alive while it waits.
pub(crate) fn weight(event: &Event) -> usize {
    let text = match &event.body {
        Body::AssistantChunk(chunk) => chunk.delta.as_ref().map_or(0, String::len),
        Body::ToolOutput(output) => output.text.len(),
        Body::ToolResult(result) => {
            let length =
                |part: &Content| if let Content::Text(text) = part { text.len() } else { 0 };
            result.content.iter().map(length).sum()
        }
        Body::ChildEvent(passed) => weight(&passed.event),
        _ => 1024,
    };
    size_of::<Event>() + text
}
