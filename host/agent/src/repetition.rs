//! Recognises a turn that goes round: calls that it has made before, with the results that they had.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use tellin_events::{Content, ToolCall, ToolKind, ToolResult};

/// The model is told once a call has had one result this often with nothing new in between. At
/// twice as many the turn is stopped.
const REPEATS: u32 = 3;
/// The same for steps in a row that bring nothing new, for a long round.
const STALE_STEPS: u32 = 25;
/// A step whose calls take this long is waiting for something, and counts for less.
const WAITING_MS: i64 = 5000;
const WAITING_WEIGHT: f32 = 0.2;

/// A call with its result, as far as those tell one from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trace(u64);

impl Trace {
    pub(crate) fn of(call: &ToolCall, result: &ToolResult, was_run: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        call.name.hash(&mut hasher);
        // Other arguments that fail in the very same words teach nothing. A command's failure may be silent.
        if was_run && (!result.is_error || call.kind == ToolKind::Execute) {
            call.input.hash(&mut hasher);
        }
        for part in &result.content {
            match part {
                Content::Text(text) => {
                    steady_words(text).for_each(|word| hasher.write(word.as_bytes()))
                }
                Content::Image { blob, .. } => blob.hash(&mut hasher),
                Content::Other(_) => {}
            }
        }
        Self(hasher.finish())
    }
}

/// A text's words, without those that differ in each run of the same thing: how long it took, and
/// the file that holds its whole output.
fn steady_words(text: &str) -> impl Iterator<Item = &str> {
    let is_number = |word: &str| word.parse::<f64>().is_ok();
    let mut words = text.split_ascii_whitespace().peekable();
    std::iter::from_fn(move || {
        loop {
            let word = words.next()?;
            if word.starts_with('/') && word.ends_with(']') {
                continue;
            }
            let bare = word.trim_matches(['(', ')', '[', ']', ',', ';', '.']);
            if !bare.starts_with(|c: char| c.is_ascii_digit()) {
                return Some(word);
            }
            let (amount, mut unit) =
                bare.split_at(bare.find(char::is_alphabetic).unwrap_or(bare.len()));
            if unit.is_empty() {
                unit = words
                    .peek()
                    .map_or("", |next| next.trim_end_matches(|c: char| !c.is_alphabetic()));
            }
            // Whole seconds are more often a countdown, which is progress.
            let is_time = matches!(unit, "ms" | "µs")
                || amount.contains('.') && matches!(unit, "s" | "secs" | "seconds");
            if !(is_time && is_number(amount)) {
                return Some(word);
            }
        }
    })
}

#[derive(Debug, PartialEq)]
pub(crate) enum Progress {
    Fine,
    /// It has just begun to look like a loop.
    Doubtful,
    Stuck,
}

#[derive(Default)]
pub(crate) struct Repetition {
    seen: HashSet<Trace>,
    /// How often each has come since the last step that brought something new, that step included.
    repeats: HashMap<Trace, f32>,
    stale_steps: f32,
    has_doubted: bool,
    /// How often the user has let it go on. Each time buys as long again.
    reprieves: u32,
}

impl Repetition {
    pub(crate) fn step(&mut self, traces: Vec<Trace>, took_ms: i64) -> Progress {
        let traces: HashSet<_> = traces.into_iter().collect();
        let weight = if took_ms >= WAITING_MS { WAITING_WEIGHT } else { 1.0 };
        self.stale_steps += weight;
        if !traces.is_subset(&self.seen) {
            self.forgive();
        }
        let mut most = 0f32;
        for trace in traces {
            self.seen.insert(trace);
            let count = self.repeats.entry(trace).or_default();
            *count += weight;
            most = most.max(*count);
        }
        let share = (most / REPEATS as f32).max(self.stale_steps / STALE_STEPS as f32);
        match share / 2f32.powi(self.reprieves as i32) {
            2.0.. => Progress::Stuck,
            1.0.. if !std::mem::replace(&mut self.has_doubted, true) => Progress::Doubtful,
            _ => Progress::Fine,
        }
    }

    pub(crate) fn reprieve(&mut self) {
        self.reprieves += 1;
        self.forgive();
    }

    fn forgive(&mut self) {
        self.repeats.clear();
        (self.stale_steps, self.has_doubted) = (0.0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps at which the model is first told, and at which it is stopped.
    fn verdicts(took_ms: i64, step: impl Fn(u64) -> u64) -> [Option<u64>; 2] {
        [Progress::Doubtful, Progress::Stuck].map(|wanted| {
            let mut repetition = Repetition::default();
            (1..500).find(|number| repetition.step(vec![Trace(step(*number))], took_ms) == wanted)
        })
    }

    #[test]
    fn rounds_of_any_length_end_and_progress_goes_on() {
        assert_eq!(verdicts(0, |_| 0), [Some(3), Some(6)]);
        assert_eq!(verdicts(0, |step| step % 2), [Some(6), Some(12)]);
        assert_eq!(verdicts(0, |step| step % 40), [Some(65), Some(90)]);
        assert!(matches!(verdicts(60_000, |_| 0), [Some(15..=16), Some(30..=31)]));
        assert_eq!(verdicts(0, |step| step / 2), [None, None]);
        // The same test, after each of many different edits.
        assert_eq!(verdicts(0, |step| step * (step % 2)), [None, None]);
    }

    #[test]
    fn how_long_a_run_took_is_not_news() {
        let words = |text| steady_words(text).collect::<Vec<_>>();
        assert_eq!(words("1 failed in 0.31s (12 ms)"), words("1 failed in 1.07s (9 ms)"));
        assert_ne!(words("10.5% done, 20s left"), words("11.5% done, 20s left"));
        assert_ne!(words("20s left"), words("19s left"));
    }
}
