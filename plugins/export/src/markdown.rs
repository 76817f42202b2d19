//! The transcript as Markdown. The model's answers are Markdown already; all else is fenced.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::transcript::Entry;

pub fn render(title: &str, entries: &[Entry]) -> String {
    let blocks = entries.iter().map(|entry| match entry {
        Entry::Prompt { author, text } => format!("## {author}\n\n{}", fenced(text)),
        Entry::Step(header) => format!("## Assistant\n\n*{}*", header.timing),
        Entry::Reasoning(text) => format!("**Thinking**\n\n{}", fenced(text)),
        Entry::Answer(text) => answer(text.trim()),
        Entry::Call { name, input } => {
            format!("**Tool**\n\n{}", fenced(&format!("{name} {input}")))
        }
        Entry::Output { title, text } => format!("**{title}**\n\n{}", fenced(text)),
        Entry::Note(text) => format!("*{text}*"),
    });
    format!("# {title}\n\n{}\n", blocks.collect::<Vec<_>>().join("\n\n"))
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
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}
