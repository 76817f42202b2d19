//! The styles in use. They name only the terminal's own colours, so they suit any scheme.

use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const ITALIC: Style = PLAIN.add_modifier(Modifier::ITALIC);
pub const UNDERLINED: Style = PLAIN.add_modifier(Modifier::UNDERLINED);
pub const STRUCK: Style = PLAIN.add_modifier(Modifier::CROSSED_OUT);
pub const SELECTED: Style = PLAIN.add_modifier(Modifier::REVERSED);

pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const GOOD: Style = PLAIN.fg(Color::Green);
pub const BAD: Style = PLAIN.fg(Color::Red);
pub const WARNING: Style = PLAIN.fg(Color::Yellow);
pub const PLUGIN: Style = PLAIN.fg(Color::Magenta);

pub const KEYWORD: Style = PLAIN.fg(Color::Magenta);
pub const FUNCTION: Style = PLAIN.fg(Color::Blue);

/// How much colour the terminal gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colours {
    None,
    Palette,
    True,
}

impl Colours {
    pub fn from_environment() -> Self {
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            return Self::None;
        }
        match std::env::var("COLORTERM").as_deref() {
            Ok("truecolor" | "24bit") => Self::True,
            _ => Self::Palette,
        }
    }
}
