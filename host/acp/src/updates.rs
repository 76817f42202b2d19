//! Events as `session/update`s: one fold for a loaded session's log and for what happens live.

use std::collections::HashMap;
use std::mem::discriminant;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{self as acp, ContentBlock, ContentChunk, SessionUpdate};
use base64::prelude::{BASE64_STANDARD, Engine};
use tellin_base::text::counted;
use tellin_events::*;
use tellin_session::Blobs;

use crate::cards::{self, escaped, fenced, markdown};

/// Each update of a running call replaces the last, so only the end of its output is sent.
const OUTPUT_TAIL: usize = 4096;

pub(crate) struct Updates {
    cwd: PathBuf,
    blobs: Blobs,
    /// Whether the editor draws notices itself.
    has_notices: bool,
    pub out: Vec<SessionUpdate>,
    /// The running calls, by the model's id, which may recur later in the session.
    calls: HashMap<String, RunningCall>,
    /// Whether the coming `assistant/message` has been sent already, as deltas.
    streamed: bool,
    /// Whether the editor's last entry is a message of the agent, which the next would run on from.
    after_message: bool,
    /// The line that ran the latest command. One that sends a prompt shows it again.
    command_line: Option<String>,
    window: Option<u64>,
    usage: SessionUsage,
}

struct RunningCall {
    id: String,
    output: String,
}

impl Updates {
    pub(crate) fn new(cwd: PathBuf, blobs: Blobs, has_notices: bool) -> Self {
        Self {
            cwd,
            blobs,
            has_notices,
            out: Vec::new(),
            calls: HashMap::new(),
            streamed: false,
            after_message: false,
            command_line: None,
            window: None,
            usage: SessionUsage::default(),
        }
    }

    /// The editor's id for a running call.
    pub(crate) fn call_id(&self, id: &str) -> Option<String> {
        self.calls.get(id).map(|call| call.id.clone())
    }

