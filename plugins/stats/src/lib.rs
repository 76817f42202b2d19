//! `/stats [steps]` draws each step's timing as a bar, with its tokens per second.

use std::cell::RefCell;

use tellin_sdk::events::{ChildEnd, ChildStart, Outcome, Phase, Progress, tenths};
use tellin_sdk::steps::{Step, Steps};
use tellin_sdk::{Command, Plugin, Result, clock, session};

tellin_sdk::plugin!(init);

/// One for each of `Phase::ALL`, so that the bars need no colour.
const GLYPHS: [char; 4] = ['░', '▒', '█', '▓'];
const BAR_CELLS: u64 = 30;
const DEFAULT_ROWS: usize = 40;

/// The steps of a session that is pushed out are read from its log again when they are needed.
const SESSIONS_KEPT: usize = 8;

thread_local! {
    /// By session id, the latest used last.
    static STEPS: RefCell<Vec<(String, Steps)>> = RefCell::default();
}

/// Reading the log, rather than each live event, also covers a resume and a full mailbox.
fn with_steps<T>(read: impl FnOnce(&[Step]) -> T) -> Result<T> {
    let id = session::info()?.id;
    STEPS.with_borrow_mut(|sessions| {
        let known = sessions.iter().position(|(known, _)| *known == id);
        let mut steps = known.map(|index| sessions.remove(index).1).unwrap_or_default();
        steps.catch_up()?;
        let answer = read(&steps.all);
        sessions.drain(..sessions.len().saturating_sub(SESSIONS_KEPT - 1));
        sessions.push((id, steps));
        Ok(answer)
    })
}

fn init(plugin: &mut Plugin) {
    plugin.on("turn/end", |_| with_steps(|_| ()));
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
    Ok(with_steps(|steps| report(steps, rows, clock::now() / 1000))? + &subagents(rows)?)
}

/// Their time is in their parents' `Tools`, so it is listed apart.
fn subagents(rows: usize) -> Result<String> {
    let mut running = Vec::new();
    let mut lines = Vec::new();
    session::replay(&["child/start", "child/end"], 0, |event| {
        if event.kind == "child/start" {
            running.push((event.data::<ChildStart>()?, event.time));
            return Ok(());
        }
        let ChildEnd { id, outcome, steps, usage, .. } = event.data()?;
        for (start, since) in running.extract_if(.., |(start, _)| start.id == id) {
            let cost =
                usage.cost.map(|dollars| format!("  {} cents", (dollars * 100.0).round() as u64));
            let time = tenths((event.time - since).max(0) as u64);
            let tokens = usage.input + usage.output;
            lines.push(match outcome {
                Outcome::Interrupted => format!("{:<12} interrupted", start.name),
                _ => format!(
                    "{:<12} {time:>8}  {steps:>3} steps  {tokens} tokens{}",
                    start.name,
                    cost.unwrap_or_default()
                ),
            });
        }
        Ok(())
    })?;
    lines.extend(running.iter().map(|(start, _)| format!("{:<12} running", start.name)));
    let shown = lines[lines.len().saturating_sub(rows)..].join("\n");
    Ok(if lines.is_empty() { shown } else { format!("\n\nSubagents: {}\n{shown}", lines.len()) })
}

fn report(steps: &[Step], rows: usize, now: i64) -> String {
    if steps.is_empty() {
        return "No steps yet.".into();
    }
    let (earlier, shown) = steps.split_at(steps.len().saturating_sub(rows));
    let total = |step: &Step| step.spent(now).iter().sum::<u64>();
    let longest = shown.iter().map(total).max().unwrap_or(0);

    let mut lines = Vec::new();
    if !earlier.is_empty() {
        lines.push(format!("… {} earlier; /stats {} shows all", earlier.len(), steps.len()));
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
        let ms = steps.iter().map(|step| step.spent(now)[phase as usize]).sum();
        format!("{} {} {}", GLYPHS[phase as usize], phase.bucket(), tenths(ms))
    });
    let streamed = steps.iter().filter_map(|step| step.throughput(now));
    let overall = rate(streamed.reduce(|a, b| (a.0 + b.0, a.1 + b.1)));
    let plural = if steps.len() == 1 { "" } else { "s" };
    let time = tenths(steps.iter().map(total).sum());
    lines.extend([String::new(), legend.join("  ")]);
    lines.push(format!("{} step{plural} in {time}  {overall}", steps.len()).trim_end().into());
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
