//! Recognises a turn that goes round: calls that it has made before, with the results that they had.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use tellin_events::{Content, ToolCall, ToolKind, ToolResult};

use crate::noise::steady_words;

/// The model is told once a call has had one result this often with nothing new in between. At
/// twice as many the turn is stopped.
const REPEATS: u32 = 3;
/// The same for steps in a row that bring nothing new, for a long round.
const STALE_STEPS: u32 = 25;
/// A step whose calls take this long is waiting for something, and counts for less.
const WAITING_MS: i64 = 5000;
const WAITING_WEIGHT: f32 = 0.2;
/// Parameters that do not change what a call asks for.
const ASIDES: [&str; 3] = ["timeout", "reason", "description"];

/// A call with its result, as far as those tell one from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trace(u64);

impl Trace {
    pub(crate) fn of(call: &ToolCall, result: &ToolResult, was_run: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        call.name.hash(&mut hasher);
        // Other arguments that fail in the very same words teach nothing. A command's failure may be silent.
        if was_run && (!result.is_error || call.kind == ToolKind::Execute) {
            let is_aside = |name: &str| call.kind == ToolKind::Execute && ASIDES.contains(&name);
            for field in call.input.as_object().into_iter().flatten() {
                if !is_aside(field.0) {
                    field.hash(&mut hasher);
                }
            }
        }
        for part in &result.content {
            match part {
                // Where a time or a name is all that a call gives, it is what was asked for.
                Content::Text(text) if steady_words(text, result.is_error).next().is_none() => {
                    text.hash(&mut hasher);
                }
                Content::Text(text) => {
                    for word in steady_words(text, result.is_error) {
                        hasher.write(word.as_bytes());
                    }
                }
                Content::Image { blob, .. } => blob.hash(&mut hasher),
                Content::Other(_) => {}
            }
        }
        Self(hasher.finish())
    }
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
    use serde_json::json;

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
    fn a_call_is_new_only_if_it_asks_or_gets_something_new() {
        let trace = |input, output: &str| {
            let call = ToolCall { input, kind: ToolKind::Execute, ..ToolCall::default() };
            Trace::of(&call, &ToolResult::text(output), true)
        };
        let make = || json!({"command": "make"});
        assert_eq!(trace(make(), "no"), trace(json!({"command": "make", "timeout": 9}), "no"));
        assert_ne!(trace(make(), "no"), trace(json!({"command": "make", "workdir": "a"}), "no"));
        assert_eq!(trace(make(), "no rule 10:00:01"), trace(make(), "no rule 10:00:02"));
        assert_ne!(trace(make(), "12ms"), trace(make(), "13ms"));
    }
}
