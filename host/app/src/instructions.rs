//! `AGENTS.md`, or else `CLAUDE.md`. The user's and the project's are part of the system prompt;
//! one in a subfolder joins the conversation when a tool first touches that folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{Fold, Hooks, Registrar, Session};
use tellin_events::{Body, Delivery, Event, Level, Source, ToolCall, ToolResult, UserMessage};
use tellin_sandbox::Sandbox;

use crate::{folders::Folders, text_file};

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

pub struct Instructions {
    folders: Folders,
    sandbox: Sandbox,
}

/// What one session has come across.
#[derive(Default)]
struct Encountered {
    subfolders: Mutex<HashSet<PathBuf>>,
    faults: Mutex<HashSet<String>>,
}

/// The subfolders' files that are in the session's log.
#[derive(Default)]
struct Joined(Vec<String>);

impl Fold for Joined {
    fn apply(&mut self, event: &Event) {
        if let Body::UserQueued(queued) = &event.body
            && let Source::Instructions(name) = &queued.message.source
        {
            self.0.push(name.clone());
        }
    }
}

impl Instructions {
    pub fn install(registrar: &Registrar, folders: &Folders, sandbox: &Sandbox) -> Arc<Self> {
        let instructions = Arc::new(Self { folders: folders.clone(), sandbox: sandbox.clone() });
        registrar.add_fold::<Joined>();
        registrar.set_hooks(Some(instructions.clone()));
        instructions
    }

    /// The names of the files that the model is given.
    pub fn in_force(&self, session: &Session) -> Vec<String> {
        self.standing(session).map(|(name, _)| name).chain(joined(session)).collect()
    }

    /// The user's file, then the project's from its root down, each with its name.
    fn standing(&self, session: &Session) -> impl Iterator<Item = (String, String)> {
        let mut folders = self.folders.project_levels();
        folders.retain(|folder| *folder != self.folders.config);
        folders.insert(0, &self.folders.config);
        folders.into_iter().filter_map(|folder| self.read(folder, session))
    }

    fn read(&self, folder: &Path, session: &Session) -> Option<(String, String)> {
        let path = text_file::find(folder, &NAMES)?;
        match text_file::read_for_model(&path, path.canonicalize(), &self.sandbox) {
            Ok(text) => Some((self.folders.short(&path), text?.trim().to_owned()))
                .filter(|(_, text)| !text.is_empty()),
            Err(error) => {
                warn_once(session, error.to_string());
                None
            }
        }
    }

    /// The folders between the workspace and `path` that no call has touched before, outermost first.
    fn newly_touched(&self, path: &Path, session: &Session) -> Vec<PathBuf> {
        let workspace = &self.folders.workspace;
        let encountered = session.local::<Encountered>();
        let mut visited = encountered.subfolders.lock();
        let inside = path
            .ancestors()
            .skip(usize::from(!path.is_dir()))
            .take_while(|folder| folder.starts_with(workspace) && folder != workspace);
        let mut new: Vec<_> =
            inside.map(Path::to_owned).filter(|folder| visited.insert(folder.clone())).collect();
        new.reverse();
        new
    }
}

#[async_trait]
impl Hooks for Instructions {
    async fn prompt_section(&self, session: &Session) -> Option<String> {
        let mut files: Vec<_> = self.standing(session).collect();
        let lengths = files.iter().map(|(_, text)| text.len()).collect();
        let most = fair_share(lengths, session.room_for_instructions());
        for (name, text) in files.iter_mut().filter(|(_, text)| text.len() > most) {
            let kept = &text[..text.floor_char_boundary(most)];
            let kept = kept.rsplit_once('\n').map_or(kept, |(lines, _)| lines);
            let line = kept.lines().count() + 1;
            let warning = format!(
                "{name} is too long for this model's window, so it is left out from line {line} on. \
                 Shorten it, or choose another model with /model."
            );
            warn_once(session, warning);
            *text = format!("{kept}\n[Cut to fit the context. The file goes on at line {line}.]");
        }
        let sections: Vec<_> = files.iter().map(|(name, text)| section(name, text)).collect();
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    async fn transform_result(
        &self,
        call: &ToolCall,
        _: &ToolResult,
        session: &Session,
    ) -> Option<ToolResult> {
        let path = self.sandbox.resolve(call.input["path"].as_str()?).ok()?;
        for (name, text) in self
            .newly_touched(&path, session)
            .iter()
            .filter_map(|folder| self.read(folder, session))
        {
            if !joined(session).contains(&name) {
                let message = UserMessage::text(section(&name, &text));
                let (display, source) =
                    (Some(format!("Instructions from {name}")), Source::Instructions(name));
                session.send(UserMessage { display, source, ..message }, Delivery::Context);
            }
        }
        None
    }
}

/// The most that one text may keep for all to fit in `room`. Short ones stay whole.
fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

fn warn_once(session: &Session, text: String) {
    if session.local::<Encountered>().faults.lock().insert(text.clone()) {
        session.notice(Level::Warning, text);
    }
}

fn section(name: &str, text: &str) -> String {
    format!("# Instructions from {name}\n\n{text}")
}

fn joined(session: &Session) -> Vec<String> {
    session.fold(|joined: &Joined| joined.0.clone())
}
