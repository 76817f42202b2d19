//! `AGENTS.md`, or else `CLAUDE.md`. The user's and the project's are part of the system prompt;
//! one in a subfolder joins the conversation when a tool first touches that folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{Agent, Hooks, Owner};
use tellin_events::{Body, Delivery, Level, Source, ToolCall, ToolResult, UserMessage};
use tellin_sandbox::Sandbox;

use crate::{folders::Folders, text_file};

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

pub struct Instructions {
    agent: Agent,
    folders: Folders,
    sandbox: Sandbox,
    /// The session, and the subfolders that have been looked into during it.
    visited: Mutex<(String, HashSet<PathBuf>)>,
    reported: Mutex<HashSet<String>>,
}

impl Instructions {
    pub fn install(agent: &Agent, folders: &Folders, sandbox: &Sandbox) -> Arc<Self> {
        let instructions = Arc::new(Self {
            agent: agent.clone(),
            folders: folders.clone(),
            sandbox: sandbox.clone(),
            visited: Mutex::default(),
            reported: Mutex::default(),
        });
        agent.set_hooks(Owner::Host("instructions"), Some(instructions.clone()));
        instructions
    }

    /// The names of the files that the model is given.
    pub fn in_force(&self, agent: &Agent) -> Vec<String> {
        self.standing().map(|(name, _)| name).chain(joined(agent)).collect()
    }

    /// The user's file, then the project's from its root down, each with its name.
    fn standing(&self) -> impl Iterator<Item = (String, String)> {
        let mut folders = self.folders.project_levels();
        folders.retain(|folder| *folder != self.folders.config);
        folders.insert(0, &self.folders.config);
        folders.into_iter().filter_map(|folder| self.read(folder))
    }

    fn read(&self, folder: &Path) -> Option<(String, String)> {
        let path = text_file::find(folder, &NAMES)?;
        match text_file::read_for_model(&path, path.canonicalize(), &self.sandbox) {
            Ok(text) => Some((self.folders.short(&path), text?.trim().to_owned()))
                .filter(|(_, text)| !text.is_empty()),
            Err(error) => {
                if self.reported.lock().insert(error.to_string()) {
                    self.agent.notice(Level::Warning, error.to_string());
                }
                None
            }
        }
    }

    /// The folders between the workspace and `path` that no call has touched before, outermost first.
    fn newly_touched(&self, path: &Path) -> Vec<PathBuf> {
        let workspace = &self.folders.workspace;
        let (session, mut visited) = (self.agent.snapshot().id, self.visited.lock());
        if visited.0 != session {
            *visited = (session, HashSet::new());
        }
        let inside = path
            .ancestors()
            .take_while(|folder| folder.starts_with(workspace) && folder != workspace);
        let mut new: Vec<_> =
            inside.map(Path::to_owned).filter(|folder| visited.1.insert(folder.clone())).collect();
        new.reverse();
        new
    }
}

#[async_trait]
impl Hooks for Instructions {
    async fn prompt_section(&self) -> Option<String> {
        let sections: Vec<_> = self.standing().map(|(name, text)| section(&name, &text)).collect();
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    async fn transform_result(&self, call: &ToolCall, _: &ToolResult) -> Option<ToolResult> {
        let path = self.sandbox.resolve(call.input["path"].as_str()?).ok()?;
        for (name, text) in self.newly_touched(&path).iter().filter_map(|folder| self.read(folder))
        {
            if !joined(&self.agent).contains(&name) {
                let message = UserMessage::text(section(&name, &text));
                let (display, source) =
                    (Some(format!("Instructions from {name}")), Source::Instructions(name));
                self.agent.send(UserMessage { display, source, ..message }, Delivery::Context);
            }
        }
        None
    }
}

fn section(name: &str, text: &str) -> String {
    format!("# Instructions from {name}\n\n{text}")
}

/// The subfolders' files that are in the session's log.
fn joined(agent: &Agent) -> Vec<String> {
    let names = agent.events().into_iter().filter_map(|event| match &event.body {
        Body::UserQueued(queued) => match &queued.message.source {
            Source::Instructions(name) => Some(name.clone()),
            _ => None,
        },
        _ => None,
    });
    names.collect()
}
