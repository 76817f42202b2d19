//! A text of any size, laid out a piece at a time and only when a piece is asked for.

mod diff;
mod highlight;
mod markdown;
mod split;
mod table;

use std::rc::Rc;

use ratatui::style::Style;

use highlight::Language;
pub(crate) use highlight::{Coloured, Highlighter};
use split::{Kind, Piece, Splitter};

use crate::text::{Breaks, Row, lines, wrap};
use crate::theme::{self, Role};

/// Rows are shared between caches and frames, so an unchanged one is known by its address.
pub(crate) type Rows = Rc<[Rc<Row>]>;

pub(crate) fn share(rows: impl IntoIterator<Item = Row>) -> Rows {
    rows.into_iter().map(Rc::new).collect()
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Format {
    Markdown,
    /// Plain text that breaks between words.
    #[default]
    Words,
    /// Plain text in which every column counts.
    Verbatim,
    /// In the language with this name or extension.
    Code(String),
    /// Of the file at `path`. A brief one has only the context that touches a change.
    Diff {
        path: String,
        is_brief: bool,
    },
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
    /// Goes after the last row, in a row of its own.
    pub trailer: Option<Row>,
    /// Goes behind every row, gutter and all.
    pub tint: Option<Role>,
    /// Code has no gutter and is left for the terminal to wrap, so that the terminal copies it whole.
    pub has_bare_code: bool,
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

    /// Whether any piece that has been laid out still lacks its colours.
    pub(crate) fn lacks_colours(&self) -> bool {
        (0..self.pieces()).any(|piece| self.awaits_colour(piece))
    }

    pub(crate) fn rows(&mut self, piece: usize, highlighter: &mut Highlighter) -> Rows {
        let generation = highlighter.generation();
        self.laid[piece].take_if(|laid| laid.awaits_colour.is_some_and(|then| then != generation));
        let laid = self.laid[piece].take().unwrap_or_else(|| self.lay_out(piece, highlighter));
        self.laid[piece].insert(laid).rows.clone()
    }

    /// The first `count` rows, and whether those are all.
    pub(crate) fn excerpt(
        &mut self,
        count: usize,
        highlighter: &mut Highlighter,
    ) -> (Vec<Rc<Row>>, bool) {
        let mut rows = Vec::new();
        for piece in 0..self.pieces() {
            rows.extend_from_slice(&self.rows(piece, highlighter));
            // Hiding a single row saves nothing, as the note about it takes one.
            if rows.len() > count.saturating_add(1) {
                rows.truncate(count);
                return (rows, false);
            }
        }
        (rows, true)
    }

    fn lay_out(&self, index: usize, highlighter: &mut Highlighter) -> Laid {
        let piece = &self.pieces[index];
        let setting = &self.setting;
        let is_bare = setting.has_bare_code && matches!(piece.kind, Kind::Code { .. });
        let no_gutter = Row::default();
        let gutter = if is_bare { &no_gutter } else { &setting.gutter };
        let width = self.width.saturating_sub(gutter.width()).max(1);

        let (mut rows, coloured) = self.bare_rows(piece, width, highlighter);
        if piece.gap {
            rows.insert(0, Row::default());
        }
        rows.extend(setting.trailer.clone().filter(|_| index + 1 == self.pieces()));
        for (number, row) in rows.iter_mut().enumerate() {
            let first = index == 0 && number == 0;
            let gutter = setting.lead.as_ref().filter(|_| first).unwrap_or(gutter);
            if gutter.width() > 0 {
                *row = gutter.before(row);
            }
            if let Some(tint) = setting.tint {
                *row = std::mem::take(row).on(tint);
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
        let plain = |breaks, style| {
            let lines = lines(text, range.clone());
            let rows =
                lines.flat_map(|(at, line)| wrap(Row::of_line(line, style, at), width, breaks));
            rows.collect::<Vec<_>>()
        };
        let mut code = |language: &str, context: usize| {
            let language = Language::named(language);
            let (colours, complete) = highlighter.colours(&language, &text[context..range.end]);
            let padding = Row::new(if self.setting.has_bare_code { "" } else { " " }, theme::PLAIN);
            let room = width.saturating_sub(padding.width()).max(1);
            let rows = lines(text, range.clone()).flat_map(|(at, line)| {
                wrap(highlight::paint(line, at, style, colours, context), room, Breaks::Anywhere)
            });
            (rows.map(|row| padding.before(&row).on(Role::Code)).collect(), complete)
        };
        let rows = match (&piece.kind, &self.setting.format) {
            (Kind::Code { language, context }, _) => {
                return code(&text[language.clone()], *context);
            }
            (Kind::Lines, Format::Code(language)) => return code(language, range.start),
            (Kind::Fence, _) => Vec::new(),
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
            (Kind::Lines, Format::Diff { path, is_brief }) => {
                let name = path.rsplit(['/', '.']).next().unwrap_or_default().into();
                let language = Language { name, is_diff: true };
                let (colours, complete) = highlighter.colours(&language, &text[range.clone()]);
                return (diff::rows(text, range.clone(), *is_brief, colours, width), complete);
            }
            (Kind::Lines, Format::Verbatim) => plain(Breaks::Anywhere, style),
            (Kind::Lines, _) => plain(Breaks::Words, style),
        };
        (rows, true)
    }
}

#[cfg(test)]
pub(crate) mod tests;
