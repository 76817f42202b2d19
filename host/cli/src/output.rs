//! Printing outside the terminal interface. What reaches a terminal is sanitised; a pipe gets the
//! exact text.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use tellin_events::Card;

/// Prints a line on stdout.
pub(crate) fn print(text: impl Display) -> io::Result<()> {
    write_line(io::stdout().lock(), text)
}

/// Prints a line on stderr. If that fails there is nowhere left to say so.
pub(crate) fn warn(text: impl Display) {
    drop(write_line(io::stderr().lock(), text));
}

pub(crate) fn is_broken_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

fn write_line(mut stream: impl Write + IsTerminal, text: impl Display) -> io::Result<()> {
    let line = format!("{text}\n");
    match stream.is_terminal() {
        true => stream.write_all(tellin_base::sanitise::sanitise(&line).as_bytes()),
        false => stream.write_all(line.as_bytes()),
    }
}

/// A card as plain text.
pub(crate) fn plain(card: &Card) -> String {
    match card {
        Card::Text(text) | Card::Markdown(text) | Card::Code { text, .. } => {
            text.trim_end().to_owned()
        }
        Card::Diff { path, unified } => format!("--- {path}\n+++ {path}\n{}", unified.trim_end()),
        Card::Other(_) => Card::UNKNOWN.into(),
        Card::Table { header, rows } => {
            table(Some(header).filter(|header| !header.is_empty()).into_iter().chain(rows))
        }
    }
}

/// Rows with their columns lined up.
pub(crate) fn table<'a>(rows: impl Iterator<Item = &'a Vec<String>> + Clone) -> String {
    /// A wider cell does not push the other rows' columns out.
    const WIDEST: usize = 60;
    let mut widths = Vec::new();
    for row in rows.clone() {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().min(WIDEST).max(*width);
        }
    }
    let lines = rows.map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
