//! `/export [FILE]` writes the transcript to the workspace, as Markdown or as one HTML page.

mod html;
mod markdown;
mod transcript;

use tellin_sdk::{Command, HostError, Plugin, Result, files, permissions, session, ui};

tellin_sdk::plugin!(init);

fn init(plugin: &mut Plugin) {
    permissions::session();
    permissions::read(".");
    permissions::write(".");
    let command = Command::new("export", "Save the transcript as Markdown or HTML")
        .hint("[md | html | FILE]")
        .choices(&[("md", "Markdown"), ("html", "One page, with timing bars")]);
    plugin.command(command, export);
}

fn export(args: &str) -> Result<String> {
    let id = session::info()?.id;
    let path = match &*args.trim().to_ascii_lowercase() {
        "" | "md" | "markdown" => unused_name(&id, "md")?,
        "html" => unused_name(&id, "html")?,
        _ => args.trim().to_owned(),
    };
    let render = match &*path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase() {
        "md" | "markdown" => markdown::render,
        "html" | "htm" => html::render,
        _ => return Err("Give md, html, or a file name that ends in .md or .html.".into()),
    };
    let entries = transcript::read()?;
    if entries.is_empty() {
        return Err("There is nothing to export yet.".into());
    }
    if exists(&path)? && !ui::confirm(&format!("Replace {path}?"), &[])? {
        return Err(format!("{path} exists, and was left as it is. Give another name.").into());
    }
    let text = render(&format!("tellin session {id}"), &entries);
    files::write(&path, inert(&text).as_bytes())?;
    Ok(format!("Exported to {path}"))
}

/// An earlier export may have been edited since, so it is never replaced unasked.
fn unused_name(id: &str, ending: &str) -> Result<String> {
    let (mut name, mut count) = (format!("tellin-{id}.{ending}"), 1);
    while exists(&name)? {
        count += 1;
        name = format!("tellin-{id}-{count}.{ending}");
    }
    Ok(name)
}

fn exists(path: &str) -> Result<bool> {
    match files::read(path) {
        Ok(_) | Err(HostError::Limit(_)) => Ok(true),
        Err(HostError::NotFound(_)) => Ok(false),
        // The host's advice would be to widen the plugin's permissions, which a user cannot do.
        Err(HostError::Denied(_)) => Err("Give a path in the workspace.".into()),
        Err(error) => Err(error.into()),
    }
}

/// Replaces what would act on a terminal that prints the file, or reorder its text.
fn inert(text: &str) -> String {
    let is_active = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_active, "\u{fffd}")
}
