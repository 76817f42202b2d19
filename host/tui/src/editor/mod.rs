//! The multi-line editor: text, caret, readline moves, undo and folded pastes.

mod history;
mod history_file;
mod view;

use std::ops::Range;

use tellin_base::text::counted;
use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

pub(crate) use history::History;
pub use history_file::SessionPrompts;
pub(crate) use view::Block;

use crate::keys::Action;

/// A paste with more lines or bytes than this folds to a token.
const FOLD_LINES: usize = 10;
const FOLD_BYTES: usize = 1000;
const UNDO_STEPS: usize = 500;

/// A change to make: `length` bytes at `at` become `text`.
struct Edit {
    at: usize,
    length: usize,
    text: String,
}

#[derive(Default)]
pub(crate) struct Editor {
    text: String,
    caret: usize,
    undo: Vec<Edit>,
    redo: Vec<Edit>,
    /// The last change was typing, which the next may join as one step of undo.
    typing: bool,
    cut: String,
    /// Each token, and the text that it stands for.
    pastes: Vec<(String, String)>,
    /// The column that moves up and down keep to.
    goal: Option<usize>,
    /// The offset of the first row in view, and the width of the rows.
    top: usize,
    width: usize,
}

impl Editor {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn before_caret(&self) -> &str {
        &self.text[..self.caret]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// The text with every token replaced by its paste.
    pub(crate) fn expanded(&self) -> String {
        let mut tokens: Vec<_> = (self.pastes.iter())
            .flat_map(|paste| self.text.match_indices(&paste.0).map(move |(at, _)| (at, paste)))
            .collect();
        tokens.sort_by_key(|(at, _)| *at);
        let (mut text, mut done) = (String::new(), 0);
        for (at, (token, paste)) in tokens {
            text.extend([&self.text[done..at], paste]);
            done = at + token.len();
        }
        text + &self.text[done..]
    }

    /// Empties the editor for good, and gives the expanded text.
    pub(crate) fn take(&mut self) -> String {
        let text = self.expanded();
        *self = Self { cut: self.folded_cut(), width: self.width, ..Self::default() };
        text
    }

    /// What was cut, unless it names a paste that is about to be forgotten.
    fn folded_cut(&self) -> String {
        self.pastes.iter().fold(self.cut.clone(), |cut, (token, paste)| cut.replace(token, paste))
    }

    pub(crate) fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    /// Puts `text` before what has been typed.
    pub(crate) fn prepend(&mut self, text: &str) {
        let joint = if self.is_empty() { "" } else { "\n" };
        self.replace(0..0, &[text, joint].concat());
        self.caret = self.text.len();
    }

    pub(crate) fn type_text(&mut self, text: &str) {
        let joins = self.typing && !text.starts_with(char::is_whitespace);
        match self.undo.last_mut().filter(|_| joins) {
            Some(last) => {
                last.length += text.len();
                self.text.insert_str(self.caret, text);
                self.caret += text.len();
            }
            None => self.replace(self.caret..self.caret, text),
        }
        self.typing = true;
    }

    pub(crate) fn paste(&mut self, text: &str) {
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines > FOLD_LINES || text.len() > FOLD_BYTES {
            let size = match lines {
                1 => counted(text.chars().count(), "character"),
                _ => counted(lines, "line"),
            };
            let token = format!("[Paste {}: {size}]", self.pastes.len() + 1);
            self.pastes.push((token.clone(), std::mem::replace(&mut text, token)));
        }
        self.replace(self.caret..self.caret, &text);
    }

    /// Adds a token that stands for the mention of an image.
    pub(crate) fn attach(&mut self, path: &str, name: &str) {
        let token = format!("[Image {}: {name}]", self.pastes.len() + 1);
        let quote = if path.contains(' ') { "\"" } else { "" };
        self.pastes.push((token.clone(), format!("@{quote}{path}{quote}")));
        let is_apart = self.before_caret().chars().next_back().is_none_or(char::is_whitespace);
        let space = if is_apart { "" } else { " " };
        self.replace(self.caret..self.caret, &format!("{space}{token} "));
    }

    /// Whether the caret is just behind a folded paste.
    pub(crate) fn follows_paste(&self) -> bool {
        self.pastes.iter().any(|(token, _)| self.before_caret().ends_with(token))
    }

