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
    pub(super) fn of(workspace: &Path) -> Self {
        use std::os::unix::fs::MetadataExt;
        let folder = workspace.metadata().ok().map(|folder| (folder.ino(), folder.created().ok()));
        Self(hmac::Key::new(hmac::HMAC_SHA256, format!("{folder:?}").as_bytes()))
    }

    pub(super) fn tag(&self, value: &str) -> String {
        let signature = hmac::sign(&self.0, value.as_bytes());
        signature.as_ref()[..TAG_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub(super) fn mask(&self, name: &str, value: &str) -> String {
        let name = name.replace(|own| !is_in_name(own), "_");
        format!("{OPENING}{name}:{}]", self.tag(value))
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

/// Each mask's place and tag. One whose tag a model has cut short or left out counts too.
pub(super) fn masks(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let rest = &text[start + OPENING.len()..];
        let length = rest.find(|own| !is_in_name(own) && own != ':')?;
        let (name, tag) = rest[..length].split_once(':').unwrap_or((&rest[..length], ""));
        let is_mask = match tag {
            // Unlike a slice, as in `text[secret:end]`.
            "" => {
                name.contains(|own: char| own.is_uppercase() || own == '-')
                    && !name.starts_with('-')
            }
            tag => tag.bytes().all(|byte| byte.is_ascii_hexdigit()),
        };
        let end = start + OPENING.len() + length + 1;
        (is_mask && rest[length..].starts_with(']')).then_some((start..end, tag))
    })
}

pub fn first_mask(text: &str) -> Option<&str> {
    masks(text).next().map(|(range, _)| &text[range])
}
