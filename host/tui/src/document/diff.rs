//! Draws a unified diff: line numbers, tinted rows, the code's colours, and the changed words.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use super::highlight::{Span, paint};
use crate::text::{Breaks, Row, lines, wrap};
use crate::theme::{self, Role};

/// A removed line is compared with this many added ones.
const CANDIDATES: usize = 4;
/// Longer lines are not compared word by word.
const LONGEST_COMPARED: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Hunk,
    Context,
    Added,
    Removed,
    /// Such as `\ No newline at end of file`.
    Remark,
}

struct Line<'a> {
    kind: Kind,
    /// With its sign.
    text: &'a str,
    at: usize,
    /// In the old file for a removed line, and otherwise in the new.
    number: Option<u64>,
    /// The source of the words that changed.
    words: Vec<Range<usize>>,
}

/// The rows of the lines at `range`. `is_brief` keeps only the context that touches a change.
pub(super) fn rows(
    text: &str,
    range: Range<usize>,
    is_brief: bool,
    colours: &[Span],
    width: usize,
) -> Vec<Row> {
    let mut own = read(text, range.clone());
    mark_words(&mut own);
    let digits = digits(text);
    let mut rows = Vec::new();
    let mut has_skipped = false;
    for (index, line) in own.iter().enumerate() {
        let near = &own[index.saturating_sub(1)..own.len().min(index + 2)];
        let touches = near.iter().any(|line| matches!(line.kind, Kind::Added | Kind::Removed));
        let is_needed = touches && !line.text.trim().is_empty();
        if line.kind == Kind::Hunk || line.kind == Kind::Context && is_brief && !is_needed {
            has_skipped = true;
            continue;
        }
        if std::mem::take(&mut has_skipped) && (range.start > 0 || !rows.is_empty()) {
            rows.push(Row::new(&format!("{:>digits$}", "⋮"), theme::DIM));
        }
        rows.extend(line.rows(digits, colours, range.start, width));
    }
    rows
}

impl Line<'_> {
    fn rows(&self, digits: usize, colours: &[Span], origin: usize, width: usize) -> Vec<Row> {
        let (sign_style, tints) = match self.kind {
            Kind::Added => (theme::GOOD, Some((Role::Added, Role::AddedWord))),
            Kind::Removed => (theme::BAD, Some((Role::Removed, Role::RemovedWord))),
            Kind::Context => (theme::PLAIN, None),
            Kind::Hunk | Kind::Remark => {
                return wrap(Row::of_line(self.text, theme::DIM, self.at), width, Breaks::Words);
            }
        };
        let number = self.number.map(|number| number.to_string()).unwrap_or_default();
        let mut lead = Row::new(&format!("{number:>digits$} "), theme::DIM);
        lead.push_source(&self.text[..1], sign_style, self.at..self.at + 1);
        lead.push(" ", theme::PLAIN);
        let indent = Row::blank(lead.width());

        let mut code = paint(&self.text[1..], self.at + 1, theme::PLAIN, colours, origin);
        if let Some((_, tint)) = tints {
            for word in &self.words {
                code = code.marked(word, theme::PLAIN.bg(tint.colour()));
            }
        }
        let parts = wrap(code, width.saturating_sub(lead.width()).max(1), Breaks::Anywhere);
        let rows = parts.iter().enumerate().map(|(index, part)| {
            let row = if index == 0 { &lead } else { &indent }.before(part);
            match tints {
                Some((tint, _)) => row.on(tint),
                None => row,
            }
        });
        rows.collect()
    }
}

/// The first old and new line of the hunk that `line` opens, and its highest number.
fn hunk(line: &str) -> Option<[u64; 3]> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let span = |text: &str| -> Option<(u64, u64)> {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse::<u32>().ok()?.into(), count.parse::<u32>().ok()?.into()))
    };
    let (old, old_count) = span(old)?;
    let (new, new_count) = span(new)?;
    Some([old, new, (old + old_count).max(new + new_count)])
}

