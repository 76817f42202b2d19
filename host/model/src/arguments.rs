//! Repairs a call's arguments once all their pieces have come.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::surrogates;

/// The arguments of each call that a server ran together into `text`, whose last piece begins at
/// `last_piece`. Text that stays in doubt is left as it is, and the model is told that it is wrong.
pub(crate) fn separate(text: String, last_piece: usize) -> Vec<String> {
    if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
        return vec![text];
    }
    let repaired = consecutive(&text).or_else(|| cumulative(&text, last_piece));
    repaired.unwrap_or_else(|| vec![text])
}

/// Makes U+FFFD of each half of a surrogate pair that the arguments themselves escape alone.
pub(crate) fn without_halves(text: String) -> String {
    match surrogates::with_stand_ins(&text) {
        Cow::Owned(replaced) => surrogates::mend(&replaced),
        Cow::Borrowed(_) => text,
    }
}

/// Whole objects, one after another. An empty one is a placeholder and a repeated one an echo.
fn consecutive(text: &str) -> Option<Vec<String>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let mut objects = Vec::new();
    let mut texts = Vec::new();
    let mut start = 0;
    while let Some(object) = stream.next() {
        let object = object.ok()?;
        if !object.is_empty() && !objects.contains(&object) {
            objects.push(object);
            texts.push(text[start..stream.byte_offset()].trim().to_owned());
        }
        start = stream.byte_offset();
        if objects.len() > crate::reply::MOST_CALLS {
            break;
        }
    }
    let Some((first, others)) = objects.split_first() else { return Some(vec!["{}".into()]) };
    // Objects with no name in common may be one call's parameters, which must not run apart.
    let is_alike = |other: &Map<_, _>| other.keys().any(|name| first.contains_key(name));
    others.iter().all(is_alike).then_some(texts)
}

/// Pieces that each repeat all that came before, so that the last is the whole.
fn cumulative(text: &str, last_piece: usize) -> Option<Vec<String>> {
    let (mut earlier, last) = text.split_at_checked(last_piece)?;
    serde_json::from_str::<Map<String, Value>>(last).ok()?;
    while !last.starts_with(earlier) {
        // The next piece begins with a brace, at or before the first difference from the whole.
        let shared = earlier.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
        let next = memchr::memrchr(b'{', &earlier.as_bytes()[..=shared]).filter(|at| *at > 0)?;
        earlier = &earlier[next..];
    }
    Some(vec![last.to_owned()])
}
