//! The `write` tool.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Verdict};
use tellin_base::text::counted;
use tellin_base::{Result, error};
use tellin_events::{ToolKind, ToolSpec};

use super::change::{Rewrite, Rewritten, Target, stale};
use super::encoding::{self, BOM};
use super::notebook;
use super::seen::Knowledge;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

pub(crate) struct Write(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    path: String,
    content: String,
}

#[async_trait]
impl Builtin for Write {
    type Input = Input;
    const KIND: ToolKind = ToolKind::Edit;
    const SUBJECT: &[&str] = &["path"];

    fn spec() -> ToolSpec {
        spec(
            "write",
            "Create a file, with its folders, or replace one that you have read. To change a part, use edit.",
            json!({ "path": { "type": "string" }, "content": { "type": "string" } }),
            &["path", "content"],
        )
    }

    fn as_meant(&self, input: &Value) -> Option<Value> {
        self.0.with_real_path(input)
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.check_change(input, context).await
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        self.0.run_change(input, context).await
    }
}

impl Rewrite for Input {
    fn path(&self) -> &str {
        &self.path
    }

    fn rewrite(&self, target: &Target) -> Result<Rewritten> {
        let name = target.name;
        if self.path.ends_with('/') {
            return Err(error!("{} names a folder. Give a file's name.", self.path));
        }
        if target.is_look_alike && target.bytes.is_some() {
            return Err(error!(
                "Not written: there is already {name:?}, whose name only looks the same."; "Give \
                 that name exactly, or use edit. A second file needs a command."
            ));
        }
        let verb = if target.bytes.is_some() { "Replaced" } else { "Created" };
        let mut report =
            format!("{verb} {name} ({}).", counted(self.content.lines().count(), "line"));
        let before = target.bytes.unwrap_or_default();
        let bytes = in_the_style_of(before, name, &target.unmask(&self.content)?, &mut report)
            .map_err(|why| error!("{name} is unchanged: {why}"))?;
        match target.knowledge {
            Knowledge::Whole => {}
            _ if bytes == before => {}
            Knowledge::Outdated => return Err(stale(name).into()),
            Knowledge::Nothing => {
                return Err(error!(
                    "{name} exists and may hold the user's work, so it was left alone."; "Read it \
                     with the read tool, then retry."
                ));
            }
            Knowledge::Part => {
                return Err(error!(
                    "{name} was left alone, because not all of it is in your context."; "Read all of \
                     it, then retry, or use edit."
                ));
            }
            Knowledge::NotYet => {
                return Err(error!(
                    "{name} was left alone, because you wrote this before you saw what it holds. \
                     Retry if you still want to."
                ));
            }
        }
        Ok(Rewritten { bytes, report })
    }
}

/// `read` shows no encoding, BOM or CRLF, so the model cannot be expected to write them back.
fn in_the_style_of(file: &[u8], name: &str, content: &str, report: &mut String) -> Result<Vec<u8>> {
    let before = encoding::changeable(file)?;
    notebook::check_change(name, &before, content.as_bytes())?;
    if str::from_utf8(&before).is_err() {
        if content.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it has bytes that are not UTF-8 (shown as \u{fffd}), which this would \
                            destroy. Use edit."
                .into());
        } else if !content.is_ascii() && !before.starts_with(BOM) {
            return Err(
                error!("it is not UTF-8, and this would change its encoding."; "Use a command \
                            that writes or converts its encoding, such as iconv."),
            );
        }
    }
    let mut bytes = Vec::new();
    if before.starts_with(BOM) && !content.as_bytes().starts_with(BOM) {
        bytes.extend(BOM);
    }
    if let Some(encoding) = encoding::utf16(file) {
        *report += &format!(" It stays {}.", encoding.name());
    } else if !bytes.is_empty() {
        *report += " It keeps its BOM.";
    }
    let mut endings = memchr::memchr_iter(b'\n', &before).peekable();
    let is_crlf = endings.peek().is_some() && endings.all(|at| before[..at].ends_with(b"\r"));
    if is_crlf && !content.contains('\r') {
        bytes.extend(content.replace('\n', "\r\n").bytes());
        *report += " It keeps its CRLF line endings.";
    } else {
        bytes.extend(content.bytes());
    }
    Ok(encoding::encode_like(file, bytes))
}
