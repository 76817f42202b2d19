//! A session's totals and its latest steps and subagents, read from the log in level memory.

use std::collections::VecDeque;

use tellin_sdk::events::{ChildEnd, ChildStart, Outcome, tenths};
use tellin_sdk::steps::{self, Step, Steps};
use tellin_sdk::{Event, Result, session};

/// Of steps, and of subagents. Together they fit in a card.
pub const MOST_ROWS: usize = 1000;

#[derive(Default)]
pub struct Tally {
    next_seq: u64,
    /// The step that is running, if one is.
    unfinished: Steps,
    finished: VecDeque<Step>,
    /// Of every finished step.
    totals: Totals,
    /// With the time at which each began.
    running_subagents: Vec<(ChildStart, i64)>,
    ended_subagents: VecDeque<String>,
    subagents: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub steps: usize,
    pub spent: [u64; 4],
    pub throughput: Option<(u64, u64)>,
}

impl Totals {
    fn add(&mut self, step: &Step, now: i64) {
        self.steps += 1;
        for (total, ms) in self.spent.iter_mut().zip(step.spent(now)) {
            *total += ms;
        }
        if let Some((tokens, ms)) = step.throughput(now) {
            let (all_tokens, all_ms) = self.throughput.get_or_insert_default();
            *all_tokens += tokens;
            *all_ms += ms;
        }
    }
}

impl Tally {
    /// Takes in what was logged since the last call.
    pub fn catch_up(&mut self) -> Result {
        let patterns = [steps::PATTERNS, &["child/start", "child/end"]].concat();
        self.next_seq = session::replay(&patterns, self.next_seq, |event| self.apply(event))?;
        Ok(())
    }

    fn apply(&mut self, event: &Event) -> Result {
        match &*event.kind {
            "child/start" => {
                self.subagents += 1;
                self.running_subagents.push((event.data()?, event.time));
            }
            "child/end" => {
                let end: ChildEnd = event.data()?;
                let is_ending = |(start, _): &mut (ChildStart, i64)| start.id == end.id;
                for (start, since) in self.running_subagents.extract_if(.., is_ending) {
                    keep(&mut self.ended_subagents, row(&start.name, &end, event.time - since));
                }
            }
            _ => self.unfinished.apply(event)?,
        }
        for step in self.unfinished.take_finished() {
            self.totals.add(&step, event.time);
            keep(&mut self.finished, step);
        }
        Ok(())
    }

    pub fn totals(&self, now: i64) -> Totals {
        let mut totals = self.totals;
        for step in &self.unfinished.all {
            totals.add(step, now);
        }
        totals
    }

    pub fn latest_steps(&self) -> impl Iterator<Item = &Step> {
        self.finished.iter().chain(&self.unfinished.all)
    }

    /// How many there have been, and a row for each of the latest.
    pub fn subagents(&self) -> (usize, Vec<String>) {
        let running =
            self.running_subagents.iter().map(|(start, _)| format!("{:<12} running", start.name));
        (self.subagents, self.ended_subagents.iter().cloned().chain(running).collect())
    }
}

fn keep<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MOST_ROWS {
        latest.pop_front();
    }
    latest.push_back(item);
}

fn row(name: &str, end: &ChildEnd, ms: i64) -> String {
    if end.outcome == Outcome::Interrupted {
        return format!("{name:<12} interrupted");
    }
    let cents = |dollars: f64| format!("  {} cents", (dollars * 100.0).round() as u64);
    let cost = end.usage.cost.map(cents).unwrap_or_default();
    let time = tenths(ms.max(0) as u64);
    let tokens = end.usage.input + end.usage.output;
    format!("{name:<12} {time:>8}  {:>3} steps  {tokens} tokens{cost}", end.steps)
}
