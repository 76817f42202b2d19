//! Turns rows into bytes for the terminal, sending only what differs from the row already there.

use std::fmt::{Arguments, Write};

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

use crate::text::Row;
use crate::theme::{self, Colours};

const ATTRIBUTES: [(Modifier, &str); 6] = [
    (Modifier::BOLD, ";1"),
    (Modifier::DIM, ";2"),
    (Modifier::ITALIC, ";3"),
    (Modifier::UNDERLINED, ";4"),
    (Modifier::REVERSED, ";7"),
    (Modifier::CROSSED_OUT, ";9"),
];
const PALETTE: [Color; 6] =
    [Color::Red, Color::Green, Color::Yellow, Color::Blue, Color::Magenta, Color::Cyan];

/// Collects a frame's output. Between calls the terminal's style is the plain one.
pub(crate) struct Painter {
    pub output: String,
    colours: Colours,
    style: Style,
}

impl Painter {
    pub(crate) fn new(colours: Colours) -> Self {
        Self { output: String::new(), colours, style: theme::PLAIN }
    }

    /// Adds control sequences. Outside text must come as a row.
    pub(crate) fn control(&mut self, sequence: Arguments) {
        let _ = self.output.write_fmt(sequence);
    }

    /// Writes `row` where the cursor is.
    pub(crate) fn write(&mut self, row: &Row, columns: usize) {
        let clipped = (row.width() > columns).then(|| row.clipped(columns));
        for (text, style) in clipped.as_ref().unwrap_or(row).spans() {
            self.set_style(style);
            self.output.push_str(text);
        }
        self.set_style(theme::PLAIN);
    }

    /// Writes rows for good from the start of a line, leaving the terminal to wrap long lines.
    pub(crate) fn print<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>, columns: usize) {
        for row in rows {
            self.write(row, columns);
            self.output.push_str(if row.continued { "" } else { "\r\n" });
        }
    }

    /// Makes the cursor's row, which shows `old`, show `new`.
    pub(crate) fn repaint(&mut self, old: &Row, new: &Row, columns: usize) {
        // Comparing cells costs more than it saves where the text has merely scrolled.
        let begins_alike = old.text().bytes().take(4).eq(new.text().bytes().take(4));
        if !begins_alike || self.patch(old, new, columns).is_none() {
            self.output.push('\r');
            self.write(new, columns);
        }
        if new.width() < old.width().min(columns) {
            self.control(format_args!("\x1b[{}G\x1b[K", new.width() + 1));
        }
    }

    /// Sends the cells that differ, unless a row is too wide or ratatui measures it otherwise, as
    /// it does half-width kana.
    fn patch(&mut self, old: &Row, new: &Row, columns: usize) -> Option<()> {
        let area = Rect::new(0, 0, (old.width().max(new.width()) + 1).min(columns) as u16, 1);
        let [before, after] = [old, new].map(|row| {
            let (mut buffer, mut column) = (Buffer::empty(area), 0);
            for (text, style) in row.spans() {
                column = buffer.set_stringn(column, 0, text, columns, style).0;
            }
            (usize::from(column) == row.width()).then_some(buffer)
        });
        let (before, after) = (before?, after?);
        let mut cursor = None;
        for (column, _, cell) in before.diff_iter(&after) {
            let is_covered = cursor.is_some_and(|cursor| column < cursor);
            if is_covered || usize::from(column) >= new.width() {
                continue;
            }
            if cursor != Some(column) {
                self.control(format_args!("\x1b[{}G", column + 1));
            }
            let colour = Some(cell.fg).filter(|colour| *colour != Color::Reset);
            self.set_style(Style { fg: colour, ..theme::PLAIN.add_modifier(cell.modifier) });
            self.output.push_str(cell.symbol());
            cursor = Some(column.saturating_add(cell.symbol().cell_width()));
        }
        self.set_style(theme::PLAIN);
        Some(())
    }

    fn set_style(&mut self, mut style: Style) {
        style.fg.take_if(|_| self.colours == Colours::None);
        if std::mem::replace(&mut self.style, style) == style {
            return;
        }
        self.output.push_str("\x1b[0");
        let set = ATTRIBUTES.iter().filter(|(modifier, _)| style.add_modifier.contains(*modifier));
        self.output.extend(set.map(|(_, code)| *code));
        if let Some(Color::Rgb(red, green, blue)) = style.fg {
            self.control(format_args!(";38;2;{red};{green};{blue}"));
        } else if let Some(index) = PALETTE.iter().position(|colour| Some(*colour) == style.fg) {
            self.control(format_args!(";{}", 31 + index));
        }
        self.output.push('m');
    }
}
