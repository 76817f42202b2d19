//! What a key means, in the old encodings and in the enhanced keyboard protocol.

use crossterm::event::{KeyCode, KeyModifiers, MediaKeyCode};

use super::decode::Input;
use crate::keys::Chord;

/// By their bits, lowest first.
const MODIFIERS: [KeyModifiers; 6] = [
    KeyModifiers::SHIFT,
    KeyModifiers::ALT,
    KeyModifiers::CONTROL,
    KeyModifiers::SUPER,
    KeyModifiers::HYPER,
    KeyModifiers::META,
];
const CAPS_LOCK: u32 = 1 << 6;
const RELEASE: u32 = 3;

/// The protocol numbers its own keys in this range.
const FUNCTIONAL: std::ops::RangeInclusive<u32> = 57344..=63743;
const KEYPAD_TEXT: &[u8; 15] = b"0123456789./*-+";
const KEYPAD_KEYS: [KeyCode; 14] = {
    use KeyCode::*;
    [
        Enter,
        Char('='),
        Char(','),
        Left,
        Right,
        Up,
        Down,
        PageUp,
        PageDown,
        Home,
        End,
        Insert,
        Delete,
        KeypadBegin,
    ]
};
const MEDIA_KEYS: [MediaKeyCode; 13] = {
    use MediaKeyCode::*;
    [
        Play,
        Pause,
        PlayPause,
        Reverse,
        Stop,
        FastForward,
        Rewind,
        TrackNext,
        TrackPrevious,
        Record,
        LowerVolume,
        RaiseVolume,
        MuteVolume,
    ]
};

