//! One page of a text, in memory that grows with neither the text nor a line.

use std::io::{self, BufRead, Read};

use tellin_base::text::counted;
use tellin_events::ToolResult;
use tokio_util::sync::CancellationToken;

const PAGE_LINES: usize = 2000;
/// Where a line is cut, unless the page was asked to begin inside it.
const LINE_BYTES: usize = 8 << 10;
/// Kept free for the notes at the end of a page, and of a line.
const PAGE_NOTES: usize = 150;
const LINE_NOTE: usize = 100;
/// However little room there is, a page shows this much, so that paging ends.
const LEAST_BYTES: usize = 64;

pub(super) struct Wanted {
    /// Lines and columns count from 1, and a column is a byte.
    pub line: usize,
    pub column: usize,
    pub lines: Option<usize>,
    /// For the text and its notes, in bytes.
    pub room: usize,
    /// Only `room` and `lines` cut it.
    pub is_whole: bool,
}

#[derive(Default)]
pub(super) struct Page {
    pub text: String,
    pub lines: usize,
    /// The source's bytes that are shown.
    pub ranges: Vec<[u64; 2]>,
}

impl Page {
    pub(super) fn of(
        mut source: impl BufRead,
        wanted: &Wanted,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let mut at = seek(&mut source, wanted, cancel)?;
        let room = wanted.room.saturating_sub(PAGE_NOTES).max(LEAST_BYTES + LINE_NOTE);
        let mut page = Self::default();
        let mut line = Vec::new();
        let mut is_lossy = false;
        let has_more = loop {
            let is_full =
                Some(page.lines) == wanted.lines.or((!wanted.is_whole).then_some(PAGE_LINES));
            let is_over = source.fill_buf()?.is_empty();
            if is_full || is_over {
                break !is_over;
            }
            let column = if page.lines == 0 { wanted.column } else { 1 };
            let longest = (room - LINE_NOTE).min(if column > 1 || wanted.is_whole {
                usize::MAX
            } else {
                LINE_BYTES
            });
            line.clear();
            // A few bytes more, so that the character at the cut is whole.
            source.by_ref().take(longest as u64 + 4).read_until(b'\n', &mut line)?;
            let unread = if line.ends_with(b"\n") { 0 } else { skip_line(&mut source, cancel)? };
            let (mut text, used) = fit(&line, longest);
            let rest = line.len() - used + unread;
            if rest > 0 {
                text += &format!(
                    "[… {rest} more bytes on this line: offset {}, column {}]\n",
                    wanted.line + page.lines,
                    column + used
                );
            }
            if page.lines > 0 && page.text.len() + text.len() > room {
                break true;
            }
            is_lossy |= str::from_utf8(&line[..used]).is_err();
            page.text += &text;
            page.lines += 1;
            match page.ranges.last_mut() {
                Some([_, end]) if *end == at => *end += used as u64,
                _ => page.ranges.push([at, at + used as u64]),
            }
            at += (used + rest) as u64;
        };
        if page.lines == 0 {
            page.text += "(empty)";
        }
        if is_lossy {
            page.text += if page.text.ends_with('\n') { "" } else { "\n" };
            page.text += "[\u{fffd} stands for bytes that are not UTF-8.]\n";
        }
        if has_more {
            let next = wanted.line + page.lines;
            page.text += &format!(
                "[Lines {}-{}. There is more: continue with offset {next}.]",
                wanted.line,
                next - 1
            );
        }
        Ok(page)
    }
}

impl From<Page> for ToolResult {
    fn from(page: Page) -> Self {
        ToolResult { status: Some(counted(page.lines, "line")), ..ToolResult::text(page.text) }
    }
}

