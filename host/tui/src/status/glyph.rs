//! The indicator cell's one animation: fade in, throb, fade out.

use ratatui::style::{Color, Style};

use crate::theme::{self, Colours};

pub(super) const FADE_MS: i64 = 300;
pub(super) const FRAME_MS: i64 = 50;
const PERIOD_MS: i64 = 1400;
/// Middle greys, which show on light and dark backgrounds alike.
const FAINTEST: f64 = 80.0;
const BRIGHTEST: f64 = 184.0;
/// How far the throb dips, as a share of the whole range.
const DEPTH: f64 = 0.6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Motion {
    Throbbing,
    Steady,
    Bare,
}

impl Motion {
    pub(crate) fn new(colours: Colours, animation: bool) -> Self {
        match colours {
            Colours::None => Self::Bare,
            Colours::True if animation => Self::Throbbing,
            _ => Self::Steady,
        }
    }

    /// The style for a strength between 0 and 1.
    pub(crate) fn style(self, strength: f64) -> Style {
        let grey = (FAINTEST + (BRIGHTEST - FAINTEST) * strength).round() as u8;
        match self {
            Self::Throbbing => theme::PLAIN.fg(Color::Rgb(grey, grey, grey)),
            Self::Steady => theme::DIM,
            Self::Bare => theme::PLAIN,
        }
    }
}

/// The strength of a glyph that has been lit for `ms`. The throb peaks as the fade in ends.
pub(super) fn strength(ms: i64) -> f64 {
    let angle = ((ms - FADE_MS) % PERIOD_MS) as f64 / PERIOD_MS as f64 * std::f64::consts::TAU;
    faded(ms) * (1.0 - DEPTH * (1.0 - angle.cos()) / 2.0)
}

/// How much of a fade is done after `ms`.
pub(super) fn faded(ms: i64) -> f64 {
    (ms as f64 / FADE_MS as f64).clamp(0.0, 1.0)
}
