//! The styles in use. They name roles, which get their colours only when they are painted, so
//! learning the terminal's background lays nothing out again.

mod palette;

use ratatui::style::{Color, Modifier, Style};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use palette::Colour;
pub(crate) use palette::{Colours, Palette};

/// What a colour is for. The last six are tints, which go behind text.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Accent,
    Good,
    Bad,
    Warning,
    Plugin,
    Keyword,
    Function,
    Band,
    Code,
    Added,
    Removed,
    AddedWord,
    RemovedWord,
}

impl Role {
    const ALL: [Role; 13] = [
        Role::Accent,
        Role::Good,
        Role::Bad,
        Role::Warning,
        Role::Plugin,
        Role::Keyword,
        Role::Function,
        Role::Band,
        Role::Code,
        Role::Added,
        Role::Removed,
        Role::AddedWord,
        Role::RemovedWord,
    ];

    /// What stands for the role in a style.
    pub(crate) const fn colour(self) -> Color {
        Color::Indexed(self as u8)
    }

    fn of(colour: Color) -> Option<Role> {
        let Color::Indexed(index) = colour else { return None };
        Role::ALL.get(usize::from(index)).copied()
    }
}

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub(crate) const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub(crate) const ITALIC: Style = PLAIN.add_modifier(Modifier::ITALIC);
pub(crate) const UNDERLINED: Style = PLAIN.add_modifier(Modifier::UNDERLINED);
pub(crate) const STRUCK: Style = PLAIN.add_modifier(Modifier::CROSSED_OUT);
pub(crate) const SELECTED: Style = PLAIN.add_modifier(Modifier::REVERSED);
pub(crate) const THOUGHT: Style = DIM.add_modifier(Modifier::ITALIC);

pub(crate) const ACCENT: Style = PLAIN.fg(Role::Accent.colour());
pub(crate) const HEADING: Style = ACCENT.add_modifier(Modifier::BOLD);
pub(crate) const GOOD: Style = PLAIN.fg(Role::Good.colour());
pub(crate) const BAD: Style = PLAIN.fg(Role::Bad.colour());
pub(crate) const WARNING: Style = PLAIN.fg(Role::Warning.colour());
pub(crate) const PLUGIN: Style = PLAIN.fg(Role::Plugin.colour());

pub(crate) const KEYWORD: Style = PLAIN.fg(Role::Keyword.colour());
pub(crate) const FUNCTION: Style = PLAIN.fg(Role::Function.colour());
