//! Between the contract's frozen types and the host's own. What comes from a guest is bounded here.

use tellin_agent::image_type;
use tellin_base::{Result, error};
use tellin_events::{Card, Content, Level, Message, ToolCall, ToolResult, Usage};
use tellin_session::Blobs;

use crate::contract::limits::{
    CARD_BYTES, CONTENT_PARTS, IMAGE_BYTES, TOOL_TEXT_BYTES, clip, label, size,
};
use crate::contract::wit;

const TABLE_COLUMNS: usize = 64;

impl From<wit::Level> for Level {
    fn from(level: wit::Level) -> Self {
        match level {
            wit::Level::Info => Level::Info,
            wit::Level::Warning => Level::Warning,
            wit::Level::Error => Level::Error,
        }
    }
}

impl From<Usage> for wit::Usage {
    fn from(Usage { input, output, cache_read, cache_write, cost }: Usage) -> Self {
        Self { input, output, cache_read, cache_write, cost }
    }
}

impl From<&ToolCall> for wit::ToolCall {
    fn from(call: &ToolCall) -> Self {
        Self { id: call.id.clone(), name: call.name.clone(), input: call.input.to_string() }
    }
}

/// Cuts the card down to about `most` bytes, saying so.
pub(crate) fn card_in(card: wit::Card, most: usize) -> Card {
    match card {
        wit::Card::Text(text) | wit::Card::Other(wit::Extension { text, .. }) => {
            Card::Text(clip(text, most))
        }
        wit::Card::Markdown(text) => Card::Markdown(clip(text, most)),
        wit::Card::Diff(diff) => {
            Card::Diff { path: label(diff.path), unified: clip(diff.unified, most) }
        }
        wit::Card::Table(table) => table_in(table, most),
    }
}

fn table_in(table: wit::Table, most: usize) -> Card {
    let header = table.header.into_iter().take(TABLE_COLUMNS).map(label).collect();
    let (total, mut rows, mut room) = (table.rows.len(), Vec::new(), most);
    for row in table.rows {
        if room == 0 {
            rows.push(vec![format!("… [{} more rows]", total - rows.len())]);
            break;
        }
        room -= 1;
        let fit = |cell: String| {
            let cell = clip(cell, room);
            room = room.saturating_sub(cell.len() + 1);
            cell
        };
        rows.push(row.into_iter().take(TABLE_COLUMNS).map(fit).collect());
    }
    Card::Table { header, rows }
}

fn card_out(card: Card) -> wit::Card {
    match card {
        Card::Text(text) | Card::Code { text, .. } => wit::Card::Text(text),
        Card::Other(_) => wit::Card::Text(Card::UNKNOWN.into()),
        Card::Markdown(text) => wit::Card::Markdown(text),
        Card::Diff { path, unified } => wit::Card::Diff(wit::Diff { path, unified }),
        Card::Table { header, rows } => wit::Card::Table(wit::Table { header, rows }),
    }
}

/// Stores the images, and cuts the text down to `room` bytes in all.
pub(crate) fn content_in(
    parts: Vec<wit::Content>,
    mut room: usize,
    blobs: &Blobs,
) -> Result<Vec<Content>> {
    if parts.len() > CONTENT_PARTS {
        return Err(error!("The content has more than {CONTENT_PARTS} parts."));
    }
    let convert = |part| match part {
        wit::Content::Text(text) | wit::Content::Other(wit::Extension { text, .. }) => {
            let text = clip(text, room);
            room = room.saturating_sub(text.len());
            Ok(Content::Text(text))
        }
        // A provider refuses every later request over one mislabelled image.
        wit::Content::Image(image) => match image_type(&image.data) {
            Some(media_type) if image.data.len() <= IMAGE_BYTES => {
                let blob = blobs.put(&image.data);
                let blob = blob.map_err(|error| error!("An image cannot be stored: {error}."))?;
                Ok(Content::Image { media_type: media_type.into(), blob })
            }
            _ => Err(error!(
                "An image must be a PNG, JPEG, GIF or WebP of at most {}.",
                size(IMAGE_BYTES)
            )),
        },
    };
    parts.into_iter().map(convert).collect()
}

fn content_out(parts: &[Content], blobs: &Blobs) -> Vec<wit::Content> {
    let convert = |part: &Content| match part {
        Content::Text(text) => wit::Content::Text(text.clone()),
        Content::Other(_) => wit::Content::Text("[Content of an unknown kind]".into()),
        Content::Image { media_type, blob } => match blobs.get(blob) {
            Ok(data) => wit::Content::Image(wit::Image { media_type: media_type.clone(), data }),
            Err(error) => wit::Content::Text(format!("[An image that cannot be read: {error}]")),
        },
    };
    parts.iter().map(convert).collect()
}

/// `text_had` is the size of the text that a transform was given, which it may always hand back.
pub(crate) fn result_in(
    output: wit::ToolOutput,
    text_had: usize,
    blobs: &Blobs,
) -> Result<ToolResult> {
    Ok(ToolResult {
        id: String::new(),
        unconfined: false,
        content: content_in(output.content, TOOL_TEXT_BYTES + text_had, blobs)?,
        is_error: output.is_error,
        card: output.card.map(|card| card_in(card, CARD_BYTES)),
        status: output.status.map(label),
    })
}

pub(crate) fn result_out(result: &ToolResult, blobs: &Blobs) -> wit::ToolOutput {
    wit::ToolOutput {
        content: content_out(&result.content, blobs),
        is_error: result.is_error,
        card: result.card.clone().map(card_out),
        status: result.status.clone(),
    }
}

pub(crate) fn messages_out(messages: &[Message], blobs: &Blobs) -> Vec<wit::Message> {
    let plain = |role, content: &[Content]| wit::Message {
        role,
        content: content_out(content, blobs),
        calls: Vec::new(),
        answers: None,
    };
    let convert = |message: &Message| match message {
        Message::User(user) => plain(wit::Role::User, &user.content),
        Message::Tool(result) => wit::Message {
            answers: Some(result.id.clone()),
            ..plain(wit::Role::Tool, &result.content)
        },
        Message::Assistant(reply) => {
            let calls = reply.calls().map(|(id, name, arguments)| wit::ToolCall {
                id: id.into(),
                name: name.into(),
                input: tellin_session::call_input(arguments).to_string(),
            });
            let text = Some(reply.text()).filter(|text| !text.is_empty()).map(Content::Text);
            wit::Message { calls: calls.collect(), ..plain(wit::Role::Assistant, text.as_slice()) }
        }
    };
    messages.iter().map(convert).collect()
}
