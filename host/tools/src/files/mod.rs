//! The file tools, and undoing what they changed.

mod access;
mod change;
mod diff;
mod edit;
mod loose;
mod read;
mod replace;
mod search;
mod undo;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use diff::diff_card;
pub(crate) use edit::{Edit, Write};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
pub(crate) use read::Read;
pub(crate) use search::{Find, Grep};
use tellin_agent::Agent;
pub(crate) use undo::{Diff, Undo};

/// The largest file that is changed, since each change stores a copy of it.
const MAX_FILE: u64 = 32 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// After this long, a diff settles for a result that is right but not the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct State {
    /// A session's id, and what `seen` gives for it.
    seen: Mutex<(String, HashMap<PathBuf, String>)>,
    /// The change that the user is being asked about. Changes run one at a time.
    proposed: Mutex<Option<change::Change>>,
}

impl State {
    /// The hash of each file as the model last read or wrote it since this session was opened.
    /// What it saw in another session, it does not know in this one.
    fn seen(&self, agent: &Agent) -> MappedMutexGuard<'_, HashMap<PathBuf, String>> {
        let session = agent.snapshot().id;
        let mut seen = self.seen.lock();
        if seen.0 != session {
            *seen = (session, HashMap::new());
        }
        MutexGuard::map(seen, |seen| &mut seen.1)
    }
}

/// As git judges it.
fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}
