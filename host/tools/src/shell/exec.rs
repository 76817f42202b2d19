//! Runs a plugin's program to its end, and collects what it prints.

use std::time::Duration;

use tellin_agent::{CancellationToken, Session};
use tellin_base::{Result, error};
use tellin_sandbox::LAST_OUTPUT;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

use super::program::{Pipes, Program};
use crate::Toolbox;

#[derive(Clone, Debug)]
pub struct Exec {
    pub program: Program,
    pub stdin: Vec<u8>,
    pub timeout: Duration,
    /// The most bytes kept of each stream.
    pub max_output: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExecOutput {
    /// The exit status, or 128 plus the signal that ended it.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// A stream went past `max_output`.
    pub truncated: bool,
}

impl Toolbox {
    /// Dropping the future ends the program.
    pub async fn exec(&self, session: &Session, exec: Exec) -> Result<ExecOutput> {
        // In a task of its own, so that the user hears of a change to git's files however it ends.
        let tools = self.clone();
        let session = session.clone();
        let dropped = CancellationToken::new();
        let _stop = dropped.clone().drop_guard();
        let run = async move {
            let read_only = exec.program.read_only;
            let program = tools.run_program(&session, exec, &dropped);
            if read_only { program.await } else { tools.undoably(&session, program).await }
        };
        self.sandbox.supervisor().tasks.spawn(run).await.map_err(|error| error.to_string())?
    }

    async fn run_program(
        &self,
        session: &Session,
        exec: Exec,
        dropped: &CancellationToken,
    ) -> Result<ExecOutput> {
        let (mut process, Pipes { mut stdin, stdout, stderr }) =
            self.start_program(session, &exec.program).await?;
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let feed = async {
            // A program need not read its input.
            stdin.write_all(&exec.stdin).await.ok();
            drop(stdin);
        };
        let streams = async {
            tokio::join!(
                feed,
                keep(stdout, &mut out, exec.max_output),
                keep(stderr, &mut err, exec.max_output)
            )
        };
        let finish = async {
            let mut streams = std::pin::pin!(streams);
            tokio::select! {
                _ = &mut streams => {}
                _ = process.exit() => drop(tokio::time::timeout(LAST_OUTPUT, streams).await),
            }
            process.exit().await
        };
        let finish = self.vigil.in_foreground.track_future(finish);
        let exit = dropped.run_until_cancelled(tokio::time::timeout(exec.timeout, finish)).await;
        self.review_reverted(session, process.end().await.reverted, &session.closing()).await;

        let exit = exit.and_then(Result::ok).ok_or_else(|| {
            error!("{} timed out after {:?} and was stopped.", exec.program.argv[0], exec.timeout)
        })?;
        let truncated = out.len().max(err.len()) > exec.max_output;
        out.truncate(exec.max_output);
        err.truncate(exec.max_output);
        Ok(ExecOutput { code: exit.code(), stdout: out, stderr: err, truncated })
    }
}

/// Keeps one byte more than `limit`, to show that there was more, and drains the rest.
async fn keep(mut stream: pipe::Receiver, kept: &mut Vec<u8>, limit: usize) {
    let mut first = (&mut stream).take((limit as u64).saturating_add(1));
    while first.read_buf(kept).await.is_ok_and(|length| length > 0) {}
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok();
}
