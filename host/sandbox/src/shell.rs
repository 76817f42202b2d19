//! A shell line that is running, with its output and errors in one stream.

use std::fs::File;
use std::io;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::process::{Capture, Ended, Exit, Process, find_program, output_pipe};
use crate::{Sandbox, Trust};

/// How long output may still arrive after the shell exits, as from `> >(tee log)`.
pub const LAST_OUTPUT: Duration = Duration::from_millis(100);
const READ_SIZE: usize = 64 << 10;

pub struct Running {
    process: Process,
    output: Output,
}

struct Output {
    pipe: pipe::Receiver,
    buffer: Vec<u8>,
}

impl Sandbox {
    pub fn start_shell(&self, command: &str, trust: Trust) -> Result<Running, String> {
        let start = || {
            let cwd = &self.policy().workspace;
            let bash = find_program("bash", self.inherited(), cwd).ok();
            let shell = bash.as_deref().and_then(|bash| bash.to_str()).unwrap_or("/bin/sh");
            let (pipe, writer) = output_pipe()?;
            let stdio = [File::open("/dev/null")?.into(), writer.try_clone()?, writer];
            let process = self.start(&[shell, "-c", "--", command], cwd, stdio, trust)?;
            Ok(Running { process, output: Output { pipe, buffer: Vec::with_capacity(READ_SIZE) } })
        };
        start().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::ArgumentListTooLong => {
                "The command is too long for the system. Write it to a script and run that.".into()
            }
            _ => format!("Cannot start the command: {error}."),
        })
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
        let Self { process, mut output } = self;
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
