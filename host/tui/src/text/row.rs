//! A row of styled text. Only rows reach the terminal, and text enters one only by the sanitiser.
//!
//! A row remembers which bytes of its source each part shows. Selection, search, the caret and
//! holding the view through a resize all work in those offsets.

use std::ops::Range;
use std::rc::Rc;

use ratatui::style::Style;
use tellin_base::sanitise;

use super::graphemes;
use crate::theme::{self, Role};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Row {
    text: String,
    runs: Vec<Run>,
    width: usize,
    /// The next row carries on the same line, so a terminal may be left to wrap it.
    pub continued: bool,
    /// The tint from the end of the text to the right edge.
    fill: Option<Role>,
}

#[derive(Clone, Debug, PartialEq)]
struct Run {
    text: Range<usize>,
    style: Style,
    /// Empty for decoration. Unless it is as long as `text`, the run stands for it as a whole.
    source: Range<usize>,
    /// An address or a path.
    link: Option<Rc<str>>,
}

impl Run {
    fn source_of(&self, text: Range<usize>) -> Range<usize> {
        if self.source.len() != self.text.len() {
            return self.source.clone();
        }
        let start = self.source.start + text.start - self.text.start;
        start..start + text.len()
    }
}

impl Row {
    pub(crate) fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub(crate) fn blank(width: usize) -> Self {
        Self::new(&" ".repeat(width), theme::PLAIN)
    }

    pub(crate) fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    /// Adds decoration, which is neither copied nor searched.
    pub(crate) fn push(&mut self, text: &str, style: Style) {
        self.push_source(text, style, 0..0);
    }

