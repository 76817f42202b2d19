//! What `grep` and `find` share: a parallel walk, and a page of what it found.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use tellin_agent::CallContext;
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_events::{Mode, ToolResult};
use tokio_util::sync::CancellationToken;

use super::glob::Glob;
use crate::Toolbox;
use crate::builtin::Outcome;

/// Kept free for the note on how to continue.
const NOTE_BYTES: usize = 140;
/// More than fit in any result.
const PAGE_FOR_CODE: usize = 200_000;

/// What a search lists, and how many to a page.
pub(super) struct Listing {
    one: &'static str,
    many: &'static str,
    page: usize,
}

impl Listing {
    pub(super) const MATCHES: Self = Self { one: "match", many: "matches", page: 200 };
    pub(super) const FILES: Self = Self { one: "file", many: "files", page: 500 };
    pub(super) const PATHS: Self = Self { one: "path", many: "paths", page: 500 };
}

/// One result. Its context is whole lines.
#[derive(Default)]
pub(super) struct Hit {
    pub before: String,
    pub line: String,
    pub after: String,
}

/// Keeps the first hits in order of path, so that its result does not depend on timing.
pub(super) struct Search<'a> {
    tools: &'a Toolbox,
    context: &'a CallContext,
    root: PathBuf,
    listing: Listing,
    /// How many hits come before the page.
    offset: usize,
    /// How many hits there are up to the page's end.
    pub limit: usize,
    found: Mutex<Found>,
    /// Each place that was not searched, with the cause.
    skipped: Mutex<BTreeSet<String>>,
}