/// The symbols of the US layout, without Shift and with it.
const US_SYMBOLS: [&str; 2] = [r"`1234567890-=[]\;',./", r#"~!@#$%^&*()_+{}|:"<>?"#];

/// A key in the old encoding, where Ctrl is folded into the character.
pub(super) fn legacy(character: char, held: KeyModifiers) -> Option<Input> {
    let number = u32::from(character);
    let (number, held) = match character {
        '\r' | '\t' => (number, held),
        '\0' => (' '.into(), held | KeyModifiers::CONTROL),
        '\x01'..='\x1a' => (number + 0x60, held | KeyModifiers::CONTROL),
        '\x1c'..='\x1f' => (number + 0x40, held | KeyModifiers::CONTROL),
        _ => (number, held),
    };
    Press { number, held, ..Press::default() }.input()
}

/// A key's control sequence, given its parameters and its last byte. `None` for a release, and for
/// a lock or a modifier on its own, which must not count as having pressed something.
pub(super) fn sequence(parameters: &str, last: u8) -> Option<Input> {
    let parts = |index: usize| parameters.split(';').nth(index).unwrap_or_default().split(':');
    let field = |index: usize, part: usize| parts(index).nth(part)?.parse::<u32>().ok();
    let character = |index: usize, part: usize| field(index, part).and_then(char::from_u32);
    if field(1, 1) == Some(RELEASE) {
        return None;
    }
    let bits = field(1, 0).unwrap_or(1).saturating_sub(1);
    let held = MODIFIERS.into_iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    let mut held = held.fold(KeyModifiers::NONE, |all, (_, modifier)| all | modifier);
    let code = match last {
        b'u' => {
            let text = parts(2).filter_map(|number| char::from_u32(number.parse().ok()?));
            let press = Press {
                number: field(0, 0)?,
                shifted: character(0, 1),
                latin: character(0, 2),
                held,
                caps_lock: bits & CAPS_LOCK != 0,
                text: text.filter(|typed| !typed.is_control()).collect(),
            };
            return press.input();
        }
        b'A' => KeyCode::Up,
        b'B' => KeyCode::Down,
        b'C' => KeyCode::Right,
        b'D' => KeyCode::Left,
        b'E' => KeyCode::KeypadBegin,
        b'F' => KeyCode::End,
        b'H' => KeyCode::Home,
        b'P'..=b'S' => KeyCode::F(last - b'P' + 1),
        b'Z' => {
            held |= KeyModifiers::SHIFT;
            KeyCode::Tab
        }
        b'~' => match field(0, 0)? {
            1 | 7 => KeyCode::Home,
            2 => KeyCode::Insert,
            3 => KeyCode::Delete,
            4 | 8 => KeyCode::End,
            5 => KeyCode::PageUp,
            6 => KeyCode::PageDown,
            number @ 11..=15 => KeyCode::F(number as u8 - 10),
            number @ 17..=21 => KeyCode::F(number as u8 - 11),
            number @ 23..=26 => KeyCode::F(number as u8 - 12),
            // xterm gives the character that the key would type.
            27 => {
                let shifted = character(2, 0).filter(char::is_ascii_punctuation);
                return Press { number: field(2, 0)?, shifted, held, ..Press::default() }.input();
            }
            28 => KeyCode::F(15),
            29 => KeyCode::Menu,
            number @ 31..=34 => KeyCode::F(number as u8 - 14),
            57427 => KeyCode::KeypadBegin,
            _ => return None,
        },
        _ => return None,
    };
    Some(Input::Key(Chord { code, modifiers: held }))
}

/// A key that is reported by its number.
struct Press {
    number: u32,
    /// What it types with Shift, if that is held.
    shifted: Option<char>,
    /// What the same key is on the US layout, if that differs.
    latin: Option<char>,
    held: KeyModifiers,
    caps_lock: bool,
    /// What it typed, if the terminal says.
    text: String,
}

impl Default for Press {
    fn default() -> Self {
        let held = KeyModifiers::NONE;
        Self { number: 0, shifted: None, latin: None, held, caps_lock: false, text: String::new() }
    }
}

impl Press {
    fn input(self) -> Option<Input> {
        let is_typing = (self.held - KeyModifiers::SHIFT).is_empty();
        if is_typing && !self.text.is_empty() {
            return Some(Input::Text(self.text));
        }
        let modifiers = self.held;
        Some(match code(self.number)? {
            KeyCode::Char(own) if is_typing => Input::Text(self.typed(own)),
            KeyCode::Char(own) => self.shortcut(own),
            code @ KeyCode::Backspace => {
                Input::Key(Chord { code, modifiers: modifiers - KeyModifiers::SHIFT })
            }
            code => Input::Key(Chord { code, modifiers }),
        })
    }

    fn typed(&self, own: char) -> String {
        let is_shifted = self.held.contains(KeyModifiers::SHIFT);
        match self.shifted {
            Some(shifted) if is_shifted && !(self.caps_lock && shifted.is_uppercase()) => {
                shifted.into()
            }
            _ if is_shifted != self.caps_lock => own.to_uppercase().collect(),
            _ => own.into(),
        }
    }

    /// A character's key with more than Shift held. A symbol is named as it is typed, so Shift is
    /// no part of `ctrl+_`.
    fn shortcut(&self, own: char) -> Input {
        let chord = |plain: char, shifted: Option<char>| {
            let shifted = shifted.filter(|_| self.held.contains(KeyModifiers::SHIFT));
            let (character, modifiers) = match shifted {
                Some(symbol) if !symbol.is_uppercase() => (symbol, self.held - KeyModifiers::SHIFT),
                _ if plain.is_uppercase() => {
                    (plain.to_lowercase().next().unwrap_or(plain), self.held | KeyModifiers::SHIFT)
                }
                _ => (plain, self.held),
            };
            Chord { code: KeyCode::Char(character), modifiers }
        };
        let exact = chord(own, self.shifted);
        let usual = match (own, self.latin) {
            ('[', _) if self.held == KeyModifiers::CONTROL => Chord::plain(KeyCode::Esc),
            ('m', _) if self.held == KeyModifiers::CONTROL => Chord::plain(KeyCode::Enter),
            ('i', _) if self.held == KeyModifiers::CONTROL => Chord::plain(KeyCode::Tab),
            // On a Latin layout, a key means what is printed on it wherever it is.
            (_, Some(latin)) if !own.is_ascii() => {
                let [plain, shifted] = US_SYMBOLS;
                chord(latin, plain.find(latin).and_then(|at| shifted.chars().nth(at)))
            }
            _ => return Input::Key(exact),
        };
        Input::EitherKey { exact, usual }
    }
}

fn code(number: u32) -> Option<KeyCode> {
    let from = |first: u32| (number - first) as usize;
    Some(match number {
        8 | 127 => KeyCode::Backspace,
        9 => KeyCode::Tab,
        13 => KeyCode::Enter,
        27 => KeyCode::Esc,
        57361 => KeyCode::PrintScreen,
        57362 => KeyCode::Pause,
        57363 => KeyCode::Menu,
        57376..=57398 => KeyCode::F(13 + from(57376) as u8),
        57399..=57413 => KeyCode::Char(KEYPAD_TEXT[from(57399)].into()),
        57414..=57427 => KEYPAD_KEYS[from(57414)],
        57428..=57440 => KeyCode::Media(MEDIA_KEYS[from(57428)]),
        _ if FUNCTIONAL.contains(&number) => return None,
        _ => KeyCode::Char(char::from_u32(number).filter(|typed| !typed.is_control())?),
    })
}

#[cfg(test)]
mod tests {
    use super::super::decode;
    use super::*;

    fn read(sequence: &str) -> Vec<Input> {
        decode(format!("\x1b[{sequence}").as_bytes())
    }

    fn chord(name: &str) -> Chord {
        name.parse().unwrap()
    }

    #[test]
    fn keys_that_type_do_so_on_any_layout_and_under_any_lock() {
        let keypad = (57399..=57416).filter(|number| *number != 57414);
        for (number, typed) in keypad.zip("0123456789./*-+=,".chars()) {
            for rest in ["u", ";129u", ";130:2u"] {
                assert_eq!(read(&format!("{number}{rest}")), [Input::Text(typed.into())]);
            }
        }
        let cases = [
            ("97;2u", "A"),
            ("97:65;2u", "A"),
            ("97;65u", "A"),
            ("97:65;66u", "a"),
            ("49:33;66u", "!"),
            ("32;2u", " "),
            ("1089::99u", "с"),
            ("1089:1057:99;2u", "С"),
            ("105:304;2u", "İ"),
            ("3615:3620:97;2u", "ฤ"),
            ("97;;229u", "å"),
            ("0;;101:769u", "e\u{301}"),
            ("57409;129;44u", ","),
            ("27;2;65~", "A"),
        ];
        for (sequence, typed) in cases {
            assert_eq!(read(sequence), [Input::Text(typed.into())], "{sequence}");
        }
    }

    #[test]
    fn locks_modifiers_alone_and_releases_are_no_input() {
        for number in (57358..=57360).chain(57441..=57454) {
            assert_eq!(read(&format!("{number};5u")), [], "{number}");
        }
        for release in ["97;1:3u", "13;1:3u", "1;1:3A", "3;5:3~"] {
            assert_eq!(read(release), [], "{release}");
        }
    }

    #[test]
    fn every_other_key_can_be_bound_under_its_own_name() {
        let numbers = (57361..=57363).chain(57376..=57398).chain([57414]).chain(57417..=57440);
        let mut names = std::collections::HashSet::new();
        for number in numbers {
            let [Input::Key(key)] = read(&format!("{number};193u"))[..] else { panic!("{number}") };
            assert_eq!(chord(&key.to_string()), key);
            assert!(names.insert(key.to_string()), "{key}");
        }
        let cases = [
            ("57398u", "f35"),
            ("25~", "f13"),
            ("E", "begin"),
            ("57427~", "begin"),
            ("57400;5u", "ctrl+1"),
            ("97;9u", "super+a"),
            ("97;49u", "hyper+meta+a"),
            ("1;9D", "super+left"),
            ("97:65;6:2u", "ctrl+shift+a"),
            ("27;6;65~", "ctrl+shift+a"),
            ("55:47;6u", "ctrl+/"),
            ("122::121;5u", "ctrl+z"),
        ];
        for (sequence, name) in cases {
            assert_eq!(read(sequence), [Input::Key(chord(name))], "{sequence}");
        }
    }

    #[test]
    fn a_shortcut_is_known_by_its_own_character_and_by_the_usual_one() {
        let cases = [
            ("1089::99;5u", "ctrl+с", "ctrl+c"),
            ("1073:1041:44;4u", "alt+shift+б", "alt+<"),
            ("252::91;3u", "alt+ü", "alt+["),
            ("91;5u", "ctrl+[", "esc"),
        ];
        for (sequence, exact, usual) in cases {
            assert_eq!(
                read(sequence),
                [Input::EitherKey { exact: chord(exact), usual: chord(usual) }]
            );
        }
    }
}
