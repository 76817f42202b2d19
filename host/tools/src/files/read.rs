//! The `read` tool.

use std::io::{self, BufRead, BufReader, ErrorKind, Read as _};
use std::path::Path;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{CallContext, IMAGE_BYTES, Verdict, image_type};
use tellin_base::disk::open_resolved;
use tellin_base::disk::read_resolved;
use tellin_base::text::counted;
use tellin_events::{Content, ToolResult, ToolSpec};
use tellin_session::Blobs;

use super::{BOM, MAX_FILE, is_binary};
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, blocking, spec};

const PAGE_LINES: usize = 2000;
const PAGE_BYTES: usize = 48 << 10;
const LINE_BYTES: usize = 8 << 10;

pub(crate) struct Read(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[async_trait]
impl Builtin for Read {
    type Input = Input;
    const READ_ONLY: bool = true;

    fn spec() -> ToolSpec {
        spec(
            "read",
            "Read a text file (up to 2000 lines at a time), view an image, or list a folder. Paths are \
             relative to the workspace, or absolute.",
            json!({
                "path": { "type": "string" },
                "offset": { "type": "integer", "description": "First line, from 1" },
                "limit": { "type": "integer", "description": "Number of lines" },
            }),
            &["path"],
        )
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.check_read(&input.path, context)
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let (tools, context) = (self.0.clone(), context.clone());
        blocking(move || {
            let path = tools.readable(&input.path, &context)?;
            read(&tools, &path, &input, &context).map_err(|error| match error.kind() {
                ErrorKind::NotFound => {
                    format!("{} does not exist. Use find to look for it.", input.path)
                }
                _ => format!("Cannot read {}: {error}.", input.path),
            })
        })
        .await
    }
}

fn read(
    tools: &Toolbox,
    path: &Path,
    input: &Input,
    context: &CallContext,
) -> io::Result<ToolResult> {
    let name = &input.path;
    let bytes = match read_resolved(path, MAX_FILE) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            return page(list(path)?.as_bytes(), input, context);
        }
        Err(error) if error.kind() == ErrorKind::FileTooLarge => {
            let file = open_resolved(path)?;
            let size = file.metadata()?.len();
            let mut file = BufReader::with_capacity(256 << 10, file);
            return match is_binary(file.fill_buf()?) {
                true => Ok(describe_binary(name, size, file.buffer())),
                false => page(file, input, context),
            };
        }
        bytes => bytes?,
    };
    tools.files.seen(&context.agent).insert(path.to_owned(), Blobs::hash(&bytes));

    match image_type(&bytes) {
        Some(_) if bytes.len() > IMAGE_BYTES => Ok(ToolResult::error(format!(
            "{name} is an image of {} bytes, over the limit of {IMAGE_BYTES}. Scale a copy down and read that.",
            bytes.len()
        ))),
        Some(media_type) => {
            let mut result =
                ToolResult::text(format!("{name} ({media_type}, {} bytes)", bytes.len()));
            let blob = context.agent.blobs().put(&bytes)?;
            result.content.push(Content::Image { media_type: media_type.into(), blob });
            Ok(result)
        }
        None if is_binary(&bytes) => Ok(describe_binary(name, bytes.len() as u64, &bytes)),
        None => page(&bytes[..], input, context),
    }
}

fn describe_binary(name: &str, size: u64, start: &[u8]) -> ToolResult {
    ToolResult::text(match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            format!("{name} is UTF-16 text of {size} bytes. Convert it with iconv to read it.")
        }
        _ => {
            let start = start[..start.len().min(16)].escape_ascii();
            format!("{name} is a binary file of {size} bytes, starting with \"{start}\".")
        }
    })
}

fn list(folder: &Path) -> io::Result<String> {
    let names = folder.read_dir()?.flatten().map(|entry| {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        format!("{}{}\n", entry.file_name().display(), if is_folder { "/" } else { "" })
    });
    let mut names: Vec<_> = names.collect();
    names.sort();
    Ok(names.concat())
}

/// One page of lines, in memory that does not grow with the file or with a line.
fn page(mut source: impl BufRead, input: &Input, context: &CallContext) -> io::Result<ToolResult> {
    if source.fill_buf()?.starts_with(BOM) {
        source.consume(BOM.len());
    }
    let first = input.offset.unwrap_or(1).max(1);
    let limit = input.limit.filter(|limit| *limit > 0).unwrap_or(PAGE_LINES).min(PAGE_LINES);
    let mut skipped = 0;
    while skipped + 1 < first && skip_line(&mut source, context)? > 0 {
        skipped += 1;
    }

    let (mut text, mut shown, mut line) = (String::new(), 0, Vec::new());
    while shown < limit && text.len() < PAGE_BYTES {
        line.clear();
        if source.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let rest = if line.ends_with(b"\n") { 0 } else { skip_line(&mut source, context)? };
        text += &String::from_utf8_lossy(&line).replace("\r\n", "\n").replace('\0', "\u{fffd}");
        if rest > 0 {
            text += &format!("[… {rest} more bytes on this line]\n");
        }
        shown += 1;
    }

    if shown == 0 && skipped > 0 {
        let lines = counted(skipped, "line");
        return Ok(ToolResult::error(format!(
            "{} has only {lines}. Give a lower offset.",
            input.path
        )));
    } else if shown == 0 {
        text += "(empty)";
    } else if !source.fill_buf()?.is_empty() {
        let next = first + shown;
        text +=
            &format!("[Lines {first}-{}. There is more: continue with offset {next}.]", next - 1);
    }
    Ok(ToolResult { status: Some(counted(shown, "line")), ..ToolResult::text(text) })
}

/// Returns how many bytes it passed.
fn skip_line(source: &mut impl BufRead, context: &CallContext) -> io::Result<usize> {
    let mut passed = 0;
    loop {
        let buffer = source.fill_buf()?;
        if let Some(end) = memchr::memchr(b'\n', buffer) {
            source.consume(end + 1);
            return Ok(passed + end + 1);
        }
        let length = buffer.len();
        if length == 0 {
            return Ok(passed);
        } else if context.cancel.is_cancelled() {
            return Err(io::Error::other("the user cancelled"));
        }
        source.consume(length);
        passed += length;
    }
}
