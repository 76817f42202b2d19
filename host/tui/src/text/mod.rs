//! Text as the screen shows it: sanitised, measured in cells, and cut only between graphemes.

mod row;
mod wrap;

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub(crate) use row::Row;
pub(crate) use wrap::{Breaks, cut_to, flow, hang, wrap, wrap_within};

/// Each grapheme's offset, text and width. Control characters must be dealt with by the caller.
fn graphemes(text: &str) -> impl Iterator<Item = (usize, &str, usize)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, rest) = (next, &text[next..]);
        let (grapheme, width) = match rest.as_bytes() {
            [..=0x7f] | [..=0x7f, ..=0x7f, ..] => (&rest[..1], 1),
            _ => {
                let grapheme = rest.graphemes(true).next()?;
                let control = grapheme.starts_with(char::is_control);
                (grapheme, if control { 0 } else { grapheme.width() })
            }
        };
        next += grapheme.len();
        Some((at, grapheme, width))
    })
}

/// The lines of `text[range]`, without their endings, and where each starts.
pub(crate) fn lines(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    text[range.clone()].split_inclusive('\n').scan(range.start, |next, line| {
        let at = std::mem::replace(next, *next + line.len());
        Some((at, line.lines().next().unwrap_or_default()))
    })
}

/// The start of `text`'s first line, short enough to lay out in every frame.
pub(crate) fn first_line(text: &str) -> &str {
    let start = &text[..text.floor_char_boundary(2048)];
    start.trim_start().lines().next().unwrap_or_default()
}

/// `$1.26`, or `$0.0042` where cents would say too little.
pub(crate) fn dollars(cost: f64) -> String {
    format!("${cost:.0$}", if cost < 0.1 { 4 } else { 2 })
}
