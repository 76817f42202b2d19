//! Replaces text in a file's bytes and touches nothing else. It does no I/O.

use std::ops::Range;

use similar::{DiffTag, TextDiff};
use tellin_base::{Result, error};

use super::encoding::BOM;
use super::loose::{self, Looseness};
use super::{DIFF_TIME, shared_ends};

/// How many places of an ambiguous match are named.
const PLACES_NAMED: usize = 10;

#[derive(Debug)]
pub(super) struct Replaced {
    pub bytes: Vec<u8>,
    pub count: usize,
    /// The line of the first match.
    pub line: usize,
    /// What had to be ignored for it to match.
    pub loosely: Option<Looseness>,
}

/// A file as the model reads it: no BOM, LF endings, and U+FFFD for bytes that are not UTF-8.
struct View<'a> {
    bytes: &'a [u8],
    text: String,
    is_lossy: bool,
    /// From each offset in `text` on, it runs level with `bytes` from the paired offset.
    anchors: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let mut at = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let (mut text, mut anchors) = (String::with_capacity(bytes.len()), vec![(0, at)]);
        for chunk in bytes[at..].utf8_chunks() {
            for (index, line) in chunk.valid().split("\r\n").enumerate() {
                if index > 0 {
                    text.push('\n');
                    at += 2;
                    anchors.push((text.len(), at));
                }
                text.push_str(line);
                at += line.len();
            }
            if !chunk.invalid().is_empty() {
                text.push(char::REPLACEMENT_CHARACTER);
                at += chunk.invalid().len();
                anchors.push((text.len(), at));
            }
        }
        Self { bytes, text, is_lossy: str::from_utf8(bytes).is_err(), anchors }
    }

    fn byte_offset(&self, offset: usize) -> usize {
        let (text, bytes) = self.anchors[self.anchors.partition_point(|pair| pair.0 <= offset) - 1];
        bytes + offset - text
    }

    /// Whether `new` can take the place of these bytes, whatever encoding they are in.
    fn check_legacy(&self, range: Range<usize>, new: &str) -> Result<(), &'static str> {
        // In Shift-JIS, GBK and Big5, a character's later bytes can look like ASCII.
        let may_split = |at: usize| {
            at > 0 && matches!(self.bytes[at - 1..], [0x80..=0xff, b'0'..=b'9' | 0x40..=0xff, ..])
        };
        if new.contains(char::REPLACEMENT_CHARACTER) {
            Err("the change spans or moves bytes that are not UTF-8 (shown as \u{fffd}) and would \
                 destroy them. Edit the text on each side of them separately.")
        } else if self.bytes.starts_with(BOM) {
            Ok(())
        } else if !new.is_ascii() {
            Err("it is not UTF-8, so adding characters outside ASCII would mix two encodings. Use \
                 a command that writes its encoding, such as iconv.")
        } else if may_split(range.start) || may_split(range.end) {
            Err("it is not UTF-8, and the change may begin or end inside a character of several \
                 bytes. Use a command that knows its encoding, such as iconv.")
        } else {
            Ok(())
        }
    }

    /// The ending of the line that holds `offset`; for an unended last line, of the one before.
    fn ending_at(&self, offset: usize) -> &'static str {
        let next = self.text[offset..].find('\n').map(|at| offset + at);
        match next.or_else(|| self.text.rfind('\n')) {
            Some(end) if self.bytes[self.byte_offset(end)] == b'\r' => "\r\n",
            _ => "\n",
        }
    }
}

/// Builds the new bytes from changes given in order.
struct Output<'a> {
    view: &'a View<'a>,
    bytes: Vec<u8>,
    copied: usize,
}

impl Output<'_> {
    /// Replaces a match line by line, so that a line which stays keeps its bytes.
    fn replace(&mut self, range: Range<usize>, new: &str) -> Result<()> {
        let lines = |text| str::split_inclusive(text, '\n').collect::<Vec<_>>();
        let (old, new) = (lines(&self.view.text[range.clone()]), lines(new));
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
        let mut at = range.start;
        for operation in diff.ops() {
            let (tag, removed, added) = operation.as_tag_tuple();
            let (mut removed, mut added) = (&old[removed], &new[added]);
            while tag != DiffTag::Equal && removed.len() > 1 && added.len() > 1 {
                self.change(at..at + removed[0].len(), added[0], at)?;
                at += removed[0].len();
                (removed, added) = (&removed[1..], &added[1..]);
            }
            let end = at + removed.iter().map(|line| line.len()).sum::<usize>();
            if tag != DiffTag::Equal {
                // Lines added after a matched line end as it does.
                let like = if removed.is_empty() && at > range.start { at - 1 } else { at };
                self.change(at..end, &added.concat(), like)?;
            }
            at = end;
        }
        Ok(())
    }

    /// Writes only the part that differs. New lines end like the line at offset `like`.
    fn change(&mut self, range: Range<usize>, new: &str, like: usize) -> Result<()> {
        let old = &self.view.text[range.clone()];
        let (front, back) = shared_ends(old, new);
        let new = &new[front..new.len() - back];
        let start = self.view.byte_offset(range.start + front);
        let end = self.view.byte_offset(range.end - back);
        if self.view.is_lossy {
            self.view.check_legacy(start..end, new)?;
        }
        self.bytes.extend(&self.view.bytes[self.copied..start]);
        match new.contains('\n') {
            true => self.bytes.extend(new.replace('\n', self.view.ending_at(like)).bytes()),
            false => self.bytes.extend(new.bytes()),
        }
        self.copied = end;
        Ok(())
    }
}

