//! A response as text for the model.

use encoding_rs::{Encoding, UTF_8};
use tellin_sdk::Result;

use crate::markdown::{self, Converted};

/// The parser's tree takes many times this, and the plugin has 64 MB.
const MOST_BYTES: usize = 3 << 20;
/// How far into a document its character set may be declared.
const HEAD_BYTES: usize = 4096;

pub struct Page {
    /// Its address, title and whatever else the model must know, in lines.
    pub heading: String,
    pub text: String,
}

impl Page {
    pub fn read(url: &str, content_type: &str, body: &[u8]) -> Result<Self> {
        let content_type = content_type.to_ascii_lowercase();
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        let head =
            String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_ascii_lowercase();
        let is_html = match media_type {
            "" => ["<!doctype html", "<html"].iter().any(|start| head.contains(start)),
            known => matches!(known, "text/html" | "application/xhtml+xml"),
        };
        let declared = value_of("charset", &content_type).or_else(|| declared_in(&head, is_html));
        let is_cut = body.len() > MOST_BYTES;
        let start = &body[..body.len().min(MOST_BYTES)];
        let (text, encoding, is_damaged) = declared.unwrap_or(UTF_8).decode(start);
        if media_type == "application/pdf" || text.contains('\0') && !is_html {
            let kind = if media_type.is_empty() { "data" } else { media_type };
            let size = body.len();
            return Err(format!(
                "{url} is not text, but {size} bytes of {kind}. Download it with a command."
            )
            .into());
        }

        let mut heading = url.to_owned();
        if is_cut {
            heading += "\nOnly its first 3 MB were read. A command can download it all.";
        } else if is_damaged {
            heading += &format!("\nSome of it is not valid {}, and shows as �.", encoding.name());
        }
        if !is_html {
            return Ok(Self { heading, text: text.into() });
        }
        let Converted { title, base, markdown } = markdown::convert(&text).map_err(|error| {
            format!("{url} cannot be read: {error}. Download it with a command.")
        })?;
        heading.extend(title.map(|title| format!("\nTitle: {}", short(&title))));
        heading.extend(base.map(|base| format!("\nIts links are relative to {}", short(&base))));
        if markdown.trim().is_empty() {
            heading += "\nThe page has no text. It may need JavaScript, which is not run.";
        }
        Ok(Self { heading, text: markdown })
    }

    /// At most `size` bytes from `offset` on, ending with a line where one ends nearby, and the
    /// offset of the rest.
    pub fn part(&self, offset: usize, size: usize) -> (&str, Option<usize>) {
        let start = self.text.floor_char_boundary(offset);
        let rest = &self.text[start..];
        if rest.len() <= size {
            return (rest, None);
        }
        let most = &rest[..rest.floor_char_boundary(size)];
        let end = most.rfind('\n').filter(|at| *at > size / 2).map_or(most.len(), |at| at + 1);
        (&rest[..end], Some(start + end))
    }
}

fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(300)]
}

/// By an XML declaration or a `<meta>` element. Whatever could be read so is not UTF-16.
fn declared_in(head: &str, is_html: bool) -> Option<&'static Encoding> {
    let tags = head.split('<').filter_map(|tag| Some(tag.split_once('>')?.0));
    let mut declared = tags.filter_map(|tag| match tag {
        _ if tag.starts_with("?xml") && head.starts_with("<?xml") => value_of("encoding", tag),
        _ if tag.starts_with("meta") && is_html => value_of("charset", tag),
        _ => None,
    });
    declared.next().map(Encoding::output_encoding)
}

fn value_of(parameter: &str, text: &str) -> Option<&'static Encoding> {
    let value = text.split_once(parameter)?.1.trim_start().strip_prefix('=')?;
    let label = value.split(['"', '\'', ';', ' ', '/']).find(|word| !word.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}
