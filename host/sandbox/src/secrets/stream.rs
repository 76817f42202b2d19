//! Masks text that comes in pieces, which may cut a secret in two.

use super::{Secrets, shapes};

/// An unfinished word of this length may be a secret that cannot be recognised yet.
const SUSPECT_WORD: usize = 8;

/// A piece is judged together with the rest of its line. The stream's very end may be held back.
pub struct MaskedStream {
    secrets: Secrets,
    text: String,
    /// How much of `text` has been given out, and is only context now.
    shown: usize,
}

impl MaskedStream {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, text: String::new(), shown: 0 }
    }

    /// What can be shown now.
    pub fn push(&mut self, piece: &str) -> String {
        self.text += piece;
        let context = shapes::last_context(&self.text);
        let places = self.secrets.places(&self.text);
        let mut end = self.settled(context);
        if let Some(cut) =
            places.iter().find(|place| place.range.start < end && end < place.range.end)
        {
            end = cut.range.start;
        }
        let end = end.max(self.shown);
        let shown = self.secrets.cover(&self.text, self.shown..end, &places);
        let forgotten = context.min(end);
        self.text.drain(..forgotten);
        self.shown = end - forgotten;
        shown
    }

    fn settled(&self, context: usize) -> usize {
        let line = &self.text[context..];
        let word_start = line.trim_end_matches(|own: char| !own.is_whitespace()).len();
        let word = &line[word_start..];
        let is_suspect = word.len() >= SUSPECT_WORD
            && word.trim_end_matches('.').contains(|own: char| {
                own.is_ascii_digit() || "_=:".contains(own) || own.is_uppercase()
            })
            && !word.ends_with("..");
        let begun = self.secrets.0.vault.lock().known.begun(line);
        context
            + begun.into_iter().chain(is_suspect.then_some(word_start)).min().unwrap_or(line.len())
    }
}
