//! Turns a burst of the terminal's bytes into keys, text, pastes and reports.

use crossterm::event::{KeyCode, KeyModifiers};

use super::key;
use crate::keys::Chord;

pub(super) const PASTE_START: &[u8] = b"\x1b[200~";
pub(super) const PASTE_END: &[u8] = b"\x1b[201~";

const ENTER: Input = Input::Key(Chord::plain(KeyCode::Enter));
const TAB: Input = Input::Key(Chord::plain(KeyCode::Tab));
const LINE_FEED: Input =
    Input::Key(Chord { code: KeyCode::Char('j'), modifiers: KeyModifiers::CONTROL });

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Input {
    Key(Chord),
    /// A key that does what `usual` does, unless it is bound itself: Ctrl with a Cyrillic letter.
    EitherKey {
        exact: Chord,
        usual: Chord,
    },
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
    /// The colour of the terminal's background.
    Background([u8; 3]),
    /// The terminal has changed between light and dark.
    NewScheme,
}

impl Input {
    /// Whether it is from the keyboard, and no report of the terminal's.
    pub(crate) fn is_typed(&self) -> bool {
        matches!(self, Self::Key(_) | Self::EitherKey { .. } | Self::Text(_) | Self::Paste(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mouse {
    Press,
    Drag,
    Release,
    WheelUp,
    WheelDown,
}

pub(crate) fn decode(burst: &[u8]) -> Vec<Input> {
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
        [0x1b, b']', b'1', b'1', b';', body @ ..] => {
            let count = body.iter().take_while(|byte| byte.is_ascii_graphic()).count();
            let end =
                [&b"\x07"[..], b"\x1b\\"].into_iter().find(|end| body[count..].starts_with(end));
            (5 + count + end.map_or(0, <[u8]>::len), background(&source[5..5 + count]))
        }
        [0x1b, b'O', last @ b'A'..=b'Z', ..] => (3, sequence("", *last)),
        [0x1b] | [0x1b, 0x1b, ..] => (1, Some(Input::Key(Chord::plain(KeyCode::Esc)))),
        [0x1b, ..] => {
            let character = source[1..].chars().next().unwrap_or_default();
            (1 + character.len_utf8(), key::legacy(character, KeyModifiers::ALT))
        }
        [byte, ..] if byte.is_ascii_control() => {
            (1, key::legacy((*byte).into(), KeyModifiers::NONE))
        }
        _ => {
            let length = source.find(|c: char| c.is_ascii_control()).unwrap_or(source.len());
            (length, Some(Input::Text(source[..length].into())))
        }
    }
}

/// A control sequence, given its parameters and its last byte.
fn sequence(parameters: &str, last: u8) -> Option<Input> {
    match (parameters.bytes().next(), last) {
        (Some(b'?'), b'u') => Some(Input::Enhanced),
        (Some(b'?'), b'c') => Some(Input::Identified),
        (Some(b'?'), b'n') if parameters.starts_with("?997;") => Some(Input::NewScheme),
        (Some(b'<'), _) => {
            let field = |index| parameters[1..].split(';').nth(index)?.parse().ok();
            mouse(field(0)?, last, field(1)?, field(2)?)
        }
        (None, b'I' | b'O') => Some(Input::Focus(last == b'I')),
        _ => key::sequence(parameters, last),
    }
}

/// Reads X11's `rgb:RRRR/GGGG/BBBB`, in which a channel has one to four digits.
fn background(colour: &str) -> Option<Input> {
    let mut channels = colour.split_once(':')?.1.split('/').map(|digits| {
        let value = u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 4)?;
        u8::try_from(u32::from(value) * 255 / ((1 << (4 * digits.len())) - 1)).ok()
    });
    Some(Input::Background([channels.next()??, channels.next()??, channels.next()??]))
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
            ("ctrl+c", &["\x03", "\x1b[99;5u", "\x1b[99;69u"]),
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

    #[test]
    fn the_background_is_read_among_keys_with_either_ending() {
        let text = |text: &str| Input::Text(text.into());
        for reply in ["\x1b]11;rgb:ffff/8080/0000\x1b\\", "\x1b]11;rgba:f/80/000/ffff\x07"] {
            let inputs = [text("a"), Input::Background([255, 128, 0]), text("b")];
            assert_eq!(decode(format!("a{reply}b").as_bytes()), inputs);
        }
        assert_eq!(decode(b"\x1b]11;nonsense\x07b"), [text("b")]);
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
