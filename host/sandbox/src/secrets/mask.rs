//! What stands in for a secret: `[secret:NAME:TAG]`.

use std::ops::Range;
use std::path::Path;

use ring::hmac;

const OPENING: &str = "[secret:";
const TAG_BYTES: usize = 3;

/// Gives a value the same tag in every run in one workspace, so that a mask outlasts a resume.
pub(super) struct Tagger(hmac::Key);

impl Tagger {
    /// The key is known only on this machine, so a tag does not help to guess a weak password.
    pub fn of(workspace: &Path) -> Self {
        use std::os::unix::fs::MetadataExt;
        let folder = workspace.metadata().ok().map(|folder| (folder.ino(), folder.created().ok()));
        Self(hmac::Key::new(hmac::HMAC_SHA256, format!("{folder:?}").as_bytes()))
    }

    pub fn tag(&self, value: &str) -> String {
        let signature = hmac::sign(&self.0, value.as_bytes());
        signature.as_ref()[..TAG_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn mask(&self, name: &str, value: &str) -> String {
        let name = name.replace(|own| !is_in_name(own), "_");
        format!("{OPENING}{name}:{}]", self.tag(value))
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

/// Each mask's place and tag.
pub(super) fn masks(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let past_name = text[start + OPENING.len()..].trim_start_matches(is_in_name);
        let (tag, rest) = past_name.strip_prefix(':')?.split_at_checked(2 * TAG_BYTES)?;
        let rest = rest.strip_prefix(']')?;
        tag.bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then_some((start..text.len() - rest.len(), tag))
    })
}

pub fn first_mask(text: &str) -> Option<&str> {
    masks(text).next().map(|(range, _)| &text[range])
}
