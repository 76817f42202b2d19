//! Actions and their keys. One definition gives the defaults, `[ui.keys]`, `/help` and the hints.

use std::collections::BTreeMap;
use std::fmt;

use crossterm::event::{KeyCode, KeyModifiers, MediaKeyCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tellin_events::CommandSpec;

macro_rules! actions {
    ($($action:ident $keys:tt $description:literal)*) => {
        /// Something that a key can do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Deserialize, Serialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Action {
            $($action,)*
        }

        /// Each action, its default keys and what it does.
        pub(crate) const ACTIONS: &[(Action, &[&str], &str)] =
            &[$((Action::$action, &$keys, $description),)*];
    };
}

actions! {
    Left ["left", "ctrl+b"] "Back one character"
    Right ["right", "ctrl+f"] "Forward one character"
    WordLeft ["alt+b", "ctrl+left", "alt+left"] "Back one word"
    WordRight ["alt+f", "ctrl+right", "alt+right"] "Forward one word"
    LineStart ["home", "ctrl+a"] "To the start of the line"
    LineEnd ["end", "ctrl+e"] "To the end of the line"
    Up ["up", "ctrl+p"] "Up one row or choice; the previous prompt"
    Down ["down", "ctrl+n"] "Down one row or choice; the next prompt"
    Backspace ["backspace", "ctrl+h"] "Delete backwards"
    Delete ["delete"] "Delete forwards"
    CutWordLeft ["ctrl+w", "alt+backspace", "ctrl+backspace"] "Cut the word before the caret"
    CutWordRight ["alt+d", "ctrl+delete"] "Cut the word after the caret"
    CutLineStart ["ctrl+u"] "Cut to the start of the line"
    CutLineEnd ["ctrl+k"] "Cut to the end of the line"
    Yank ["ctrl+y"] "Put back what was cut"
    Undo ["ctrl+_", "ctrl+-", "ctrl+/"] "Undo"
    Redo ["alt+_"] "Redo"
    ExpandPaste ["alt+e"] "Expand folded pastes"
    PasteImage ["ctrl+v", "alt+v"] "Attach the image on the clipboard"
    ExternalEditor ["ctrl+g"] "Edit the draft in $VISUAL or $EDITOR"
    SearchHistory ["ctrl+r"] "Search earlier prompts"
    Complete ["tab"] "Complete a /command, its argument or an @file"
    PageUp ["pageup"] "Scroll up one page"
    PageDown ["pagedown"] "Scroll down one page"
    ScrollUp ["shift+up"] "Scroll up one row"
    ScrollDown ["shift+down"] "Scroll down one row"
    Top ["ctrl+home", "alt+<"] "To the start of the transcript"
    Bottom ["ctrl+end", "alt+>"] "To the end of the transcript"
    Search ["ctrl+s"] "Search the transcript"
    ToolOutput ["ctrl+o"] "Tool output: collapsed, expanded, finished turns folded"
    OpenCard ["alt+o"] "Expand the last card in view; again, the one before it"
    Reasoning ["ctrl+t"] "Fold or show reasoning"
    Effort ["shift+tab"] "Cycle the reasoning effort"
    Redraw ["ctrl+l"] "Draw the screen again"
    Suspend ["ctrl+z"] "Suspend to the shell"
    Submit ["enter"] "Send; during a turn, steer it"
    Newline ["shift+enter", "ctrl+j"] "Start a new line"
    FollowUp ["alt+enter"] "Queue a prompt for after the turn"
    TakeBack ["alt+up"] "Take queued prompts back to edit"
    Approve ["alt+y"] "Answer yes to the question on screen"
    Cancel ["esc"] "Cancel the work, or close what is open"
    Interrupt ["ctrl+c"] "Cancel, or clear the draft; twice to exit"
    Exit ["ctrl+d"] "Exit; in a draft, delete forwards"
}

const MODIFIERS: [(&str, KeyModifiers); 6] = [
    ("Ctrl", KeyModifiers::CONTROL),
    ("Alt", KeyModifiers::ALT),
    ("Super", KeyModifiers::SUPER),
    ("Hyper", KeyModifiers::HYPER),
    ("Meta", KeyModifiers::META),
    ("Shift", KeyModifiers::SHIFT),
];

