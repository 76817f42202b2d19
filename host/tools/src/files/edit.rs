//! The `edit` tool.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Verdict};
use tellin_base::{Result, error};
use tellin_events::{ToolKind, ToolSpec};

use super::change::{Rewrite, Rewritten, Target, stale};
use super::encoding;
use super::notebook::{self, Notebook};
use super::replace::{Replaced, replace};
use super::seen::Knowledge;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

pub(crate) struct Edit(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

#[async_trait]
impl Builtin for Edit {
    type Input = Input;
    const KIND: ToolKind = ToolKind::Edit;
    const SUBJECT: &[&str] = &["path"];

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
        let before = target
            .bytes
            .ok_or_else(|| error!("{name} does not exist."; "Use write to create it."))?;
        let is_outdated = target.knowledge == Knowledge::Outdated;
        let news = if is_outdated { " The file had changed since you read it." } else { "" };
        let old = target.unmask(&self.old_string)?;
        let new = target.unmask(&self.new_string)?;
        let replaced = apply(before, name, &old, &new, self.replace_all)
            .map_err(|why| error!("{name} is unchanged: {why}{news}"))?;
        target.check_secrets_are_whole(&replaced.bytes, &old)?;
        // One match is the place that was meant. Among several, some may be new.
        if is_outdated && replaced.count > 1 {
            return Err(stale(name).into());
        }
        let mut report = match replaced.count {
            1 => format!("Edited {name} at line {}.", replaced.line),
            count => format!("Edited {name} in {count} places, from line {}.", replaced.line),
        };
        if let Some(looseness) = replaced.loosely {
            report += &format!(
                " old_string matched only with {looseness} ignored; what you kept is as the file had it."
            );
        }
        report += news;
        Ok(Rewritten { bytes: encoding::encode_like(before, replaced.bytes), report })
    }
}

fn apply(file: &[u8], name: &str, old: &str, new: &str, all: bool) -> Result<Replaced> {
    let text = encoding::changeable(file)?;
    let edit = |bytes: &[u8]| replace(bytes, old, new, all);
    let Some(notebook) = Notebook::parse(name, &text) else { return edit(&text) };
    // Only what is in no cell, such as metadata, is edited as the JSON that it is.
    let is_json = old.contains("\": ") && !notebook.render().contains(old);
    match notebook.edit_cells(edit) {
        Err(_) if is_json => {
            let replaced = edit(&text)?;
            notebook::check_change(name, &text, &replaced.bytes)?;
            Ok(replaced)
        }
        in_cells => in_cells,
    }
}
