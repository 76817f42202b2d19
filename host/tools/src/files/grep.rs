//! The `grep` tool, in process on ripgrep's crates.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use async_trait::async_trait;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use ignore::DirEntry;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Verdict};
use tellin_base::disk::{open_resolved, read_resolved};
use tellin_base::text::shorten;
use tellin_events::{ToolKind, ToolSpec};
use tokio_util::sync::CancellationToken;

use super::MAX_FILE;
use super::encoding::{BINARY_SAMPLE, to_utf8};
use super::look_alike::widen;
use super::search::{Hit, Listing, Search};
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, blocking, spec};

const LINE_BYTES: usize = 300;
/// A file with a longer line is searched only up to it.
const LONGEST_LINE: usize = 64 << 20;

pub(crate) struct Grep(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    pattern: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    glob: String,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    files_only: bool,
    #[serde(default)]
    offset: usize,
}

#[async_trait]
impl Builtin for Grep {
    type Input = Input;
    const KIND: ToolKind = ToolKind::Search;
    const SUBJECT: &[&str] = &["pattern", "path"];
    const READ_ONLY: bool = true;

    fn spec() -> ToolSpec {
        spec(
            "grep",
            "Search file contents. Returns path:line:text. Skips binary files, links and what git ignores.",
            json!({
                "pattern": { "type": "string", "description": "Regular expression, as in ripgrep; (?i) ignores case" },
                "path": { "type": "string", "description": "File or folder, default the workspace" },
                "glob": { "type": "string", "description": "Only files like this, such as *.{ts,tsx}" },
                "context": { "type": "integer", "minimum": 0, "maximum": 100, "description": "Lines around each match" },
                "files_only": { "type": "boolean" },
                "offset": { "type": "integer", "minimum": 0 },
            }),
            &["pattern"],
        )
    }

    fn as_meant(&self, input: &Value) -> Option<Value> {
        self.0.with_real_path(input)
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.check_read(&input.path, context)
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let tools = self.0.clone();
        let context = context.clone();
        blocking(move || {
            let listing = if input.files_only { Listing::FILES } else { Listing::MATCHES };
            grep(&Search::new(&tools, &input.path, &context, listing, input.offset)?, &input)
        })
        .await
    }
}

fn grep(search: &Search, input: &Input) -> Outcome {
    let matcher = compile(&input.pattern).map_err(|error| {
        format!("The pattern is not a valid regular expression. Escape literal characters with \\.\n{error}")
    })?;
    let glob = (!input.glob.is_empty()).then(|| search.glob(&input.glob)).transpose()?;
    let not_ascii = Mutex::new(Vec::new());
    search.walk(|| {
        let mut grepper = Grepper::new(search, input, matcher.clone());
        let glob = &glob;
        let not_ascii = &not_ascii;
        move |entry: &DirEntry| {
            let path = entry.path();
            let Some(kind) = entry.file_type().filter(|kind| !kind.is_dir()) else { return };
            if glob.as_ref().is_some_and(|glob| !glob.matches(path, false)) {
                if entry.depth() == 0 {
                    search.skip(path, "it does not match the glob");
                }
            } else if kind.is_file() {
                if grepper.search_file(path) == Text::NotAscii {
                    not_ascii.lock().push(path.to_owned());
                }
            } else if entry.depth() == 0 {
                search.skip(path, "it is not a regular file");
            }
        }
    });
    if !search.is_empty() {
        return search.result("");
    }
    let not_ascii = not_ascii.into_inner();
    if let Some(matcher) = widen(&input.pattern).and_then(|wider| compile(&wider).ok()) {
        let mut grepper = Grepper::new(search, input, matcher);
        for path in &not_ascii {
            grepper.search_file(path);
        }
        if !search.is_empty() {
            return search.result("[No exact match. These differ by look-alike characters.]\n");
        }
    }
    for path in not_ascii
        .iter()
        .take_while(|_| !input.pattern.is_ascii() && !search.cancel().is_cancelled())
    {
        if read_resolved(path, MAX_FILE)
            .is_ok_and(|bytes| str::from_utf8(&to_utf8(&bytes)).is_err())
        {
            search.skip(path, "it is not UTF-8, so only ASCII can be found in it");
        }
    }
    search.result("")
}

fn compile(pattern: &str) -> Result<RegexMatcher, grep_regex::Error> {
    RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(pattern)
}

/// Whether a file could hold a look-alike.
#[derive(PartialEq)]
enum Text {
    NotAscii,
    Other,
}

/// One thread's means of searching.
struct Grepper<'a> {
    search: &'a Search<'a>,
    input: &'a Input,
    matcher: RegexMatcher,
    searcher: Searcher,
}

