//! The values that are known to be secret, and where they stand in a text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::dotenv::Secret;
use super::judge::is_random;
use super::shapes::begins_a_word;

/// A part of a value counts from this length on.
const FRAGMENT: usize = 6;
/// A distinctive value of this length counts even inside a longer word.
const UNMISTAKABLE: usize = 12;

#[derive(Default)]
pub(super) struct Known {
    /// A value is never forgotten: the one that a file held before may still be valid.
    values: BTreeMap<String, Entry>,
    /// Built when it is next needed.
    searcher: Option<Searcher>,
}

#[derive(Default)]
struct Entry {
    names: BTreeSet<String>,
    is_distinctive: bool,
}

struct Searcher {
    automaton: AhoCorasick,
    /// For each pattern, its value and which part of it it is.
    patterns: Vec<(String, Part)>,
}

#[derive(Clone, Copy)]
enum Part {
    Whole,
    Head,
    Tail,
}

impl Known {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn contains(&self, value: &str) -> bool {
        self.values.get(value).is_some_and(|entry| entry.is_distinctive)
    }

    /// Each value with its names.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .flat_map(|(value, entry)| entry.names.iter().map(|name| (&**name, &**value)))
    }

    pub(super) fn add(&mut self, secret: Secret) {
        let escaped = secret.value.replace('\\', r"\\").replace('"', "\\\"");
        let unescaped = secret.value.replace("\\\"", "\"").replace(r"\$", "$").replace(r"\\", "\\");
        for value in [escaped, unescaped, secret.value] {
            let entry = self.values.entry(value).or_default();
            let is_new = entry.names.insert(secret.name.clone());
            if is_new || secret.is_distinctive && !entry.is_distinctive {
                entry.is_distinctive |= secret.is_distinctive;
                self.searcher = None;
            }
        }
    }

    /// Where the end of `text` is the beginning of a value, and more than chance would make it.
    pub(super) fn begun(&self, text: &str) -> Option<usize> {
        let starts = self.values.keys().filter_map(|value| {
            let head = &value[..value.ceil_char_boundary(FRAGMENT / 2)];
            let mut places = text.match_indices(head).map(|(at, _)| at);
            places.find(|at| value.len() > text.len() - at && value.starts_with(&text[*at..]))
        });
        starts.min()
    }

    /// Each place with its name. Places may overlap.
    pub(super) fn find(&mut self, text: &str) -> Vec<(Range<usize>, String)> {
        if self.values.is_empty() {
            return Vec::new();
        }
        let searcher = self.searcher.get_or_insert_with(|| Searcher::of(&self.values));
        let mut places = Vec::new();
        for found in searcher.automaton.find_overlapping_iter(text) {
            let (value, part) = &searcher.patterns[found.pattern()];
            let range = match part {
                Part::Whole => Some(found.range()),
                Part::Head => head_at(text, found.start(), value),
                Part::Tail => tail_at(text, found.end(), value),
            };
            let Some(range) = range else { continue };
            let entry = &self.values[value];
            let before = &text[..range.start];
            let after = &text[range.end..];
            let is_word = begins_a_word(before)
                && !after.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_');
            let beside = entry.names.iter().find(|name| ends_with_name(before, name));
            let counts = match entry.is_distinctive {
                true => is_word || value.len() >= UNMISTAKABLE,
                false => {
                    is_word && beside.is_some() || after.starts_with('@') && ends_with_user(before)
                }
            };
            let name = beside.or(entry.names.first()).filter(|_| counts);
            places.extend(name.map(|name| (range, name.clone())));
        }
        places
    }
}

impl Searcher {
    fn of(values: &BTreeMap<String, Entry>) -> Self {
        let mut needles = Vec::new();
        let mut patterns = Vec::new();
        for (value, entry) in values {
            let mut add = |needle, part| {
                needles.push(needle);
                patterns.push((value.clone(), part));
            };
            add(&value[..], Part::Whole);
            if entry.is_distinctive {
                add(&value[..value.ceil_char_boundary(FRAGMENT)], Part::Head);
                add(
                    &value[value.floor_char_boundary(value.len().saturating_sub(FRAGMENT))..],
                    Part::Tail,
                );
            }
        }
        let automaton = AhoCorasick::new(needles).expect("the values are bounded by their files");
        Self { automaton, patterns }
    }
}

/// As in `NAME=`, `"NAME": "` and `'NAME' => '`.
fn ends_with_name(before: &str, name: &str) -> bool {
    let between = |own| " \t\"'`=:>\\".contains(own);
    let rest = before.trim_end_matches(between);
    let Some(lead) = rest.strip_suffix(name) else { return false };
    before[rest.len()..].contains(['=', ':'])
        && !lead.ends_with(|last: char| last.is_alphanumeric() || last == '_')
}

/// As in `mysql://user:`.
fn ends_with_user(before: &str) -> bool {
    let user = before.strip_suffix(':');
    user.is_some_and(|user| {
        user.trim_end_matches(|own: char| own != '/' && !own.is_whitespace()).ends_with("://")
    })
}

fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(own, _)| own.len_utf8()).sum()
}

/// The start of `value`, if it is telling by itself or the text was cut after it.
fn head_at(text: &str, start: usize, value: &str) -> Option<Range<usize>> {
    let end = start + shared(text[start..].chars(), value.chars());
    let rest = &text[end..];
    let is_cut = rest.starts_with('…')
        || rest.starts_with("[…")
        || rest.starts_with('\n') && is_gap(rest.lines().nth(1));
    (is_cut || is_random(&text[start..end])).then_some(start..end)
}

fn tail_at(text: &str, end: usize, value: &str) -> Option<Range<usize>> {
    let start = end - shared(text[..end].chars().rev(), value.chars().rev());
    let before = &text[..start];
    let is_cut =
        before.ends_with('…') || before.ends_with('\n') && is_gap(before.lines().next_back());
    (is_cut || is_random(&text[start..end])).then_some(start..end)
}

/// The line that stands between the ends of a command's long output.
fn is_gap(line: Option<&str>) -> bool {
    line.is_some_and(|line| line.starts_with('[') && line.contains(" bytes omitted."))
}
