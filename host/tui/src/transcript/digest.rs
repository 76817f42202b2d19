//! Chooses the few lines of a tool's output that tell a person what happened.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use tellin_base::text::counted;

use crate::text::{first_line, lines};

/// How many lines explain a failure, besides the last.
const EXPLAINING: usize = 4;
/// How compilers, interpreters and test runners begin a diagnosis.
const DIAGNOSES: [&str; 9] = [
    "error:",
    "error[",
    "error ts",
    "exception:",
    "fatal:",
    "panic:",
    "panicked at",
    "err!",
    "error]",
];
/// Weaker signs, which count where there is no diagnosis.
const COMPLAINTS: [&str; 14] = [
    "fail",
    "error",
    "not ok",
    "not found",
    "no such",
    "denied",
    "cannot",
    "can't",
    "unable",
    "undefined",
    "invalid",
    "expected",
    "✗",
    "✕",
];

/// A line, or a part of one, and where it starts.
pub(super) type Line<'a> = (usize, &'a str);

/// Output as a terminal would leave it, but plain: without colour codes and overwritten progress.
/// Any other control stays, to be shown as a symbol.
pub(super) fn plain(output: Cow<'_, str>) -> Cow<'_, str> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let codes = r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b\(B|\x1b\]8;[^\x07\x1b\n]*(?:\x07|\x1b\\)";
        Regex::new(codes).expect("the pattern is valid")
    });
    if memchr::memchr2(0x1b, b'\r', output.as_bytes()).is_none() {
        return output;
    }
    let output = NOISE.replace_all(&output, "");
    let lines = output.split('\n').map(|line| line.rsplit('\r').find(|part| !part.is_empty()));
    lines.map(Option::unwrap_or_default).collect::<Vec<_>>().join("\n").into()
}

/// The lines that say anything: no blank ones, and no rules.
pub(super) fn telling(text: &str, range: Range<usize>) -> Vec<Line<'_>> {
    lines(text, range).filter(|(_, line)| line.contains(char::is_alphanumeric)).collect()
}

/// Takes the notes for the model off the end of a command's lines. Each is a sentence in brackets.
pub(super) fn take_notes<'a>(lines: &mut Vec<Line<'a>>) -> Vec<Line<'a>> {
    let is_note = |line: &str| {
        line.strip_prefix('[')
            .is_some_and(|rest| rest.starts_with(char::is_uppercase) && rest.ends_with(".]"))
    };
    let output = lines.iter().rposition(|(_, line)| !is_note(line)).map_or(0, |last| last + 1);
    lines.drain(output..).map(|(at, note)| (at + 1, &note[1..note.len() - 1])).collect()
}

/// What a message to the model says has happened, without the advice that follows. Users need not
/// be told what they did themselves, only the reason that they gave.
pub(super) fn for_the_user((at, message): Line) -> Option<Line> {
    if message.starts_with("The user ") || message.starts_with("Not run: the user ") {
        let (_, reason) = message.strip_prefix("The user ")?.split_once(": ")?;
        return Some((at + message.len() - reason.len(), reason));
    }
    let mut stops = message.match_indices(". ").map(|(stop, _)| stop + 1);
    let end = stops.find(|end| message[end + 1..].starts_with(char::is_uppercase));
    Some((at, &message[..end.unwrap_or(message.len())]))
}

/// The lines that explain why a command failed, wherever they are, and then its last.
pub(super) fn explaining<'a>(lines: &[Line<'a>]) -> Vec<Line<'a>> {
    let Some((last, earlier)) = lines.split_last() else { return Vec::new() };
    if earlier.len() <= EXPLAINING {
        return lines.to_vec();
    }
    let mut chosen = matching(earlier, is_diagnosis);
    if chosen.is_empty() && !is_diagnosis(&last.1.to_lowercase()) {
        chosen = matching(earlier, is_complaint);
    }
    if chosen.is_empty() {
        chosen = earlier[earlier.len() - 2..].to_vec();
    }
    chosen.push(*last);
    chosen
}

fn is_diagnosis(line: &str) -> bool {
    // pytest marks its findings so.
    line.starts_with("e   ") || DIAGNOSES.iter().any(|sign| line.contains(sign))
}

fn is_complaint(line: &str) -> bool {
    let has_passed = line.ends_with(" ok") || line.contains(['✓', '✔']) || line.contains("pass");
    !has_passed && COMPLAINTS.iter().any(|sign| line.contains(sign))
}

