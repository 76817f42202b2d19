//! The `grep` and `find` tools, in process on ripgrep's crates.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{CallContext, Verdict};
use tellin_base::disk::open_resolved;
use tellin_base::text::{counted, shorten};
use tellin_events::{Mode, ToolResult, ToolSpec};

use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, blocking, spec};

const MAX_MATCHES: usize = 200;
const MAX_PATHS: usize = 500;
const LINE_BYTES: usize = 300;
/// A file with a longer line is searched only up to it.
const LONGEST_LINE: usize = 64 << 20;

pub(crate) struct Grep(pub Toolbox);
pub(crate) struct Find(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    pattern: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
}

#[async_trait]
impl Builtin for Grep {
    type Input = Input;
    const READ_ONLY: bool = true;

    fn spec() -> ToolSpec {
        spec(
            "grep",
            "Search file contents. Returns path:line:text. Skips binary files and what git ignores.",
            json!({
                "pattern": { "type": "string", "description": "Regular expression, as in ripgrep; (?i) ignores case" },
                "path": { "type": "string", "description": "File or folder, default the workspace" },
                "glob": { "type": "string", "description": "Only files like this, such as *.{ts,tsx}" },
            }),
            &["pattern"],
        )
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.check_read(&input.path, context)
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let (tools, context) = (self.0.clone(), context.clone());
        blocking(move || grep(&Search::new(&tools, &input.path, &context, MAX_MATCHES)?, &input))
            .await
    }
}

#[async_trait]
impl Builtin for Find {
    type Input = Input;
    const READ_ONLY: bool = true;

    fn spec() -> ToolSpec {
        spec(
            "find",
            "Find files and folders by name. Skips what git ignores.",
            json!({
                "pattern": { "type": "string", "description": "Glob: *.rs matches names at any depth, src/**/*.rs matches paths" },
                "path": { "type": "string", "description": "Folder, default the workspace" },
            }),
            &["pattern"],
        )
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.check_read(&input.path, context)
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let (tools, context) = (self.0.clone(), context.clone());
        blocking(move || find(&Search::new(&tools, &input.path, &context, MAX_PATHS)?, &input))
            .await
    }
}

fn grep(search: &Search, input: &Input) -> Outcome {
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&input.pattern);
    let matcher = matcher.map_err(|error| {
        format!("The pattern is not a valid regular expression. Escape literal characters with \\.\n{error}")
    })?;
    let glob = input.glob.as_deref().filter(|glob| !glob.is_empty());
    let glob = glob.map(|glob| search.glob(glob)).transpose()?;
    let unreadable = AtomicUsize::new(0);
    search.walk(|| {
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(LONGEST_LINE))
            .build();
        let (matcher, glob, unreadable) = (matcher.clone(), &glob, &unreadable);
        move |entry: &DirEntry| {
            let path = entry.path();
            let is_wanted = entry.file_type().is_some_and(|kind| kind.is_file())
                && glob.as_ref().is_none_or(|glob| glob.matches(path, false));
            if is_wanted && grep_file(search, &mut searcher, &matcher, path).is_err() {
                unreadable.fetch_add(1, Relaxed);
            }
        }
    });
    let mut result = search.result("match", "matches")?;
    if let count @ 1.. = unreadable.into_inner() {
        let note = format!("[{} could not be searched.]", counted(count, "file"));
        result.content.push(tellin_events::Content::Text(note));
    }
    Ok(result)
}

fn grep_file(
    search: &Search,
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    path: &Path,
) -> std::io::Result<()> {
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let mut lines = Vec::new();
    let sink = sinks::Lossy(|number, line: &str| {
        let name = search.tools.sandbox.policy().show(path);
        lines.push(format!("{name}:{number}:{}", shorten(line.trim_end(), LINE_BYTES)));
        Ok(lines.len() <= search.limit)
    });
    let reader = Cancellable { file: &file, context: search.context };
    searcher.search_reader(matcher, reader, sink)?;
    if !lines.is_empty() {
        // The quick open above follows links in the folders, which a running job could swap.
        let (opened, judged) = (file.metadata()?, open_resolved(path)?.metadata()?);
        if (opened.dev(), opened.ino()) == (judged.dev(), judged.ino()) {
            search.add(path, lines);
        }
    }
    Ok(())
}

struct Cancellable<'a> {
    file: &'a File,
    context: &'a CallContext,
}

impl std::io::Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.context.cancel.is_cancelled() { Ok(0) } else { self.file.read(buffer) }
    }
}

fn find(search: &Search, input: &Input) -> Outcome {
    let glob = search.glob(if input.pattern.is_empty() { "*" } else { &input.pattern })?;
    search.walk(|| {
        |entry: &DirEntry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            if !(is_folder && entry.depth() == 0) && glob.matches(entry.path(), is_folder) {
                let name = search.tools.sandbox.policy().show(entry.path());
                search.add(entry.path(), vec![if is_folder { name + "/" } else { name }]);
            }
        }
    });
    search.result("path", "paths")
}

