//! Renders one piece of Markdown as rows. The author's line breaks are kept.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};

use super::table::Table;
use crate::text::{Breaks, Row, wrap};
use crate::theme;

const LINK: Style = theme::ACCENT.add_modifier(Modifier::UNDERLINED);

/// Markdown that puts the parser inside as many lists as `piece`'s indentation suggests.
pub(super) fn list_context(piece: &str) -> String {
    let indent = piece.len() - piece.trim_start_matches(' ').len();
    match (indent / 2).min(32) {
        0 => String::new(),
        depth => format!("- {}{}x\n\n", " ".repeat(indent % 2), "- ".repeat(depth - 1)),
    }
}

/// The rows of `piece`, which is at offset `at` of its document. It is parsed as if it followed
/// `context`, of which nothing is shown.
pub(super) fn render(
    context: &str,
    piece: &str,
    at: usize,
    style: Style,
    width: usize,
) -> Vec<Row> {
    let text = [context, piece].concat();
    let mut renderer = Renderer {
        text: &text,
        hidden: context.len(),
        at,
        width,
        styles: vec![style],
        ..Renderer::default()
    };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for (event, range) in Parser::new_ext(&text, options).into_offset_iter() {
        renderer.take(event, range);
    }
    renderer.end_line();
    renderer.rows
}

/// What a quote or a list item puts before its rows.
struct Indent {
    /// For the first row only.
    marker: Option<String>,
    rest: String,
}

struct Link {
    target: String,
    /// The address follows the text, so that no link can pass for another.
    is_spelled_out: bool,
}

#[derive(Default)]
struct Renderer<'a> {
    text: &'a str,
    hidden: usize,
    at: usize,
    width: usize,
    rows: Vec<Row>,
    line: Row,
    styles: Vec<Style>,
    indents: Vec<Indent>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    links: Vec<Link>,
    table: Option<Table>,
}

