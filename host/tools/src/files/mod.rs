//! The file tools.

mod access;
mod change;
mod diff;
mod edit;
mod encoding;
mod find;
mod glob;
mod grep;
mod indent;
mod locate;
mod look_alike;
mod loose;
mod masks;
mod notebook;
mod page;
mod read;
mod recall;
mod replace;
mod respell;
mod search;
mod seen;
mod write;

use std::time::Duration;

pub(crate) use change::contents;
pub(crate) use diff::{Unified, diff_card};
pub(crate) use edit::Edit;
pub(crate) use find::Find;
pub(crate) use grep::Grep;
pub(crate) use read::Read;
pub use recall::result_path_prefix;
pub(crate) use seen::Seen;
pub(crate) use write::Write;

/// The largest file that is changed, since it is held in memory.
const MAX_FILE: u64 = 32 << 20;
/// After this long, a diff settles for a result that is right but not the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// How many bytes two texts share at the front, and how many of the rest at the back.
fn shared_ends(a: &str, b: &str) -> (usize, usize) {
    fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b).take_while(|(a, b)| a == b).map(|(shared, _)| shared.len_utf8()).sum()
    }
    let front = shared(a.chars(), b.chars());
    (front, shared(a[front..].chars().rev(), b[front..].chars().rev()))
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..<_>::default() }
}
