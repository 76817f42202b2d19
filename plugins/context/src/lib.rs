//! `/context [all]` draws what fills the context window as bars.

use tellin_sdk::sessions::{self, ContextPart};
use tellin_sdk::{Command, Plugin, Result, session};

tellin_sdk::plugin!(init);

const BAR_CELLS: u64 = 24;
const NAME_CELLS: usize = 24;
/// The largest parts of a group are named, and the rest summed.
const NAMED_PARTS: usize = 5;

const GROUPS: [(&str, &str); 4] = [
    ("system", "System prompt"),
    ("tools", "Tool definitions"),
    ("messages", "Messages"),
    ("calls", "Tool calls and results"),
];

fn init(plugin: &mut Plugin) {
    let command = Command::new("context", "Show what fills the context window").hint("[all]");
    plugin.command(command.choices(&[("all", "Name every part")]), |args| match args.trim() {
        "" => report(NAMED_PARTS),
        "all" => report(usize::MAX),
        _ => Err("Use /context or /context all.".into()),
    });
}

fn report(named: usize) -> Result<String> {
    let mut parts = sessions::context()?;
    let used = sum(parts.iter());
    let mut lines = vec![match session::info()?.window.filter(|window| *window > 0) {
        Some(window) => format!(
            "{} of {} tokens, {}%\n{}",
            grouped(used),
            grouped(window),
            percent(used, window),
            bar(used, window, 2 * BAR_CELLS, '░')
        ),
        None => format!("{} tokens. The model's window is unknown.", grouped(used)),
    }];
    for (kind, title) in GROUPS {
        let group = largest_first(&mut parts, kind);
        if group.is_empty() {
            continue;
        }
        lines.push(String::new());
        lines.push(row(title, sum(group.iter()), used));
        // A sum of one would take the row that could name it.
        let (shown, rest) =
            group.split_at(if group.len() - 1 > named { named } else { group.len() });
        for part in shown {
            lines.push(row(&format!("  {}", part.name), part.tokens, used));
        }
        if !rest.is_empty() {
            lines.push(row(&format!("  {} more", rest.len()), sum(rest.iter()), used));
        }
    }
    lines.push("\nThese are estimates, scaled to the provider's latest count.".into());
    Ok(lines.join("\n"))
}

/// Takes the parts of one kind out.
fn largest_first(parts: &mut Vec<ContextPart>, kind: &str) -> Vec<ContextPart> {
    let mut group: Vec<ContextPart> = Vec::new();
    for part in parts.extract_if(.., |part| part.kind == kind) {
        group.insert(group.partition_point(|other| other.tokens >= part.tokens), part);
    }
    group
}

fn sum<'a>(parts: impl Iterator<Item = &'a ContextPart>) -> u64 {
    parts.map(|part| part.tokens).sum()
}

fn percent(part: u64, whole: u64) -> u64 {
    (part * 100 + whole / 2) / whole.max(1)
}

fn row(name: &str, tokens: u64, used: u64) -> String {
    let mut name = name.to_owned();
    if name.chars().count() > NAME_CELLS {
        name = name.chars().take(NAME_CELLS - 1).chain(['…']).collect();
    }
    let bar = bar(tokens, used, BAR_CELLS, ' ');
    format!("{name:<NAME_CELLS$} {bar} {:>9} {:>3}%", grouped(tokens), percent(tokens, used))
}

/// A part that rounds to no cell still shows as a sliver.
fn bar(part: u64, whole: u64, cells: u64, empty: char) -> String {
    let full = (part * cells + whole / 2) / whole.max(1);
    let cell = |index| match index {
        _ if index < full => '█',
        0 if part > 0 => '▏',
        _ => empty,
    };
    (0..cells).map(cell).collect()
}

/// `12,345`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