impl Renderer<'_> {
    fn take(&mut self, event: Event, range: Range<usize>) {
        let style = self.styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => {
                let extra = self.start(tag, range);
                self.styles.push(style.patch(extra));
            }
            Event::End(tag) => {
                self.styles.pop();
                self.end(tag);
            }
            // A table's hidden records are still read, to size its columns.
            _ if range.start < self.hidden && self.table.is_none() => {}
            Event::Code(code) => {
                let target = path_in(&code).filter(|_| self.links.is_empty());
                self.write_to(target, &code, style.patch(theme::ACCENT), range);
            }
            Event::InlineHtml(tag) if self.table.is_some() && tag.starts_with("<br") => {
                self.write(" ", style, range);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(&text, style, range);
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                self.line.push(&"─".repeat((self.width / 2).clamp(1, 40)), theme::DIM);
                self.end_line();
            }
            Event::TaskListMarker(done) => {
                let (mark, style) = if done { ("✓ ", theme::GOOD) } else { ("○ ", theme::DIM) };
                self.line.push(mark, style);
            }
            _ => {}
        }
    }

    /// Opens an element, and returns the style that it adds.
    fn start(&mut self, tag: Tag, range: Range<usize>) -> Style {
        let shown = range.start >= self.hidden;
        match tag {
            Tag::Emphasis => return theme::ITALIC,
            Tag::Strong => return theme::BOLD,
            Tag::Strikethrough => return theme::STRUCK,
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                let plain = matches!(link_type, LinkType::Autolink | LinkType::Email)
                    || self.text[range].starts_with(&format!("[{dest_url}]"));
                let scheme = if link_type == LinkType::Email { "mailto:" } else { "" };
                let target = format!("{scheme}{dest_url}");
                self.links.push(Link { target, is_spelled_out: shown && !plain });
                return LINK;
            }
            Tag::TableHead | Tag::TableRow => {
                if let Some(table) = &mut self.table {
                    table.records.push(Vec::new());
                    table.hidden += usize::from(!shown);
                }
                return if tag == Tag::TableHead { theme::BOLD } else { theme::PLAIN };
            }
            Tag::TableCell => return theme::PLAIN,
            _ => self.end_line(),
        }
        match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => {
                return theme::HEADING.patch(theme::UNDERLINED);
            }
            Tag::Heading { .. } => return theme::HEADING,
            Tag::BlockQuote(_) => {
                self.indents.push(Indent { marker: None, rest: "▎ ".into() });
                return theme::ITALIC;
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".into(),
                };
                let is_padded = !shown && self.text[range].starts_with("-  ");
                let rest = " ".repeat(marker.chars().count() + usize::from(is_padded));
                self.indents.push(Indent { marker: shown.then_some(marker), rest });
            }
            Tag::Table(alignments) => self.table = Some(Table { alignments, ..Table::default() }),
            _ => {}
        }
        theme::PLAIN
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                if let Some(link) = self.links.pop().filter(|link| link.is_spelled_out) {
                    self.line.push(&format!(" ({})", link.target), theme::DIM);
                }
            }
            TagEnd::TableCell => {
                if let Some(record) = self.table.as_mut().and_then(|t| t.records.last_mut()) {
                    record.push(std::mem::take(&mut self.line));
                }
            }
            TagEnd::Table => {
                let table = self.table.take().unwrap_or_default();
                self.emit(|width| table.rows(width));
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                if self.indents.last().is_some_and(|indent| indent.marker.is_some()) {
                    self.emit(|_| vec![Row::default()]);
                }
                self.indents.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            _ => self.end_line(),
        }
    }

    /// Writes text, in which an address or a path becomes a link.
    fn write(&mut self, text: &str, style: Style, range: Range<usize>) {
        if !text.contains('/') || !self.links.is_empty() || self.text[range.clone()] != *text {
            return self.write_to(None, text, style, range);
        }
        let source = |start, end| range.start + start..range.start + end;
        let mut done = 0;
        let mut next = 0;
        for word in text.split_inclusive(|c: char| !c.is_ascii_graphic()) {
            let at = next;
            next += word.len();
            let Some((found, target, extra)) = link_in(word) else { continue };
            let (start, end) = (at + found.start, at + found.end);
            // The parser makes a text of its own of a `~`, without which the path is another.
            if self.text[..range.start + start].ends_with('~') {
                continue;
            }
            self.write_to(None, &text[done..start], style, source(done, start));
            self.write_to(Some(target), &text[start..end], style.patch(extra), source(start, end));
            done = end;
        }
        self.write_to(None, &text[done..], style, source(done, text.len()));
    }

    /// Writes text that leads to `target`, or else to where the open link does.
    fn write_to(&mut self, target: Option<&str>, text: &str, style: Style, range: Range<usize>) {
        // Escapes and entities show as something other than their source.
        let mut verbatim = self.text[range.clone()].find(text).map(|at| range.start + at);
        for part in text.split_inclusive('\n') {
            let line = part.lines().next().unwrap_or_default();
            let source = verbatim.map_or(range.clone(), |at| at..at + line.len().max(1));
            let place = |offset: usize| (self.at + offset).saturating_sub(self.hidden);
            let source = place(source.start)..place(source.end);
            match target.or(self.links.last().map(|link| without_line_number(&link.target))) {
                Some(target) => {
                    let mut link = Row::default();
                    link.push_source(line, style, source);
                    self.line.append(&link.linked(target));
                }
                None => self.line.push_source(line, style, source),
            }
            verbatim = verbatim.map(|at| at + part.len());
            if part.ends_with('\n') && self.table.is_none() {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        if self.line != Row::default() {
            let line = std::mem::take(&mut self.line);
            self.emit(|width| wrap(line, width, Breaks::Words));
        }
    }

    /// Adds rows behind the open quotes' and items' indents, which get half the width at most.
    fn emit(&mut self, rows: impl FnOnce(usize) -> Vec<Row>) {
        let (mut first, mut rest) = (Row::default(), Row::default());
        for indent in &mut self.indents {
            let marker = indent.marker.take();
            if rest.width() + indent.rest.chars().count() <= self.width / 2 {
                first.push(marker.as_ref().unwrap_or(&indent.rest), theme::DIM);
                rest.push(&indent.rest, theme::DIM);
            }
        }
        for (index, row) in rows(self.width - rest.width()).into_iter().enumerate() {
            let gutter = if index == 0 { &first } else { &rest };
            self.rows.push(if gutter.width() == 0 { row } else { gutter.before(&row) });
        }
    }
}

/// The web address or path in a word, without the punctuation of the sentence around it: where it
/// is, where it leads, and its style. A path may be a false guess, so it does not stand out.
fn link_in(word: &str) -> Option<(Range<usize>, &str, Style)> {
    let address = ["https://", "http://"].into_iter().filter_map(|scheme| word.find(scheme)).min();
    let start = address.or_else(|| word.find(|c| !"(\"'".contains(c)))?;
    let ends_sentence = |c: char| !c.is_ascii_graphic() || ".,;:!?\"'".contains(c);
    let mut bare = word[start..].trim_end_matches(ends_sentence);
    if !bare.contains('(') {
        bare = bare.trim_end_matches(')');
    }
    let (target, style) = match address {
        Some(_) => (bare, LINK),
        None => (path_in(bare)?, theme::PLAIN),
    };
    Some((start..start + bare.len(), target, style))
}

/// The file that `code` names, if it looks like a path: `src/main.rs:12`, but not `a/b`.
fn path_in(code: &str) -> Option<&str> {
    let path = without_line_number(code);
    let name = path.rsplit_once('/')?.1;
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-~@+".contains(c));
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_named =
        name.is_empty() || extension.is_some_and(|it| it.starts_with(char::is_alphabetic));
    (is_plain && is_named && path.contains(char::is_alphabetic)).then_some(path)
}

/// A path without the `:12:5` or `#L12` after it. An address stays whole.
fn without_line_number(target: &str) -> &str {
    let is_number =
        |rest: &str| rest.trim_start_matches('L').starts_with(|c: char| c.is_ascii_digit());
    match target.split_once([':', '#']) {
        Some((path, rest)) if is_number(rest) => path,
        _ => target,
    }
}
