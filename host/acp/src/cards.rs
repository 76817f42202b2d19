//! Cards and tool calls, in the forms that an editor draws.

use std::path::Path;

use agent_client_protocol_schema::v1::{self as acp, ToolCallContent, ToolKind};
use tellin_events::{Card, ToolCall, ToolKind as Kind};

const LONGEST_TITLE: usize = 200;

/// Editors read all text as Markdown, so text that is not goes in a fence that it cannot close.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Text that stays one line of text within Markdown.
pub(crate) fn escaped(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if "\\`*_[]<>|#~&".contains(c) {
            line.push('\\');
        }
        line.push(if c.is_control() { ' ' } else { c });
    }
    line
}

pub(crate) fn markdown(card: &Card) -> String {
    let row = |cells: &[String]| {
        cells.iter().fold("|".to_owned(), |row, cell| format!("{row} {} |", escaped(cell)))
    };
    match card {
        Card::Text(text) | Card::Code { text, .. } => fenced("", text),
        Card::Markdown(text) => text.clone(),
        Card::Other(_) => escaped(Card::UNKNOWN),
        Card::Diff { path, unified } => format!("{}\n{}", escaped(path), fenced("diff", unified)),
        Card::Table { header, rows } => {
            // Markdown has no table without a header, and drops cells beyond the header's.
            let mut header = header.clone();
            header.resize(rows.iter().map(Vec::len).fold(header.len(), usize::max), String::new());
            let top = [row(&header), format!("|{}", "---|".repeat(header.len()))];
            top.into_iter()
                .chain(rows.iter().map(|cells| row(cells)))
                .collect::<Vec<_>>()
                .join("\n")
        }
    }
}

/// A diff becomes one before and after for each hunk.
pub(crate) fn tool_content(card: &Card, cwd: &Path) -> Vec<ToolCallContent> {
    let Card::Diff { path, unified } = card else { return vec![markdown(card).into()] };
    let mut hunks: Vec<(Option<String>, String)> = Vec::new();
    let mut lines = unified.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        if line.starts_with("@@") {
            let is_new_file = line.starts_with("@@ -0,0 ");
            hunks.push(((!is_new_file).then(String::new), String::new()));
            continue;
        }
        let (Some((old, new)), Some((mark, mut text))) =
            (hunks.last_mut(), line.split_at_checked(1))
        else {
            continue;
        };
        if lines.next_if(|next| next.starts_with("\\ ")).is_some() {
            text = text.trim_end_matches('\n');
        }
        if let (" " | "-", Some(old)) = (mark, old) {
            old.push_str(text);
        }
        if matches!(mark, " " | "+") {
            new.push_str(text);
        }
    }
    if hunks.is_empty() {
        return vec![markdown(card).into()];
    }
    hunks
        .into_iter()
        .map(|(old, new)| acp::Diff::new(cwd.join(path), new).old_text(old).into())
        .collect()
}

/// A call as it is first shown.
pub(crate) fn tool_call(id: String, call: &ToolCall, cwd: &Path) -> acp::ToolCall {
    let kind = match call.kind {
        Kind::Read => ToolKind::Read,
        Kind::Edit => ToolKind::Edit,
        Kind::Search => ToolKind::Search,
        Kind::Execute => ToolKind::Execute,
        Kind::Fetch => ToolKind::Fetch,
        Kind::Other => ToolKind::Other,
    };
    let value = call.subject().first().copied().unwrap_or_default();
    let title = match kind {
        ToolKind::Execute if !value.is_empty() => value.to_owned(),
        _ => format!("{} {value}", call.name),
    };
    let mut short: String = title.trim().chars().take(LONGEST_TITLE).collect();
    if short.len() < title.trim().len() {
        short.push('…');
    }
    let line = call.input["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
    let location = (matches!(call.kind, Kind::Read | Kind::Edit) && !value.is_empty())
        .then(|| acp::ToolCallLocation::new(cwd.join(value)).line(line));
    acp::ToolCall::new(id, short)
        .kind(kind)
        .status(acp::ToolCallStatus::InProgress)
        .locations(Vec::from_iter(location))
        .raw_input(call.input.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_cannot_leave_its_fence_or_cell() {
        assert_eq!(fenced("", "````\n![](x)\n"), "`````\n````\n![](x)\n`````");
        let table =
            Card::Table { header: vec!["a|b".into()], rows: vec![vec!["[x](y)\nz".into()]] };
        assert_eq!(markdown(&table), "| a\\|b |\n|---|\n| \\[x\\](y) z |");
        let headless = Card::Table { header: vec![], rows: vec![vec!["a".into()]] };
        assert_eq!(markdown(&headless), "|  |\n|---|\n| a |");
    }

    #[test]
    fn each_hunk_has_its_before_and_after() {
        let diff = |unified: &str| {
            let card = Card::Diff { path: "a".into(), unified: unified.into() };
            let hunks = json!(tool_content(&card, Path::new("/p")));
            let hunks = hunks.as_array().unwrap().iter();
            hunks
                .map(|hunk| json!([hunk["path"], hunk["oldText"], hunk["newText"]]))
                .collect::<serde_json::Value>()
        };
        assert_eq!(
            diff(
                "@@ -1,2 +1,2 @@\n é\n-b\n+@@\n@@ -9 +9 @@\n-y\n\\ No newline at end of file\n+z\n"
            ),
            json!([["/p/a", "é\nb\n", "é\n@@\n"], ["/p/a", "y", "z\n"]])
        );
        assert_eq!(diff("@@ -0,0 +1 @@\n+new\n"), json!([["/p/a", null, "new\n"]]));
    }
}
