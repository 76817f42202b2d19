//! An event as a plugin may see it.

use std::sync::OnceLock;

use tellin_events::*;

use crate::contract::wit;

/// One event on its way to any number of plugins. Each of its two forms is serialised at most
/// once, by the first plugin to take it.
#[derive(Debug)]
pub(crate) struct Parcel {
    pub event: Event,
    whole: OnceLock<Option<String>>,
    without_content: OnceLock<Option<String>>,
}

impl Parcel {
    pub(crate) fn new(event: Event) -> Self {
        Self { event, whole: OnceLock::new(), without_content: OnceLock::new() }
    }

    pub(crate) fn open(&self, sees_content: bool) -> Option<wit::Event> {
        let form = if sees_content { &self.whole } else { &self.without_content };
        let data = form.get_or_init(|| data_of(&self.event.body, sees_content));
        Some(envelope(&self.event, data.clone()?))
    }
}

/// `None` if such a plugin may not see the event at all.
pub(crate) fn for_plugin(event: &Event, sees_content: bool) -> Option<wit::Event> {
    Some(envelope(event, data_of(&event.body, sees_content)?))
}

fn envelope(event: &Event, data: String) -> wit::Event {
    wit::Event { seq: event.seq, time: event.time, kind: event.body.kind().into(), data }
}

fn data_of(body: &Body, sees_content: bool) -> Option<String> {
    match body {
        // A plugin's state is its own.
        Body::PluginState(_) => None,
        Body::ToolOutput(output) if output.screen_only => None,
        _ if sees_content => serde_json::to_string(body).ok(),
        _ => serde_json::to_string(&without_content(body)?).ok(),
    }
}

/// Lifecycle, timing and usage in their usual shape. Fields are copied by name, so that a kind or
/// a field that is added later is withheld until it is listed here.
fn without_content(body: &Body) -> Option<Body> {
    let blank = |text: &Option<String>| text.as_ref().map(|_| String::new());
    Some(match body {
        Body::SessionStart(_)
        | Body::SessionResume(_)
        | Body::SessionMode(_)
        | Body::SessionUsage(_)
        | Body::LlmUsage(_)
        | Body::ModelSelect(_)
        | Body::ModeSelect(_)
        | Body::TurnStart(_)
        | Body::TurnCancel(_)
        | Body::StepStart(_)
        | Body::StepEnd(_)
        | Body::CompactStart(_)
        | Body::JobCount(_)
        | Body::PluginUsage(_) => body.clone(),
        Body::AssistantChunk(chunk) if chunk.delta.is_none() => body.clone(),
        Body::TurnEnd(end) => TurnEnd { error: blank(&end.error), ..**end }.into(),
        Body::CompactEnd(end) => CompactEnd { error: blank(&end.error), ..**end }.into(),
        Body::CompactSummary(done) => {
            CompactSummary { summary: blank(&done.summary), keep: done.keep.clone(), ..**done }
                .into()
        }
        Body::LlmRetry(retry) => {
            LlmRetry { reason: retry.reason.clone(), error: String::new(), ..**retry }.into()
        }
        Body::AssistantMessage(reply) => {
            AssistantMessage { model: reply.model.clone(), blocks: Vec::new(), ..**reply }.into()
        }
        Body::ToolCall(call) => {
            let input = serde_json::Map::new().into();
            ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                input,
                kind: call.kind,
                ..ToolCall::default()
            }
            .into()
        }
        Body::ToolResult(result) => {
            ToolResult { id: result.id.clone(), is_error: result.is_error, ..Default::default() }
                .into()
        }
        Body::ChildStart(child) => ChildStart { task: String::new(), ..(**child).clone() }.into(),
        Body::ChildEnd(end) => ChildEnd { error: blank(&end.error), ..(**end).clone() }.into(),
        Body::CommandRun(run) => {
            let (name, plugin) = (run.name.clone(), run.plugin.clone());
            CommandRun { id: run.id, name, args: String::new(), plugin }.into()
        }
        Body::CommandDone(done) => {
            CommandDone { id: done.id, output: None, error: blank(&done.error) }.into()
        }
        _ => return None,
    })
}