    /// One step of undo, which leaves the caret after `text`.
    pub(crate) fn replace(&mut self, range: Range<usize>, text: &str) {
        if range.is_empty() && text.is_empty() {
            return;
        }
        let inverse = self.apply(Edit { at: range.start, length: range.len(), text: text.into() });
        if self.undo.len() == UNDO_STEPS {
            self.undo.remove(0);
        }
        self.undo.push(inverse);
        self.redo.clear();
    }

    /// Makes a change, and gives the one that reverses it.
    fn apply(&mut self, Edit { at, length, text }: Edit) -> Edit {
        let removed = self.text[at..at + length].to_owned();
        self.text.replace_range(at..at + length, &text);
        (self.caret, self.typing, self.goal) = (at + text.len(), false, None);
        Edit { at, length: text.len(), text: removed }
    }

    /// Does what `action` means here. False if it means nothing, or there is no row to move to.
    pub(crate) fn act(&mut self, action: Action) -> bool {
        self.typing = false;
        let caret = self.caret;
        if let Action::Up | Action::Down = action {
            return self.move_vertically(action == Action::Down);
        }
        self.goal = None;
        match action {
            Action::Left => self.caret = self.previous(),
            Action::Right => self.caret = self.next(),
            Action::WordLeft => self.caret = self.word_start(),
            Action::WordRight => self.caret = self.word_end(),
            Action::LineStart => self.caret = self.line_start(),
            Action::LineEnd => self.caret = self.line_end(),
            Action::Backspace => self.replace(self.previous()..caret, ""),
            Action::Delete | Action::Exit => self.replace(caret..self.next(), ""),
            Action::CutWordLeft => self.cut(self.word_start()..caret),
            Action::CutWordRight => self.cut(caret..self.word_end()),
            Action::CutLineStart => self.cut(self.line_start().min(self.previous())..caret),
            Action::CutLineEnd => self.cut(caret..self.line_end().max(self.next())),
            Action::Yank => self.replace(caret..caret, &self.cut.clone()),
            Action::ExpandPaste => self.set(&self.expanded()),
            Action::Undo => {
                let inverse = self.undo.pop().map(|edit| self.apply(edit));
                self.redo.extend(inverse);
            }
            Action::Redo => {
                let inverse = self.redo.pop().map(|edit| self.apply(edit));
                self.undo.extend(inverse);
            }
            _ => return false,
        }
        true
    }

    fn cut(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.text[range.clone()].to_owned();
            self.replace(range, "");
        }
    }

    /// `offset`, or the far side of the token that it falls inside: a token is one unit.
    fn outside_token(&self, offset: usize, forwards: bool) -> usize {
        let inside = self.pastes.iter().find_map(|(token, _)| {
            let mut starts = offset.saturating_sub(token.len() - 1)..offset;
            let start = starts.find(|at| self.text.as_bytes()[*at..].starts_with(token.as_bytes()));
            start.map(|start| if forwards { start + token.len() } else { start })
        });
        inside.unwrap_or(offset)
    }

    fn previous(&self) -> usize {
        let mut cursor = GraphemeCursor::new(self.caret, self.text.len(), true);
        self.outside_token(cursor.prev_boundary(&self.text, 0).ok().flatten().unwrap_or(0), false)
    }

    fn next(&self) -> usize {
        let grapheme = self.text[self.caret..].graphemes(true).next().unwrap_or_default();
        self.outside_token(self.caret + grapheme.len(), true)
    }

    fn word_start(&self) -> usize {
        self.outside_token(self.caret - word(self.before_caret().graphemes(true).rev()), false)
    }

    fn word_end(&self) -> usize {
        self.outside_token(self.caret + word(self.text[self.caret..].graphemes(true)), true)
    }

    fn line_start(&self) -> usize {
        self.before_caret().rfind('\n').map_or(0, |at| at + 1)
    }

    fn line_end(&self) -> usize {
        self.text[self.caret..].find('\n').map_or(self.text.len(), |at| self.caret + at)
    }
}

/// The length of the graphemes up to the far end of the first word among them.
fn word<'a>(graphemes: impl Iterator<Item = &'a str>) -> usize {
    let mut inside = false;
    let taken = graphemes.take_while(|grapheme| {
        let is_word = grapheme.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        inside |= is_word;
        is_word || !inside
    });
    taken.map(str::len).sum()
}

#[cfg(test)]
mod tests;
