//! Rules of the user's that go by pattern. Whoever has read them hands them to the sandbox.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restriction {
    Ask,
    Deny,
}

/// They hold in every mode.
pub trait Restrictions: Debug + Send + Sync {
    fn on_reading(&self, resolved: &Path) -> Option<Restriction>;

    fn on_writing(&self, resolved: &Path) -> Option<Restriction>;

    fn denies_fetching(&self, host: &str) -> bool;

    /// What to close to confined commands. It is asked before each of them.
    fn unreadable(&self, project: &Path) -> Vec<PathBuf>;
}
