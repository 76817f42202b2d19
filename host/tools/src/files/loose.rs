//! For text that does not match exactly: finds it all the same, and says what the edit must then
//! write, where that is certain.

use std::fmt;
use std::ops::Range;

use tellin_base::Result;
use tellin_base::text::shorten;

use super::indent::Reading;
use super::look_alike::{Folded, fold};
use super::replace::overlapping;
use super::respell::{Line, Pairing};

/// What is ignored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Looseness {
    LookAlikes,
    /// Look-alikes too. It matches only whole lines.
    Whitespace,
}

impl fmt::Display for Looseness {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::LookAlikes => "look-alike characters",
            Self::Whitespace => "whitespace",
        })
    }
}

/// From one to `limit` places of `old`, or why there is none.
pub(super) fn find(text: &str, old: &str, limit: usize) -> Result<(Vec<Range<usize>>, Looseness)> {
    let folded = Folded::of(text);
    let wanted = fold(old);
    if !wanted.trim().is_empty() {
        let places = overlapping(&folded.text, &wanted)
            .filter_map(|found| Some(folded.original(found.start)?..folded.original(found.end)?));
        let places: Vec<_> = places.take(limit).collect();
        if !places.is_empty() {
            return Ok((places, Looseness::LookAlikes));
        }
        let places = find_lines(text, old, limit);
        if !places.is_empty() {
            return Ok((places, Looseness::Whitespace));
        }
    }
    Err(explain_miss(text, old).into())
}

/// What replaces `found`, which the model wrote as `old` and wants to be `new`. There is an answer
/// only if every way to read the model's indentation gives the same one.
pub(super) fn adapt(found: &str, old: &str, new: &str, looseness: Looseness) -> Option<String> {
    let [found_lines, old, new] = [found, old, new].map(Line::split);
    let pairing = Pairing::of(&found_lines, &old, &new)?;
    let mut results = Vec::new();
    match looseness {
        Looseness::LookAlikes => results.push(pairing.spell(&pairing.own_indents())),
        Looseness::Whitespace => {
            for reading in Reading::all_that_fit(&found_lines, &old) {
                let indents = reading.indents(&old, &new);
                if !pairing.moves_a_kept_line(&indents) {
                    results.push(pairing.spell(&indents.into_iter().collect::<Option<Vec<_>>>()?));
                }
            }
        }
    }
    results.dedup();
    results.pop().filter(|result| results.is_empty() && result != found)
}

/// Shows the first line in which `found` differs from `old`, with what cannot be seen spelled out.
pub(super) fn difference(found: &str, old: &str) -> String {
    let (real, given) =
        found.lines().zip(old.lines()).find(|(real, given)| real != given).unwrap_or((found, old));
    let mut sentence = format!(
        "The file has {:?} where old_string has {:?}",
        shorten(real, 200),
        shorten(given, 200)
    );
    if let Some(odd) = real.chars().find(|own| !own.is_ascii() && !given.contains(*own)) {
        sentence += &format!(" (mind U+{:04X})", u32::from(odd));
    }
    sentence + "."
}

/// Folded lines with each run of whitespace made one space, and none at their ends.
fn squeeze(text: &str) -> String {
    let mut squeezed = String::from("\n");
    for line in text.lines() {
        squeezed += &Folded::squeezed(line).text;
        squeezed.push('\n');
    }
    squeezed
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Up to `limit` runs of whole lines that equal `old` but for whitespace.
fn find_lines(text: &str, old: &str, limit: usize) -> Vec<Range<usize>> {
    let squeezed = squeeze(text);
    let wanted = squeeze(old);
    let offset = |lines| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>();
    let ranges = overlapping(&squeezed, &wanted).take(limit).map(|found| {
        let first = count_lines(&squeezed[..found.start]);
        let start = offset(first);
        let end = offset(first + old.lines().count());
        let keeps_ending = !old.ends_with('\n') && text[start..end].ends_with('\n');
        start..end - usize::from(keeps_ending)
    });
    ranges.collect()
}

/// Names the first line at which the longest partial match parts from `old`.
fn explain_miss(text: &str, old: &str) -> String {
    let old = old.trim_start();
    let squeezed = squeeze(text);
    let wanted = squeeze(old);
    // If the first lines of `old` are in the file, so are fewer of them: search by halves.
    let ends: Vec<usize> = wanted.match_indices('\n').map(|(at, _)| at + 1).skip(1).collect();
    let matched = ends.partition_point(|end| squeezed.contains(&wanted[..*end]));
    let start = matched.checked_sub(1).and_then(|last| squeezed.find(&wanted[..ends[last]]));
    let (Some(start), Some(expected)) = (start, old.lines().nth(matched)) else {
        return "old_string was not found, nor was its first line. Read the file and copy the text \
                exactly."
            .into();
    };
    let first = count_lines(&squeezed[..start]);
    let actual = match text.lines().nth(first + matched) {
        Some(line) => format!("is {:?}", shorten(line, 200)),
        None => "is past the end".into(),
    };
    format!(
        "old_string was not found. Its start matches at line {}, but line {} {actual} where \
         old_string has {:?}.",
        first + 1,
        first + matched + 1,
        shorten(expected, 200),
    )
}

#[cfg(test)]
mod tests;
