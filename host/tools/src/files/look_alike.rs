//! Characters that a model cannot tell apart, or cannot type: quotes, dashes, spaces, invisible
//! characters, and accents that are composed or not.

use std::convert::Infallible;
use std::ops::Range;

use regex_syntax::ast::{self, Ast};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::decompose_canonical;

/// Plain text, and the characters that are taken for it.
const FAMILIES: [(&str, &str); 6] = [
    ("'", "‘’‚‛′ʼ"),
    ("\"", "“”„‟″"),
    ("-", "‐‑‒–—―−"),
    ("...", "…"),
    (
        " ",
        "\u{a0}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\
         \u{200a}\u{202f}\u{205f}\u{3000}",
    ),
    ("", INVISIBLE),
];
const INVISIBLE: &str = "\u{ad}\u{200b}\u{200e}\u{200f}\u{2060}\u{fe0e}\u{fe0f}\u{feff}";

/// A spelling that is the same for all texts that look alike.
pub(super) fn fold(text: &str) -> String {
    Folded::of(text).text
}

fn push_folded(character: char, text: &mut String) {
    if character.is_ascii() {
        return text.push(character);
    }
    match FAMILIES.iter().find(|(_, members)| members.contains(character)) {
        Some((plain, _)) => text.push_str(plain),
        None => decompose_canonical(character, |part| text.push(part)),
    }
}

/// Folded text that knows the way back.
#[derive(Default)]
pub(super) struct Folded {
    pub text: String,
    /// The characters that did not stay one of the same length: where each is in `text`, and where it ended before.
    pieces: Vec<(Range<usize>, usize)>,
}

impl Folded {
    pub(super) fn of(original: &str) -> Self {
        let mut folded = Self::default();
        for (at, character) in original.char_indices() {
            let start = folded.text.len();
            push_folded(character, &mut folded.text);
            folded.note(start, at..at + character.len_utf8());
        }
        folded
    }

    /// One line, which also has each run of whitespace made one space, and none at its ends.
    pub(super) fn squeezed(line: &str) -> Self {
        let mut folded = Self::default();
        let line = line.trim_end_matches(is_blank);
        for (at, character) in line.char_indices() {
            let start = folded.text.len();
            if !character.is_whitespace() {
                push_folded(character, &mut folded.text);
            } else if start > 0 && !folded.text.ends_with(' ') {
                folded.text.push(' ');
            }
            folded.note(start, at..at + character.len_utf8());
        }
        folded
    }

    fn note(&mut self, start: usize, original: Range<usize>) {
        let piece = &self.text[start..];
        if piece.len() != original.len() || piece.chars().nth(1).is_some() {
            self.pieces.push((start..self.text.len(), original.end));
        }
    }

    /// The original's offset for one in `text`, past whatever was dropped there. There is none
    /// inside what was one character.
    pub(super) fn original(&self, offset: usize) -> Option<usize> {
        let passed = self.pieces.partition_point(|(piece, _)| piece.end <= offset);
        if self.pieces.get(passed).is_some_and(|(piece, _)| piece.start < offset) {
            return None;
        }
        Some(self.pieces[..passed].last().map_or(offset, |(piece, end)| end + offset - piece.end))
    }
}

/// Whitespace, or invisible.
pub(super) fn is_blank(character: char) -> bool {
    character.is_whitespace() || !character.is_ascii() && INVISIBLE.contains(character)
}

/// A regular expression in which plain characters also match their look-alikes, if it has any.
pub(super) fn widen(pattern: &str) -> Option<String> {
    struct Literals(Vec<ast::Literal>);

    impl ast::Visitor for Literals {
        type Output = Vec<ast::Literal>;
        type Err = Infallible;

        fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
            if let Ast::Literal(literal) = node {
                self.0.push((**literal).clone());
            }
            Ok(())
        }

        fn finish(self) -> Result<Self::Output, Infallible> {
            Ok(self.0)
        }
    }

    let mut widened: String = pattern.nfc().collect();
    let tree = ast::parse::Parser::new().parse(&widened).ok()?;
    let Ok(literals) = ast::visit(&tree, Literals(Vec::new()));
    for literal in literals.iter().rev() {
        let own = literal.c.to_string();
        let other = match FAMILIES.iter().find(|(plain, _)| *plain == own) {
            Some((_, members)) => format!("[{members}]"),
            None => own.nfd().collect(),
        };
        if other != own {
            let span = literal.span.start.offset..literal.span.end.offset;
            widened.replace_range(span.clone(), &format!("(?:{}|{other})", &widened[span]));
        }
    }
    (widened != pattern).then_some(widened)
}
