//! Turns a burst of the terminal's bytes into keys, text, pastes and reports.

use crossterm::event::{KeyCode, KeyModifiers};

use crate::keys::Chord;

pub const PASTE_START: &[u8] = b"\x1b[200~";
pub const PASTE_END: &[u8] = b"\x1b[201~";

const ENTER: Input = Input::Key(Chord::plain(KeyCode::Enter));
const TAB: Input = Input::Key(Chord::plain(KeyCode::Tab));
const LINE_FEED: Input =
    Input::Key(Chord { code: KeyCode::Char('j'), modifiers: KeyModifiers::CONTROL });

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Key(Chord),
    Text(String),
    Paste(String),
    Mouse {
        event: Mouse,
        column: usize,
        row: usize,
    },
    Focus(bool),
    /// The terminal speaks the enhanced keyboard protocol.
    Enhanced,
    /// The terminal answered the question of what it is.
    Identified,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mouse {
    Press,
    Drag,
    Release,
    WheelUp,
    WheelDown,
}

pub fn decode(burst: &[u8]) -> Vec<Input> {
    let text = String::from_utf8_lossy(burst);
    let (mut rest, mut inputs) = (&*text, Vec::new());
    while !rest.is_empty() {
        let (length, input) = first(rest);
        inputs.extend(input);
        rest = &rest[length..];
    }
    let is_textual = |i: &Input| matches!(i, Input::Text(_)) || [ENTER, TAB, LINE_FEED].contains(i);
    inputs.chunk_by(|a, b| is_textual(a) && is_textual(b)).flat_map(join_unmarked_paste).collect()
}

/// Nobody types a line break and more text in one instant, so that is a paste. A final Enter is
/// still a key.
fn join_unmarked_paste(run: &[Input]) -> Vec<Input> {
    let mut after_break = run.iter().skip_while(|input| ![ENTER, LINE_FEED].contains(input));
    if !after_break.any(|input| matches!(input, Input::Text(_))) {
        return run.to_vec();
    }
    let pasted = run.strip_suffix(&[ENTER]).unwrap_or(run);
    let text = pasted.iter().map(|input| match input {
        Input::Text(text) => text,
        _ if *input == TAB => "\t",
        _ if *input == ENTER => "\r",
        _ => "\n",
    });
    [&[Input::Paste(text.collect())], &run[pasted.len()..]].concat()
}

/// The length of the first input, and the input unless it is not understood.
fn first(source: &str) -> (usize, Option<Input>) {
    match source.as_bytes() {
        bytes if bytes.starts_with(PASTE_START) => {
            let end = memchr::memmem::find(bytes, PASTE_END).unwrap_or(bytes.len());
            let length = bytes.len().min(end + PASTE_END.len());
            (length, Some(Input::Paste(source[PASTE_START.len()..end].into())))
        }
        [0x1b, b'[', body @ ..] if !body.is_empty() => {
            let count = body.iter().take_while(|byte| (0x20..0x40).contains(*byte)).count();
            match body.get(count).filter(|last| last.is_ascii_graphic()) {
                Some(last) => (count + 3, sequence(&source[2..2 + count], *last)),
                None => (count + 2, None),
            }
        }
        [0x1b, b'O', last @ b'A'..=b'Z', ..] => (3, sequence("", *last)),
        [0x1b] | [0x1b, 0x1b, ..] => (1, Some(Input::Key(Chord::plain(KeyCode::Esc)))),
        [0x1b, ..] => {
            let character = source[1..].chars().next().unwrap_or_default();
            (1 + character.len_utf8(), Some(legacy(character, KeyModifiers::ALT)))
        }
        [byte, ..] if byte.is_ascii_control() => {
            (1, Some(legacy((*byte).into(), KeyModifiers::NONE)))
        }
        _ => {
            let length = source.find(|c: char| c.is_ascii_control()).unwrap_or(source.len());
            (length, Some(Input::Text(source[..length].into())))
        }
    }
}

/// A key in the old encoding, where Ctrl is folded into the character.
fn legacy(character: char, held: KeyModifiers) -> Input {
    let shifted = |offset: u8| char::from(character as u8 + offset);
    match character {
        '\r' | '\t' | '\x7f' => key(character, held),
        '\0' => key(' ', held | KeyModifiers::CONTROL),
        '\x01'..='\x1a' => key(shifted(b'a' - 1), held | KeyModifiers::CONTROL),
        '\x1c'..='\x1f' => key(shifted(b'@'), held | KeyModifiers::CONTROL),
        'A'..='Z' => key(character.to_ascii_lowercase(), held | KeyModifiers::SHIFT),
        _ => key(character, held),
    }
}

/// The key with this number in the enhanced keyboard protocol.
fn key(number: char, mut modifiers: KeyModifiers) -> Input {
    const KEYPAD: [KeyCode; 10] = {
        use KeyCode::*;
        [Left, Right, Up, Down, PageUp, PageDown, Home, End, Insert, Delete]
    };
    let code = match number {
        '\r' | '\u{e046}' => KeyCode::Enter,
        '\t' => KeyCode::Tab,
        '\x1b' => KeyCode::Esc,
        '\x7f' => {
            modifiers -= KeyModifiers::SHIFT;
            KeyCode::Backspace
        }
        '\u{e049}'..='\u{e052}' => KEYPAD[number as usize - 0xe049],
        _ => KeyCode::Char(number),
    };
    let (chord, is_private) =
        (Chord { code, modifiers }, ('\u{e000}'..='\u{f8ff}').contains(&number));
    match code {
        KeyCode::Char(typed) if !chord.is_modified() && !is_private => Input::Text(typed.into()),
        _ => Input::Key(chord),
    }
}

