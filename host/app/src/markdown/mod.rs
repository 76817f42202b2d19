//! What instructions, commands, skills and agents share: finding their files, and reading them.

pub(crate) mod front_matter;
mod notes;
mod reach;
mod walk;

pub(crate) use notes::Notes;
pub(crate) use reach::{Reach, aside};
pub(crate) use tellin_base::markdown::{Layout, MAX_MENTIONS};
pub(crate) use walk::{Entry, IsShared, Origin, Walk};

/// The most that one text may keep for all to fit in `room`. Short ones stay whole.
pub(crate) fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}