/// The error completes a sentence that begins with the file's name.
pub(super) fn replace(bytes: &[u8], old: &str, new: &str, all: bool) -> Result<Replaced> {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    if old.is_empty() {
        return Err(
            error!("old_string is empty."; "Use write to create a file or replace all of it."),
        );
    }
    if old == new {
        return Err(error!("old_string and new_string are the same, line endings aside."));
    }
    let view = View::of(bytes);
    let text = view.text.as_str();
    let line_at =
        |offset: usize| 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count();

    let mut matches: Vec<_> = match all {
        true => text.match_indices(&old).map(|(at, _)| at..at + old.len()).collect(),
        false => overlapping(text, &old).take(PLACES_NAMED + 1).collect(),
    };
    let mut loosely = None;
    if matches.is_empty() {
        let (found, looseness) = loose::find(text, &old, PLACES_NAMED + 1)?;
        matches = found;
        loosely = Some(looseness);
    }
    let first = matches[0].clone();
    let found = &text[first.clone()];
    if matches.len() > 1 && (loosely.is_some() || !all) {
        let lines = matches.iter().take(PLACES_NAMED).map(|found| line_at(found.start).to_string());
        let mut places = lines.collect::<Vec<_>>().join(", ");
        if matches.len() > PLACES_NAMED {
            places += " and more";
        }
        return Err(match loosely {
            None => format!(
                "old_string matches at lines {places}. Include more of the surrounding text, or set \
                 replace_all."
            ).into(),
            Some(looseness) => format!(
                "old_string matches, with {looseness} ignored, at lines {places}. Include more of \
                 the surrounding text, and copy it exactly. {}",
                loose::difference(found, &old)
            ).into(),
        });
    }
    let new = match loosely {
        None => new,
        Some(looseness) => loose::adapt(found, &old, &new, looseness).ok_or_else(|| {
            error!(
                "old_string matches at line {} only with {looseness} ignored, which leaves the \
                 result in doubt. Copy the text exactly, or change less at once. {}",
                line_at(first.start),
                loose::difference(found, &old)
            )
        })?,
    };
    if matches.len().saturating_mul(new.len()) as u64 > super::MAX_FILE {
        return Err(error!("the result would be over {} MB.", super::MAX_FILE >> 20));
    }

    let mut output = Output { view: &view, bytes: Vec::with_capacity(bytes.len()), copied: 0 };
    for found in &matches {
        output.replace(found.clone(), &new)?;
    }
    output.bytes.extend(&bytes[output.copied..]);
    Ok(Replaced { bytes: output.bytes, count: matches.len(), line: line_at(first.start), loosely })
}

