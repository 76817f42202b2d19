//! The `[ui]` table of `config.toml`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::keys::{Action, Chord};
use crate::theme::{Colour, Role};

/// How the terminal front end looks and behaves.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "UiSettings")]
pub struct Settings {
    /// Write into the terminal's own scrollback, as `--inline` does.
    pub inline: bool,
    /// Scroll and select with the mouse in full screen. `false` leaves it to the terminal.
    pub mouse: bool,
    /// Let the glyph in the prompt fade and throb.
    pub animation: bool,
    /// `quiet` reduces the status line to the queue's badge and the hint.
    pub status_line: StatusLine,
    /// The background that tints are made for. `auto` asks the terminal, and `plain` has no tints.
    pub theme: Theme,
    /// Colours by role, such as `accent = "#ff8700"`.
    #[schemars(with = "BTreeMap<String, String>")]
    pub colours: BTreeMap<Role, Colour>,
    /// How much of a tool's output shows at first. `turns` also folds finished turns.
    pub tool_output: ToolOutput,
    /// Fold finished reasoning to its title.
    pub fold_reasoning: bool,
    /// How an unfocused terminal learns that a long turn has ended or needs you.
    pub notify: Notify,
    /// Set the window's title.
    pub title: bool,
    /// Keys by action, such as `search = ["ctrl+f"]`. They replace that action's defaults.
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    pub keys: BTreeMap<Action, Vec<Chord>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            inline: false,
            mouse: true,
            animation: true,
            status_line: StatusLine::Full,
            theme: Theme::Auto,
            colours: BTreeMap::new(),
            tool_output: ToolOutput::Collapsed,
            fold_reasoning: true,
            notify: Notify::Bell,
            title: true,
            keys: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatusLine {
    Full,
    Quiet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolOutput {
    Collapsed,
    Expanded,
    Hidden,
    Turns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Theme {
    Auto,
    Dark,
    Light,
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    Bell,
    Desktop,
    Off,
}
