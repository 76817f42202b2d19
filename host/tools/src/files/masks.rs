//! Changes to a file that the model has seen with masks in place of its secrets.

use std::borrow::Cow;

use tellin_base::{Result, error};
use tellin_events::Card;
use tellin_sandbox::{Secrets, first_mask};

use super::change::Target;
use super::diff::Unified;
use super::{encoding, shared_ends};

impl Target<'_> {
    /// The model's text, with this file's own values in place of their masks.
    pub(super) fn unmask<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        if first_mask(text).is_none() {
            return Ok(text.into());
        }
        self.secrets.refresh();
        self.secrets.restore(text, &text_of(self.bytes.unwrap_or_default())).map_err(|mask| {
            error!(
                "{} is unchanged: {mask} is a mask, and the file does not hold its value. Read \
                 the file again. To copy a secret from another file, use a command.",
                self.name
            )
        })
    }

    /// Refuses an edit whose `old` text matched inside a secret, where the model could not see it.
    pub(super) fn check_secrets_are_whole(&self, after: &[u8], old: &str) -> Result<()> {
        let before = text_of(self.bytes.unwrap_or_default());
        let after = text_of(after);
        // Only the lines that differ are searched.
        let (front, back) = shared_ends(&before, &after);
        let start = before[..front].rfind('\n').map_or(0, |at| at + 1);
        let back = back - before[before.len() - back..].find('\n').unwrap_or(back);
        let [before, after] = [&before, &after].map(|text| &text[start..text.len() - back]);
        match self.secrets.damaged(before, after, old) {
            None => Ok(()),
            Some(mask) => Err(error!(
                "{} is unchanged: old_string matches inside the secret {mask}. Include more of the \
                 surrounding text, or the whole mask.",
                self.name
            )),
        }
    }
}

/// A diff in which only secrets that the file already holds are masked, so that a mask never hides
/// what the model adds.
pub(super) fn card_to_approve(secrets: &Secrets, name: &str, before: &[u8], after: &[u8]) -> Card {
    secrets.refresh();
    let unified = secrets.mask_those_of(&text_of(before), &Unified::of(before, after).hunks);
    Card::Diff { path: name.into(), unified }
}

fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    match encoding::to_utf8(bytes) {
        Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}
