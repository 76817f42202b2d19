//! What is kept of a command, a skill or an agent until it is used: its front matter's gist.

use std::path::Path;

use anyhow::{Context, ensure};
use tellin_base::text::shorten;
use tellin_events::claude::our_tool;

use super::arguments::Variables;
use crate::Folders;
use crate::markdown::front_matter::{self, Document};
use crate::markdown::{Entry, Notes, Walk};

/// Claude Code's limit, for `description` and `when_to_use` together.
const DESCRIPTION_BYTES: usize = 1536;
/// Of a first line that stands in for a description.
const FIRST_LINE_BYTES: usize = 160;
/// Nearly all front matter ends within this much of its file.
const HEAD_BYTES: usize = 4096;

/// Keys that do something in Claude Code, and nothing here.
const UNUSED_IN_PROMPTS: [&str; 5] = ["agent", "context", "effort", "hooks", "paths"];
const UNUSED_IN_AGENTS: [&str; 7] =
    ["background", "effort", "hooks", "initialPrompt", "isolation", "mcpServers", "memory"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Command,
    Skill,
    Agent,
}

/// How much of each file is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    /// Its front matter. A fault further down shows when the file is used.
    Head,
    Whole,
}

pub(crate) struct Item {
    pub kind: Kind,
    /// With its pack's name and its subfolders, where those count: `pack:api:test`.
    pub name: String,
    pub description: String,
    pub hint: Option<String>,
    pub is_for_model: bool,
    pub is_for_user: bool,
    pub file: Entry,
}

impl Item {
    /// `prefix` comes before the name that the file has, or gives itself.
    pub(super) fn load(
        kind: Kind,
        prefix: &str,
        file: Entry,
        reading: Reading,
        walk: &mut Walk,
    ) -> Option<Self> {
        let file = match reading {
            Reading::Head => match Self::peek(kind, prefix, file, &mut walk.notes) {
                Ok(item) => return item,
                Err(file) => file,
            },
            Reading::Whole => file,
        };
        let text = walk.notes.ok(file.read(&walk.reach.sandbox))?;
        let document = walk.notes.ok(parse(&file, &text))?;
        Self::of(kind, prefix, file, &document, &mut walk.notes)
    }

    /// Loads it from its start alone, or hands the file back.
    pub(super) fn peek(
        kind: Kind,
        prefix: &str,
        file: Entry,
        notes: &mut Notes,
    ) -> Result<Option<Self>, Entry> {
        let mut buffer = [0; HEAD_BYTES];
        match file.peek(&mut buffer).map(front_matter::parse) {
            Some(Ok(document)) if !document.body.is_empty() => {
                Ok(Self::of(kind, prefix, file, &document, notes))
            }
            _ => Err(file),
        }
    }

    fn of(
        kind: Kind,
        prefix: &str,
        file: Entry,
        document: &Document,
        notes: &mut Notes,
    ) -> Option<Self> {
        let own_name = document.text("name").filter(|_| kind != Kind::Command);
        let name = typeable(own_name.as_deref().unwrap_or(&name_by_place(kind, &file)));
        let description = document.text("description");
        let check = || {
            ensure!(!name.is_empty(), "its name has no letter or digit. Rename it.");
            ensure!(
                !document.body.is_empty() || kind != Kind::Command && description.is_some(),
                "it has no text to send. Write the prompt in it."
            );
            // Only in a plugin is any file among the agents one of them.
            ensure!(
                description.is_some() || kind != Kind::Agent || file.origin.pack().is_some(),
                "it has no `description` in its front matter. Add one that says when to use the agent."
            );
            Ok(())
        };
        notes.ok(check().with_context(|| format!("{} is left out", file.path.display())))?;
        note_unused_keys(kind, &file.real, document, notes);

        let mut description = description.unwrap_or_else(|| {
            let line = document.body.lines().next().unwrap_or_default();
            shorten(line.trim_start_matches(['#', ' ']), FIRST_LINE_BYTES).into()
        });
        if let Some(when) = document.text("when-to-use") {
            description = format!("{description} {when}");
        }
        description.truncate(description.floor_char_boundary(DESCRIPTION_BYTES));
        Some(Self {
            kind,
            name: if name.starts_with(prefix) { name } else { format!("{prefix}{name}") },
            description,
            hint: document.text("argument-hint"),
            is_for_model: document.flag("disable-model-invocation") != Some(true),
            is_for_user: document.flag("user-invocable") != Some(false),
            file,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.file.path.parent().unwrap_or(&self.file.path)
    }

    /// Those that do not depend on a session.
    pub(super) fn variables(&self, folders: &Folders) -> Variables {
        let mut places =
            vec![("CLAUDE_SKILL_DIR", self.folder()), ("CLAUDE_PROJECT_DIR", &folders.workspace)];
        if let Some(pack) = self.file.origin.pack() {
            places.extend([
                ("CLAUDE_PLUGIN_ROOT", &*pack.folder),
                ("CLAUDE_PLUGIN_DATA", &pack.data),
            ]);
        }
        places.into_iter().map(|(name, place)| (name, place.display().to_string())).collect()
    }
}

pub(super) fn parse<'a>(file: &Entry, text: &'a str) -> anyhow::Result<Document<'a>> {
    front_matter::parse(text).with_context(|| format!("{} is left out", file.path.display()))
}

/// `sonnet` and `inherit` name no model of ours, and the session's does the job.
pub(super) fn model<'a>(document: &'a Document) -> Option<&'a str> {
    document.word("model").filter(|model| model.contains('/'))
}

pub(super) fn name_by_place(kind: Kind, file: &Entry) -> std::borrow::Cow<'_, str> {
    let name = match kind {
        Kind::Skill => file.path.parent().and_then(Path::file_name),
        Kind::Command | Kind::Agent => file.path.file_stem(),
    };
    name.unwrap_or_default().to_string_lossy()
}

/// A name that can be typed after a slash: lower case, with dashes for spaces.
pub(super) fn typeable(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '/').filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    name.trim_start_matches(|c: char| !c.is_alphanumeric()).to_lowercase()
}

fn note_unused_keys(kind: Kind, file: &Path, document: &Document, notes: &mut Notes) {
    let keys = if kind == Kind::Agent { &UNUSED_IN_AGENTS[..] } else { &UNUSED_IN_PROMPTS };
    for key in keys.iter().filter(|key| document.has(key)) {
        notes.unused(file, format!("`{key}` is not used"));
    }
    if document.word("model").is_some_and(|word| word != "inherit") && model(document).is_none() {
        notes.unused(file, "`model` is not of the form provider/id, so the session's is used");
    }
    if document.word("shell").is_some_and(|shell| shell != "bash") {
        notes.unused(file, "`shell` is not used: shell lines run in bash");
    }
    if kind != Kind::Agent {
        return;
    }
    if document.word("permissionMode").is_some_and(|mode| !matches!(mode, "plan" | "default")) {
        notes.unused(file, "`permissionMode` is used only where it is `plan`");
    }
    // Claude Code's tools begin with a capital, and ours do not.
    let tools = document.list("tools", &[',', ' ']).unwrap_or_default();
    for name in tools.iter().filter_map(|tool| tool.split('(').next()) {
        if name.starts_with(char::is_uppercase) && name != "Skill" && our_tool(name) == name {
            notes.unused(file, format!("tellin has no tool {name}"));
        }
    }
}
