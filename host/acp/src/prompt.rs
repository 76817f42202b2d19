//! An editor's prompt, handed to its session.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource as Resource};
use base64::prelude::{BASE64_STANDARD, Engine};
use tellin_agent::{MAX_IMAGE_BYTES, Seat, Session, image_type};
use tellin_base::{Result, error};
use tellin_events::{Content, Delivery, Line, UserMessage};
use url::Url;

use crate::cards::fenced;

pub(crate) struct Prompt {
    /// What the user typed, with each file that it names as `@path`.
    line: String,
    attached: Vec<Content>,
}

impl Prompt {
    /// The error says why the prompt cannot be taken.
    pub(crate) fn read(session: &Session, blocks: Vec<ContentBlock>) -> Result<Prompt> {
        let (mut line, mut attached) = (String::new(), Vec::new());
        for block in blocks {
            match block {
                ContentBlock::Text(text) => line += &text.text,
                ContentBlock::Image(image) => attached.push(store_image(session, &image.data)?),
                ContentBlock::ResourceLink(link) => mention(session, &link.uri, &mut line),
                ContentBlock::Resource(embedded) => match embedded.resource {
                    Resource::TextResourceContents(file) => {
                        mention(session, &file.uri, &mut line);
                        attached.push(Content::Text(format!(
                            "{}:\n{}",
                            name(session, &file.uri),
                            fenced("", &file.text)
                        )));
                    }
                    Resource::BlobResourceContents(file) => {
                        attached.push(store_image(session, &file.blob)?)
                    }
                    _ => {
                        return Err(
                            error!("tellin does not know this kind of attachment."; "Remove it."),
                        );
                    }
                },
                _ => {
                    return Err(
                        error!("tellin takes only text, files and images."; "Remove the rest."),
                    );
                }
            }
        }
        Ok(Prompt { line, attached })
    }

    pub(crate) fn submit(self, seat: &Seat) {
        let session = seat.session();
        let Prompt { line, attached } = self;
        if attached.is_empty() {
            seat.enter(line, Delivery::Steer);
        } else if Line::parse(&line) != Line::Prompt {
            // A command takes only text. If it sends a prompt, the attachments go along.
            let display = Some(format!("({} attached)", attached.len()));
            session.send(
                UserMessage { content: attached, display, ..UserMessage::default() },
                Delivery::Context,
            );
            seat.enter(line, Delivery::Steer);
        } else {
            let mut message =
                UserMessage { display: Some(line.clone()), ..UserMessage::text(line) };
            message.content.extend(attached);
            session.send(message, Delivery::Steer);
        }
    }
}

fn mention(session: &Session, uri: &str, line: &mut String) {
    let gap = if line.is_empty() || line.ends_with(char::is_whitespace) { "" } else { " " };
    *line += &format!("{gap}@{} ", name(session, uri));
}

/// A file's path as the tools take it, with any `#L1:9`; any other address as it is.
fn name(session: &Session, uri: &str) -> String {
    let file = Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| {
        let path = url.to_file_path().ok()?;
        let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
        Some(format!("{}{lines}", path.strip_prefix(session.cwd()).unwrap_or(&path).display()))
    });
    file.unwrap_or_else(|| uri.to_owned())
}

fn store_image(session: &Session, base64: &str) -> Result<Content> {
    let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
    let media_type = image_type(&bytes)
        .ok_or("An attachment is not text, PNG, JPEG, GIF or WebP. Remove it.")?;
    if bytes.len() as u64 > MAX_IMAGE_BYTES {
        return Err(error!("An image is over {} MB. Scale it down.", MAX_IMAGE_BYTES >> 20));
    }
    let blob =
        session.blobs().put(&bytes).map_err(|error| error!("Cannot store an image: {error}."))?;
    Ok(Content::Image { media_type: media_type.to_owned(), blob })
}