    /// Adds `text`, which shows the bytes at `source`.
    pub(crate) fn push_source(&mut self, text: &str, style: Style, source: Range<usize>) {
        let whole = Run { text: 0..text.len(), style, source, link: None };
        let mut safe_from = 0;
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            self.width += text.len();
        } else {
            for (at, grapheme, width) in graphemes(text) {
                let Some(stand_in) = sanitise::stand_in(grapheme, width, self.width) else {
                    self.width += width;
                    continue;
                };
                self.add(&text[safe_from..at], style, whole.source_of(safe_from..at));
                safe_from = at + grapheme.len();
                self.add(&stand_in, style, whole.source_of(at..safe_from));
                self.width += stand_in.chars().count();
            }
        }
        self.add(&text[safe_from..], style, whole.source_of(safe_from..text.len()));
    }

    /// One line of a source, found at offset `at`. An empty one stands for its line break.
    pub(crate) fn of_line(line: &str, style: Style, at: usize) -> Self {
        let mut row = Self::default();
        row.push_source(line, style, at..at + line.len().max(1));
        row
    }

    fn add(&mut self, text: &str, style: Style, source: Range<usize>) {
        if !text.is_empty() || !source.is_empty() {
            let start = self.text.len();
            self.text.push_str(text);
            self.runs.push(Run { text: start..self.text.len(), style, source, link: None });
        }
    }

    /// Adds a part of another row's `run`.
    fn add_part(&mut self, text: &str, run: &Run, style: Style, source: Range<usize>) {
        let start = self.text.len();
        self.text.push_str(text);
        self.runs.push(Run { text: start..self.text.len(), style, source, link: run.link.clone() });
    }

    /// Makes all of the row lead to `target`.
    pub(crate) fn linked(mut self, target: &str) -> Self {
        let target = Rc::<str>::from(target);
        for run in &mut self.runs {
            run.link = Some(target.clone());
        }
        self
    }

    /// Puts the row on a tint that reaches the right edge. What has a tint of its own keeps it.
    pub(crate) fn on(mut self, tint: Role) -> Self {
        for run in &mut self.runs {
            run.style.bg.get_or_insert(tint.colour());
        }
        Self { fill: Some(tint), ..self }
    }

    pub(crate) fn fill(&self) -> Option<Role> {
        self.fill
    }

    pub(crate) fn append(&mut self, other: &Row) {
        for run in &other.runs {
            self.add_part(&other.text[run.text.clone()], run, run.style, run.source.clone());
        }
        self.width += other.width;
    }

    /// `other`, behind this row as its gutter.
    pub(crate) fn before(&self, other: &Row) -> Row {
        let mut row = self.clone();
        row.append(other);
        row.continued = other.continued && self.width == 0;
        row.fill = other.fill.or(self.fill);
        row
    }

    /// The same to look at, for a row that is not of its cell's own text.
    pub(crate) fn without_source(&self) -> Row {
        let mut row = self.clone();
        for run in &mut row.runs {
            run.source = 0..0;
        }
        row
    }

    pub(crate) fn pad_to(&mut self, width: usize) {
        self.push(&" ".repeat(width.saturating_sub(self.width)), theme::PLAIN);
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        self.runs.iter().map(|run| (&self.text[run.text.clone()], run.style))
    }

    /// Where each of the spans leads.
    pub(crate) fn links(&self) -> impl Iterator<Item = Option<&str>> {
        self.runs.iter().map(|run| run.link.as_deref())
    }

    /// Whether the terminal would show both alike, whatever their sources.
    pub(crate) fn looks_like(&self, other: &Row) -> bool {
        self.text == other.text
            && self.continued == other.continued
            && self.fill == other.fill
            && look_alike(&self.runs, &other.runs)
    }

    /// The ASCII text that the row adds to the last span of `old`, if that is all that differs.
    pub(crate) fn added_to(&self, old: &Row) -> Option<(&str, Style)> {
        let added = self.text.strip_prefix(&old.text)?;
        let (last, earlier) = self.runs.split_last()?;
        let (old_last, old_earlier) = old.runs.split_last()?;
        let is_all = self.fill == old.fill
            && (last.style, &last.link, &old_last.link) == (old_last.style, &None, &None)
            && look_alike(earlier, old_earlier);
        let is_simple = added.is_ascii() && old.width + added.len() == self.width;
        (is_all && is_simple && !added.is_empty()).then_some((added, last.style))
    }

    /// The column, text and style of the one digit in which the row differs from `old`, if that is all.
    pub(crate) fn new_digit(&self, old: &Row) -> Option<(usize, &str, Style)> {
        if self.fill != old.fill || !look_alike(&self.runs, &old.runs) {
            return None;
        }
        let (before, after) = (old.text.as_bytes(), self.text.as_bytes());
        let at = before.iter().zip(after).position(|(a, b)| a != b)?;
        let run = self.runs.iter().find(|run| run.text.contains(&at) && run.link.is_none())?;
        let is_all = before[at].is_ascii_digit()
            && after[at].is_ascii_digit()
            && after.get(at + 1).is_none_or(u8::is_ascii)
            && before[at + 1..] == after[at + 1..];
        is_all.then(|| {
            let column = graphemes(&self.text[..at]).map(|(.., width)| width).sum();
            (column, &self.text[at..=at], run.style)
        })
    }

    /// The part between two grapheme boundaries of `text()`, which is `width` wide.
    pub(super) fn slice(&self, range: Range<usize>, width: usize) -> Row {
        let mut row = Row { width, fill: self.fill, ..Row::default() };
        let first = self.runs.partition_point(|run| run.text.end <= range.start);
        for run in self.runs[first..].iter().take_while(|run| run.text.start < range.end) {
            let part = run.text.start.max(range.start)..run.text.end.min(range.end);
            row.add_part(&self.text[part.clone()], run, run.style, run.source_of(part));
        }
        row
    }

    /// As much as fits in `width`.
    pub(crate) fn clipped(&self, width: usize) -> Row {
        let (mut end, mut used) = (0, 0);
        for (at, grapheme, cells) in graphemes(&self.text) {
            if used + cells > width {
                break;
            }
            (end, used) = (at + grapheme.len(), used + cells);
        }
        self.slice(0..end, used)
    }

    /// The row itself if it fits, or else its start and an ellipsis.
    pub(crate) fn shortened(self, width: usize) -> Row {
        match width {
            _ if self.width <= width => self,
            0 => Row::default(),
            _ => {
                let dots = Style { bg: self.fill.map(Role::colour), ..theme::DIM };
                self.clipped(width - 1).with("…", dots)
            }
        }
    }

    /// The range that covers all of the source that this row shows.
    pub(crate) fn source(&self) -> Option<Range<usize>> {
        let sources = self.runs.iter().map(|run| run.source.clone());
        sources.filter(|s| !s.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// Each grapheme's text, columns, run and source.
    fn cells(&self) -> impl Iterator<Item = (&str, Range<usize>, &Run, Range<usize>)> {
        let mut column = 0;
        let parts = self.runs.iter().flat_map(|run| {
            graphemes(&self.text[run.text.clone()]).map(move |grapheme| (run, grapheme))
        });
        parts.map(move |(run, (at, grapheme, width))| {
            let start = run.text.start + at;
            column += width;
            let source = run.source_of(start..start + grapheme.len());
            (grapheme, column - width..column, run, source)
        })
    }

    /// The source of the grapheme at `column`, or of the next one; past the last, the row's end.
    pub(crate) fn source_at(&self, column: usize) -> Option<Range<usize>> {
        let mut sourced = self.cells().filter(|(.., source)| !source.is_empty());
        let found = sourced.find(|(_, columns, ..)| columns.end > column);
        found.map(|(.., source)| source).or_else(|| {
            let source = self.source()?;
            let end = if self.text.is_empty() { source.start } else { source.end };
            Some(end..end)
        })
    }

    /// The column at which the source's byte `offset` shows, or the row's width.
    pub(crate) fn column_of(&self, offset: usize) -> usize {
        // The caret is usually at the end.
        if self.runs.iter().all(|run| run.source.end <= offset) {
            return self.width;
        }
        let found = self.cells().find(|(.., source)| source.end > offset);
        found.map_or(self.width, |(_, columns, ..)| columns.start)
    }

    /// Adds `extra` to the style of whatever shows the source's `range`.
    pub(crate) fn marked(&self, range: &Range<usize>, extra: Style) -> Row {
        let mut row = Row { width: self.width, fill: self.fill, ..Row::default() };
        for (grapheme, _, run, source) in self.cells() {
            let inside = source.start < range.end && range.start < source.end;
            let style = if inside { run.style.patch(extra) } else { run.style };
            row.add_part(grapheme, run, style, source);
        }
        row
    }

    /// The row without what shows the source before `offset`.
    pub(crate) fn starting_at(&self, offset: usize) -> Row {
        let mut row = Row { fill: self.fill, ..Row::default() };
        for (grapheme, columns, run, source) in self.cells() {
            if source.is_empty() || source.end > offset {
                row.add_part(grapheme, run, run.style, source);
                row.width += columns.len();
            }
        }
        row
    }
}

fn look_alike(some: &[Run], others: &[Run]) -> bool {
    let alike = |(a, b): (&Run, &Run)| a.text == b.text && a.style == b.style && a.link == b.link;
    some.len() == others.len() && some.iter().zip(others).all(alike)
}
