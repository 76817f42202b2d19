//! The words of a result that differ in each run of the same thing, and so are not news.

use std::time::{SystemTime, UNIX_EPOCH};

/// What follows one of these names a process or a request.
const LABELS: [&str; 7] =
    ["pid", "tid", "node", "request_id", "request-id", "requestid", "trace_id"];
/// After a failure, so does what follows one of these. Elsewhere it may be the next piece of work.
const FAILURE_LABELS: [&str; 4] = ["job", "process", "seed", "tmp"];
const DAY_SECONDS: u64 = 24 * 60 * 60;

/// A text's words, without times, durations, addresses, and the names of processes and temporary
/// files. Counts stay, since they are how progress shows.
pub(crate) fn steady_words(text: &str, has_failed: bool) -> impl Iterator<Item = &str> {
    let is_gap = |c: char| c.is_ascii_whitespace() || matches!(c, '/' | '=' | ',' | '"' | '\'');
    // tellin's own note on the file that holds a whole output.
    let spaced = text.split_ascii_whitespace();
    let spaced = spaced.filter(|word| !(word.starts_with('/') && word.ends_with(']')));
    let words = spaced.flat_map(move |word| word.split(is_gap));
    let mut words = words.filter(|word| !matches!(*word, "" | ":")).peekable();
    let mut before = "";
    std::iter::from_fn(move || {
        loop {
            let word = words.next()?;
            let before = std::mem::replace(&mut before, word);
            let after = words.peek().copied().unwrap_or_default();
            if !is_noise([before, word, after], has_failed) {
                return Some(word);
            }
        }
    })
}

fn is_noise([before, word, after]: [&str; 3], has_failed: bool) -> bool {
    let is_labelled = |label: &str| {
        let labels = LABELS.iter().chain(FAILURE_LABELS.iter().filter(|_| has_failed));
        labels.into_iter().any(|known| known.eq_ignore_ascii_case(bare(label)))
    };
    if is_temporary(bare(word)) || has_failed && before == "tmp" {
        return true;
    }
    if !word.bytes().any(|byte| byte.is_ascii_digit()) {
        return false;
    }
    is_duration(bare(word), bare(after))
        || is_moment(bare(word))
        || is_address(bare(word))
        || is_bracketed_id(word)
        || is_labelled(before)
        || word.split_once(':').is_some_and(|(label, _)| is_labelled(label))
        || has_failed && is_uuid(bare(word))
}

fn bare(word: &str) -> &str {
    word.trim_matches(|c: char| c.is_ascii_punctuation() && c != '%')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whole seconds are more often a countdown, which is progress.
fn is_duration(word: &str, after: &str) -> bool {
    let word = match word.split_once('m') {
        Some((minutes, seconds)) if is_digits(minutes) && seconds.contains('.') => seconds,
        _ => word,
    };
    let (amount, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
    let unit = if unit.is_empty() { after } else { unit };
    let is_time = matches!(unit, "ms" | "µs" | "ns")
        || amount.contains('.') && matches!(unit, "s" | "sec" | "secs" | "seconds");
    is_time && amount.parse::<f64>().is_ok()
}

/// A time of day to the second, or the present as Unix time in any unit.
fn is_moment(word: &str) -> bool {
    let is_clock = |it: &[u8]| {
        it.iter().zip(b"00:00:00").all(|(byte, form)| match form {
            b':' => byte == form,
            _ => byte.is_ascii_digit(),
        })
    };
    let is_now = |seconds: u64| {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        now.as_secs().abs_diff(seconds) < DAY_SECONDS
    };
    word.as_bytes().windows(8).any(is_clock)
        || word.get(..10).and_then(|seconds| seconds.parse().ok()).is_some_and(is_now)
}

fn is_address(word: &str) -> bool {
    word.strip_prefix("0x").is_some_and(|hex| (9..=16).contains(&hex.len()))
}

/// As in `thread 'main' (4711)` and `sshd[4711]:`.
fn is_bracketed_id(word: &str) -> bool {
    let inside = word.trim_end_matches(':').strip_suffix([')', ']']);
    let id = inside.and_then(|inside| inside.rsplit_once(['(', '[']));
    id.is_some_and(|(_, id)| id.len() >= 3 && is_digits(id))
}

fn is_uuid(word: &str) -> bool {
    word.len() == 36 && word.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

/// As `mktemp`, Python, Rust, pytest and Go name them.
fn is_temporary(name: &str) -> bool {
    let stem = name.strip_prefix("tmp").map(|rest| rest.trim_start_matches('.').split('.').next());
    stem.flatten().is_some_and(|random| (6..=10).contains(&random.len()))
        || ["pytest-", "go-build"].iter().any(|it| name.strip_prefix(it).is_some_and(is_digits))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(form: &str, [one, other]: [&str; 2], has_failed: bool) -> bool {
        let [one, other] = [one, other].map(|part| form.replace('#', part));
        steady_words(&one, has_failed).eq(steady_words(&other, has_failed))
    }

    #[test]
    fn what_differs_in_each_run_is_not_news() {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
        for (form, parts) in [
            ("1 failed in #s (#ms, # ms)", ["0.31", "1.07"]),
            ("real\t0m#s", ["0.003", "0.012"]),
            ("2027-01-02T16:25:#Z refused", ["23.620", "24.1"]),
            ("[16:25:#] pending", ["23", "24"]),
            ("{\"time\":#,\"state\":\"pending\"}", [&now.to_string(), &(now + 900).to_string()]),
            ("thread 'main' (#) panicked", ["24763", "24790"]),
            ("(node:#) pid=# {\"pid\": #} app[#]: died", ["991", "1004"]),
            ("<Foo object at 0x#>", ["7f9188658190", "7fbadcafebad"]),
            ("/var/tmp/a/tmp.#/x /tmp/.tmp# tmp#.py", ["VPzK7f", "abcdef"]),
            ("/tmp/pytest-of-ann/pytest-#/x", ["7", "8"]),
        ] {
            assert!(is_same(form, parts, false), "{form}");
        }
    }

    #[test]
    fn a_name_is_news_only_where_the_call_worked() {
        for form in ["Job # done", "/tmp/part-#", "id 123e4567-e89b-12d3-a456-42661417400#"] {
            assert!(is_same(form, ["1", "2"], true) && !is_same(form, ["1", "2"], false), "{form}");
        }
    }

    #[test]
    fn counts_are_news() {
        for form in
            ["#.5% done", "#s left", "[#/90]", "(#%)", "a.rs:#:12: error", "#00000000 bytes"]
        {
            assert!(!is_same(form, ["11", "12"], true), "{form}");
        }
    }
}
