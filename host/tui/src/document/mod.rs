//! A text of any size, laid out a piece at a time and only when a piece is asked for.

mod highlight;
mod markdown;
mod split;
mod table;

use std::ops::Range;
use std::rc::Rc;

use ratatui::style::Style;

pub(crate) use highlight::{Coloured, Highlighter};
use split::{Kind, Piece, Splitter};

use crate::text::{Breaks, Row, wrap};
use crate::theme;

/// Rows are shared between caches and frames, so an unchanged one is known by its address.
pub(crate) type Rows = Rc<[Rc<Row>]>;

pub(crate) fn share(rows: impl IntoIterator<Item = Row>) -> Rows {
    rows.into_iter().map(Rc::new).collect()
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Format {
    Markdown,
    /// Plain text that breaks between words.
    #[default]
    Words,
    /// Plain text in which every column counts.
    Verbatim,
    Diff,
    /// Tab-separated values, headed by their first line unless that is empty.
    Table,
}

/// How a document is drawn.
#[derive(Clone, Default)]
pub(crate) struct Setting {
    pub format: Format,
    pub style: Style,
    /// Goes before every row.
    pub gutter: Row,
    /// Goes before the first row in the gutter's place.
    pub lead: Option<Row>,
    /// Goes at the first row's right edge.
    pub edge: Option<Row>,
}

#[derive(Clone)]
struct Laid {
    rows: Rows,
    /// The highlighter's generation, while its colours are still to come.
    awaits_colour: Option<u64>,
}

pub(crate) struct Document {
    text: String,
    setting: Setting,
    width: usize,
    splitter: Splitter,
    pieces: Vec<Piece>,
    laid: Vec<Option<Laid>>,
}

impl Document {
    pub(crate) fn new(text: &str, setting: Setting, width: usize) -> Self {
        let splitter = Splitter::new(setting.format == Format::Markdown);
        let mut document =
            Self { text: String::new(), setting, width, splitter, pieces: vec![], laid: vec![] };
        document.extend(text);
        document
    }

    /// Adds to the text. Only the unfinished pieces at its end will be laid out again.
    pub(crate) fn extend(&mut self, more: &str) {
        self.text.push_str(more);
        self.laid.truncate(self.splitter.split(&self.text, &mut self.pieces));
        self.laid.resize(self.pieces.len(), None);
    }

    /// Extends the text to `whole`, if that begins with it.
    pub(crate) fn catch_up(&mut self, whole: &str) -> bool {
        whole.strip_prefix(&self.text).map(|rest| self.extend(rest)).is_some()
    }

    /// The text's length in bytes.
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn pieces(&self) -> usize {
        self.pieces.len()
    }

    #[cfg(test)]
    pub(crate) fn pieces_laid_out(&self) -> usize {
        self.laid.iter().flatten().count()
    }

    pub(crate) fn start_of(&self, piece: usize) -> usize {
        self.pieces[piece].range.start
    }

    /// The piece that holds `offset`, or the next one.
    pub(crate) fn piece_at(&self, offset: usize) -> usize {
        self.pieces.partition_point(|piece| piece.range.end <= offset)
    }

    pub(crate) fn awaits_colour(&self, piece: usize) -> bool {
        self.laid[piece].as_ref().is_some_and(|laid| laid.awaits_colour.is_some())
    }

    pub(crate) fn rows(&mut self, piece: usize, highlighter: &mut Highlighter) -> Rows {
        let generation = highlighter.generation();
        self.laid[piece].take_if(|laid| laid.awaits_colour.is_some_and(|then| then != generation));
        let laid = self.laid[piece].take().unwrap_or_else(|| self.lay_out(piece, highlighter));
        self.laid[piece].insert(laid).rows.clone()
    }

    /// The first `count` rows, or the last, and whether those are all.
    pub(crate) fn excerpt(
        &mut self,
        count: usize,
        from_end: bool,
        highlighter: &mut Highlighter,
    ) -> (Vec<Rc<Row>>, bool) {
        let mut rows = Vec::new();
        for step in 0..self.pieces() {
            if from_end {
                let piece = self.rows(self.pieces() - 1 - step, highlighter);
                rows.splice(..0, piece.iter().cloned());
            } else {
                rows.extend_from_slice(&self.rows(step, highlighter));
            }
            // Hiding a single row saves nothing, as the note about it takes one.
            if rows.len() > count.saturating_add(1) {
                rows.drain(if from_end { 0..rows.len() - count } else { count..rows.len() });
                return (rows, false);
            }
        }
        (rows, true)
    }

    fn lay_out(&self, index: usize, highlighter: &mut Highlighter) -> Laid {
        let (piece, setting) = (&self.pieces[index], &self.setting);
        let edge = setting.edge.as_ref().filter(|edge| edge.width() + 2 < self.width / 2);
        let margins = setting.gutter.width() + edge.map_or(0, |edge| edge.width() + 2);
        let width = self.width.saturating_sub(margins).max(1);

        let (mut rows, coloured) = self.bare_rows(piece, width, highlighter);
        if piece.gap {
            rows.insert(0, Row::default());
        }
        for (number, row) in rows.iter_mut().enumerate() {
            let first = index == 0 && number == 0;
            let gutter = setting.lead.as_ref().filter(|_| first).unwrap_or(&setting.gutter);
            if gutter.width() > 0 {
                *row = gutter.before(row);
            }
            if let Some(edge) = edge.filter(|_| first) {
                row.pad_to(self.width - edge.width());
                row.append(edge);
            }
        }
        Laid { rows: share(rows), awaits_colour: (!coloured).then(|| highlighter.generation()) }
    }

    /// A piece's rows without margins, and whether they have their final colours.
    fn bare_rows(
        &self,
        piece: &Piece,
        width: usize,
        highlighter: &mut Highlighter,
    ) -> (Vec<Row>, bool) {
        let (text, range, style) = (&*self.text, piece.range.clone(), self.setting.style);
        let each_line = |breaks, row: &dyn Fn(&str, usize) -> Row| {
            let lines = lines(text, range.clone());
            lines.flat_map(|(at, line)| wrap(row(line, at), width, breaks)).collect::<Vec<_>>()
        };
        let plain = |breaks, style| each_line(breaks, &|line, at| Row::of_line(line, style, at));
        let rows = match (&piece.kind, self.setting.format) {
            (Kind::Code { language, context }, _) => {
                let code = &text[*context..range.end];
                let (colours, complete) = highlighter.colours(&text[language.clone()], code);
                let paint = |line: &str, at| highlight::paint(line, at, style, colours, *context);
                return (each_line(Breaks::Anywhere, &paint), complete);
            }
            (Kind::Fence, _) => plain(Breaks::Anywhere, theme::DIM),
            (Kind::Prose { in_list }, _) => {
                let own = &text[range.clone()];
                let context = if *in_list { markdown::list_context(own) } else { String::new() };
                let rows = markdown::render(&context, own, range.start, style, width);
                // Link definitions, for one, render as nothing.
                if rows.is_empty() { plain(Breaks::Words, style) } else { rows }
            }
            (Kind::TableRows { head }, _) => {
                let own = &text[range.clone()];
                markdown::render(&text[head.clone()], own, range.start, style, width)
            }
            (Kind::Lines, Format::Table) => {
                table::separated(text, self.pieces[0].range.clone(), range.clone(), width)
            }
            (Kind::Lines, Format::Diff) => {
                each_line(Breaks::Anywhere, &|line, at| Row::of_line(line, diff_style(line), at))
            }
            (Kind::Lines, Format::Verbatim) => plain(Breaks::Anywhere, style),
            (Kind::Lines, _) => plain(Breaks::Words, style),
        };
        (rows, true)
    }
}

/// The lines of `text[range]`, without their endings, and where each starts.
fn lines(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    text[range.clone()].split_inclusive('\n').scan(range.start, |next, line| {
        let at = std::mem::replace(next, *next + line.len());
        Some((at, line.lines().next().unwrap_or_default()))
    })
}

fn diff_style(line: &str) -> Style {
    match line.bytes().next() {
        Some(b'+') => theme::GOOD,
        Some(b'-') => theme::BAD,
        Some(b'@' | b'\\') => theme::DIM,
        _ => theme::PLAIN,
    }
}

#[cfg(test)]
pub(crate) mod tests;