/// Goes to the page's start, and returns how many bytes come before it.
fn seek(source: &mut impl BufRead, wanted: &Wanted, cancel: &CancellationToken) -> io::Result<u64> {
    let mut at = 0;
    let mut skipped = 0;
    while skipped + 1 < wanted.line && !source.fill_buf()?.is_empty() {
        at += skip_line(source, cancel)?;
        skipped += 1;
    }
    if skipped > 0 && source.fill_buf()?.is_empty() {
        let lines = counted(skipped, "line");
        return Err(io::Error::other(format!("it has only {lines}. Give a lower offset")));
    }
    if wanted.column > 1 {
        // The byte at the column must belong to the line too.
        let before = wanted.column - 1;
        let passed = skip_line(&mut source.by_ref().take(before as u64 - 1), cancel)?;
        let mut last = [b'\n'];
        if passed + 1 == before {
            source.read_exact(&mut last).ok();
        }
        if last == [b'\n'] || source.fill_buf()?.is_empty() {
            return Err(io::Error::other("that line is not so long. Give a lower column"));
        }
        at += before;
    }
    Ok(at as u64)
}

/// The start of a line as at most `limit` bytes of text, and how many of its bytes that shows.
fn fit(line: &[u8], limit: usize) -> (String, usize) {
    let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    let mut text = String::new();
    let mut used = 0;
    for chunk in content.utf8_chunks() {
        let valid = chunk.valid();
        let part = &valid[..valid.floor_char_boundary(limit - text.len())];
        text += part;
        used += part.len();
        let has_invalid = !chunk.invalid().is_empty();
        if part.len() < valid.len() || has_invalid && text.len() + 3 > limit {
            break;
        } else if has_invalid {
            text.push(char::REPLACEMENT_CHARACTER);
            used += chunk.invalid().len();
        }
    }
    if used == content.len() && content.len() < line.len() {
        text.push('\n');
        used = line.len();
    }
    // Some servers refuse NUL. Its stand-in must be no longer.
    (text.replace('\0', "\u{1a}"), used)
}

/// Returns how many bytes it passed.
fn skip_line(source: &mut impl BufRead, cancel: &CancellationToken) -> io::Result<usize> {
    let mut passed = 0;
    loop {
        let buffer = source.fill_buf()?;
        if let Some(end) = memchr::memchr(b'\n', buffer) {
            source.consume(end + 1);
            return Ok(passed + end + 1);
        }
        let length = buffer.len();
        if length == 0 {
            return Ok(passed);
        } else if cancel.is_cancelled() {
            return Err(io::Error::other("the user cancelled"));
        }
        source.consume(length);
        passed += length;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number_after(text: &str, words: &str) -> Option<usize> {
        let rest = text.split_once(words)?.1;
        rest[..rest.find(|own: char| !own.is_ascii_digit())?].parse().ok()
    }

    proptest! {
        #![proptest_config(crate::files::seeded(64))]

        #[test]
        fn following_the_notes_shows_every_byte_within_the_room(
            runs in prop::collection::vec(
                (prop::sample::select(vec![&b"a"[..], b"\xe7\x95\xaa", b"\xff", b"a\n", b"\r\n"]), 1..900usize),
                1..8,
            ),
            room in 320..3000usize,
        ) {
            let file: Vec<u8> = runs.iter().flat_map(|(piece, count)| piece.repeat(*count)).collect();
            let mut shown = Vec::<u8>::new();
            let mut next = Some((1, 1));
            while let Some((line, column)) = next {
                let wanted = Wanted { line, column, lines: None, room, is_whole: false };
                let page = Page::of(&file[..], &wanted, &CancellationToken::new()).unwrap();
                prop_assert!(page.text.len() <= room, "{} bytes", page.text.len());
                let [start, end] = page.ranges[0];
                prop_assert!(start as usize == shown.len() && end > start);
                let part = &file[start as usize..end as usize];
                let expected = String::from_utf8_lossy(part).replace("\r\n", "\n");
                prop_assert!(page.text.starts_with(&expected));
                shown.extend(part);
                next = number_after(&page.text, "offset ")
                    .map(|line| (line, number_after(&page.text, "column ").unwrap_or(1)));
            }
            prop_assert_eq!(shown, file);
        }
    }
}
