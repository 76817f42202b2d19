//! A tool pack in Rust. Each tool's schema comes from its argument type, doc comments included.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use tellin_sdk::files::{self, EntryKind};
use tellin_sdk::{Card, HostError, Plugin, Result, Table, Tool, ToolOutput, host, permissions, ui};

tellin_sdk::plugin!(init);

#[derive(Deserialize, JsonSchema)]
struct Count {
    /// A file or folder of the workspace.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Longest {
    /// A folder of the workspace.
    path: String,
    /// How many files to list; 10 by default.
    count: Option<usize>,
}

fn init(plugin: &mut Plugin) {
    permissions::read(".");

    let tool = Tool::new("count_lines", "Count a folder's lines, by file extension");
    plugin.tool(tool.read_only(), |Count { path }| {
        let mut totals = BTreeMap::new();
        let files = match files::stat(&path, true)?.kind {
            EntryKind::File => Vec::from_iter(lines_of(path)?),
            _ => measure(&path)?,
        };
        for (file, lines) in files {
            let extension = std::path::Path::new(&file).extension().unwrap_or_default();
            *totals.entry(extension.to_string_lossy().into_owned()).or_default() += lines;
        }
        Ok(table("Extension", totals))
    });

    let tool = Tool::new("longest_files", "List a folder's longest files");
    plugin.tool(tool.read_only(), |Longest { path, count }| {
        let mut files = measure(&path)?;
        files.sort_by_key(|(_, lines)| std::cmp::Reverse(*lines));
        Ok(table("File", files.into_iter().take(count.unwrap_or(10))))
    });
}

/// Each text file below `folder`, with its number of lines.
fn measure(folder: &str) -> Result<Vec<(String, usize)>> {
    if host::cancelled() {
        return Err(HostError::Cancelled.into());
    }
    // Progress has a rate limit, which is no reason to stop counting.
    ui::progress(&format!("{folder}\n")).ok();
    let mut found = Vec::new();
    for entry in files::list(folder)? {
        let path = format!("{folder}/{}", entry.name);
        let is_source = !matches!(&*entry.name, ".git" | "node_modules" | "target");
        match entry.kind {
            EntryKind::Folder if is_source => found.extend(measure(&path)?),
            EntryKind::File if entry.size < 1 << 20 => found.extend(lines_of(path)?),
            _ => {}
        }
    }
    Ok(found)
}

/// Nothing if the file is not text.
fn lines_of(path: String) -> Result<Option<(String, usize)>> {
    let text = String::from_utf8(files::read(&path)?).ok();
    Ok(text.map(|text| (path, text.lines().count())))
}

/// Text for the model, and a table for the user.
fn table(title: &str, counts: impl IntoIterator<Item = (String, usize)>) -> ToolOutput {
    let rows: Vec<_> = counts.into_iter().map(|(name, n)| vec![name, n.to_string()]).collect();
    let text = rows.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join("\n");
    let card = Card::Table(Table { header: vec![title.into(), "Lines".into()], rows });
    ToolOutput { card: Some(card), ..text.into() }
}
