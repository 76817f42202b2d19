//! The `[ui]` table of `config.toml`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::keys::{Action, Chord};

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
    /// How much of a tool's output shows at first.
    pub tool_output: ToolOutput,
    /// Start with the model's reasoning folded.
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
            tool_output: ToolOutput::Collapsed,
            fold_reasoning: false,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    Bell,
    Desktop,
    Off,
}
