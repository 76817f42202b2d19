//! Turns a server's content into ours, within the limits that built-in tools keep to.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{ContentBlock, ResourceContents};
use serde_json::{Value, json};
use tellin_agent::{MAX_IMAGE_BYTES, Session, image_type};
use tellin_base::{Result, error};
use tellin_events::Content;
use tellin_session::Blobs;

use crate::link::Link;
use crate::resources::entry;

const MAX_IMAGES: usize = 8;

impl Link {
    /// The text comes first, as one part, and then the images.
    pub(crate) fn convert(
        &self,
        blocks: Vec<ContentBlock>,
        session: &Session,
        room: usize,
    ) -> Vec<Content> {
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        let mut attach = |data: &str, what: &str| match image(data, session.blobs(), images.len()) {
            Ok(image) => {
                images.push(image);
                format!("[Image {}]", images.len())
            }
            Err(why) => format!("[{what} is left out: {why}.]"),
        };
        for block in blocks {
            texts.push(match block {
                ContentBlock::Text(text) => text.text,
                ContentBlock::Image(image) => attach(&image.data, "An image"),
                ContentBlock::ResourceLink(link) => {
                    format!("[Resource {}]", entry(&link.uri, &link.name, &link.description))
                }
                ContentBlock::Resource(embedded) => match embedded.resource {
                    ResourceContents::TextResourceContents { uri, text, .. } => {
                        format!("[Resource {uri}]\n{text}")
                    }
                    ResourceContents::BlobResourceContents { uri, blob, .. } => {
                        match as_text(&blob) {
                            Some(text) => format!("[Resource {uri}]\n{text}"),
                            None => attach(&blob, &format!("The resource {uri}")),
                        }
                    }
                    _ => "[A resource of an unknown kind is left out.]".into(),
                },
                _ => "[Content that is neither text nor an image is left out.]".into(),
            });
        }
        let mut capture = self.server.sandbox().capture();
        capture.push(texts.join("\n\n").as_bytes());
        let text = Some(capture.take(room)).filter(|text| !text.trim().is_empty());
        images.insert(0, Content::Text(text.unwrap_or_else(|| "(no output)".into())));
        images
    }
}

/// Adds a result's structured content as JSON, unless the blocks hold the same, as they often do.
pub(crate) fn with_structured(
    mut blocks: Vec<ContentBlock>,
    structured: Option<Value>,
) -> Vec<ContentBlock> {
    let Some(structured) = structured.filter(|value| !value.is_null()) else { return blocks };
    let mut said = HashSet::new();
    for block in &blocks {
        said.insert(json!(block));
        if let ContentBlock::Text(block) = block {
            said.insert(block.text.as_str().into());
            said.extend(serde_json::from_str::<Value>(&block.text));
        }
    }
    if !is_among(&structured, &said) {
        blocks.push(ContentBlock::text(structured.to_string()));
    }
    blocks
}

/// Libraries wrap what is no object in one with a single field, and give a list item by item.
fn is_among(value: &Value, said: &HashSet<Value>) -> bool {
    said.contains(value)
        || match value {
            Value::Object(fields) => {
                fields.len() == 1 && fields.values().all(|it| is_among(it, said))
            }
            Value::Array(items) => !items.is_empty() && items.iter().all(|it| said.contains(it)),
            _ => false,
        }
}

fn as_text(base64: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()?;
    (!text.contains('\0')).then_some(text)
}

/// The type is taken from the bytes: a provider refuses the request if it is wrong.
fn image(data: &str, blobs: &Blobs, so_far: usize) -> Result<Content> {
    let bytes = BASE64_STANDARD.decode(data).map_err(|_| "it is not valid base64")?;
    let media_type = image_type(&bytes).ok_or("it is not a PNG, JPEG, GIF or WebP image")?.into();
    if bytes.len() as u64 > MAX_IMAGE_BYTES || so_far >= MAX_IMAGES {
        return Err(error!("the limit is {MAX_IMAGES} images of {MAX_IMAGE_BYTES} bytes each"));
    }
    Ok(Content::Image { media_type, blob: blobs.put(&bytes).map_err(|error| error.to_string())? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structured_content_is_added_only_where_it_says_more() {
        let is_added = |texts: &[&str], structured: Value| {
            let blocks = texts.iter().map(|text| ContentBlock::text(*text)).collect();
            with_structured(blocks, Some(structured)).len() > texts.len()
        };
        assert!(is_added(&["Found 2"], json!({ "ids": [7, 8] })));
        assert!(is_added(&[], json!({ "ids": [] })));
        assert!(!is_added(&["{ \"b\": 2,\n\"a\": 1 }"], json!({ "a": 1, "b": 2 })));
        assert!(!is_added(&["a file"], json!({ "content": "a file" })));
        assert!(!is_added(&["7", "8"], json!({ "result": [7, 8] })));
    }
}
