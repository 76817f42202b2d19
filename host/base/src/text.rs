//! Wording that messages share.

use std::borrow::Cow;

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.len() > limit {
        true => format!("{}…", &text[..text.floor_char_boundary(limit)]).into(),
        false => text.into(),
    }
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `910`, `12.4k`, `200k`, `2.5M`, rounded down.
pub fn tokens(count: u64) -> String {
    let (tenths, unit) = match count {
        ..1000 => return count.to_string(),
        1000..1_000_000 => (count / 100, "k"),
        _ => (count / 100_000, "M"),
    };
    match tenths % 10 {
        0 => format!("{}{unit}", tenths / 10),
        tenth => format!("{}.{tenth}{unit}", tenths / 10),
    }
}
