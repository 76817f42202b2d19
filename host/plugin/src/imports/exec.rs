//! `exec`: a granted program, with no shell, in the same sandbox as the agent's commands.

use std::time::Duration;

use tellin_tools::Exec;
use tokio::sync::OwnedSemaphorePermit;

use super::{Guest, Link, Task};
use crate::contract::api::exec::{self, Command, Output};
use crate::contract::api::programs::Launch;
use crate::contract::limits::{BODY_BYTES, IO_TIMEOUT, label, size};
use crate::contract::wit::Error;

type Variables = Vec<(String, String)>;

impl Link {
    async fn run(
        self,
        command: Command,
        env: Variables,
    ) -> Result<(Output, OwnedSemaphorePermit), Error> {
        let Command { program, args, cwd, stdin, timeout_ms } = command;
        let shown = label(program.clone());
        let exec = Exec {
            program: self.program(Launch { program, args, cwd, env, read_only: false })?,
            stdin: stdin.unwrap_or_default(),
            timeout: timeout_ms.map_or(IO_TIMEOUT, |ms| Duration::from_millis(ms.into())),
            max_output: BODY_BYTES,
        };
        let place = tokio::time::timeout(exec.timeout, self.shares.programs.acquire());
        let place = self.unless_cancelled(place).await?;
        let _place = place.map_err(|_| self.over_limit("programs at once"))?;
        let output =
            self.unless_cancelled(self.services.toolbox.exec(self.session(), exec)).await?;
        let output = output.map_err(|error| Error::Failed(error.into()))?;
        if output.truncated {
            let most = size(BODY_BYTES);
            return Err(self.over_limit(&format!("the output of {shown}, which is {most}")));
        }
        let held = self.hold(output.stdout.len() + output.stderr.len())?;
        Ok((
            Output { exit_code: Some(output.code), stdout: output.stdout, stderr: output.stderr },
            held,
        ))
    }
}

impl exec::Host for Guest {
    async fn run(&mut self, command: Command) -> Result<Output, Error> {
        Ok(self.link()?.clone().run(command, Vec::new()).await?.0)
    }

    fn start_run(&mut self, command: Command, env: Variables) -> Result<u32, Error> {
        self.link()?;
        let texts = env.iter().flat_map(|(name, value)| [name, value]).chain(&command.args);
        let texts = texts.chain([&command.program]).chain(&command.cwd);
        let given = texts.map(|text| text.len() + size_of::<String>()).sum::<usize>()
            + command.stdin.as_ref().map_or(0, Vec::len);
        self.start(Task::Work, given, |link| link.run(command, env))
    }

    async fn finish_run(&mut self, task: u32) -> Result<Output, Error> {
        Ok(self.finish::<(Output, OwnedSemaphorePermit)>(task).await?.0)
    }
}