/// The first few different lines that pass `test` in lower case, each with the line that
/// completes it or says where it is.
fn matching<'a>(lines: &[Line<'a>], test: fn(&str) -> bool) -> Vec<Line<'a>> {
    let mut chosen: Vec<Line> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        if !test(&first_line(line.1).to_lowercase()) || chosen.iter().any(|known| known.1 == line.1)
        {
            continue;
        }
        chosen.push(*line);
        let completes =
            |next: &&Line| line.1.ends_with(':') || next.1.trim_start().starts_with("-->");
        chosen.extend(lines.get(index + 1).filter(completes));
        if chosen.len() >= EXPLAINING {
            break;
        }
    }
    chosen
}

/// JSON in one line of words, and whether that says all of it.
pub(super) fn in_words(value: &Value) -> (String, bool) {
    let is_simple = |value: &Value| !value.is_object() && !value.is_array();
    let mut is_whole = true;
    let mut part = |value: &Value| match value {
        Value::String(text) if first_line(text) == text => text.clone(),
        Value::String(text) => {
            is_whole = false;
            format!("{}…", first_line(text))
        }
        Value::Array(items) if !items.is_empty() && items.iter().all(is_simple) => {
            let (texts, whole): (Vec<_>, Vec<_>) = items.iter().map(in_words).unzip();
            is_whole &= !whole.contains(&false);
            texts.join(", ")
        }
        Value::Array(items) => {
            is_whole &= items.is_empty();
            counted(items.len(), "item")
        }
        Value::Object(fields) => {
            is_whole &= fields.is_empty();
            counted(fields.len(), "field")
        }
        other => other.to_string(),
    };
    let words = match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| match part(value) {
                count if count.ends_with(&format!(" {name}")) && value.is_array() => count,
                words => format!("{name}: {words}"),
            });
            fields.collect::<Vec<_>>().join(" · ")
        }
        other => part(other),
    };
    (words, is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explained(output: &str) -> Vec<&str> {
        let lines = explaining(&telling(output, 0..output.len()));
        lines.into_iter().map(|(_, line)| line.trim()).collect()
    }

    #[test]
    fn a_failure_is_explained_by_lines_from_anywhere_in_the_output() {
        let noise = "step one\n\n======\nstep two\nstep three\n".repeat(9);
        let cases: [(&str, &[&str]); 6] = [
            (
                "FAIL: test_a\nTraceback (most recent call last):\nAssertionError: 1 != 2\n",
                &["AssertionError: 1 != 2"],
            ),
            (
                "error[E0432]: unresolved import\n --> src/a.rs:1:5\n  |\n1 | use confg;\n",
                &["error[E0432]: unresolved import", "--> src/a.rs:1:5"],
            ),
            (
                "test errors::a ... ok\nthread 'b' panicked at src/b.rs:3:5:\nleft is not right\n",
                &["thread 'b' panicked at src/b.rs:3:5:", "left is not right"],
            ),
            ("    def test_a():\nE   assert 1 == 2\n", &["E   assert 1 == 2"]),
            ("✓ handles an error\nnot ok 2 adds\nnot ok 2 adds\n", &["not ok 2 adds"]),
            ("", &["step two", "step three"]),
        ];
        for (middle, wanted) in cases {
            let output = format!("{noise}{middle}{noise}the end\n-----\n");
            assert_eq!(explained(&output), [wanted, &["the end"]].concat());
        }
    }

    #[test]
    fn colour_codes_and_overwritten_progress_go_and_other_controls_stay() {
        let output = "\x1b[1;31mred\x1b(B\x1b[m\r\n10%\r\x1b[K100%\r\n\x1b]0;title\x07";
        assert_eq!(plain(output.into()), "red\n100%\n\x1b]0;title\x07");
    }

    #[test]
    fn only_sentences_in_brackets_at_the_end_are_notes() {
        let output = "[Not one.]\n[1, 2]\n[Timed out after 1.5 s. Give a longer timeout.]";
        let mut lines = telling(output, 0..output.len());
        let notes: Vec<_> = take_notes(&mut lines).into_iter().filter_map(for_the_user).collect();
        assert_eq!(notes, [(19, "Timed out after 1.5 s.")]);
        assert_eq!(lines.len(), 2);
    }
}
