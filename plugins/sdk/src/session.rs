//! The open session.

use crate::bindings::tellin::plugin::session::events;
pub use crate::bindings::tellin::plugin::session::{
    CommandInfo, SessionInfo, commands, info, messages, publish,
};
use crate::{Event, Result};

/// Visits each logged event that matches a pattern and has a `seq` of at least `start`. Gives the
/// `start` from which to go on later.
pub fn replay(
    patterns: &[&str],
    mut start: u64,
    mut visit: impl FnMut(&Event) -> Result,
) -> Result<u64> {
    let patterns: Vec<_> = patterns.iter().map(|&pattern| pattern.to_owned()).collect();
    loop {
        let page = events(&patterns, start)?;
        let Some(last) = page.last() else { return Ok(start) };
        start = last.seq + 1;
        page.iter().try_for_each(&mut visit)?;
    }
}
