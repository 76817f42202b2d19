//! Finds files for `@` mentions on a thread of its own, so that no tree is too large to type in.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use nucleo_matcher::Config;

use super::Request;
use crate::list::Fuzzy;
use crate::mailbox::{Mailbox, Message};

const RESULTS: usize = 50;
/// The walk stops after this many entries.
const MOST_FILES: usize = 2_000_000;
/// How long the thread works before it reports, and looks for a newer query.
const SLICE: Duration = Duration::from_millis(30);

/// Dropping it ends the thread and frees its list of files.
pub(super) struct Finder(mpsc::Sender<String>);

impl Finder {
    pub(super) fn start(root: PathBuf, mailbox: Mailbox) -> Self {
        let (sender, queries) = mpsc::channel();
        std::thread::spawn(move || serve(&root, &queries, &mailbox));
        Self(sender)
    }

    pub(super) fn find(&self, query: &str) {
        let _ = self.0.send(query.into());
    }
}

fn serve(root: &Path, queries: &Receiver<String>, mailbox: &Mailbox) -> Option<()> {
    let (mut walk, mut paths) = (walk(root).fuse(), Vec::new());
    let mut query = queries.recv().ok()?;
    loop {
        let mut fuzzy = Fuzzy::new(&query, Config::DEFAULT.match_paths());
        let (mut best, mut next, mut reported) = (Vec::new(), 0, None);
        query = loop {
            let deadline = Instant::now() + SLICE;
            let finished = loop {
                if next == paths.len() {
                    paths.extend(walk.next());
                }
                let Some(path) = paths.get(next) else { break true };
                best.extend(fuzzy.score(path).map(|score| (Reverse(score), path.len(), next)));
                next += 1;
                if next % 64 == 0 && Instant::now() > deadline {
                    break false;
                }
            };
            best.sort_unstable();
            best.truncate(RESULTS);
            if reported.replace(best.clone()).as_ref() != Some(&best) {
                let found = best.iter().map(|(.., index)| paths[*index].to_string()).collect();
                mailbox.post(Message::Candidates(Request::File(query.clone()), found));
            }
            match queries.try_recv() {
                Ok(newer) => break newer,
                Err(TryRecvError::Empty) if !finished => {}
                Err(_) => break queries.recv().ok()?,
            }
        };
        query = queries.try_iter().last().unwrap_or(query);
    }
}

/// What git does not ignore, as relative paths. A folder's ends in a slash.
fn walk(root: &Path) -> impl Iterator<Item = Box<str>> {
    let mut builder = ignore::WalkBuilder::new(root);
    builder.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    builder.build().flatten().skip(1).take(MOST_FILES).filter_map(move |entry| {
        let path = entry.path().strip_prefix(root).ok()?.to_str()?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some([path, slash].concat().into())
    })
}
