//! Hands the draft to the user's own editor.

use std::io;
use std::process::Command;

/// The text as the editor saved it.
pub(crate) fn edit(text: &str) -> io::Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().flat_map(std::env::var);
    let editor = named.into_iter().find(|name| !name.is_empty()).unwrap_or_else(|| "vi".into());
    let file = tempfile::Builder::new().prefix("tellin-").suffix(".md").tempfile()?;
    std::fs::write(file.path(), text)?;
    // By convention the variable is a shell command line, as in `code --wait`.
    let script = format!("{editor} \"$1\"");
    let status = Command::new("sh").args(["-c", &script, "sh"]).arg(file.path()).status()?;
    if !status.success() {
        return Err(io::Error::other(format!("`{editor}` ended with {status}")));
    }
    let saved = std::fs::read_to_string(file.path())?.replace("\r\n", "\n");
    Ok(saved.trim_start_matches('\u{feff}').trim_end_matches('\n').into())
}
