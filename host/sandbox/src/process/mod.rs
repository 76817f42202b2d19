//! Child processes: the one way to start them, and the promise that they end.

mod capture;
mod group;
mod launch;
mod terminal;
mod watchdog;

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

pub use capture::Capture;
use group::Group;
use parking_lot::Mutex;
pub use terminal::Keyboard;
pub(crate) use terminal::open_terminal;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use watchdog::Watchdog;

use crate::confine::Confined;
use crate::git::{Reverted, Watch};

pub type Environment = std::collections::BTreeMap<OsString, OsString>;

/// A program to start in a session of its own. Its only terminal is its input, if that is one.
pub(crate) struct Launch<'a> {
    pub program: &'a Path,
    pub args: &'a [&'a str],
    pub env: &'a Environment,
    pub cwd: &'a Path,
    /// Standard input, output and error.
    pub stdio: [OwnedFd; 3],
    pub(crate) confinement: Option<&'a Confined<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// The status as a shell reports it.
    pub fn code(self) -> i32 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(out, "exit {code}"),
            Exit::Signal(signal) => write!(out, "signal {signal}"),
        }
    }
}

/// Owns every child, so that none outlives tellin.
#[derive(Default)]
pub struct Supervisor {
    pub tasks: TaskTracker,
    pub closing: CancellationToken,
    /// Started with the first child.
    watchdog: Mutex<Option<Arc<Mutex<Watchdog>>>>,
}

/// A running child. Dropping it ends the child and all that it started.
pub struct Process {
    exit: Option<Exit>,
    exited: oneshot::Receiver<Exit>,
    ended: oneshot::Receiver<Ended>,
    stop: DropGuard,
}

/// How a process and everything that it started came to an end.
#[derive(Default)]
pub struct Ended {
    /// Other processes of its group outlived it, and were stopped.
    pub left_others: bool,
    pub reverted: Vec<Reverted>,
}

impl Supervisor {
    /// `watch` is checked once the last process of the group is gone, however that comes about.
    pub(crate) fn spawn(&self, launch: Launch, watch: Option<Watch>) -> io::Result<Process> {
        if self.closing.is_cancelled() {
            return Err(io::Error::other("tellin is shutting down"));
        }
        let mut group = Group::start(launch, self.watchdog()?)?;
        let stop = self.closing.child_token();
        let (send_exit, exited) = oneshot::channel();
        let (send_end, ended) = oneshot::channel();
        let process = Process { exit: None, exited, ended, stop: stop.clone().drop_guard() };
        self.tasks.spawn(async move {
            let mut left_others = false;
            if let Some(exit) = stop.run_until_cancelled(group.leader_exit()).await {
                send_exit.send(exit).ok();
                stop.cancelled().await;
                left_others = group.end().await;
            } else {
                group.end().await;
            }
            drop(group);
            let reverted = match watch {
                Some(watch) => watch.end().await,
                None => Vec::new(),
            };
            send_end.send(Ended { left_others, reverted }).ok();
        });
        Ok(process)
    }

    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.watchdog.lock().take();
    }

    fn watchdog(&self) -> io::Result<Arc<Mutex<Watchdog>>> {
        let mut watchdog = self.watchdog.lock();
        match &*watchdog {
            Some(started) => Ok(started.clone()),
            None => {
                let started = Watchdog::start().map_err(|error| {
                    io::Error::other(format!("/bin/sh did not start ({error})"))
                })?;
                Ok(watchdog.insert(Arc::new(Mutex::new(started))).clone())
            }
        }
    }
}

impl Process {
    /// Waits for the child itself, not for what it started. Cancel-safe.
    pub async fn exit(&mut self) -> Exit {
        let exit = match self.exit {
            Some(exit) => exit,
            None => (&mut self.exited).await.unwrap_or(Exit::Signal(libc::SIGTERM)),
        };
        *self.exit.insert(exit)
    }

    /// Ends whatever still runs: TERM, then KILL after a grace period.
    pub async fn end(self) -> Ended {
        drop(self.stop);
        self.ended.await.unwrap_or_default()
    }
}

/// A pipe from a child: our end, and the child's.
pub fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}

/// A pipe to a child: our end, and the child's.
pub fn input_pipe() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Sender::from_owned_fd(writer.into())?, reader.into()))
}

/// Looks a program up as a shell would, but never in a relative entry of `PATH`, where the agent
/// could have put it.
pub(crate) fn find_program(name: &str, env: &Environment, cwd: &Path) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(cwd.join(name));
    }
    let path =
        env.get(OsStr::new("PATH")).map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |p| &**p);
    let mut candidates = std::env::split_paths(path).map(|folder| folder.join(name));
    let found = candidates.find(|file| is_runnable(file));
    found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("{name} is not on PATH")))
}

pub(crate) fn is_runnable(file: &Path) -> bool {
    file.is_absolute()
        && file.is_file()
        && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}