/// A control sequence, given its parameters and its last byte.
fn sequence(parameters: &str, last: u8) -> Option<Input> {
    let field = |index: usize, part: usize| {
        let field = parameters.trim_start_matches('<').split(';').nth(index)?;
        field.split(':').nth(part)?.parse::<u32>().ok()
    };
    let bits = field(1, 0).unwrap_or(1).saturating_sub(1);
    let known =
        [KeyModifiers::SHIFT, KeyModifiers::ALT, KeyModifiers::CONTROL, KeyModifiers::SUPER];
    let held = known.into_iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    let mut modifiers = held.fold(KeyModifiers::NONE, |all, (_, modifier)| all | modifier);
    let code = match (parameters.bytes().next(), last) {
        (Some(b'?'), b'u') => return Some(Input::Enhanced),
        (Some(b'?'), b'c') => return Some(Input::Identified),
        (Some(b'<'), _) => return mouse(field(0, 0)?, last, field(1, 0)?, field(2, 0)?),
        (None, b'I' | b'O') => return Some(Input::Focus(last == b'I')),
        _ if modifiers.contains(KeyModifiers::SUPER) => return None,
        (_, b'u') => {
            let [plain, shifted, latin] =
                [0, 1, 2].map(|part| field(0, part).and_then(char::from_u32));
            if let Some(symbol) = shifted.filter(|symbol| !symbol.is_alphabetic()) {
                return Some(key(symbol, modifiers - KeyModifiers::SHIFT));
            }
            return Some(key(plain.filter(char::is_ascii).or(latin).or(plain)?, modifiers));
        }
        (_, b'A') => KeyCode::Up,
        (_, b'B') => KeyCode::Down,
        (_, b'C') => KeyCode::Right,
        (_, b'D') => KeyCode::Left,
        (_, b'H') => KeyCode::Home,
        (_, b'F') => KeyCode::End,
        (_, b'P'..=b'S') => KeyCode::F(last - b'P' + 1),
        (_, b'Z') => {
            modifiers |= KeyModifiers::SHIFT;
            KeyCode::Tab
        }
        (_, b'~') => match field(0, 0)? {
            1 | 7 => KeyCode::Home,
            2 => KeyCode::Insert,
            3 => KeyCode::Delete,
            4 | 8 => KeyCode::End,
            5 => KeyCode::PageUp,
            6 => KeyCode::PageDown,
            number @ 11..=15 => KeyCode::F(number as u8 - 10),
            number @ 17..=21 => KeyCode::F(number as u8 - 11),
            number @ 23..=24 => KeyCode::F(number as u8 - 12),
            27 => return Some(key(char::from_u32(field(2, 0)?)?, modifiers)),
            _ => return None,
        },
        _ => return None,
    };
    Some(Input::Key(Chord { code, modifiers }))
}

fn mouse(button: u32, last: u8, column: u32, row: u32) -> Option<Input> {
    const MODIFIER_BITS: u32 = 0b1_1100;
    let event = match (button & !MODIFIER_BITS, last) {
        (0, b'M') => Mouse::Press,
        (0, b'm') => Mouse::Release,
        (32, b'M') => Mouse::Drag,
        (64, b'M') => Mouse::WheelUp,
        (65, b'M') => Mouse::WheelDown,
        _ => return None,
    };
    let [column, row] = [column, row].map(|position| position.saturating_sub(1) as usize);
    Some(Input::Mouse { event, column, row })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn keys_read_the_same_in_each_encoding() {
        let cases = [
            ("ctrl+j", &["\n", "\x1b[106;5u", "\x1b[27;5;106~"][..]),
            ("shift+enter", &["\x1b[13;2u", "\x1b[27;2;13~"]),
            ("alt+enter", &["\x1b\r", "\x1b[13;3u"]),
            ("enter", &["\r", "\x1b[57414u"]),
            ("esc", &["\x1b", "\x1b[27u"]),
            ("ctrl+c", &["\x03", "\x1b[99;5u", "\x1b[1089::99;5u", "\x1b[99;69u"]),
            ("ctrl+_", &["\x1f", "\x1b[45:95;6u"]),
            ("shift+tab", &["\x1b[Z", "\x1b[9;2u"]),
            ("up", &["\x1b[A", "\x1bOA", "\x1b[57419u"]),
            ("ctrl+home", &["\x1b[1;5H", "\x1b[1;5~"]),
            ("f5", &["\x1b[15~"]),
        ];
        for (name, encodings) in cases {
            for bytes in encodings {
                assert_eq!(
                    decode(bytes.as_bytes()),
                    [Input::Key(name.parse().unwrap())],
                    "{bytes:?}"
                );
            }
        }
    }

    #[test]
    fn enter_inside_a_burst_is_a_line_break_and_at_its_end_a_key() {
        let paste = |text: &str| Input::Paste(text.into());
        assert_eq!(decode(b"red\rgreen\r\tblue"), [paste("red\rgreen\r\tblue")]);
        assert_eq!(decode(b"\x1b[200~red\r\x1b[Ablue\r\x1b[201~"), [paste("red\r\x1b[Ablue\r")]);
        assert_eq!(decode(b"hi\r"), [Input::Text("hi".into()), ENTER]);
        assert_eq!(decode(b"a\rb\r"), [paste("a\rb"), ENTER]);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn no_bytes_make_it_panic(bytes in prop::collection::vec(
            prop_oneof![Just(0x1b), Just(b'['), 0x30..0x40u8, any::<u8>()], 0..40
        )) {
            prop_assert!(decode(&bytes).len() <= bytes.len());
        }
    }
}