#[derive(Default)]
struct Found {
    by_path: BTreeMap<PathBuf, Vec<Hit>>,
    count: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        tools: &'a Toolbox,
        path: &str,
        context: &'a CallContext,
        mut listing: Listing,
        offset: usize,
    ) -> Result<Self> {
        let root = tools.readable(path, context)?.path;
        root.metadata().map_err(|error| match error.kind() {
            ErrorKind::NotFound => tools.missing(&root),
            _ => format!("Cannot search {path}: {error}."),
        })?;
        if context.is_for_code() {
            listing.page = PAGE_FOR_CODE;
        }
        Ok(Self {
            tools,
            context,
            root,
            offset,
            limit: offset.saturating_add(listing.page),
            listing,
            found: Mutex::default(),
            skipped: Mutex::default(),
        })
    }

    pub(super) fn glob(&self, pattern: &str) -> Result<Glob> {
        Glob::new(pattern, &self.root, &self.tools.sandbox.policy().workspace)
    }

    pub(super) fn name(&self, path: &Path) -> String {
        self.tools.sandbox.policy().show(path)
    }

    pub(super) fn cancel(&self) -> &CancellationToken {
        &self.context.cancel
    }

    pub(super) fn is_root(&self, path: &Path) -> bool {
        path == self.root
    }

    pub(super) fn is_empty(&self) -> bool {
        self.found.lock().count == 0
    }

    pub(super) fn walk<V: FnMut(&DirEntry) + Send>(&self, mut visitor: impl FnMut() -> V) {
        let policy = self.tools.sandbox.policy();
        let holds_secrets = policy.secrets.iter().any(|secret| secret.starts_with(&self.root))
            || Path::new("/proc").starts_with(&self.root);
        let hides =
            holds_secrets && !self.context.approved && self.context.session.mode() != Mode::Full;
        // Outside a repository, ignore files count from the searched folder down. Inside one they
        // count from its top, and not from above it.
        let in_repository = self.root.ancestors().any(|folder| folder.join(".git").exists());
        // A rule that asks about the searched folder has had its yes.
        let granted = policy.on_reading(&self.root);
        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).require_git(in_repository).parents(in_repository);
        walk.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| match entry {
                _ if self.context.cancel.is_cancelled() => WalkState::Quit,
                Ok(entry) if entry.depth() > 0 && entry.file_name() == ".git" => WalkState::Skip,
                Ok(entry) if policy.on_reading(entry.path()) > granted => {
                    self.skip(entry.path(), "a rule of the user's covers it");
                    WalkState::Skip
                }
                Ok(entry) if hides && policy.is_secret(entry.path()) => {
                    self.skip(entry.path(), "it may hold credentials");
                    WalkState::Skip
                }
                Ok(entry) if self.is_past_the_page(entry.path()) => WalkState::Skip,
                Ok(entry) => {
                    visit(&entry);
                    WalkState::Continue
                }
                Err(error) => {
                    self.skip_for(&error);
                    WalkState::Continue
                }
            })
        });
    }

    pub(super) fn skip(&self, path: &Path, cause: &str) {
        self.skipped.lock().insert(format!("{}: {cause}", self.name(path)));
    }

    /// A bad line of an ignore file is an error too, but hides nothing.
    fn skip_for(&self, error: &ignore::Error) {
        match (error, error.io_error()) {
            (ignore::Error::WithDepth { err, .. }, _) => self.skip_for(err),
            (ignore::Error::WithPath { path, .. }, Some(cause)) => {
                self.skip(path, &cause.kind().to_string());
            }
            (_, Some(cause)) => self.skip(&self.root, &cause.to_string()),
            (_, None) => {}
        }
    }

    /// Whether the page is full of what sorts before `path`, and so before anything under it.
    fn is_past_the_page(&self, path: &Path) -> bool {
        let found = self.found.lock();
        found.count > self.limit
            && found.by_path.last_key_value().is_some_and(|(last, _)| path > last.as_path())
    }

    pub(super) fn add(&self, path: &Path, hits: Vec<Hit>) {
        let Found { by_path, count } = &mut *self.found.lock();
        *count += hits.len();
        by_path.insert(path.to_owned(), hits);
        while let Some(last) =
            by_path.last_entry().filter(|last| *count - last.get().len() > self.limit)
        {
            *count -= last.remove().len();
        }
    }

    /// The page, under a heading that is empty or a whole line.
    pub(super) fn result(&self, heading: &str) -> Outcome {
        if self.context.cancel.is_cancelled() {
            return Err(error!("The user cancelled the search."));
        }
        let Listing { one, many, page } = self.listing;
        let found = std::mem::take(&mut *self.found.lock());
        if self.offset > 0 && self.offset >= found.count {
            return Err(error!("The {many} end at {}. Give a lower offset.", found.count));
        }
        let skipped = self.note_on_skipped();
        let room = self.context.room.saturating_sub(NOTE_BYTES + skipped.len());
        let mut text = heading.to_owned();
        let mut shown = 0;
        for hit in found.by_path.into_values().flatten().skip(self.offset).take(page) {
            let whole = format!("{}{}\n{}", hit.before, hit.line, hit.after);
            if text.len() + whole.len() <= room {
                text += &whole;
            } else if shown == 0 {
                text += &shorten(&hit.line, room.saturating_sub(text.len()).max(64));
                text += "\n[Cut, for lack of room.]\n";
            } else {
                break;
            }
            shown += 1;
        }
        let end = self.offset + shown;
        let status = match shown {
            0 => {
                text += &format!("No {many}.\n");
                format!("no {many}")
            }
            _ if end < found.count => {
                text += &format!(
                    "[There are more {many}: narrow the search, or continue with offset {end}.]\n"
                );
                format!("{shown}+ {many}")
            }
            1 => format!("1 {one}"),
            _ => format!("{shown} {many}"),
        };
        text += &skipped;
        Ok(ToolResult { status: Some(status), ..ToolResult::text(text.trim_end_matches('\n')) })
    }

    fn note_on_skipped(&self) -> String {
        let skipped = self.skipped.lock();
        let named: Vec<_> = skipped.iter().take(3).map(String::as_str).collect();
        let named = named.join("; ");
        let named = shorten(&named, self.context.room / 4);
        match skipped.len() {
            0 => String::new(),
            1..=3 => format!("[Not searched: {named}.]"),
            count => format!("[Not searched, {count} in all: {named}.]"),
        }
    }
}
