//! The styles in use. They name only the terminal's own colours, so they suit any scheme.

use ratatui::style::{Color, Modifier, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub(crate) const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub(crate) const ITALIC: Style = PLAIN.add_modifier(Modifier::ITALIC);
pub(crate) const UNDERLINED: Style = PLAIN.add_modifier(Modifier::UNDERLINED);
pub(crate) const STRUCK: Style = PLAIN.add_modifier(Modifier::CROSSED_OUT);
pub(crate) const SELECTED: Style = PLAIN.add_modifier(Modifier::REVERSED);

pub(crate) const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub(crate) const GOOD: Style = PLAIN.fg(Color::Green);
pub(crate) const BAD: Style = PLAIN.fg(Color::Red);
pub(crate) const WARNING: Style = PLAIN.fg(Color::Yellow);
pub(crate) const PLUGIN: Style = PLAIN.fg(Color::Magenta);

pub(crate) const KEYWORD: Style = PLAIN.fg(Color::Magenta);
pub(crate) const FUNCTION: Style = PLAIN.fg(Color::Blue);

/// How much colour the terminal gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Colours {
    None,
    Palette,
    True,
}

impl Colours {
    pub(crate) fn from_environment() -> Self {
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            return Self::None;
        }
        match std::env::var("COLORTERM").as_deref() {
            Ok("truecolor" | "24bit") => Self::True,
            _ => Self::Palette,
        }
    }
}
