//! For text that does not match exactly: finds it with whitespace ignored, or says why it cannot.

use std::collections::HashMap;
use std::ops::Range;

use tellin_base::text::shorten;

/// Lines with each run of whitespace made one space, and none at their ends.
fn squeeze(text: &str) -> String {
    let mut squeezed = String::from("\n");
    for line in text.lines() {
        for (index, word) in line.split_whitespace().enumerate() {
            squeezed.extend([if index > 0 { " " } else { "" }, word]);
        }
        squeezed.push('\n');
    }
    squeezed
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Up to `limit` runs of whole lines that equal `old` but for whitespace.
pub(super) fn find(text: &str, old: &str, limit: usize) -> Vec<Range<usize>> {
    if old.trim().is_empty() {
        return Vec::new();
    }
    let (squeezed, wanted) = (squeeze(text), squeeze(old));
    let next = |at: &usize| squeezed[at + 1..].find(&wanted).map(|found| at + 1 + found);
    let places = std::iter::successors(squeezed.find(&wanted), next).take(limit);
    let offset = |lines| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>();
    let ranges = places.map(|at| {
        let first = count_lines(&squeezed[..at]);
        let (start, end) = (offset(first), offset(first + old.lines().count()));
        let keeps_ending = !old.ends_with('\n') && text[start..end].ends_with('\n');
        start..end - usize::from(keeps_ending)
    });
    ranges.collect()
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Rewrites `new` in the whitespace of `found`, which is what the model wrote as `old`.
pub(super) fn restyle(found: &str, old: &str, new: &str) -> String {
    let pairs = old.lines().zip(found.lines()).filter(|(old, _)| !old.trim().is_empty());
    let lines: HashMap<&str, &str> = pairs.clone().collect();
    let mut indents: Vec<_> = pairs.map(|(old, found)| (indent(old), indent(found))).collect();
    indents.sort_by_key(|(old, _)| old.len());
    indents.dedup_by_key(|(old, _)| *old);

    let convert = |extra: &str| {
        let (old, found) = indents[indents.len() - 1];
        let per_tab = |spaces: &str, tabs: &str| match spaces.len().checked_div(tabs.len()) {
            Some(width @ (2 | 3 | 4 | 8)) => " ".repeat(width),
            _ => " ".repeat(4),
        };
        match (found.starts_with('\t'), old.starts_with('\t')) {
            (true, false) => extra.replace(&per_tab(old, found), "\t"),
            (false, true) => extra.replace('\t', &per_tab(found, old)),
            _ => extra.to_owned(),
        }
    };
    let restyled = new.split('\n').map(|line| {
        if let Some(unchanged) = lines.get(line) {
            return (*unchanged).to_owned();
        }
        let own = indent(line);
        let known = indents.iter().rfind(|(old, _)| !line.is_empty() && own.starts_with(old));
        let (old, found) = known.copied().unwrap_or_default();
        [found, &convert(&own[old.len()..]), &line[own.len()..]].concat()
    });
    restyled.collect::<Vec<_>>().join("\n")
}

/// Names the first line at which the longest partial match parts from `old`.
pub(super) fn explain_miss(text: &str, old: &str) -> String {
    let old = old.trim_start();
    let (squeezed, wanted) = (squeeze(text), squeeze(old));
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
