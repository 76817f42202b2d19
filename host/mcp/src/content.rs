//! Turns a server's content into ours, within the limits that built-in tools keep to.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{ContentBlock, ResourceContents};
use tellin_agent::{MAX_IMAGE_BYTES, image_type};
use tellin_base::{Result, error};
use tellin_events::Content;
use tellin_sandbox::Sandbox;
use tellin_session::Blobs;

const MAX_IMAGES: usize = 8;

/// The text comes first, as one part, and then the images.
pub(crate) fn convert(
    blocks: Vec<ContentBlock>,
    sandbox: &Sandbox,
    blobs: &Blobs,
    room: usize,
) -> Vec<Content> {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    let mut attach = |data: &str, what: &str| match image(data, blobs, images.len()) {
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
            ContentBlock::ResourceLink(link) => format!("[Resource {}: {}]", link.name, link.uri),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[Resource {uri}]\n{text}")
                }
                ResourceContents::BlobResourceContents { uri, blob, .. } => {
                    attach(&blob, &format!("The resource {uri}"))
                }
                _ => "[A resource of an unknown kind is left out.]".into(),
            },
            _ => "[Content that is neither text nor an image is left out.]".into(),
        });
    }
    let mut capture = sandbox.capture();
    capture.push(texts.join("\n\n").as_bytes());
    let text = Some(capture.take(room)).filter(|text| !text.trim().is_empty());
    images.insert(0, Content::Text(text.unwrap_or_else(|| "(no output)".into())));
    images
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
