//! `/stats [steps]` draws each step's timing as a bar, with its tokens per second.

mod tally;

use std::cell::RefCell;

use tellin_sdk::events::{Phase, Progress, tenths};
use tellin_sdk::steps::Step;
use tellin_sdk::{Command, Plugin, Result, clock, permissions, session};

use crate::tally::{MOST_ROWS, Tally};

tellin_sdk::plugin!(init);

/// One for each of `Phase::ALL`, as in a turn's last row, so that the bars need no colour.
const GLYPHS: [char; 4] = ['░', '▒', '▓', '█'];
const BAR_CELLS: u64 = 30;
const DEFAULT_ROWS: usize = 40;
/// The first reading of a log grows with the session, which has no limit.
const CPU_MS: u32 = 600_000;

thread_local! {
    /// The last session that was asked about, so that asking again reads only what is new.
    static LATEST: RefCell<Option<(String, Tally)>> = RefCell::default();
}

fn init(plugin: &mut Plugin) {
    permissions::cpu_ms(CPU_MS);
    let command = Command::new("stats", "Show where each step's time went");
    plugin.command(command.hint("[steps]"), stats);
}

fn stats(args: &str) -> Result<String> {
    let rows = match args.trim() {
        "" => DEFAULT_ROWS,
        count => {
            count.parse().map_err(|_| "Give the number of steps to show, as in /stats 100.")?
        }
    };
    let id = session::info()?.id;
    let known = LATEST.take().filter(|(known, _)| *known == id);
    let mut tally = known.map(|(_, tally)| tally).unwrap_or_default();
    tally.catch_up()?;
    let rows = rows.min(MOST_ROWS);
    let text = steps(&tally, rows, clock::now() / 1000) + &subagents(&tally, rows);
    LATEST.set(Some((id, tally)));
    Ok(text)
}

fn last<T>(mut items: Vec<T>, count: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(count))
}

/// Their time is in their parents' `Tools`, so it is listed apart.
fn subagents(tally: &Tally, rows: usize) -> String {
    match tally.subagents() {
        (0, _) => String::new(),
        (count, lines) => format!("\n\nSubagents: {count}\n{}", last(lines, rows).join("\n")),
    }
}

fn steps(tally: &Tally, rows: usize, now: i64) -> String {
    let totals = tally.totals(now);
    let count = totals.steps;
    if count == 0 {
        return "No steps yet.".into();
    }
    let shown = last(tally.latest_steps().collect(), rows);
    let total = |step: &Step| step.spent(now).iter().sum::<u64>();
    let longest = shown.iter().copied().map(total).max().unwrap_or(0);

    let mut lines = Vec::new();
    match count - shown.len() {
        0 => {}
        earlier if count <= MOST_ROWS => {
            lines.push(format!("… {earlier} earlier; /stats {count} shows all"))
        }
        earlier => lines.push(format!("… {earlier} earlier; /stats {MOST_ROWS} shows the most")),
    }
    for step in shown {
        let name = format!("{}.{}", step.start.turn, step.start.step);
        let note = match step.timing.progress() {
            Progress::Running => "running".into(),
            Progress::Interrupted => "interrupted".into(),
            _ => rate(step.throughput(now)),
        };
        let (bar, time) = (bar(step.spent(now), longest), tenths(total(step)));
        let line = format!("{name:<6} {bar:<cells$} {time:>8}  {note}", cells = BAR_CELLS as usize);
        lines.push(line.trim_end().into());
    }

    let legend = Phase::ALL.map(|phase| {
        let ms = totals.spent[phase as usize];
        format!("{} {} {}", GLYPHS[phase as usize], phase.bucket(), tenths(ms))
    });
    let overall = rate(totals.throughput);
    let plural = if count == 1 { "" } else { "s" };
    let time = tenths(totals.spent.iter().sum());
    lines.extend([String::new(), legend.join("  ")]);
    lines.push(format!("{count} step{plural} in {time}  {overall}").trim_end().into());
    lines.join("\n")
}

/// Rounds the running total, so that rounding never changes the whole bar's length.
fn bar(spent: [u64; 4], longest: u64) -> String {
    let (mut bar, mut ms, mut cells) = (String::new(), 0, 0);
    for (glyph, part) in GLYPHS.into_iter().zip(spent) {
        ms += part;
        let end = (ms * BAR_CELLS + longest / 2) / longest.max(1);
        bar.extend((cells..end).map(|_| glyph));
        cells = end;
    }
    bar
}

fn rate(throughput: Option<(u64, u64)>) -> String {
    let Some((tokens, ms)) = throughput else { return String::new() };
    let tenths = tokens.saturating_mul(10_000) / ms;
    format!("{}.{} tokens/s", tenths / 10, tenths % 10)
}
