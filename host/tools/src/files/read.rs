//! The `read` tool.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tellin_agent::{CallContext, MAX_IMAGE_BYTES, Verdict, image_type};
use tellin_base::disk::open_resolved;
use tellin_base::disk::read_resolved;
use tellin_events::{Content, FileRead, ToolKind, ToolResult, ToolSpec};
use tellin_session::Blobs;

use super::MAX_FILE;
use super::encoding::{self, BOM, is_binary};
use super::notebook::Notebook;
use super::page::{Page, Wanted};
use super::recall::{is_result_path, recall};
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, blocking, spec};

pub(crate) struct Read(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    path: String,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
    #[serde(default)]
    column: usize,
}

#[async_trait]
impl Builtin for Read {
    type Input = Input;
    const KIND: ToolKind = ToolKind::Read;
    const SUBJECT: &[&str] = &["path"];
    const READ_ONLY: bool = true;

    fn spec() -> ToolSpec {
        spec(
            "read",
            "Read a page of a text file or notebook, view an image, or list a folder. Paths are \
             relative to the workspace, or absolute.",
            json!({
                "path": { "type": "string" },
                "offset": { "type": "integer", "minimum": 0, "description": "First line, from 1" },
                "limit": { "type": "integer", "minimum": 1, "description": "Number of lines" },
                "column": { "type": "integer", "minimum": 0, "description": "To continue a cut line" },
            }),
            &["path"],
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
            let mut wanted = Wanted {
                line: input.offset.max(1),
                column: input.column.max(1),
                lines: input.limit,
                room: context.room,
                is_whole: context.is_for_code(),
            };
            if is_result_path(&input.path) {
                return recall(&input.path, &wanted, &context);
            }
            let located = tools.readable(&input.path, &context)?;
            let path = &located.path;
            let note = located
                .is_look_alike
                .then(|| format!("[Its real name is {:?}.]", tools.sandbox.policy().show(path)));
            wanted.room =
                wanted.room.saturating_sub(note.as_ref().map_or(0, |note| note.len() + 1));
            let read = read(path, &input.path, &wanted, &context);
            let mut result = read.map_err(|error| match error.kind() {
                ErrorKind::NotFound => tools.missing(path) + " Use find to look for it.",
                _ => format!("Cannot read {}: {error}.", input.path),
            })?;
            result.content.extend(note.map(Content::Text));
            Ok(result)
        })
        .await
    }
}

fn read(path: &Path, name: &str, wanted: &Wanted, context: &CallContext) -> io::Result<ToolResult> {
    let bytes = match read_resolved(path, MAX_FILE) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            return Page::of(list(path)?.as_bytes(), wanted, &context.cancel).map(Into::into);
        }
        Err(error) if error.kind() == ErrorKind::FileTooLarge => {
            let file = open_resolved(path)?;
            let size = file.metadata()?.len();
            let mut file = BufReader::new(file);
            if is_binary(file.fill_buf()?) {
                return Ok(describe_binary(name, size, file.buffer()));
            }
            let text = BufReader::with_capacity(256 << 10, encoding::decoding(file));
            return Page::of(text, wanted, &context.cancel).map(Into::into);
        }
        bytes => bytes?,
    };

    match image_type(&bytes) {
        Some(_) if bytes.len() as u64 > MAX_IMAGE_BYTES => Ok(ToolResult::error(format!(
            "{name} is an image of {} bytes, over the limit of {MAX_IMAGE_BYTES}. Scale a copy down and read that.",
            bytes.len()
        ))),
        Some(media_type) => {
            let mut result =
                ToolResult::text(format!("{name} ({media_type}, {} bytes)", bytes.len()));
            let blob = context.session.blobs().put(&bytes)?;
            result.content.push(Content::Image { media_type: media_type.into(), blob });
            Ok(result)
        }
        None if is_binary(&bytes) => Ok(describe_binary(name, bytes.len() as u64, &bytes)),
        None => read_text(path, &bytes, wanted, context),
    }
}

/// Shows a page, and logs that the model has seen it.
fn read_text(
    path: &Path,
    bytes: &[u8],
    wanted: &Wanted,
    context: &CallContext,
) -> io::Result<ToolResult> {
    let path = path.to_string_lossy().into_owned();
    let text = encoding::to_utf8(bytes);
    let cells = Notebook::parse(&path, &text).map(|notebook| notebook.render());
    let text = cells.as_ref().map_or(text.strip_prefix(BOM).unwrap_or(&text), String::as_bytes);
    let page = Page::of(text, wanted, &context.cancel)?;
    context.session.emit(FileRead {
        id: context.id.clone(),
        path,
        hash: Blobs::hash(bytes),
        ranges: page.ranges.clone(),
        size: text.len() as u64,
    });
    Ok(page.into())
}

fn describe_binary(name: &str, size: u64, start: &[u8]) -> ToolResult {
    let start = start[..start.len().min(16)].escape_ascii();
    ToolResult::text(format!("{name} is a binary file of {size} bytes, starting with \"{start}\"."))
}

fn list(folder: &Path) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let slash = if entry.path().is_dir() { "/" } else { "" };
        names.push(format!("{}{slash}\n", entry.file_name().display()));
    }
    names.sort();
    Ok(names.concat())
}
