//! A `bash` call's parameters, checked.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_events::Card;

use super::seconds::seconds;
use crate::Toolbox;

const MAX_TIMEOUT: f64 = 3600.0;
/// A long reason must not push the command out of the question's view.
const MAX_REASON: usize = 300;

#[derive(Deserialize)]
pub(crate) struct Input {
    command: String,
    workdir: Option<String>,
    timeout: Option<f64>,
    #[serde(default)]
    background: bool,
    #[serde(default)]
    terminal: bool,
    writable: Option<String>,
    #[serde(default)]
    unsandboxed: bool,
    reason: Option<String>,
}

#[derive(PartialEq)]
pub(super) struct Request {
    pub command: String,
    pub cwd: PathBuf,
    pub timeout: Option<Duration>,
    pub is_job: bool,
    pub has_terminal: bool,
    /// A further folder that it wants to write in, resolved.
    pub writable: Option<PathBuf>,
    pub unsandboxed: bool,
    reason: Option<String>,
}

impl Request {
    pub(super) fn new(input: Input, tools: &Toolbox) -> Result<Self> {
        let timeout =
            input.timeout.map(|given| seconds("timeout", given, MAX_TIMEOUT)).transpose()?;
        if timeout == Some(Duration::ZERO) {
            return Err(
                error!("Not run: a timeout of 0 leaves no time."; "Leave it out, or give more."),
            );
        }
        let cwd = match &input.workdir {
            None => tools.sandbox.policy().workspace.clone(),
            Some(workdir) => tools.locate(workdir)?.path,
        };
        if input.workdir.is_some() && !cwd.is_dir() {
            return Err(error!("Not run: the workdir {} is not a folder.", cwd.display()));
        }
        let writable = input.writable.filter(|folder| !folder.is_empty());
        let writable = writable.map(|folder| tools.locate(&folder)).transpose()?;
        Ok(Self {
            command: input.command,
            cwd,
            timeout,
            is_job: input.background || input.terminal,
            has_terminal: input.terminal,
            writable: writable.map(|located| located.path),
            unsandboxed: input.unsandboxed,
            reason: input.reason.filter(|reason| !reason.trim().is_empty()),
        })
    }

    /// What a question about it shows. The model's words are quoted, and come last.
    pub(super) fn detail(&self, tools: &Toolbox) -> Vec<Card> {
        let policy = tools.sandbox.policy();
        let mut cards = Vec::new();
        if self.cwd != policy.workspace {
            cards.push(Card::Text(format!("In the folder {:?}:", policy.show(&self.cwd))));
        }
        cards.push(Card::Code { language: "bash".into(), text: self.command.clone() });
        if let Some(reason) = &self.reason {
            let reason = reason.split_whitespace().collect::<Vec<_>>().join(" ");
            cards.push(Card::Text(format!("The model says: “{}”", shorten(&reason, MAX_REASON))));
        }
        cards
    }
}
