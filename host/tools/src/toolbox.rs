//! The handle that the tools share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::{Owner, Registrar};
use tellin_sandbox::{Allowed, Sandbox};

use crate::builtin::Builtin;
use crate::git_vigil::Vigil;
use crate::mode::SelectMode;
use crate::rights::{Briefing, Permissions, Told};
use crate::{files, shell, undo};

/// A cheap handle to the built-in tools of one workspace.
#[derive(Clone)]
pub struct Toolbox {
    pub sandbox: Sandbox,
    /// What holds for every session. [`Toolbox::allowed`] adds a session's own.
    pub(crate) allowed: Allowed,
    /// What the user was told of each change to git's files that was put back.
    pub(crate) put_back: Arc<Mutex<Vec<String>>>,
    pub(crate) vigil: Arc<Vigil>,
    pub(crate) changing: Arc<Mutex<()>>,
    pub(crate) checkpoints: Arc<undo::Checkpoints>,
}

impl Toolbox {
    /// `checkpoints` is a folder that the sandbox protects.
    pub fn new(sandbox: Sandbox, checkpoints: PathBuf, allowed: Allowed) -> Self {
        let checkpoints = Arc::new(undo::Checkpoints::at(checkpoints));
        Self {
            sandbox,
            allowed,
            put_back: Arc::default(),
            vigil: Arc::default(),
            changing: Arc::default(),
            checkpoints,
        }
    }

    /// Whether the agent could change what `path` holds, or where it leads.
    pub fn agent_can_write(&self, path: &Path) -> bool {
        self.sandbox.agent_can_write(path, &self.allowed)
    }

    /// The same, for many paths.
    pub fn writable_test(&self) -> impl Fn(&Path) -> bool {
        self.sandbox.writable_test(&self.allowed)
    }

    /// The same, for `path` or anything below it.
    pub fn agent_can_write_within(&self, path: &Path) -> bool {
        let holds_writable = |real: PathBuf| self.sandbox.holds_writable(&real, &self.allowed);
        self.agent_can_write(path) || self.sandbox.resolve(path).map_or(true, holds_writable)
    }

    /// Registers the seven tools, the user's shell lines, `/mode`, `/permissions` and undo.
    pub fn install(&self, registrar: &Registrar) {
        self.vigil.registrar.get_or_init(|| registrar.clone());
        registrar.add_fold::<files::Seen>();
        registrar.add_fold::<undo::Ledger>();
        registrar.set_hooks(Some(Arc::new(undo::Recorder(self.clone()))));
        crate::secrets::install(&self.sandbox, registrar);
        registrar.add_fold::<Told>();
        registrar.of(Owner::Host("rights")).set_hooks(Some(Arc::new(Briefing(self.clone()))));
        let tools = vec![
            files::Read(self.clone()).into_tool(),
            files::Write(self.clone()).into_tool(),
            files::Edit(self.clone()).into_tool(),
            files::Grep(self.clone()).into_tool(),
            files::Find(self.clone()).into_tool(),
            shell::Bash(self.clone()).into_tool(),
            shell::JobTool(self.clone()).into_tool(),
        ];
        registrar.set_tools(tools);
        let sandbox = self.sandbox.clone();
        registrar.set_cutter(Arc::new(move |text, room| {
            let mut capture = sandbox.capture();
            capture.push(text.as_bytes());
            capture.take(room)
        }));
        registrar.set_shell(Arc::new(shell::UserShell(self.clone())));
        registrar.set_commands(vec![
            Arc::new(SelectMode(self.clone())),
            Arc::new(Permissions(self.clone())),
            Arc::new(undo::Undo(self.clone())),
            Arc::new(undo::Redo(self.clone())),
            Arc::new(undo::Diff(self.clone())),
        ]);
    }
}
