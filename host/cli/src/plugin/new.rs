//! `tellin plugin new`: a project with a command and a tool, which carries all that it needs of
//! tellin, so that it builds anywhere.

use std::fs;
use std::path::PathBuf;
use tellin_base::Error;

use anyhow::{Context, Result, ensure};

use crate::output;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The folder to create. Its name is the plugin's
    name: PathBuf,
    /// The language
    #[arg(long, value_enum, default_value_t = Language::Ts)]
    lang: Language,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Language {
    Ts,
    Rust,
    Python,
}

/// Each file's path in the project, and its text.
type Files = &'static [(&'static str, &'static str)];

/// Embeds files of `kit/`: the named ones of a folder, or each as `"to" <= "from"`.
macro_rules! kit {
    ($folder:literal [$($name:literal)*]) => {
        &[$(($name, include_str!(concat!("../../kit/", $folder, $name)))),*]
    };
    ($($to:literal <= $from:literal),*) => {
        &[$(($to, include_str!(concat!("../../kit/", $from)))),*]
    };
}

pub(super) const TYPES: &str = include_str!("../../kit/tellin.d.ts");

const TYPESCRIPT: Files = kit!("index.ts" <= "ts/index.ts", "tsconfig.json" <= "ts/tsconfig.json");
const PYTHON: Files = kit!("app.py" <= "python/app.py", "wit/world.wit" <= "python/world.wit");
const RUST: Files = kit!("Cargo.toml" <= "rust/manifest.toml", "src/lib.rs" <= "rust/lib.rs");

// The copies keep the layout of tellin's own tree, so that the paths between them hold.
const MANIFESTS: Files =
    kit!("plugins/sdk/Cargo.toml" <= "sdk.toml", "host/events/Cargo.toml" <= "events.toml");
const SDK: Files = kit!("sdk-src/" [
    "error.rs" "exports.rs" "hooks.rs" "later.rs" "lib.rs" "offers.rs" "plugin.rs" "session.rs" "state.rs" "steps.rs"
    "task.rs" "values.rs"
]);
const EVENTS: Files = kit!("events-src/" [
    "changes.rs" "claude.rs" "content.rs" "conversation.rs" "delegation.rs" "envelope.rs" "form.rs" "lib.rs"
    "lifecycle.rs" "line.rs" "timing.rs" "ui.rs"
]);
const WIT: Files = kit!("wit/" [
    "delegation.wit" "environment.wit" "dialogs.wit" "exports.wit" "hooks.wit" "imports.wit"
    "overlap.wit" "providers.wit" "sessions.wit" "types.wit" "world.wit"
]);

impl Language {
    /// The project's files, by the folder that they go in.
    fn files(self) -> &'static [(&'static str, Files)] {
        match self {
            Language::Ts => &[("", TYPESCRIPT), ("", &[("tellin.d.ts", TYPES)])],
            Language::Python => {
                &[("", PYTHON), ("", &[(".gitignore", "__pycache__/\n")]), ("wit/deps/tellin", WIT)]
            }
            Language::Rust => &[
                ("", RUST),
                ("", &[(".gitignore", "target/\n")]),
                ("tellin", MANIFESTS),
                ("tellin/plugins/sdk/src", SDK),
                ("tellin/host/events/src", EVENTS),
                ("tellin/wit", WIT),
            ],
        }
    }
}

pub(super) fn run(Args { name: folder, lang }: &Args) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    // What a command, a tool with its suffix and a crate can all be called.
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    ensure!(
        name.len() <= 48
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(is_allowed),
        Error::usage(format!(
            "{name:?} cannot name a plugin. Use up to 48 of a-z, 0-9, - and _, starting with a letter."
        ))
    );
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut it| it.next().is_none());
    ensure!(is_free, "{} exists already. Choose another name.", folder.display());

    for (subfolder, files) in lang.files() {
        for (file, text) in *files {
            let path = folder.join(subfolder).join(file);
            let text = text.replace("{{name}}", &name);
            let text = text.replace("{{identifier}}", &name.replace('-', "_"));
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, text))
                .with_context(|| format!("{} cannot be written", path.display()))?;
        }
    }

    let path = folder.to_string_lossy();
    let path = shlex::try_quote(&path)?;
    let (build, plugin) = match lang {
        Language::Ts => (String::new(), path.to_string()),
        _ => (format!("  tellin plugin build {path}\n"), format!("{path}/{name}.wasm")),
    };
    let test = format!("tellin plugin test {path} '/{name} you'");
    Ok(output::print(format_args!(
        "Created {path}. Next:\n{build}  {test}\n  tellin --plugin {plugin}"
    ))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copies_leave_no_file_out() {
        for (folder, files) in [("sdk-src", SDK), ("events-src", EVENTS), ("wit", WIT)] {
            let path = format!("{}/kit/{folder}", env!("CARGO_MANIFEST_DIR"));
            for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
                let name = entry.file_name();
                let is_listed = name == "script" || files.iter().any(|(file, _)| name == *file);
                assert!(is_listed, "Add {name:?} to the list for {folder} in {}.", file!());
            }
        }
    }
}