/// `aa` is in `aaa` twice, which makes it ambiguous.
pub(super) fn overlapping<'a>(
    text: &'a str,
    old: &'a str,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let next = move |at: &usize| {
        let from = text.ceil_char_boundary(at + 1);
        text[from..].find(old).map(|found| from + found)
    };
    std::iter::successors(text.find(old), next).map(|at| at..at + old.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn edit(file: &[u8], old: &str, new: &str) -> Vec<u8> {
        replace(file, old, new, false).unwrap().bytes
    }

    fn refusal(file: &[u8], old: &str, new: &str) -> String {
        replace(file, old, new, false).unwrap_err().to_string()
    }

    #[test]
    fn each_line_keeps_its_ending_and_new_lines_take_their_neighbours() {
        assert_eq!(edit(b"a\r\nb\nc\r\n", "a\nb\nc", "A\nB\nC"), b"A\r\nB\nC\r\n");
        assert_eq!(edit(b"a\nb\r\nc\n", "b", "b1\nb2"), b"a\nb1\r\nb2\r\nc\n");
        assert_eq!(edit(b"a\nb\r\nc\n", "b\n", "b\nx\n"), b"a\nb\r\nx\r\nc\n");
        assert_eq!(edit(b"a\r\nb", "b", "b\nc"), b"a\r\nb\r\nc");
    }

    #[test]
    fn bytes_that_are_not_utf8_survive_inside_the_match() {
        let file = b"\xef\xbb\xbfcaf\xe9 = 1\n";
        assert_eq!(edit(file, "caf\u{fffd} = 1", "caf\u{fffd} = 2"), b"\xef\xbb\xbfcaf\xe9 = 2\n");
        assert!(refusal(file, "caf\u{fffd} = 1", "Caf\u{fffd} = 2").contains("not UTF-8"));
        let moved = refusal(b"\xe9\na\nb\n", "\u{fffd}\na\nb\n", "a\nb\n\u{fffd}\n");
        assert!(moved.contains("not UTF-8"));
    }

    #[test]
    fn a_legacy_encoding_is_neither_mixed_nor_split() {
        // `ア = A` in Shift-JIS, where the second byte of `ア` is that of `A`.
        let file = b"\x83\x41 = A\n";
        assert_eq!(edit(file, "= A", "= B"), b"\x83\x41 = B\n");
        assert!(refusal(file, "= A", "= 番号").contains("mix two encodings"));
        assert!(
            replace(file, "A", "B", true).unwrap_err().to_string().contains("inside a character")
        );
        assert!(refusal(file, "\u{fffd}", "").contains("inside a character"));
    }

    #[test]
    fn an_ambiguous_match_names_its_lines() {
        assert!(refusal(b"x\ny\nx\n", "x", "z").contains("lines 1, 3"));
        assert!(refusal(b"aaa", "aa", "b").contains("lines 1, 1"));
        assert!(refusal(b"\tx\ny\n\t\tx\n", "    x", "z").contains("ignored, at lines 1, 3"));
    }

    #[test]
    fn spaces_match_tabs_and_the_file_keeps_its_style() {
        let file = b"fn a() {\r\n\tif b {\r\n\t\tc();\r\n\t}\r\n}\r\n";
        let (old, new) =
            ("    if b {\n        c();\n", "    if b {\n        if d {\n            c();\n");
        let replaced = replace(file, old, new, false).unwrap();
        assert_eq!(replaced.loosely, Some(Looseness::Whitespace));
        assert_eq!(
            replaced.bytes,
            b"fn a() {\r\n\tif b {\r\n\t\tif d {\r\n\t\t\tc();\r\n\t}\r\n}\r\n"
        );
        assert_eq!(edit(b"    a\n    b\n", "a\nb", "a\n  c\nb"), b"    a\n      c\n    b\n");
    }

    #[test]
    fn a_miss_says_where_the_text_parts_from_the_file() {
        let message = refusal(b"one\ntwo\nthree\nfour\n", "two\nthree\nfive", "x");
        assert!(message.contains("line 4") && message.contains("\"four\""), "{message}");
    }

    /// Lines of few letters, so that they repeat, with mixed endings and bytes that are not UTF-8.
    fn lines() -> impl Strategy<Value = Vec<u8>> {
        let pieces: Vec<&[u8]> =
            vec![b"a", b"b", b" ", b"\t", b"\n", b"\r\n", b"\xff", b"\xc3\xa9"];
        prop::collection::vec(prop::sample::select(pieces), 0..24)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(crate::files::seeded(256))]

        #[test]
        fn only_the_match_changes(
            bom: bool, before in lines(), inside in lines(), after in lines(), new in "[ab é\n]{0,16}",
        ) {
            let before = [if bom { BOM } else { b"" }, &before].concat();
            let matched = [b"<", &inside[..], b">"].concat();
            let file = [&before[..], &matched, &after].concat();
            let edited = match replace(&file, &View::of(&matched).text, &new, false) {
                Ok(replaced) => replaced.bytes,
                Err(why) => {
                    prop_assert!(why.to_string().contains("not UTF-8") && !bom && str::from_utf8(&file).is_err());
                    return Ok(());
                }
            };

            let middle = edited.strip_prefix(&before[..]).and_then(|rest| rest.strip_suffix(&after[..]));
            prop_assert_eq!(View::of(middle.unwrap()).text, new);
        }

        #[test]
        fn a_crlf_file_gives_the_result_of_its_lf_twin(
            file in "[ab \n]{0,30}", old in "[ab \n]{1,4}", new in "[abc \n]{0,6}", all: bool,
        ) {
            let file = file + "\n";
            let crlf = |bytes: &[u8]| str::from_utf8(bytes).unwrap().replace('\n', "\r\n").into_bytes();
            let plain = replace(file.as_bytes(), &old, &new, all);
            if let Ok(Replaced { bytes, loosely: None, .. }) = &plain {
                prop_assert_eq!(bytes.clone(), file.replace(&old, &new).into_bytes());
            }
            let twin = replace(&crlf(file.as_bytes()), &old, &new, all);
            prop_assert_eq!(twin.map(|done| done.bytes), plain.map(|done| crlf(&done.bytes)));
        }
    }
}