/// A pattern with a slash may be meant from the searched folder or from the workspace.
struct Glob(Vec<Override>);

impl Glob {
    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.0.iter().any(|glob| match glob.num_whitelists() {
            0 => !glob.matched(path, is_folder).is_ignore(),
            _ => glob.matched(path, is_folder).is_whitelist(),
        })
    }
}

/// A parallel walk that keeps the first lines in order of path, so that its result does not depend
/// on timing.
struct Search<'a> {
    tools: &'a Toolbox,
    context: &'a CallContext,
    root: PathBuf,
    limit: usize,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    by_path: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
}

impl<'a> Search<'a> {
    fn new(
        tools: &'a Toolbox,
        path: &str,
        context: &'a CallContext,
        limit: usize,
    ) -> Result<Self, String> {
        let root = tools.readable(path, context)?;
        root.metadata().map_err(|error| format!("Cannot search {path}: {error}."))?;
        Ok(Self { tools, context, root, limit, found: Mutex::default() })
    }

    fn glob(&self, pattern: &str) -> Result<Glob, String> {
        let workspace = &self.tools.sandbox.policy().workspace;
        let pattern = match Path::new(pattern).strip_prefix(workspace) {
            Ok(inner) => format!("/{}", inner.display()),
            Err(_) => {
                pattern.strip_prefix("./").map_or(pattern.into(), |inner| format!("/{inner}"))
            }
        };
        let mut bases = vec![if self.root.is_dir() { &self.root } else { workspace }];
        if self.root.starts_with(workspace) && bases[0] != workspace && !pattern.starts_with('!') {
            bases.push(workspace);
        }
        let globs = bases.into_iter().map(|base| OverrideBuilder::new(base).add(&pattern)?.build());
        globs
            .collect::<Result<_, _>>()
            .map(Glob)
            .map_err(|error| format!("The glob is not valid: {error}."))
    }

    fn walk<V: FnMut(&DirEntry) + Send>(&self, mut visitor: impl FnMut() -> V) {
        let policy = self.tools.sandbox.policy();
        let holds_secrets = policy.secrets.iter().any(|secret| secret.starts_with(&self.root))
            || Path::new("/proc").starts_with(&self.root);
        let hides =
            holds_secrets && !self.context.approved && self.context.agent.mode() != Mode::Full;
        // Outside a repository, ignore files count from the searched folder down. Inside one they
        // count from its top, and not from above it.
        let in_repository = self.root.ancestors().any(|folder| folder.join(".git").exists());
        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).require_git(in_repository).parents(in_repository);
        walk.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| match entry {
                _ if self.context.cancel.is_cancelled() => WalkState::Quit,
                Ok(entry) if entry.depth() > 0 && entry.file_name() == ".git" => WalkState::Skip,
                Ok(entry) if hides && policy.is_secret(entry.path()) => WalkState::Skip,
                Ok(entry) if self.is_past_the_page(entry.path()) => WalkState::Skip,
                Ok(entry) => {
                    visit(&entry);
                    WalkState::Continue
                }
                Err(_) => WalkState::Continue,
            })
        });
    }

    /// Whether the page is full of what sorts before `path`, and so before anything under it.
    fn is_past_the_page(&self, path: &Path) -> bool {
        let found = self.found.lock();
        found.lines > self.limit
            && found.by_path.last_key_value().is_some_and(|(last, _)| path > last.as_path())
    }

    fn add(&self, path: &Path, lines: Vec<String>) {
        let Found { by_path, lines: count } = &mut *self.found.lock();
        *count += lines.len();
        by_path.insert(path.to_owned(), lines);
        while let Some(last) =
            by_path.last_entry().filter(|last| *count - last.get().len() > self.limit)
        {
            *count -= last.remove().len();
        }
    }

    fn result(&self, one: &str, many: &str) -> Outcome {
        if self.context.cancel.is_cancelled() {
            return Err("The user cancelled the search.".into());
        }
        let found = std::mem::take(&mut *self.found.lock());
        let mut lines: Vec<_> = found.by_path.into_values().flatten().take(self.limit).collect();
        let status = match found.lines {
            0 => {
                lines.push(format!("No {many}."));
                format!("no {many}")
            }
            1 => format!("1 {one}"),
            count if count <= self.limit => format!("{count} {many}"),
            _ => {
                lines.push(format!(
                    "[Only the first {} {many} are shown. Narrow the pattern or the path.]",
                    self.limit
                ));
                format!("{}+ {many}", self.limit)
            }
        };
        Ok(ToolResult { status: Some(status), ..ToolResult::text(lines.join("\n")) })
    }
}