const NAMES: [(&str, KeyCode); 32] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Insert", KeyCode::Insert),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Begin", KeyCode::KeypadBegin),
    ("Menu", KeyCode::Menu),
    ("Pause", KeyCode::Pause),
    ("PrintScreen", KeyCode::PrintScreen),
    ("MediaPlay", KeyCode::Media(MediaKeyCode::Play)),
    ("MediaPause", KeyCode::Media(MediaKeyCode::Pause)),
    ("MediaPlayPause", KeyCode::Media(MediaKeyCode::PlayPause)),
    ("MediaReverse", KeyCode::Media(MediaKeyCode::Reverse)),
    ("MediaStop", KeyCode::Media(MediaKeyCode::Stop)),
    ("MediaFastForward", KeyCode::Media(MediaKeyCode::FastForward)),
    ("MediaRewind", KeyCode::Media(MediaKeyCode::Rewind)),
    ("MediaTrackNext", KeyCode::Media(MediaKeyCode::TrackNext)),
    ("MediaTrackPrevious", KeyCode::Media(MediaKeyCode::TrackPrevious)),
    ("MediaRecord", KeyCode::Media(MediaKeyCode::Record)),
    ("LowerVolume", KeyCode::Media(MediaKeyCode::LowerVolume)),
    ("RaiseVolume", KeyCode::Media(MediaKeyCode::RaiseVolume)),
    ("MuteVolume", KeyCode::Media(MediaKeyCode::MuteVolume)),
];

/// A key with its modifiers, such as `ctrl+j`, `alt+enter` or `f2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Chord {
    pub(crate) code: KeyCode,
    pub(crate) modifiers: KeyModifiers,
}

impl Chord {
    pub(crate) const fn plain(code: KeyCode) -> Self {
        Self { code, modifiers: KeyModifiers::NONE }
    }

    /// Whether more than Shift is held.
    pub(crate) fn is_modified(self) -> bool {
        !(self.modifiers - KeyModifiers::SHIFT).is_empty()
    }

    /// Whether a terminal tells this from another key only under the enhanced keyboard protocol.
    fn needs_protocol(self) -> bool {
        let rare = KeyModifiers::SUPER | KeyModifiers::HYPER | KeyModifiers::META;
        let with_enter = KeyModifiers::SHIFT | KeyModifiers::CONTROL;
        self.modifiers.intersects(rare)
            || self.code == KeyCode::Enter && self.modifiers.intersects(with_enter)
            || self.code == KeyCode::Backspace && self.modifiers.contains(KeyModifiers::CONTROL)
    }
}

impl std::str::FromStr for Chord {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let (mut key, mut modifiers) = (lower.as_str(), KeyModifiers::NONE);
        while let Some((held, rest)) = key.split_once('+')
            && let Some((_, modifier)) = MODIFIERS.iter().find(|m| m.0.eq_ignore_ascii_case(held))
        {
            (key, modifiers) = (rest, modifiers | *modifier);
        }
        let named = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|n| n.1);
        let number = key.strip_prefix('f').and_then(|number| number.parse().ok());
        let function = number.filter(|number| (1..=35).contains(number)).map(KeyCode::F);
        match named.or(function).or(key.parse().ok().map(KeyCode::Char)).map(Self::plain) {
            None => Err(format!("\"{text}\" is not a key. Write it like ctrl+j, alt+enter or f2.")),
            Some(Self { code, .. }) => match (Self { code, modifiers }) {
                chord if matches!(code, KeyCode::Char(_)) && !chord.is_modified() => {
                    Err(format!("\"{text}\" types a character. Add ctrl+ or alt+ before it."))
                }
                chord => Ok(chord),
            },
        }
    }
}