impl<'a> Grepper<'a> {
    fn new(search: &'a Search, input: &'a Input, matcher: RegexMatcher) -> Self {
        let context = if input.files_only { 0 } else { input.context };
        let searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(LONGEST_LINE))
            .before_context(context)
            .after_context(context)
            .build();
        Self { search, input, matcher, searcher }
    }

    fn search_file(&mut self, path: &Path) -> Text {
        self.try_file(path).unwrap_or_else(|error| {
            self.search.skip(path, &error.to_string());
            Text::Other
        })
    }

    fn try_file(&mut self, path: &Path) -> io::Result<Text> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)?;
        let mut reader = Reader { file: &file, cancel: self.search.cancel(), is_ascii: true };
        let mut found = FileHits {
            search: self.search,
            matcher: &self.matcher,
            path,
            files_only: self.input.files_only,
            hits: Vec::new(),
            next: Hit::default(),
            nul_at: None,
        };
        let searched = self.searcher.search_reader(&self.matcher, &mut reader, &mut found);
        match found.nul_at {
            // `read` takes this for text, so it is not plain that it was passed over.
            Some(at) if at >= BINARY_SAMPLE as u64 => {
                self.search.skip(path, "it has a NUL byte. Use grep -a in a command");
            }
            Some(_) if self.search.is_root(path) => {
                self.search.skip(path, "it is binary. Use grep -a in a command");
            }
            _ => {}
        }
        if !found.hits.is_empty() {
            // The quick open above follows links in the folders, which a running job could swap.
            let opened = file.metadata()?;
            let judged = open_resolved(path)?.metadata()?;
            if (opened.dev(), opened.ino()) != (judged.dev(), judged.ino()) {
                return Err(io::Error::other("it was replaced meanwhile"));
            }
            self.search.add(path, found.hits);
        }
        searched?;
        Ok(if reader.is_ascii || found.nul_at.is_some() { Text::Other } else { Text::NotAscii })
    }
}

struct Reader<'a> {
    file: &'a File,
    cancel: &'a CancellationToken,
    is_ascii: bool,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = if self.cancel.is_cancelled() { 0 } else { self.file.read(buffer)? };
        self.is_ascii = self.is_ascii && buffer[..length].is_ascii();
        Ok(length)
    }
}

/// Gathers one file's matches, each with its context.
struct FileHits<'a> {
    search: &'a Search<'a>,
    matcher: &'a RegexMatcher,
    path: &'a Path,
    files_only: bool,
    hits: Vec<Hit>,
    /// The coming match's context.
    next: Hit,
    nul_at: Option<u64>,
}

impl FileHits<'_> {
    /// A long line is cut to the part around `focus`, and says where that is.
    fn show(&self, separator: char, number: Option<u64>, line: &[u8], focus: usize) -> String {
        let line = line.trim_ascii_end();
        let mut start =
            if line.len() > LINE_BYTES { focus.saturating_sub(LINE_BYTES / 3) } else { 0 };
        start = start.min(line.len());
        while start > 0 && line.get(start).is_some_and(|byte| byte & 0xc0 == 0x80) {
            start -= 1;
        }
        let part = String::from_utf8_lossy(&line[start..line.len().min(start + LINE_BYTES + 4)]);
        let name = self.search.name(self.path);
        let number = number.unwrap_or_default();
        let mut shown = format!("{name}{separator}{number}{separator}");
        if start > 0 {
            shown.push('…');
        }
        shown += &shorten(&part, LINE_BYTES);
        if start > 0 || part.len() > LINE_BYTES {
            shown += &format!(" [cut: from column {} of {}]", start + 1, line.len());
        }
        shown
    }
}

impl Sink for FileHits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let line = match found.bytes() {
            _ if self.files_only => self.search.name(self.path),
            line => {
                let is_long = line.len() > LINE_BYTES;
                let place = is_long.then(|| self.matcher.find(line).ok().flatten()).flatten();
                self.show(':', found.line_number(), line, place.map_or(0, |place| place.start()))
            }
        };
        self.hits.push(Hit { line, ..std::mem::take(&mut self.next) });
        Ok(!self.files_only && self.hits.len() <= self.search.limit)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        let line = self.show('-', context.line_number(), context.bytes(), 0) + "\n";
        match (context.kind(), self.hits.last_mut()) {
            (SinkContextKind::After, Some(hit)) => hit.after += &line,
            _ => self.next.before += &line,
        }
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.next.before += "--\n";
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, at: u64) -> io::Result<bool> {
        self.nul_at = Some(at);
        Ok(false)
    }
}