    /// Takes an event of the log. That includes what the editor shows by itself when it happens.
    pub(crate) fn replay(&mut self, event: &Event) {
        match &event.body {
            Body::UserMessage(message) if message.source == Source::User => self.user(message),
            Body::CommandRun(run) => {
                let line = run.line();
                self.user(&UserMessage::text(&line));
                self.command_line = Some(line);
            }
            Body::TurnEnd(end) => {
                end.error.iter().for_each(|error| self.paragraph(&escaped(error)))
            }
            Body::LlmRetry(_) | Body::CompactStart(_) => {}
            _ => self.apply(event),
        }
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::TurnStart(_) | Body::StepStart(_) => self.streamed = false,
            Body::AssistantChunk(chunk) => self.delta(chunk),
            Body::AssistantMessage(message) if !self.streamed => self.whole(message),
            Body::UserMessage(message) => {
                if let Source::Plugin(plugin) = &message.source {
                    self.card(Some(plugin), "sent a prompt", &Card::Text(message.shown()));
                }
            }
            Body::ToolCall(call) => self.call(event.seq, call),
            Body::InnerCall(inner) => self.call(event.seq, &inner.call),
            Body::InnerResult(inner) => self.result(&inner.result),
            Body::ChildStart(child) => {
                let id = format!("call-{}", event.seq);
                let title = format!(
                    "Subagent {}: {}",
                    child.name,
                    child.task.lines().next().unwrap_or_default()
                );
                let call = acp::ToolCall::new(id.clone(), title).kind(acp::ToolKind::Think);
                self.show_call(call.status(acp::ToolCallStatus::InProgress));
                self.calls.insert(child.id.clone(), RunningCall { id, output: String::new() });
            }
            Body::ChildEvent(child) if let Body::ToolCall(call) = &child.event.body => {
                let subject = call.subject().join(" in ");
                let text =
                    format!("{} {}\n", call.name, subject.lines().next().unwrap_or_default());
                self.output(&ToolOutput { id: child.id.clone(), text, screen_only: false });
            }
            Body::ChildEnd(end) => {
                let text = end.error.clone().unwrap_or_else(|| counted(end.steps as usize, "step"));
                let is_error = end.outcome != Outcome::Completed;
                self.result(&ToolResult { id: end.id.clone(), is_error, ..ToolResult::text(text) });
            }
            Body::ToolOutput(output) if !output.screen_only => self.output(output),
            Body::ToolResult(result) => self.result(result),
            Body::CommandDone(done) => {
                done.output.iter().for_each(|card| self.paragraph(&markdown(card)));
                done.error.iter().for_each(|error| self.paragraph(&escaped(error)));
            }
            Body::LlmRetry(retry) => {
                let (wait, LlmRetry { attempt, max, error, .. }) =
                    (tenths(retry.delay_ms), &**retry);
                self.notice(
                    Level::Warning,
                    &format!("Retry {attempt} of {max} in {wait}. {error}"),
                );
            }
            Body::CompactStart(_) => self.notice(Level::Info, "Compacting the conversation…"),
            Body::CompactSummary(done) => {
                let (before, after) = (done.tokens_before, done.tokens_after);
                self.paragraph(&format!(
                    "Compacted the context from about {before} to {after} tokens."
                ));
            }
            Body::CompactEnd(end) => {
                end.error.iter().for_each(|error| self.paragraph(&escaped(error)))
            }
            Body::SessionSaving(saving) => {
                if let Some(error) = &saving.error {
                    self.notice(Level::Error, &format!("The session is not saved: {error}"));
                }
            }
            Body::TurnChanges(changes) => self.notice(Level::Info, &changes.summary()),
            Body::UiNotice(notice) => {
                self.notice(notice.level, &signed(notice.plugin.as_deref(), &notice.text))
            }
            Body::UiNotify(notice) => {
                self.notice(Level::Info, &signed(Some(&notice.plugin), &notice.text))
            }
            Body::UiCard(card) => self.card(card.plugin.as_deref(), &card.title, &card.card),
            Body::UiDraft(draft) => {
                self.card(draft.plugin.as_deref(), "Not sent", &Card::Text(draft.text.clone()))
            }
            Body::SessionName(named) => {
                self.out.push(SessionUpdate::SessionInfoUpdate(
                    acp::SessionInfoUpdate::new().title(named.name.clone()),
                ));
            }
            Body::CommandList(list) => self.commands(&list.commands),
            Body::ModelSelect(model) => {
                self.window = model.window;
                self.usage();
            }
            Body::SessionUsage(usage) => {
                self.usage = SessionUsage::clone(usage);
                self.usage();
            }
            _ => {}
        }
    }

    fn call(&mut self, seq: u64, call: &ToolCall) {
        let id = format!("call-{seq}");
        self.show_call(cards::tool_call(id.clone(), call, &self.cwd));
        self.calls.insert(call.id.clone(), RunningCall { id, output: String::new() });
    }

    pub(crate) fn show_call(&mut self, call: acp::ToolCall) {
        self.after_message = false;
        self.out.push(SessionUpdate::ToolCall(call));
    }

    pub(crate) fn update_call(&mut self, id: String, fields: acp::ToolCallUpdateFields) {
        self.out.push(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields)));
    }

    /// Sends a whole new state, in place of any earlier one of its kind that is still waiting.
    pub(crate) fn replace(&mut self, update: SessionUpdate) {
        self.out.retain(|waiting| discriminant(waiting) != discriminant(&update));
        self.out.push(update);
    }

    /// The editor has added the user's next prompt to what it shows.
    pub(crate) fn prompted(&mut self) {
        self.after_message = false;
    }

    pub(crate) fn notice(&mut self, level: Level, text: &str) {
        if !self.has_notices {
            return self.paragraph(&format!("*{}*", escaped(text.trim())));
        }
        let severity = match level {
            Level::Info => acp::NoticeSeverity::Info,
            Level::Warning => acp::NoticeSeverity::Warning,
            Level::Error => acp::NoticeSeverity::Error,
        };
        self.out.push(SessionUpdate::Notice(acp::Notice::new(severity, text)));
    }

    fn delta(&mut self, chunk: &AssistantChunk) {
        let Some(text) = &chunk.delta else { return };
        match chunk.kind {
            ChunkKind::Text if !self.streamed => self.paragraph(text),
            ChunkKind::Text => self.say(text),
            ChunkKind::Reasoning => self.think(text),
            _ => {}
        }
        self.streamed = true;
    }

    fn whole(&mut self, message: &AssistantMessage) {
        for block in &message.blocks {
            match block {
                Block::Reasoning { text, .. } if !text.is_empty() => self.think(text),
                Block::Text { text, .. } => self.paragraph(text),
                _ => {}
            }
        }
    }

    /// Deltas that wait together go out as one.
    fn say(&mut self, text: &str) {
        self.after_message = true;
        match self.out.last_mut() {
            Some(SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(last),
                ..
            })) => last.text.push_str(text),
            _ => self.out.push(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into()))),
        }
    }

    fn think(&mut self, text: &str) {
        self.after_message = false;
        match self.out.last_mut() {
            Some(SessionUpdate::AgentThoughtChunk(ContentChunk {
                content: ContentBlock::Text(last),
                ..
            })) => last.text.push_str(text),
            _ => self.out.push(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into()))),
        }
    }

    fn paragraph(&mut self, text: &str) {
        if self.after_message {
            self.say("\n\n");
        }
        self.say(text);
    }

    fn card(&mut self, plugin: Option<&str>, title: &str, card: &Card) {
        let body = markdown(card);
        match signed(plugin, title).trim() {
            "" => self.paragraph(&body),
            heading => self.paragraph(&format!("**{}**\n\n{body}", escaped(heading))),
        }
    }

    fn user(&mut self, message: &UserMessage) {
        let shown = message.shown();
        if self.command_line.take().as_deref() == Some(shown.trim()) {
            return;
        }
        self.after_message = false;
        let blocks: Vec<_> =
            [shown.into()].into_iter().chain(self.images(&message.content)).collect();
        self.out
            .extend(blocks.into_iter().map(ContentChunk::new).map(SessionUpdate::UserMessageChunk));
    }

    fn images(&self, content: &[Content]) -> impl Iterator<Item = ContentBlock> {
        content.iter().filter_map(|part| {
            let Content::Image { media_type, blob } = part else { return None };
            let data = BASE64_STANDARD.encode(self.blobs.get(blob).ok()?);
            Some(ContentBlock::Image(acp::ImageContent::new(data, media_type)))
        })
    }

    fn output(&mut self, more: &ToolOutput) {
        let Some(RunningCall { id, output }) = self.calls.get_mut(&more.id) else { return };
        output.push_str(&more.text);
        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_TAIL)));
        let (id, content) = (id.clone(), vec![fenced("", output).into()]);
        self.update_call(id, acp::ToolCallUpdateFields::new().content(content));
    }

    fn result(&mut self, result: &ToolResult) {
        let Some(RunningCall { id, .. }) = self.calls.remove(&result.id) else { return };
        let mut content = match (&result.card, Content::text_of(&result.content)) {
            (Some(card), _) => cards::tool_content(card, &self.cwd),
            (None, text) if text.is_empty() => Vec::new(),
            (None, text) => vec![fenced("", &text).into()],
        };
        content.extend(self.images(&result.content).map(Into::into));
        if result.unconfined {
            content.insert(0, "**Ran unsandboxed**".into());
        }
        let status = if result.is_error {
            acp::ToolCallStatus::Failed
        } else {
            acp::ToolCallStatus::Completed
        };
        self.update_call(id, acp::ToolCallUpdateFields::new().status(status).content(content));
    }

    fn commands(&mut self, commands: &[CommandSpec]) {
        let offered = commands.iter().map(|command| {
            let hint = command.hint.as_ref().map(acp::UnstructuredCommandInput::new);
            acp::AvailableCommand::new(&command.name, &command.description)
                .input(hint.map(acp::AvailableCommandInput::Unstructured))
        });
        let update = acp::AvailableCommandsUpdate::new(offered.collect());
        self.replace(SessionUpdate::AvailableCommandsUpdate(update));
    }

    fn usage(&mut self) {
        if let Some(window) = self.window {
            let cost = self.usage.total.cost.map(|dollars| acp::Cost::new(dollars, "USD"));
            self.out.push(SessionUpdate::UsageUpdate(
                acp::UsageUpdate::new(self.usage.context, window).cost(cost),
            ));
        }
    }
}

/// What comes from a plugin is shown under its name.
pub(crate) fn signed(plugin: Option<&str>, text: &str) -> String {
    plugin.map_or_else(|| text.to_owned(), |plugin| format!("{plugin}: {text}"))
}
