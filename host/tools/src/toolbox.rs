//! The handle that the tools share.

use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::{Agent, CancellationToken, Owner};
use tellin_events::Mode;
use tellin_sandbox::Sandbox;

use crate::builtin::Builtin;
use crate::mode::SelectMode;
use crate::{files, shell};

/// A cheap handle to the built-in tools of one workspace.
#[derive(Clone)]
pub struct Toolbox {
    pub sandbox: Sandbox,
    pub(crate) jobs: Arc<Mutex<shell::Jobs>>,
    /// What the user was told of each change to git's files that was put back.
    pub(crate) put_back: Arc<Mutex<Vec<String>>>,
    /// Takes back the questions that belong to no call.
    pub(crate) leaving: CancellationToken,
    pub(crate) files: Arc<files::Memory>,
}

impl Toolbox {
    pub fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            jobs: Arc::default(),
            put_back: Arc::default(),
            leaving: CancellationToken::new(),
            files: Arc::default(),
        }
    }

    /// Registers the seven tools, `!`, `/mode`, `/undo` and `/diff`, and sets the mode.
    pub fn install(&self, agent: &Agent, mode: Mode) {
        self.set_mode(agent, mode);
        agent.subscribe(self.files.clone());
        let owner = Owner::Host("tools");
        let tools = vec![
            files::Read(self.clone()).into_tool(),
            files::Write(self.clone()).into_tool(),
            files::Edit(self.clone()).into_tool(),
            files::Grep(self.clone()).into_tool(),
            files::Find(self.clone()).into_tool(),
            shell::Bash(self.clone()).into_tool(),
            shell::JobTool(self.clone()).into_tool(),
        ];
        agent.set_tools(owner.clone(), tools);
        agent.set_commands(
            owner,
            vec![
                Arc::new(shell::UserShell(self.clone())),
                Arc::new(SelectMode(self.clone())),
                Arc::new(files::Undo(self.clone())),
                Arc::new(files::Diff(self.clone())),
            ],
        );
    }
}
