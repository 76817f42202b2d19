//! The transcript as Markdown. The model's answers are Markdown already; all else is fenced.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::Format;
use crate::transcript::Entry;

pub struct Markdown;

impl Format for Markdown {
    fn beginning(&self, title: &str) -> String {
        format!("# {title}\n")
    }

    fn entry(&mut self, entry: &Entry) -> String {
        let block = match entry {
            Entry::Prompt { author, text } => format!("## {author}\n\n{}", fenced(text)),
            Entry::Step(header) => format!("## Assistant\n\n*{}*", header.timing),
            Entry::Reasoning(text) => format!("**Thinking**\n\n{}", fenced(text)),
            Entry::Answer(text) => answer(text.trim()),
            Entry::Call { name, input } => {
                format!("**Tool**\n\n{}", fenced(&format!("{name} {input}")))
            }
            Entry::Output { title, text } => format!("**{title}**\n\n{}", fenced(text)),
            Entry::Note(text) => format!("*{text}*"),
        };
        format!("\n{block}\n")
    }

    fn end(&self) -> String {
        String::new()
    }
}

/// An answer that a viewer would not show as text (it may hold HTML or a remote image), or that
/// was cut off inside a fence and would swallow the rest, is fenced whole.
fn answer(text: &str) -> String {
    let followed = format!("{text}\n\n***");
    let events = || Parser::new_ext(&followed, Options::ENABLE_TABLES);
    let is_active = |event| {
        matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }))
    };
    let is_plain = !events().any(is_active) && events().last() == Some(Event::Rule);
    if is_plain { text.to_owned() } else { fenced(text) }
}

/// In a fence that nothing inside can close.
fn fenced(text: &str) -> String {
    let longest = text.as_bytes().split(|byte| *byte != b'`').map(<[u8]>::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}
