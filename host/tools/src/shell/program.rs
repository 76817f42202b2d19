//! A plugin's program, from its start to its end: an argument list with no shell, always in the
//! sandbox.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tellin_agent::{CancellationToken, Session};
use tellin_base::hosts::HostPattern;
use tellin_base::{Result, error, private};
use tellin_events::Mode;
use tellin_sandbox::{Allowance, Process, SandboxState, Trust, input_pipe, output_pipe};
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::gate::CommandGate;
use crate::Toolbox;

/// The status of a program that tellin ended: 128 plus SIGTERM.
const STOPPED: i32 = 143;

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The program, looked up on `PATH` unless it has a slash, and its arguments.
    pub argv: Vec<String>,
    /// Relative to the workspace, which is the default.
    pub cwd: Option<PathBuf>,
    pub variables: Vec<(String, String)>,
    /// What it may reach besides the hosts that the user has allowed.
    pub hosts: Vec<HostPattern>,
    /// Confine it as in `read-only` mode, whatever the mode is.
    pub read_only: bool,
    /// A pack's data folder, resolved. It is made, and the program can write there in any mode.
    pub data: Option<PathBuf>,
}

pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// The exit status once all of the program is gone, or 128 plus the signal that ended it.
pub type ExitStatus = watch::Receiver<Option<i32>>;

impl Toolbox {
    /// Starts a program that lives until it exits, `stop` is cancelled or the user's session closes.
    pub async fn spawn(
        &self,
        session: &Session,
        program: Program,
        stop: CancellationToken,
    ) -> Result<(Pipes, ExitStatus)> {
        let start = self.start_program(session, &program);
        let (mut process, pipes) =
            if program.read_only { start.await } else { self.undoably(session, start).await }?;
        if !program.read_only {
            self.keep_vigil();
        }
        let (exited, status) = watch::channel(None);
        let tools = self.clone();
        let root = session.root().clone();
        session.root().spawn(async move {
            let closing = root.closing();
            let exit = closing.run_until_cancelled(stop.run_until_cancelled(process.exit())).await;
            let reverted = process.end().await.reverted;
            exited.send_replace(Some(exit.flatten().map_or(STOPPED, |exit| exit.code())));
            tools.review_reverted(&root, reverted, &closing).await;
        });
        Ok((pipes, status))
    }

    /// Confines it as a command would be; `full` mode counts as `workspace`, since a plugin's grant
    /// is for the sandbox. It fails where there is none.
    pub(super) async fn start_program(
        &self,
        session: &Session,
        program: &Program,
    ) -> Result<(Process, Pipes)> {
        let gate = CommandGate::without_questions(self, session.root(), program.hosts.clone());
        let allowance = Allowance {
            gate: Arc::new(gate),
            writable: self.allowed(session).folders(),
            ..Allowance::default()
        };
        self.start_confined(program, session.mode(), allowance).await
    }

    pub(super) async fn start_confined(
        &self,
        program: &Program,
        mode: Mode,
        allowance: Allowance,
    ) -> Result<(Process, Pipes)> {
        let name = program.argv.first().ok_or("There is no program to run.")?;
        if let SandboxState::Unavailable(why) = self.sandbox.state() {
            return Err(error!(
                "Cannot run {name}: it may run only in the sandbox, and there is none ({why})."
            ));
        }
        let read_only = program.read_only || mode == Mode::ReadOnly;
        let trust = Trust::Confined(if read_only { Mode::ReadOnly } else { Mode::Workspace });
        let failed = |error: io::Error| error!("Cannot run {name}: {error}.");
        let cwd = self.sandbox.resolve(program.cwd.clone().unwrap_or_default()).map_err(failed)?;

        let (stdin, childs_stdin) = input_pipe().map_err(failed)?;
        let (stdout, childs_stdout) = output_pipe().map_err(failed)?;
        let (stderr, childs_stderr) = output_pipe().map_err(failed)?;
        let stdio = [childs_stdin, childs_stdout, childs_stderr];
        let own = Vec::from_iter(program.data.clone());
        own.iter().try_for_each(|folder| private::create_folder(folder)).map_err(failed)?;
        let mut variables = program.variables.clone();
        if program.data.is_some() {
            // A `__pycache__` would change the pack's digest.
            variables.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        }
        let allowance = Allowance { variables, own, ..allowance };
        let started = self.sandbox.spawn(program.argv.clone(), &cwd, stdio, trust, allowance).await;
        let process = started.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                error!("Cannot run {name}: {error}. If it is not executable, `chmod +x` it.")
            }
            _ => failed(error),
        })?;
        Ok((process, Pipes { stdin, stdout, stderr }))
    }
}
