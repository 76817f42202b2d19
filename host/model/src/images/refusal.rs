//! What a server's error says about the images of a request, and the search for those it means.

use std::collections::VecDeque;

use crate::failure::Failure;

const IMAGE_WORDS: [&str; 5] = ["image", " vision", "multimodal", "multi-modal", "mmproj"];
const COUNT_WORDS: [&str; 6] =
    ["too many", "at most", "number of images", "images per", "more than one image", "up to"];
const SIZE_WORDS: [&str; 6] =
    ["exceed", "too large", "too big", "dimension", "resolution", "patches"];
const UNITS: [&str; 6] = ["bytes", "kb", "mb", "mib", "pixels", "px"];
const UNSUPPORTED_WORDS: [&str; 9] = [
    "not support image",
    "n't support image",
    "support image input",
    "input is not supported",
    "only supported by certain models",
    "not support vision",
    "not a multimodal",
    "not support multimodal",
    "unknown variant",
];

/// After this many requests, every suspect is left out.
const MOST_TRIES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Complaint {
    NoImages,
    TooMany,
    ImageTooLarge,
    RequestTooLarge,
    /// It does not say what is wrong, or with which.
    Other,
}

impl Complaint {
    pub(super) fn of(failure: &Failure) -> Option<Self> {
        let code = failure.code.replace('_', " ");
        let words = format!("{code} {}", failure.words.to_lowercase());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let names_images = says(&IMAGE_WORDS);
        let has_unit = words.split(|c: char| !c.is_alphabetic()).any(|word| UNITS.contains(&word));
        let is_count = names_images && says(&COUNT_WORDS) && !has_unit;
        if failure.status == Some(413) && !says(&["token"]) {
            Some(if is_count { Self::TooMany } else { Self::RequestTooLarge })
        } else if !failure.may_be_refusal() || !names_images {
            None
        } else if says(&UNSUPPORTED_WORDS) && !says(&["image/", "format"]) {
            Some(Self::NoImages)
        } else if is_count {
            Some(Self::TooMany)
        } else if says(&SIZE_WORDS) || says(&COUNT_WORDS) {
            Some(Self::ImageTooLarge)
        } else {
            Some(Self::Other)
        }
    }
}

/// The sets of suspects to leave out, one request after another: each alone, then in twos, and so
/// on, each with those that are `out` already. A refused request is not billed, and the first to
/// pass is the real one.
pub(super) fn trials(suspects: &[String], out: &[String]) -> VecDeque<Vec<String>> {
    let mut sets: Vec<Vec<usize>> = vec![Vec::new()];
    let mut grown = 0;
    while grown < sets.len() && sets.len() < MOST_TRIES {
        let next = sets[grown].last().map_or(0, |last| last + 1);
        for added in next..suspects.len() {
            sets.push([&sets[grown][..], &[added]].concat());
        }
        grown += 1;
    }
    sets.truncate(MOST_TRIES);
    sets.retain(|set| (1..suspects.len()).contains(&set.len()));
    let named = sets.iter().map(|set| set.iter().map(|&at| suspects[at].clone()).collect());
    named.chain([suspects.to_vec()]).map(|set| [&set[..], out].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_sets_are_tried_first_and_all_of_them_last() {
        let tried = |suspects: &str| {
            let suspects: Vec<_> = suspects.chars().map(String::from).collect();
            trials(&suspects, &[]).iter().map(|set| set.concat()).collect::<Vec<_>>()
        };
        assert_eq!(tried("a"), ["a"]);
        assert_eq!(tried("abc"), ["a", "b", "c", "ab", "ac", "bc", "abc"]);
        let many = tried(&"x".repeat(600));
        assert_eq!((many.len(), many[MOST_TRIES - 1].len()), (MOST_TRIES, 600));
    }
}
