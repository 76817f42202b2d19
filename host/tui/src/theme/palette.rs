//! Gives roles their colours, for as much colour as the terminal has and for its background.
//!
//! Text takes the terminal's own colours. Tints are mixed from its background, and there are none
//! until that is known, so nothing waits for the terminal's reply and nothing flashes.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::{Deserialize, Serialize};

use super::Role;
use crate::settings::{Settings, Theme};

type Rgb = [u8; 3];

const DARK: Rgb = [24, 24, 24];
const LIGHT: Rgb = [255, 255, 255];
/// The terminal's own yellow is hard to read on white.
const AMBER: Color = Color::Indexed(130);

/// How much colour the terminal gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Colours {
    None,
    /// Sixteen.
    Palette,
    Indexed,
    True,
}

impl Colours {
    pub(crate) fn from_environment() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        if !variable("NO_COLOR").is_empty() {
            Self::None
        } else if matches!(&*variable("COLORTERM"), "truecolor" | "24bit") {
            Self::True
        } else if ["256color", "direct", "kitty", "ghostty", "alacritty", "foot", "wezterm"]
            .iter()
            .any(|name| variable("TERM").contains(name))
        {
            Self::Indexed
        } else {
            Self::Palette
        }
    }
}

/// A name such as `cyan`, an index from 0 to 255, or `#rrggbb`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Colour(Color);

impl TryFrom<String> for Colour {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let advice = "Write it like \"cyan\", \"208\" or \"#ff8700\".";
        text.parse().map(Self).map_err(|_| format!("\"{text}\" is not a colour. {advice}"))
    }
}

impl From<Colour> for String {
    fn from(colour: Colour) -> String {
        colour.0.to_string()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Background {
    Unknown,
    /// The terminal will not say. Most of those are dark.
    Guessed,
    Known(Rgb),
}

pub(crate) struct Palette {
    colours: Colours,
    theme: Theme,
    background: Background,
    chosen: BTreeMap<Role, Colour>,
    /// Each role's colour on this background.
    by_role: [Option<Color>; Role::ALL.len()],
}

impl Palette {
    pub(crate) fn new(colours: Colours, settings: &Settings) -> Self {
        let background = match settings.theme {
            Theme::Dark => Background::Known(DARK),
            Theme::Light => Background::Known(LIGHT),
            Theme::Auto | Theme::Plain => Background::Unknown,
        };
        let chosen = settings.colours.clone();
        let mut palette =
            Self { colours, theme: settings.theme, background, chosen, by_role: <_>::default() };
        palette.by_role = Role::ALL.map(|role| palette.mix(role));
        palette
    }

    /// Whether the terminal's background matters.
    pub(crate) fn follows_terminal(&self) -> bool {
        self.theme == Theme::Auto && self.colours >= Colours::Indexed
    }

    /// Takes the terminal's background, or its silence. Tells whether any colour changes.
    pub(crate) fn learn(&mut self, reported: Option<Rgb>) -> bool {
        let background = match (reported, self.background) {
            _ if !self.follows_terminal() => return false,
            (Some(rgb), _) => Background::Known(rgb),
            (None, Background::Unknown) => Background::Guessed,
            (None, known) => known,
        };
        let is_new = std::mem::replace(&mut self.background, background) != background;
        self.by_role = Role::ALL.map(|role| self.mix(role));
        is_new
    }

    /// `style` in real colours.
    pub(crate) fn resolve(&self, style: Style) -> Style {
        let tint = style.bg.and_then(Role::of);
        let mut real = Style { bg: tint.and_then(|role| self.colour(role)), ..style };
        real.fg = match style.fg {
            Some(Color::Rgb(grey, ..)) if self.is_light() => Some(Color::Rgb(!grey, !grey, !grey)),
            Some(colour) => Role::of(colour).map_or(Some(colour), |role| self.colour(role)),
            None => None,
        };
        if real.bg.is_some() {
            // If the guess is wrong, the terminal's own text would be dark on dark.
            let fallback = (self.background == Background::Guessed).then_some(Color::Indexed(253));
            return Style { fg: real.fg.or(fallback), ..real };
        }
        match tint {
            Some(Role::Added | Role::AddedWord) => real.fg = self.colour(Role::Good),
            Some(Role::Removed | Role::RemovedWord) => real.fg = self.colour(Role::Bad),
            _ => {}
        }
        if matches!(tint, Some(Role::AddedWord | Role::RemovedWord)) {
            real.add_modifier |= Modifier::BOLD | Modifier::UNDERLINED;
        }
        real
    }

    fn is_light(&self) -> bool {
        let Background::Known(rgb) = self.background else { return false };
        let [red, green, blue] = rgb.map(u32::from);
        299 * red + 587 * green + 114 * blue > 128_000
    }

    fn colour(&self, role: Role) -> Option<Color> {
        self.by_role[role as usize]
    }

    fn mix(&self, role: Role) -> Option<Color> {
        let can_show = |colour: &Color| match colour {
            Color::Rgb(..) => self.colours == Colours::True,
            Color::Indexed(16..) => self.colours >= Colours::Indexed,
            _ => self.colours > Colours::None,
        };
        let chosen = self.chosen.get(&role).map(|colour| colour.0).filter(can_show);
        let usual = || match role {
            Role::Accent => Some(Color::Cyan),
            Role::Good => Some(Color::Green),
            Role::Bad => Some(Color::Red),
            Role::Warning if self.is_light() && can_show(&AMBER) => Some(AMBER),
            Role::Warning => Some(Color::Yellow),
            Role::Plugin | Role::Keyword => Some(Color::Magenta),
            Role::Function => Some(Color::Blue),
            tint => self.tint(tint),
        };
        chosen.or_else(usual).filter(can_show)
    }

    fn tint(&self, role: Role) -> Option<Color> {
        const GREEN: Rgb = [46, 190, 90];
        const RED: Rgb = [248, 70, 70];
        let background = match self.background {
            Background::Unknown => return None,
            Background::Guessed => DARK,
            Background::Known(rgb) => rgb,
        };
        let is_light = self.is_light();
        let contrast = if is_light { [0; 3] } else { [255; 3] };
        // What is mixed in and how many hundredths of it, then the index on dark and on light.
        let (towards, share, on_dark, on_light) = match role {
            Role::Added => (GREEN, 16, 22, 194),
            Role::AddedWord => (GREEN, 38, 28, 157),
            Role::Removed => (RED, 16, 52, 224),
            Role::RemovedWord => (RED, 38, 88, 217),
            Role::Code => (contrast, 4, 235, 255),
            _ => (contrast, 9, 237, 254),
        };
        if self.colours != Colours::True {
            return Some(Color::Indexed(if is_light { on_light } else { on_dark }));
        }
        let [red, green, blue] = std::array::from_fn(|channel| {
            let [from, to] = [background[channel], towards[channel]].map(u32::from);
            ((from * (100 - share) + to * share) / 100) as u8
        });
        Some(Color::Rgb(red, green, blue))
    }
}
