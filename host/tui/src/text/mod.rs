//! Text as the screen shows it: sanitised, measured in cells, and cut only between graphemes.

mod row;
mod wrap;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub(crate) use row::Row;
pub(crate) use wrap::{Breaks, flow, wrap, wrap_within};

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

/// The start of `text`'s first line, short enough to lay out in every frame.
pub(crate) fn first_line(text: &str) -> &str {
    let start = &text[..text.floor_char_boundary(2048)];
    start.trim_start().lines().next().unwrap_or_default()
}
