//! `/export [FILE]` writes the transcript to the workspace, as Markdown or as one HTML page.

mod html;
mod markdown;
mod output;
mod transcript;

use tellin_sdk::{Command, HostError, Plugin, Result, files, permissions, session, ui};

use crate::output::Output;
use crate::transcript::Entry;

tellin_sdk::plugin!(init);

/// The work grows with the session, which has no limit.
const CPU_MS: u32 = 600_000;

/// Turns the transcript into a file's text, piece by piece.
trait Format {
    fn beginning(&self, title: &str) -> String;
    fn entry(&mut self, entry: &Entry) -> String;
    fn end(&self) -> String;
}

fn init(plugin: &mut Plugin) {
    permissions::session();
    permissions::read(".");
    permissions::write(".");
    permissions::cpu_ms(CPU_MS);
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
    let ending = path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let format: &mut dyn Format = match &*ending {
        "md" | "markdown" => &mut markdown::Markdown,
        "html" | "htm" => &mut html::Html::default(),
        _ => return Err("Give md, html, or a file name that ends in .md or .html.".into()),
    };
    let mut output = None;
    transcript::read(|entry| {
        let output = match &mut output {
            Some(output) => output,
            None => {
                output.insert(begin(&path, &format.beginning(&format!("tellin session {id}")))?)
            }
        };
        output.push(&format.entry(&entry))
    })?;
    let mut output = output.ok_or("There is nothing to export yet.")?;
    output.push(&format.end())?;
    output.finish()?;
    Ok(format!("Exported to {path}"))
}

fn begin(path: &str, text: &str) -> Result<Output> {
    if exists(path)? && !ui::confirm(&format!("Replace {path}?"), &[])? {
        return Err(format!("{path} exists, and was left as it is. Give another name.").into());
    }
    let mut output = Output::new(path);
    output.push(text)?;
    Ok(output)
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
    match files::read_part(path, 0, 0) {
        Ok(_) => Ok(true),
        Err(HostError::NotFound(_)) => Ok(false),
        // The host's advice would be to widen the plugin's permissions, which a user cannot do.
        Err(HostError::Denied(_)) => Err("Give a path in the workspace.".into()),
        Err(error) => Err(error.into()),
    }
}