impl TryFrom<String> for Chord {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Chord> for String {
    fn from(chord: Chord) -> String {
        chord.to_string().to_lowercase()
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (name, _) in MODIFIERS.iter().filter(|(_, held)| self.modifiers.contains(*held)) {
            write!(formatter, "{name}+")?;
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => formatter.write_str(name),
            (None, KeyCode::Char(character)) => write!(formatter, "{}", character.to_uppercase()),
            (None, code) => write!(formatter, "{code}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Keymap {
    bindings: Vec<(Chord, Action)>,
    /// The terminal has said that it speaks the enhanced keyboard protocol.
    pub enhanced: bool,
}

impl Keymap {
    /// The user's keys replace an action's defaults, and are taken from any action that had them.
    pub(crate) fn new(rebound: &BTreeMap<Action, Vec<Chord>>) -> Self {
        let own = rebound.iter().flat_map(|(action, keys)| keys.iter().map(|key| (*key, *action)));
        let mut bindings: Vec<_> = own.collect();
        let taken = bindings.len();
        for (action, keys, _) in ACTIONS.iter().filter(|entry| !rebound.contains_key(&entry.0)) {
            for chord in keys.iter().filter_map(|key| key.parse().ok()) {
                if bindings[..taken].iter().all(|(bound, _)| *bound != chord) {
                    bindings.push((chord, *action));
                }
            }
        }
        Self { bindings, enhanced: false }
    }

    pub(crate) fn action(&self, chord: Chord) -> Option<Action> {
        self.bindings.iter().find(|(bound, _)| *bound == chord).map(|(_, action)| *action)
    }

    /// The action's keys that work on this terminal.
    pub(crate) fn keys(&self, action: Action) -> impl Iterator<Item = Chord> {
        let bound = self.bindings.iter().filter(move |(_, bound)| *bound == action);
        bound.map(|(chord, _)| *chord).filter(|chord| self.enhanced || !chord.needs_protocol())
    }

    /// The chord that a command asks for, if it holds Ctrl or Alt and is otherwise unbound.
    pub(crate) fn command_key(&self, command: &CommandSpec) -> Option<Chord> {
        let chord: Chord = command.key.as_ref()?.parse().ok()?;
        (chord.is_modified() && self.action(chord).is_none()).then_some(chord)
    }

    /// The key that a hint names.
    pub(crate) fn name(&self, action: Action) -> String {
        self.keys(action).next().map_or("(no key)".into(), |chord| chord.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANUAL: &str = include_str!("../manual.md");

    fn chord(text: &str) -> Chord {
        text.parse().unwrap()
    }

    #[test]
    fn every_default_key_is_valid_and_has_one_meaning() {
        let keymap = Keymap::new(&BTreeMap::new());
        for (action, keys, _) in ACTIONS {
            keys.iter().for_each(|key| assert_eq!(keymap.action(chord(key)), Some(*action)));
        }
    }

    #[test]
    fn the_manual_lists_every_action_with_its_default_keys() {
        let row = |(action, keys, description): &(Action, &[&str], &str)| {
            let name = serde_json::to_string(action).unwrap().replace('"', "`");
            format!("| {name} | `{}` | {description} |\n", keys.join("` `"))
        };
        let table: String = ACTIONS.iter().map(row).collect();
        assert!(MANUAL.contains(&format!("|---|\n{table}\n")), "The table should be:\n{table}");
    }

    #[test]
    fn a_rebound_key_leaves_its_old_action() {
        let keymap = Keymap::new(&[(Action::Search, vec![chord("Ctrl+F")])].into());
        assert_eq!(keymap.action(chord("ctrl+f")), Some(Action::Search));
        assert_eq!(keymap.action(chord("ctrl+s")), None);
        assert_eq!(keymap.keys(Action::Right).collect::<Vec<_>>(), [chord("right")]);
    }

    #[test]
    fn a_hint_names_only_a_key_that_works() {
        let mut keymap = Keymap::new(&BTreeMap::new());
        assert_eq!(keymap.name(Action::Newline), "Ctrl+J");
        keymap.enhanced = true;
        assert_eq!(keymap.name(Action::Newline), "Shift+Enter");
    }

    #[test]
    fn a_wrong_key_says_how_to_write_one() {
        assert!("turbo+j".parse::<Chord>().unwrap_err().contains("like ctrl+j"));
        assert!("j".parse::<Chord>().unwrap_err().contains("types a character"));
        assert_eq!(chord("alt++").to_string(), "Alt++");
    }
}
