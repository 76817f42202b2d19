//! The `write` and `edit` tools.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{CallContext, Verdict};
use tellin_base::text::counted;
use tellin_events::ToolSpec;

use super::change::{Rewrite, Rewritten};
use super::replace::replace;
use super::{BOM, is_binary};
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

pub(crate) struct Write(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct WriteInput {
    path: String,
    content: String,
}

#[async_trait]
impl Builtin for Write {
    type Input = WriteInput;

    fn spec() -> ToolSpec {
        spec(
            "write",
            "Create a file, with its folders, or replace all of it. To change a part, use edit.",
            json!({ "path": { "type": "string" }, "content": { "type": "string" } }),
            &["path", "content"],
        )
    }

    async fn check(&self, input: WriteInput, context: &CallContext) -> Verdict {
        self.0.check_change(input, context).await
    }

    async fn run(&self, input: WriteInput, context: &CallContext) -> Outcome {
        self.0.run_change(input, context).await
    }
}

impl Rewrite for WriteInput {
    fn path(&self) -> &str {
        &self.path
    }

    /// `read` shows neither a BOM nor CRLF, so the model cannot be expected to write them back.
    fn rewrite(&self, before: Option<&[u8]>, name: &str) -> Result<Rewritten, String> {
        if self.path.ends_with('/') {
            return Err(format!("{} names a folder. Give a file's name.", self.path));
        }
        let verb = if before.is_some() { "Replaced" } else { "Created" };
        let mut report =
            format!("{verb} {name} ({}).", counted(self.content.lines().count(), "line"));
        let before = before.unwrap_or_default();
        if self.content.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(before).is_err() {
            return Err(format!(
                "{name} is unchanged: it has bytes that are not UTF-8 (shown as \u{fffd}), which \
                 this would destroy. Use edit, or write the characters that they stand for."
            ));
        }
        let mut endings = memchr::memchr_iter(b'\n', before).peekable();
        let is_crlf = endings.peek().is_some() && endings.all(|at| before[..at].ends_with(b"\r"));

        let mut bytes = Vec::new();
        if before.starts_with(BOM) && !self.content.as_bytes().starts_with(BOM) {
            bytes.extend(BOM);
            report += " It keeps its BOM.";
        }
        if is_crlf && !self.content.contains('\r') {
            bytes.extend(self.content.replace('\n', "\r\n").bytes());
            report += " It keeps its CRLF line endings.";
        } else {
            bytes.extend(self.content.bytes());
        }
        Ok(Rewritten { bytes, report })
    }
}

pub(crate) struct Edit(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct EditInput {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

#[async_trait]
impl Builtin for Edit {
    type Input = EditInput;

    fn spec() -> ToolSpec {
        spec(
            "edit",
            "Replace text in a file. Read the file first. Several edits in one reply are made in order.",
            json!({
                "path": { "type": "string" },
                "old_string": { "type": "string", "description": "The exact text, whitespace included, with enough context to match only once" },
                "new_string": { "type": "string" },
                "replace_all": { "type": "boolean", "description": "Replace every match" },
            }),
            &["path", "old_string", "new_string"],
        )
    }

    async fn check(&self, input: EditInput, context: &CallContext) -> Verdict {
        self.0.check_change(input, context).await
    }

    async fn run(&self, input: EditInput, context: &CallContext) -> Outcome {
        self.0.run_change(input, context).await
    }
}

impl Rewrite for EditInput {
    fn path(&self) -> &str {
        &self.path
    }

    fn rewrite(&self, before: Option<&[u8]>, name: &str) -> Result<Rewritten, String> {
        let before =
            before.ok_or_else(|| format!("{name} does not exist. Use write to create it."))?;
        let replaced = replace(before, &self.old_string, &self.new_string, self.replace_all)
            .map_err(|why| {
                let hint = if is_binary(before) { " The file is binary, or UTF-16." } else { "" };
                format!("{name} is unchanged: {why}{hint}")
            })?;
        let mut report = match replaced.count {
            1 => format!("Edited {name} at line {}.", replaced.line),
            count => format!("Edited {name} in {count} places, from line {}.", replaced.line),
        };
        if replaced.loosely {
            report += " old_string matched only with whitespace ignored; the file's own indentation was kept.";
        }
        Ok(Rewritten { bytes: replaced.bytes, report })
    }
}
