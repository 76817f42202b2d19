//! Turns rows into bytes for the terminal, sending only what differs from the row already there.

use std::fmt::{Arguments, Write};

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

use super::links::Links;
use crate::text::Row;
use crate::theme::{self, Palette};

const ATTRIBUTES: [(Modifier, &str); 6] = [
    (Modifier::BOLD, ";1"),
    (Modifier::DIM, ";2"),
    (Modifier::ITALIC, ";3"),
    (Modifier::UNDERLINED, ";4"),
    (Modifier::REVERSED, ";7"),
    (Modifier::CROSSED_OUT, ";9"),
];
/// The terminal's sixteen colours, in order.
const NAMED: [Color; 16] = [
    Color::Black,
    Color::Red,
    Color::Green,
    Color::Yellow,
    Color::Blue,
    Color::Magenta,
    Color::Cyan,
    Color::Gray,
    Color::DarkGray,
    Color::LightRed,
    Color::LightGreen,
    Color::LightYellow,
    Color::LightBlue,
    Color::LightMagenta,
    Color::LightCyan,
    Color::White,
];
/// What the codes for a colour of text, and for one behind it, count from.
const FOREGROUND: u8 = 30;
const BACKGROUND: u8 = 40;

/// Collects a frame's output. Between calls the terminal's style is the plain one.
pub(crate) struct Painter {
    pub output: String,
    pub palette: Palette,
    /// A tint is carried to the edge with spaces. Erasing in its colour does not work everywhere,
    /// but leaves nothing in the terminal's history to be copied, or rewrapped by a resize.
    pub pads_tints: bool,
    links: Links,
    /// The style in force, by its roles and in real colours.
    wanted: Style,
    style: Style,
}

impl Painter {
    pub(crate) fn new(palette: Palette, links: Links) -> Self {
        Self {
            output: String::new(),
            palette,
            pads_tints: false,
            links,
            wanted: theme::PLAIN,
            style: theme::PLAIN,
        }
    }

    /// Adds control sequences. Outside text must come as a row.
    pub(crate) fn control(&mut self, sequence: Arguments) {
        let _ = self.output.write_fmt(sequence);
    }

    /// Writes `row` where the cursor is.
    pub(crate) fn write(&mut self, row: &Row, columns: usize) {
        let clipped = (row.width() > columns).then(|| row.clipped(columns));
        let row = clipped.as_ref().unwrap_or(row);
        for ((text, style), link) in row.spans().zip(row.links()) {
            self.set_style(style);
            match link.and_then(|target| self.links.address(target)) {
                Some(url) => self.control(format_args!("\x1b]8;;{url}\x1b\\{text}\x1b]8;;\x1b\\")),
                None => self.output.push_str(text),
            }
        }
        if row.fill().is_some() && row.width() < columns {
            self.erase_after(row, columns);
        }
        self.set_style(theme::PLAIN);
    }

    /// Leaves only `row`'s tint from its end, where the cursor is, up to column `end` at least.
    fn erase_after(&mut self, row: &Row, end: usize) {
        self.set_style(Style { bg: row.fill().map(|tint| tint.colour()), ..theme::PLAIN });
        match self.pads_tints && self.style.bg.is_some() {
            true => self.output.push_str(&" ".repeat(end - row.width())),
            false => self.output.push_str("\x1b[K"),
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
        // Nearly every key, delta and tick of a clock is one of these.
        let added = new.added_to(old).map(|(text, style)| (old.width(), text, style));
        if new.width() <= columns
            && let Some((column, text, style)) = added.or_else(|| new.new_digit(old))
        {
            self.control(format_args!("\x1b[{}G", column + 1));
            self.set_style(style);
            self.output.push_str(text);
            return self.set_style(theme::PLAIN);
        }
        // Comparing cells costs more than it saves where the text has merely scrolled.
        let start = new.text().len() - new.text().trim_ascii_start().len() + 4;
        let start = new.text().as_bytes().get(..start);
        let begins_alike = start.is_some_and(|start| old.text().as_bytes().starts_with(start));
        // ratatui's cells know of no links.
        let may_patch = begins_alike
            && old.fill() == new.fill()
            && old.links().chain(new.links()).all(|link| link.is_none());
        let is_patched = may_patch && self.patch(old, new, columns).is_some();
        if !is_patched {
            self.output.push('\r');
            self.write(new, columns);
        }
        let is_erased = !is_patched && new.fill().is_some();
        let old_end = if old.fill() == new.fill() { old.width() } else { columns };
        if !is_erased && new.width() < old_end.min(columns) {
            self.control(format_args!("\x1b[{}G", new.width() + 1));
            self.erase_after(new, old_end.min(columns));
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
            let [fg, bg] =
                [cell.fg, cell.bg].map(|colour| Some(colour).filter(|it| *it != Color::Reset));
            self.set_style(Style { fg, bg, ..theme::PLAIN.add_modifier(cell.modifier) });
            self.output.push_str(cell.symbol());
            cursor = Some(column.saturating_add(cell.symbol().cell_width()));
        }
        self.set_style(theme::PLAIN);
        Some(())
    }

    fn set_style(&mut self, style: Style) {
        if std::mem::replace(&mut self.wanted, style) == style {
            return;
        }
        let style = self.palette.resolve(style);
        if std::mem::replace(&mut self.style, style) == style {
            return;
        }
        self.output.push_str("\x1b[0");
        if !style.add_modifier.is_empty() {
            let set =
                ATTRIBUTES.iter().filter(|(modifier, _)| style.add_modifier.contains(*modifier));
            self.output.extend(set.map(|(_, code)| *code));
        }
        for (colour, base) in [(style.fg, FOREGROUND), (style.bg, BACKGROUND)] {
            if let Some(colour) = colour {
                self.add_colour(colour, base);
            }
        }
        self.output.push('m');
    }

    fn add_colour(&mut self, colour: Color, base: u8) {
        let index = match colour {
            Color::Rgb(red, green, blue) => {
                return self.add_codes(&[base + 8, 2, red, green, blue]);
            }
            Color::Indexed(index) => Some(index),
            named => NAMED.iter().position(|known| *known == named).map(|index| index as u8),
        };
        match index {
            Some(index @ ..8) => self.add_codes(&[base + index]),
            Some(index @ 8..16) => self.add_codes(&[base + 60 + index - 8]),
            Some(index) => self.add_codes(&[base + 8, 5, index]),
            None => {}
        }
    }

    /// Each after a `;`. A tinted row has so many that `write!` would be much of its cost.
    fn add_codes(&mut self, codes: &[u8]) {
        for &code in codes {
            self.output.push(';');
            if code >= 100 {
                self.output.push(char::from(b'0' + code / 100));
            }
            if code >= 10 {
                self.output.push(char::from(b'0' + code / 10 % 10));
            }
            self.output.push(char::from(b'0' + code % 10));
        }
    }
}
