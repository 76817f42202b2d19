//! After a loose match, gives the text that an edit keeps the spelling that it has in the file.

use std::ops::Range;

use similar::{DiffTag, TextDiff};

use super::look_alike::{Folded, is_blank};
use super::{DIFF_TIME, shared_ends};

#[derive(Clone, Copy, Default)]
pub(super) struct Line<'a> {
    pub indent: &'a str,
    /// Empty for a blank line.
    pub body: &'a str,
    trailing: &'a str,
}

impl<'a> Line<'a> {
    /// After a final newline there is one more line, which is empty.
    pub(super) fn split(text: &'a str) -> Vec<Self> {
        let lines = text.split('\n').map(|line| {
            let (rest, trailing) = line.split_at(line.trim_end_matches(is_blank).len());
            let body = rest.trim_start_matches(is_blank);
            Self { indent: &rest[..rest.len() - body.len()], body, trailing }
        });
        lines.collect()
    }
}

/// The lines of the new text, each with the line of the file that it comes from.
pub(super) struct Pairing<'a>(Vec<Paired<'a>>);

struct Paired<'a> {
    indent: &'a str,
    /// The file's indentation, if the edit leaves this line's as it was.
    real_indent: Option<&'a str>,
    is_kept: bool,
    /// All that follows the indentation.
    rest: String,
}

impl<'a> Pairing<'a> {
    /// `None` where it is unclear which spelling a new line should have.
    pub(super) fn of(found: &[Line<'a>], old: &[Line<'a>], new: &[Line<'a>]) -> Option<Self> {
        // `old` may end with a newline that the end of the file lacks.
        let real = |index: usize| found.get(index).copied().unwrap_or_default();
        let bodies = |lines: &[Line<'a>]| lines.iter().map(|line| line.body).collect::<Vec<_>>();
        let old_bodies = bodies(old);
        let new_bodies = bodies(new);
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old_bodies, &new_bodies);
        let mut lines = Vec::new();
        for operation in diff.ops() {
            let (tag, removed, added) = operation.as_tag_tuple();
            for (index, line) in new[added].iter().enumerate() {
                // What follows the last newline is the start of the file's next line.
                let is_end = lines.len() + 1 == new.len()
                    && line.body.is_empty()
                    && old_bodies.last() == Some(&"");
                let source = match tag {
                    _ if is_end => Some(old.len() - 1),
                    DiffTag::Equal => Some(removed.start + index),
                    _ => old_bodies
                        .iter()
                        .position(|body| *body == line.body && !body.is_empty())
                        .or_else(|| most_alike(&old_bodies, removed.clone(), line.body)),
                };
                let Some(source) = source else {
                    if removed
                        .clone()
                        .any(|at| would_flatten(real(at).body, old[at].body, line.body))
                    {
                        return None;
                    }
                    let rest = [line.body, line.trailing].concat();
                    lines.push(Paired {
                        indent: line.indent,
                        real_indent: None,
                        is_kept: false,
                        rest,
                    });
                    continue;
                };
                let given = old[source];
                let real = real(source);
                let trailing = if line.trailing == given.trailing { real } else { *line }.trailing;
                lines.push(Paired {
                    indent: line.indent,
                    real_indent: (line.indent == given.indent).then_some(real.indent),
                    is_kept: line.body == given.body,
                    rest: respell(real.body, given.body, line.body)? + trailing,
                });
            }
        }
        if found.len() < old.len() && lines.last().is_some_and(|last| last.rest.is_empty()) {
            lines.pop();
        }
        Some(Self(lines))
    }

    /// For a match in which indentation differs by look-alikes at most.
    pub(super) fn own_indents(&self) -> Vec<String> {
        self.0.iter().map(|line| line.real_indent.unwrap_or(line.indent).into()).collect()
    }

    pub(super) fn moves_a_kept_line(&self, indents: &[Option<String>]) -> bool {
        self.0.iter().zip(indents).any(|(line, indent)| {
            line.is_kept && line.real_indent.is_some_and(|real| indent.as_deref() != Some(real))
        })
    }

    pub(super) fn spell(&self, indents: &[String]) -> String {
        let lines =
            self.0.iter().zip(indents).map(|(line, indent)| format!("{indent}{}", line.rest));
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// The line among these that `new` is a change of, if it keeps half of one.
fn most_alike(old: &[&str], among: Range<usize>, new: &str) -> Option<usize> {
    let shared = |at: &usize| {
        let (front, back) = shared_ends(old[*at], new);
        front + back
    };
    among.filter(|at| !old[*at].is_empty() && shared(at) * 2 >= old[*at].len()).max_by_key(shared)
}

/// `new`, with the ends that it shares with `old` taken from `real`.
fn respell(real: &str, old: &str, new: &str) -> Option<String> {
    if old == new {
        return Some(real.into());
    } else if old == real {
        return Some(new.into());
    }
    let (front, back) = shared_ends(old, new);
    let folded = Folded::squeezed(real);
    // With a letter after it, whitespace at the end of the part counts as it does in the whole.
    let in_real =
        |at: usize| folded.original(Folded::squeezed(&format!("{}x", &old[..at])).text.len() - 1);
    let start = in_real(front)?;
    let end = in_real(old.len() - back)?;
    let middle = &new[front..new.len() - back];
    let replaced = &old[front..old.len() - back];
    let is_only_spacing = replaced.trim().is_empty() && !replaced.is_empty() && start == end;
    if is_only_spacing || would_flatten(real.get(start..end)?, replaced, middle) {
        return None;
    }
    Some([&real[..start], middle, &real[end..]].concat())
}

/// Whether `new` has a character that the model wrote in `old` for a look-alike in `real`.
fn would_flatten(real: &str, old: &str, new: &str) -> bool {
    if real.split_ascii_whitespace().eq(old.split_ascii_whitespace()) {
        return false;
    }
    let stands_in = |own: &char| old.matches(*own).count() > real.matches(*own).count();
    let mut characters: Vec<char> = old.chars().collect();
    characters.sort_unstable();
    characters.dedup();
    characters.into_iter().filter(stands_in).any(|own| new.contains(own))
}