/// Where the last hunk that opens in `text` does so.
fn last_hunk(text: &str) -> usize {
    memchr::memmem::rfind(text.as_bytes(), b"\n@@ -").map_or(0, |at| at + 1)
}

/// The width of the line numbers, which is the same in every piece.
fn digits(text: &str) -> usize {
    let last = text[last_hunk(text)..].lines().next().and_then(hunk);
    last.map_or(0, |[.., last]| last.to_string().len()).max(3)
}

/// The lines at `range`, counted from the start of their hunk.
fn read(text: &str, range: Range<usize>) -> Vec<Line<'_>> {
    let mut next: Option<[u64; 2]> = None;
    let mut found = Vec::new();
    for (at, line) in lines(text, last_hunk(&text[..range.start])..range.end) {
        let opened = hunk(line);
        let kind = match line.bytes().next() {
            _ if opened.is_some() => Kind::Hunk,
            Some(b'+') => Kind::Added,
            Some(b'-') => Kind::Removed,
            Some(b' ') => Kind::Context,
            _ => Kind::Remark,
        };
        next = opened.map(|[old, new, _]| [old, new]).or(next);
        let number = next.map(|[old, new]| if kind == Kind::Removed { old } else { new });
        if let Some([old, new]) = &mut next {
            *old += u64::from(matches!(kind, Kind::Context | Kind::Removed));
            *new += u64::from(matches!(kind, Kind::Context | Kind::Added));
        }
        let end = at + line.len();
        if at >= range.start {
            found.push(Line { kind, text: line, at, number, words: Vec::new() });
        } else if end > range.start {
            // The rest of a line that is too long for one piece, which has no sign of its own.
            let text = &text[range.start..end];
            found.push(Line {
                kind: Kind::Remark,
                text,
                at: range.start,
                number: None,
                words: Vec::new(),
            });
        }
    }
    found
}

/// Pairs each removed line with the next added one that is much like it.
fn mark_words(lines: &mut [Line]) {
    for run in lines
        .chunk_by_mut(|a, b| a.kind == b.kind || a.kind == Kind::Removed && b.kind == Kind::Added)
    {
        let count = run.iter().take_while(|line| line.kind == Kind::Removed).count();
        let (removed, added) = run.split_at_mut(count);
        let mut unpaired = 0;
        for old in removed {
            let mut candidates = added.iter().enumerate().skip(unpaired).take(CANDIDATES);
            let pair = candidates.find_map(|(index, new)| Some((index, changed_words(old, new)?)));
            if let Some((index, [gone, come])) = pair {
                old.words = gone;
                added[index].words = come;
                unpaired = index + 1;
            }
        }
    }
}

/// What differs in each of two lines, unless that is most of them.
fn changed_words(old: &Line, new: &Line) -> Option<[Vec<Range<usize>>; 2]> {
    if old.text.len().max(new.text.len()) > LONGEST_COMPARED {
        return None;
    }
    let sides = [old, new];
    let words = sides.map(|line| line.text[1..].split_word_bounds().collect::<Vec<_>>());
    let length = |words: &[&str]| words.iter().map(|word| word.len()).sum::<usize>();
    let mut changed: [Vec<Range<usize>>; 2] = Default::default();
    let mut shared = 0;
    for operation in capture_diff_slices(Algorithm::Myers, &words[0], &words[1]) {
        let (tag, in_old, in_new) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            shared += words[0][in_old].iter().map(|word| word.trim().len()).sum::<usize>();
            continue;
        }
        for (side, range) in [in_old, in_new].into_iter().enumerate() {
            let start = sides[side].at + 1 + length(&words[side][..range.start]);
            let end = start + length(&words[side][range]);
            changed[side].extend((end > start).then_some(start..end));
        }
    }
    let inked = |line: &Line| line.text[1..].split_whitespace().map(str::len).sum::<usize>();
    (4 * shared >= inked(old) + inked(new)).then_some(changed)
}
