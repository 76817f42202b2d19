//! The figures as Markdown tables and as a chart.

use std::fmt::Write;

use super::Figures;
use super::compared::TARGETS;

/// The figures of one agent, or of one size.
pub(super) struct Column {
    pub title: String,
    pub figures: Figures,
}

impl Column {
    fn get(&self, label: &str) -> Option<f64> {
        self.figures.iter().find(|(other, _)| other == label).map(|(_, value)| *value)
    }
}

/// Three digits, or all of a whole number's.
fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.*}", if value.fract() == 0.0 { 0 } else { decimals })
}

fn target(label: &str) -> Option<f64> {
    TARGETS.iter().find(|(start, _)| label.starts_with(start)).map(|(_, target)| *target)
}

/// How many times the first column's figure the best of the others is.
fn lead(columns: &[Column], label: &str) -> Option<f64> {
    let best = columns[1..].iter().filter_map(|peer| peer.get(label)).reduce(f64::min)?;
    Some(best / columns[0].get(label).filter(|ours| *ours > 0.0)?)
}

fn table(columns: &[Column], more: &[&str], cells: impl Fn(&str) -> Vec<String>) -> String {
    let titles: Vec<_> = columns.iter().map(|c| &*c.title).chain(more.iter().copied()).collect();
    let mut table = format!("| | {} |\n|---|{}\n", titles.join(" | "), "--:|".repeat(titles.len()));
    for (label, _) in &columns[0].figures {
        let values = columns.iter().map(|column| column.get(label).map_or("–".into(), number));
        let row: Vec<_> = values.chain(cells(label)).take(titles.len()).collect();
        table += &format!("| {label} | {} |\n", row.join(" | "));
    }
    table
}

pub(super) fn comparison(columns: &[Column]) -> String {
    let more: &[_] = if columns.len() > 1 { &["Lead", "Target"] } else { &[] };
    table(columns, more, |label| {
        let lead = lead(columns, label);
        let target = target(label).map(|target| match lead {
            Some(lead) if lead < target => format!("{target}x, missed"),
            _ => format!("{target}x"),
        });
        vec![lead.map(|lead| format!("{lead:.1}x")).unwrap_or_default(), target.unwrap_or_default()]
    })
}

pub(super) fn growth(columns: &[Column]) -> String {
    table(columns, &["Growth"], |label| {
        vec![lead(columns, label).map(|growth| format!("{growth:.1}x")).unwrap_or_default()]
    })
}

/// A group of bars for each figure that has a target, each group on a scale of its own.
pub(super) fn chart(columns: &[Column]) -> String {
    const COLOURS: [&str; 5] = ["#0969da", "#424a53", "#8c959f", "#bf8700", "#c297ff"];
    const BARS_AT: usize = 310;
    const LONGEST: f64 = 420.0;
    let (mut body, mut y) = (String::new(), 44);
    let mut bar = |x: usize, y: usize, width: f64, colour: &str, text: &str| {
        let (text_x, text_y) = (x as f64 + width + 5.0, y + 10);
        let _ = writeln!(
            body,
            r#"<rect x="{x}" y="{y}" width="{width:.1}" height="11" fill="{colour}"/><text x="{text_x:.1}" y="{text_y}">{text}</text>"#
        );
    };
    bar(10, 14, 0.0, "none", "Shorter is better");
    for (index, (column, colour)) in columns.iter().zip(COLOURS).enumerate() {
        bar(150 + 125 * index, 14, 11.0, colour, &column.title);
    }
    for (label, _) in columns[0].figures.iter().filter(|(label, _)| target(label).is_some()) {
        let values = || columns.iter().map(|column| column.get(label));
        let largest = values().flatten().fold(f64::MIN_POSITIVE, f64::max);
        bar(10, y + 26, 0.0, "none", label);
        for (value, colour) in values().zip(COLOURS) {
            let width = value.map_or(0.0, |value| (value / largest * LONGEST).max(1.0));
            bar(BARS_AT, y, width, colour, &value.map_or("not measured".into(), number));
            y += 13;
        }
        y += 12;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 790 {y}\" width=\"790\" \
         font-family=\"sans-serif\" font-size=\"12\" fill=\"#1f2328\">\n\
         <rect width=\"790\" height=\"{y}\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::figures;

    #[test]
    fn the_lead_is_over_the_best_peer_and_a_miss_is_named() {
        let column = |title: &str, launch, wake_ups| Column {
            title: title.into(),
            figures: figures([("Launch, ms", launch), ("Wake-ups", wake_ups)]),
        };
        let columns = [column("a", 10.25, 0.0), column("b", 300.4, 7.0), column("c", 30.75, 9.0)];
        let rows = "| Launch, ms | 10.2 | 300 | 30.8 | 3.0x | 10x, missed |\n| Wake-ups | 0 | 7 | 9 |  |  |\n";
        assert!(comparison(&columns).ends_with(rows), "{}", comparison(&columns));
        assert!(chart(&columns).contains(r#"width="420.0""#));
    }
}
