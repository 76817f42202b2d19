//! Cuts a growing text into small pieces that can be laid out on their own.
//!
//! The cuts depend on the text alone, never on the width or on how it arrived, so a stream and
//! its replay agree, and only the pieces in view ever need laying out.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// A piece ends with the line that takes it past this many bytes.
const PIECE: usize = 2048;
/// A longer line is cut, and its rest starts on a new row.
const LINE: usize = 4096;
/// How much of a code block before a piece the highlighter may have to read.
const CODE_CONTEXT: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Piece {
    pub range: Range<usize>,
    pub kind: Kind,
    /// Blank lines came before it.
    pub gap: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// Any part of a text that is not Markdown.
    Lines,
    /// Markdown, which may carry on a list.
    Prose {
        in_list: bool,
    },
    /// More rows of the table that opens with `head`.
    TableRows {
        head: Range<usize>,
    },
    Fence,
    /// Fenced code. Highlighting starts at `context`.
    Code {
        language: Range<usize>,
        context: usize,
    },
}

#[derive(Clone)]
struct Fence {
    marker: u8,
    length: usize,
    indent: usize,
    language: Range<usize>,
    context: usize,
}

#[derive(Clone, Default)]
pub(super) struct Splitter {
    markdown: bool,
    /// Everything before this offset is in `open` or in a finished piece.
    scanned: usize,
    finished: usize,
    open: Option<Piece>,
    mid_line: bool,
    previous_line: usize,
    gap: bool,
    in_list: bool,
    fence: Option<Fence>,
    /// The current table's start, and the end of its first piece once that is known.
    table: Option<(usize, Option<usize>)>,
}

impl Splitter {
    pub(super) fn new(markdown: bool) -> Self {
        Self { markdown, ..Self::default() }
    }

    /// Brings `pieces` up to date with `text`, and returns how many were left untouched.
    pub(super) fn split(&mut self, text: &str, pieces: &mut Vec<Piece>) -> usize {
        let untouched = self.finished;
        pieces.truncate(untouched);
        while let Some(length) = whole_line(&text[self.scanned..]) {
            self.take(text, length, pieces);
        }
        self.finished = pieces.len();
        let mut tail = self.clone();
        if tail.scanned < text.len() {
            tail.take(text, text.len() - tail.scanned, pieces);
        }
        tail.close(pieces);
        untouched
    }

    fn take(&mut self, text: &str, length: usize, pieces: &mut Vec<Piece>) {
        let range = self.scanned..self.scanned + length;
        let line = &text[range.clone()];
        let structural = self.markdown && !self.mid_line;
        (self.scanned, self.mid_line) = (range.end, !line.ends_with('\n'));

        if structural && self.crosses_fence(line, &range) {
            self.close(pieces);
            self.table = None;
            pieces.push(Piece { range, kind: Kind::Fence, gap: std::mem::take(&mut self.gap) });
            return;
        }
        if structural && self.fence.is_none() {
            if line.trim().is_empty() {
                self.close(pieces);
                (self.gap, self.table) = (!pieces.is_empty(), None);
                return;
            }
            self.follow_blocks(line);
        }
        self.previous_line = range.start;
        let mut piece = self.open.take().unwrap_or_else(|| self.begin(range.start));
        piece.range.end = range.end;
        // A table's first row must stay with the rule under it.
        let may_head_table = structural && self.table.is_none() && line.contains('|');
        let full = piece.range.len() > if may_head_table { LINE } else { PIECE };
        self.open = Some(piece);
        if full || self.mid_line {
            self.close(pieces);
        }
    }

    fn begin(&mut self, at: usize) -> Piece {
        let kind = match (&mut self.fence, self.table) {
            _ if !self.markdown => Kind::Lines,
            (Some(fence), _) => {
                if at - fence.context > CODE_CONTEXT {
                    fence.context = at;
                }
                Kind::Code { language: fence.language.clone(), context: fence.context }
            }
            (None, Some((start, Some(end)))) => Kind::TableRows { head: start..end },
            (None, _) => Kind::Prose { in_list: self.in_list },
        };
        Piece { range: at..at, kind, gap: std::mem::take(&mut self.gap) }
    }

    fn close(&mut self, pieces: &mut Vec<Piece>) {
        let Some(piece) = self.open.take() else { return };
        if let Some((_, end)) = &mut self.table {
            end.get_or_insert(piece.range.end);
        }
        if self.mid_line {
            self.table = None;
        }
        pieces.push(piece);
    }

    /// Opens or closes a code fence, if `line` does.
    fn crosses_fence(&mut self, line: &str, range: &Range<usize>) -> bool {
        let body = line.trim_start_matches([' ', '\t']);
        let Some(marker @ (b'`' | b'~')) = body.bytes().next() else { return false };
        let info = body.trim_start_matches(char::from(marker));
        let (indent, length) = (line.len() - body.len(), body.len() - info.len());
        if let Some(fence) = &self.fence {
            let closes = marker == fence.marker && length >= fence.length;
            let closes = closes && indent < fence.indent + 4 && info.trim().is_empty();
            return self.fence.take_if(|_| closes).is_some();
        }
        if length < 3 || info.contains('`') {
            return false;
        }
        let info = info.trim_start();
        let start = range.end - info.len();
        let name = info.find(|c: char| c.is_whitespace() || c == ',').unwrap_or(info.len());
        let language = start..start + name;
        self.fence = Some(Fence { marker, length, indent, language, context: range.end });
        true
    }

    fn follow_blocks(&mut self, line: &str) {
        let body = line.trim();
        let unnumbered = body.trim_start_matches(|c: char| c.is_ascii_digit());
        let markers: &[&str] = if unnumbered == body { &["- ", "* ", "+ "] } else { &[". ", ") "] };
        if markers.iter().any(|marker| unnumbered.starts_with(marker)) {
            self.in_list = true;
        } else if self.gap && !line.starts_with([' ', '\t']) {
            self.in_list = false;
        }
        let is_rule = body.contains('|') && body.bytes().all(|byte| b"|-: ".contains(&byte));
        if is_rule && body.contains('-') && self.open.is_some() {
            self.table.get_or_insert((self.previous_line, None));
        }
    }
}

/// The length of the first line, or of the first part of a very long one, once that is certain.
fn whole_line(text: &str) -> Option<usize> {
    if let Some(end) = memchr::memchr(b'\n', &text.as_bytes()[..text.len().min(LINE)]) {
        return Some(end + 1);
    }
    if text.len() <= LINE {
        return None;
    }
    let start = &text[..text.floor_char_boundary(LINE)];
    let late = |at: &usize| *at > LINE / 2;
    let space = start.rfind(". ").map(|at| at + 1).filter(late).or(start.rfind(' ').filter(late));
    // The last grapheme may go on beyond `start`, so it always stays for the next part.
    let mut boundaries = start.grapheme_indices(true).rev().map(|(at, _)| at);
    let boundary = boundaries.find(|at| space.is_none_or(|space| *at <= space + 1));
    Some(boundary.filter(|at| *at > 0).unwrap_or(start.len()))
}
