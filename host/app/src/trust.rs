//! A project's settings and MCP servers are inert until the user has trusted their exact content.
//! Its plugins are trusted one by one, by the plugin host.

use std::path::{Path, PathBuf};

use tellin_agent::Session;
use tellin_events::{Answer, Approval, Card, Question};
use tellin_session::Blobs;

use crate::{folders::Folders, text_file};

const SETTINGS: &str = ".tellin/config.toml";
const MCP_SERVERS: &str = ".mcp.json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    Trusted,
    Refused,
    /// The user has not seen this content.
    Undecided,
}

/// The project's files as they were read at launch. What was shown is what is used.
#[derive(Clone)]
pub struct Project {
    pub trust: Trust,
    /// Files that could not be read.
    pub faults: Vec<String>,
    workspace: PathBuf,
    files: Vec<(&'static str, String)>,
    /// Holds the user's decision and the digest of what it was about.
    record: PathBuf,
}

impl Project {
    pub fn read(folders: &Folders, trusted_for_this_run: bool) -> Self {
        let workspace = folders.workspace.clone();
        let name = Blobs::hash(workspace.as_os_str().as_encoded_bytes());
        let record = folders.data.join("projects").join(name);
        let mut project = Self {
            trust: Trust::Trusted,
            faults: Vec::new(),
            workspace,
            files: Vec::new(),
            record,
        };
        for name in [SETTINGS, MCP_SERVERS] {
            let path = project.workspace.join(name);
            match text_file::read(&path) {
                Ok(Some(text)) if path != folders.settings_file() => {
                    project.files.push((name, text))
                }
                Ok(_) => {}
                Err(error) => project.faults.push(format!("{error:#}")),
            }
        }
        if !project.files.is_empty() && !trusted_for_this_run {
            let recorded = text_file::read(&project.record).ok().flatten();
            let mut decisions = [Trust::Trusted, Trust::Refused].into_iter();
            let decided = decisions.find(|trust| recorded.as_ref() == Some(&project.entry(*trust)));
            project.trust = decided.unwrap_or(Trust::Undecided);
        }
        project
    }

    pub fn settings(&self) -> Option<(PathBuf, String)> {
        self.trusted(SETTINGS)
    }

    pub fn mcp_servers(&self) -> Option<(PathBuf, String)> {
        self.trusted(MCP_SERVERS)
    }

    /// The files that trust is about, for a message; `None` if the project has none.
    pub fn file_names(&self) -> Option<String> {
        let names: Vec<_> = self.files.iter().map(|(name, _)| *name).collect();
        (!names.is_empty()).then(|| names.join(" and "))
    }

    /// Shows the files to the user and records the decision.
    pub async fn ask(&self, session: &Session) -> anyhow::Result<Trust> {
        let approval = Approval {
            title: "Trust this project's settings?".into(),
            reason: "They can run programs outside the sandbox, turn the sandbox off, and send your keys and code to any server. You are asked again whenever they change.".into(),
            detail: self.files.iter().map(|(name, text)| Card::Text(format!("# {name}\n{text}"))).collect(),
            scope: None,
            ..Approval::default()
        };
        let answer = session.ask(None, Question::Approval(approval)).await;
        let trust = if answer == Answer::Yes { Trust::Trusted } else { Trust::Refused };
        text_file::write(&self.record, &self.entry(trust))?;
        Ok(trust)
    }

    fn trusted(&self, wanted: &str) -> Option<(PathBuf, String)> {
        let (name, text) = self.files.iter().find(|(name, _)| *name == wanted)?;
        (self.trust == Trust::Trusted).then(|| (self.workspace.join(Path::new(name)), text.clone()))
    }

    /// The record's text: its format version, the decision and the digest.
    fn entry(&self, trust: Trust) -> String {
        let digests = self
            .files
            .iter()
            .map(|(name, text)| format!("{name} {}\n", Blobs::hash(text.as_bytes())));
        let decision = if trust == Trust::Trusted { "trusted" } else { "refused" };
        format!("1 {decision}\n{}", digests.collect::<String>())
    }
}
