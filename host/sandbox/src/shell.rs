//! A shell line that is running, with its output and errors in one stream.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tellin_base::{Result, error};
use tellin_events::Mode;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::process::{
    Capture, Ended, Exit, Keyboard, Process, find_program, is_runnable, open_terminal, output_pipe,
};
use crate::{Allowance, Sandbox, Trust};

/// How long output may still arrive after the shell exits, as from `> >(tee log)`.
pub const LAST_OUTPUT: Duration = Duration::from_millis(100);
const READ_SIZE: usize = 64 << 10;

pub struct Running {
    process: Process,
    output: Output,
    /// If it has a terminal.
    pub keyboard: Option<Keyboard>,
}

struct Output {
    pipe: pipe::Receiver,
    buffer: Vec<u8>,
}

/// A line for a shell, and where it runs.
pub struct ShellLine<'a> {
    pub shell: &'a Path,
    pub command: &'a str,
    pub cwd: &'a Path,
    /// Without one, it has no input.
    pub has_terminal: bool,
    /// It counts only if the line is confined.
    pub allowance: Allowance,
}

impl Sandbox {
    /// The shell that the model writes for.
    pub fn standard_shell(&self) -> PathBuf {
        let bash = find_program("bash", self.inherited(), &self.policy().workspace);
        bash.unwrap_or_else(|_| "/bin/sh".into())
    }

    /// The shell that `SHELL` names, or the standard one if it is not set. It fails where that
    /// cannot run a line.
    pub fn users_shell(&self) -> Result<PathBuf> {
        let named = self.inherited().get(OsStr::new("SHELL")).filter(|name| !name.is_empty());
        let Some(name) = named.map(|name| name.to_string_lossy()) else {
            return Ok(self.standard_shell());
        };
        // With no folder to start from, a relative path stays one, and is not runnable.
        let shell = find_program(&name, self.inherited(), Path::new("")).unwrap_or_default();
        let bars_logins = ["nologin", "false", "true"].iter().any(|name| shell.ends_with(name));
        if is_runnable(&shell) && !bars_logins {
            Ok(shell)
        } else {
            Err(error!("SHELL is {name}, which cannot run a command"))
        }
    }

    pub async fn start_shell(&self, line: ShellLine<'_>, trust: Trust) -> Result<Running> {
        let start = async {
            // The line must not pass for an option, and not every shell takes `--` after `-c`.
            let space = if line.command.starts_with(['-', '+']) { " " } else { "" };
            let command = format!("{space}{}", line.command);
            let argv = vec![line.shell.display().to_string(), "-c".into(), command];
            let (pipe, keyboard, reader, writer) = if line.has_terminal {
                let (pipe, keyboard, terminal) = open_terminal()?;
                (pipe, Some(keyboard), terminal.try_clone()?, terminal)
            } else {
                let (pipe, writer) = output_pipe()?;
                (pipe, None, File::open("/dev/null")?.into(), writer)
            };
            let stdio = [reader, writer.try_clone()?, writer];
            let process = self.spawn(argv, line.cwd, stdio, trust, line.allowance).await?;
            let output = Output { pipe, buffer: Vec::with_capacity(READ_SIZE) };
            Ok(Running { process, output, keyboard })
        };
        start.await.map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::ArgumentListTooLong => {
                "The command is too long for the system. Write it to a script and run that.".into()
            }
            _ => error!("Cannot start the command: {error}."),
        })
    }

    /// Starts a program. Where that first takes a long look at git's files, or a search for what the
    /// user's rules close, it is done off the runtime's threads.
    pub async fn spawn(
        &self,
        argv: Vec<String>,
        cwd: &Path,
        stdio: [OwnedFd; 3],
        trust: Trust,
        allowance: Allowance,
    ) -> io::Result<Process> {
        let sandbox = self.clone();
        let cwd = cwd.to_owned();
        let start = move || {
            let argv: Vec<&str> = argv.iter().map(String::as_str).collect();
            sandbox.start(&argv, &cwd, stdio, trust, allowance)
        };
        let has_rules = self.policy().restrictions.is_some();
        let is_brief = match trust {
            Trust::Unconfined => true,
            Trust::Confined(Mode::Workspace) => {
                self.note_earlier_commits().await;
                !has_rules && self.git().is_brief()
            }
            Trust::Confined(_) => !has_rules,
        };
        if is_brief { start() } else { tokio::task::spawn_blocking(start).await? }
    }

    pub fn capture(&self) -> Capture {
        let sandbox = std::sync::Arc::downgrade(&self.0);
        Capture::new(move || {
            Sandbox(sandbox.upgrade().ok_or(io::ErrorKind::NotFound)?).scratch()?.output_file()
        })
    }
}

impl Running {
    /// Passes output on until the shell exits, whatever still holds the pipe. Cancel-safe.
    pub async fn until_exit(&mut self, sink: &mut (impl FnMut(&[u8]) + Send)) -> Exit {
        tokio::select! {
            () = self.output.until_closed(sink) => {}
            _ = self.process.exit() => drop(timeout(LAST_OUTPUT, self.output.until_closed(sink)).await),
        }
        self.process.exit().await
    }

    /// Passes output on until the shell has exited and nothing holds the pipe.
    pub async fn until_silent(&mut self, sink: &mut (impl FnMut(&[u8]) + Send)) -> Exit {
        self.output.until_closed(sink).await;
        self.process.exit().await
    }

    /// Ends whatever still runs, and passes on what it says meanwhile.
    pub async fn end(self, sink: &mut (impl FnMut(&[u8]) + Send)) -> Ended {
        let Self { process, mut output, .. } = self;
        let mut ending = std::pin::pin!(process.end());
        tokio::select! {
            () = output.until_closed(sink) => ending.await,
            ended = &mut ending => {
                timeout(Duration::ZERO, output.until_closed(sink)).await.ok();
                ended
            }
        }
    }
}

impl Output {
    async fn until_closed(&mut self, sink: &mut impl FnMut(&[u8])) {
        while self.pipe.read_buf(&mut self.buffer).await.is_ok_and(|length| length > 0) {
            sink(&self.buffer);
            // A flood must not keep timers and cancels waiting.
            let is_flood = self.buffer.len() == self.buffer.capacity();
            self.buffer.clear();
            if is_flood {
                tokio::task::yield_now().await;
            }
        }
    }
}
