//! Unified diffs, for cards and approvals.

use similar::{ChangeTag, TextDiff};
use tellin_events::Card;

use super::DIFF_TIME;
use super::encoding::{self, is_binary};

/// The most that a card in the log holds. An approval always shows the whole diff.
const CARD_BYTES: usize = 128 << 10;

pub(crate) struct Unified {
    pub hunks: String,
    pub added: usize,
    pub removed: usize,
}

impl Unified {
    pub(crate) fn of(before: &[u8], after: &[u8]) -> Self {
        let before = &*encoding::to_utf8(before);
        let after = &*encoding::to_utf8(after);
        if is_binary(before) || is_binary(after) {
            let hunks = format!(
                "@@ -1 +1 @@\n-({} bytes)\n+({} bytes, binary)\n",
                before.len(),
                after.len()
            );
            return Self { hunks, added: 0, removed: 0 };
        }
        let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*before, &*after);
        let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
        Self {
            hunks: diff.unified_diff().to_string().replace("\r\n", "\n"),
            added: count(ChangeTag::Insert),
            removed: count(ChangeTag::Delete),
        }
    }

    /// Such as `+3 -1`.
    pub(crate) fn size(&self) -> String {
        format!("+{} -{}", self.added, self.removed)
    }

    /// A card that is cut short where the diff is huge.
    pub(crate) fn into_card(mut self, path: String) -> Card {
        if self.hunks.len() > CARD_BYTES {
            let end =
                memchr::memrchr(b'\n', &self.hunks.as_bytes()[..CARD_BYTES]).map_or(0, |at| at + 1);
            self.hunks.truncate(end);
            self.hunks += "\\ The rest of the diff is left out\n";
        }
        Card::Diff { path, unified: self.hunks }
    }
}

pub(crate) fn diff_card(path: String, before: &[u8], after: &[u8]) -> Card {
    Card::Diff { path, unified: Unified::of(before, after).hunks }
}
