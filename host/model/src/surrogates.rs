//! Halves of surrogate pairs. JSON can escape one alone, as a server does that cuts its deltas by
//! UTF-16 units, but a `str` cannot hold one. So a character from the end of the last private plane
//! stands in for each half until the text around it is known.

use std::borrow::Cow;
use std::ops::RangeInclusive;

const HIGH: RangeInclusive<u32> = 0xd800..=0xdbff;
const LOW: RangeInclusive<u32> = 0xdc00..=0xdfff;
/// From a half to its stand-in.
const SHIFT: u32 = 0x10_f800 - 0xd800;
const ESCAPE_LENGTH: usize = r"\u0000".len();

/// JSON text with a stand-in for each escaped half that lacks the other. Borrowed if there is none.
pub(crate) fn with_stand_ins(json: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u32::from_str_radix(digits, 16).ok()
    };
    let mut replaced = String::new();
    let mut copied = 0;
    // A backslash before this is part of an escape that has been read.
    let mut unread = 0;
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < unread {
            continue;
        }
        unread = at + 2;
        let Some(half) = unit_at(at).filter(|unit| HIGH.contains(unit) || LOW.contains(unit))
        else {
            continue;
        };
        let end = at + ESCAPE_LENGTH;
        if HIGH.contains(&half) && unit_at(end).is_some_and(|next| LOW.contains(&next)) {
            unread = end + ESCAPE_LENGTH;
            continue;
        }
        replaced.push_str(&json[copied..at]);
        replaced.extend(char::from_u32(half + SHIFT));
        copied = end;
    }
    if copied == 0 { json.into() } else { (replaced + &json[copied..]).into() }
}

/// Whether this stands in for a first half, whose second may yet come.
pub(crate) fn begins_pair(character: char) -> bool {
    half_of(character).is_some_and(|half| HIGH.contains(&half))
}

/// Joins stand-ins that make a pair, and turns the others into U+FFFD.
pub(crate) fn mend(text: &str) -> String {
    let mut units = Vec::with_capacity(text.len());
    for character in text.chars() {
        match half_of(character) {
            Some(half) => units.push(half as u16),
            None => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
        }
    }
    String::from_utf16_lossy(&units)
}

fn half_of(stand_in: char) -> Option<u32> {
    u32::from(stand_in).checked_sub(SHIFT).filter(|half| half >= HIGH.start())
}
