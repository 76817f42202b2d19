//! Names and descriptions in a bounded share of the request.

use tellin_agent::Session;
use tellin_base::text::shorten;

use super::item::Item;
use crate::markdown::fair_share;

/// A description that is cut to less says nothing.
const LEAST_DESCRIPTION: usize = 16;

/// `most` bytes, or less in a small window.
pub(super) fn room(most: usize, session: &Session) -> usize {
    most.min(session.room_for_instructions() / 8)
}

/// A line for each, with the longest descriptions cut to fit. Failing that, as many names as fit.
pub(super) fn list(items: &[&Item], room: usize) -> String {
    let names: usize = items.iter().map(|item| item.name.len() + "\n- : …".len()).sum();
    let lengths = items.iter().map(|item| item.description.len()).collect();
    let each = fair_share(lengths, room.saturating_sub(names));
    let mut list = String::new();
    for (index, item) in items.iter().enumerate() {
        if each >= LEAST_DESCRIPTION {
            list.extend(["\n- ", &item.name, ": ", &shorten(&item.description, each)]);
        } else if list.len() + item.name.len() < room {
            list.extend([if index == 0 { "\n" } else { ", " }, &item.name]);
        } else {
            return format!("{list}\n…and {} more.", items.len() - index);
        }
    }
    list
}
