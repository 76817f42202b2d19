//! What tellin finds in other agents' files and has no use for. Each thing is said once in a
//! workspace, and `doctor` lists them all.

use std::fmt;
use std::path::PathBuf;

use parking_lot::Mutex;
use tellin_agent::Registrar;
use tellin_base::private::{self, Survives};
use tellin_events::Level;
use tellin_session::Blobs;

use crate::folders::Folders;

/// How many are spelt out in one notice.
const SHOWN: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unused {
    /// The file, as a person would write it.
    pub file: String,
    /// What of it is not used, and why where that helps: "`statusLine` is not used".
    pub what: String,
}

impl fmt::Display for Unused {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.file, self.what)
    }
}

/// Says those that have not been said in this workspace. The record is a digest to a line, in the
/// cache, since losing it only has them said again.
pub(crate) fn say_once(registrar: &Registrar, folders: &Folders, unused: &[Unused]) {
    static RECORDING: Mutex<()> = Mutex::new(());
    if unused.is_empty() {
        return;
    }
    let _recording = RECORDING.lock();
    let path = record(folders);
    let mut record = std::fs::read_to_string(&path).unwrap_or_default();
    let said: std::collections::HashSet<_> = record.lines().collect();
    let digests = unused.iter().map(|one| (one, Blobs::hash(one.to_string().as_bytes())));
    let news: Vec<_> = digests.filter(|(_, digest)| !said.contains(digest.as_str())).collect();
    if news.is_empty() {
        return;
    }
    let mut lines: Vec<_> = news.iter().take(SHOWN).map(|(one, _)| one.to_string()).collect();
    lines.push(match news.len().saturating_sub(SHOWN) {
        0 => "This is said once. `tellin doctor` lists all that is not used.".into(),
        more => format!("…and {more} more. This is said once. `tellin doctor` lists them all."),
    });
    registrar.notice(Level::Warning, lines.join("\n"));
    record.extend(news.iter().map(|(_, digest)| format!("{digest}\n")));
    if let Err(error) = private::replace(&path, record.as_bytes(), Survives::Crash) {
        tracing::debug!(%error, "what was said is not recorded");
    }
}

fn record(folders: &Folders) -> PathBuf {
    folders.cache.join("said").join(Blobs::hash(folders.workspace.as_os_str().as_encoded_bytes()))
}
