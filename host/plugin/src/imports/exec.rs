//! `exec`: a granted program, with no shell, in the same sandbox as the agent's commands.

use std::path::Path;
use std::time::Duration;

use tellin_tools::Exec;

use super::Guest;
use crate::contract::api::exec::{self, Command, Output};
use crate::contract::limits::{BODY_BYTES, IO_TIMEOUT, label, size};
use crate::contract::permission::Permission;
use crate::contract::wit::Error;

impl exec::Host for Guest {
    async fn run(&mut self, command: Command) -> Result<Output, Error> {
        let program = label(command.program);
        let link = self.permitted(Permission::Exec(program.clone()), &format!("run {program}"))?;
        let toolbox = &link.services.toolbox;
        let cwd = toolbox.sandbox.resolve(Path::new(command.cwd.as_deref().unwrap_or(".")));
        let cwd =
            cwd.ok().filter(|cwd| cwd.starts_with(link.session().cwd())).ok_or_else(|| {
                link.denied(&format!("run {program} there"), "The folder must be in the workspace.")
            })?;
        let exec = Exec {
            argv: [vec![program.clone()], command.args].concat(),
            cwd: Some(cwd),
            stdin: command.stdin.unwrap_or_default(),
            timeout: command.timeout_ms.map_or(IO_TIMEOUT, |ms| Duration::from_millis(ms.into())),
            max_output: BODY_BYTES,
            read_only: link.scope.read_only,
        };
        let output = link.unless_cancelled(toolbox.exec(link.session(), exec)).await?;
        let output = output.map_err(|error| Error::Failed(error.into()))?;
        if output.truncated {
            let most = size(BODY_BYTES);
            return Err(link.over_limit(&format!("the output of {program}, which is {most}")));
        }
        Ok(Output { exit_code: Some(output.code), stdout: output.stdout, stderr: output.stderr })
    }
}
