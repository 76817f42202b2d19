//! `programs`: a granted program that stays alive, with pipes to it.

use std::path::{Path, PathBuf};

use tellin_tools::{Pipes, Program};
use tokio_util::sync::CancellationToken;

use super::own_files::below;
use super::pipes::Pipe;
use super::{Guest, Link, Task};
use crate::contract::api::programs::{self, Launch};
use crate::contract::limits::{PROGRAMS, VARIABLES, label};
use crate::contract::permission::{OWN_PROGRAM, Permission};
use crate::contract::wit::Error;

/// A name stays a name, and a path is taken from `folder`. No link is followed, since what it leads
/// to is confined all the same.
fn located(program: &str, folder: &Path) -> PathBuf {
    if program.contains('/') { folder.join(program).components().collect() } else { program.into() }
}

impl Link {
    /// The first word of the command line, if the plugin may run this from `cwd`.
    fn granted_program(&self, program: String, cwd: &Path) -> Result<String, Error> {
        let wanted = located(&program, cwd);
        let is_granted = |grant: &Permission| match grant {
            Permission::Exec(granted) => located(granted, self.session().cwd()) == wanted,
            _ => false,
        };
        if !program.starts_with(OWN_PROGRAM) && self.manifest.permissions.iter().any(is_granted) {
            return Ok(program);
        }
        let package = &self.plugin.found.path;
        let by_path = below(package, &program).map(|file| file.to_string_lossy().into_owned());
        let by_path = by_path.as_deref().map(|file| file.trim_start_matches("node_modules/.bin/"));
        let own = program.strip_prefix(OWN_PROGRAM).or(by_path);
        let name = label(own.map_or_else(|| program.clone(), |own| format!("{OWN_PROGRAM}{own}")));
        let needed = Permission::Exec(name.clone());
        let Some(own) = own.filter(|_| self.manifest.permissions.contains(&needed)) else {
            return Err(self.plugin.ungranted(&format!("run {name}"), &needed));
        };
        let file = self.script.as_ref().and_then(|script| script.program(own)).ok_or_else(|| {
            Error::NotFound(format!(
                "Plugin {} has no program {own}. Name one of its files, or a `bin` of its own or \
                 of a package in its `dependencies`.",
                self.plugin.name()
            ))
        })?;
        Ok(package.join(file).to_string_lossy().into_owned())
    }

    /// The data folder of the pack that a program is run for, if the plugin may write there.
    fn pack_data(&self, env: &[(String, String)]) -> Option<PathBuf> {
        let (_, named) = env.iter().find(|(name, _)| name == "CLAUDE_PLUGIN_DATA")?;
        let named = Path::new(named);
        let covers =
            |grant: &Permission| matches!(grant, Permission::Write(it) if named.starts_with(it));
        let is_packs = self.services.packs.list().iter().any(|pack| pack.data == named);
        let is_granted = is_packs && self.manifest.permissions.iter().any(covers);
        self.services.toolbox.sandbox.resolve(named).ok().filter(|_| is_granted)
    }

    /// Checks a launch against the grant.
    pub(super) fn program(&self, launch: Launch) -> Result<Program, Error> {
        let Launch { program, args, cwd, env, read_only } = launch;
        let shown = label(program.clone());
        let workspace = self.session().cwd();
        let cwd = self.services.toolbox.sandbox.resolve(Path::new(cwd.as_deref().unwrap_or(".")));
        let cwd = cwd.ok().filter(|cwd| cwd.starts_with(workspace));
        let program = self.granted_program(program, cwd.as_deref().unwrap_or(workspace))?;
        if self.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let cwd = cwd.ok_or_else(|| {
            self.denied(&format!("run {shown} there"), "The folder must be in the workspace.")
        })?;
        let is_name = |name: &str| !name.is_empty() && !name.contains('=');
        if env.len() > VARIABLES || !env.iter().all(|(name, _)| is_name(name)) {
            let rule =
                format!("A program takes up to {VARIABLES} variables, with no = in their names.");
            return Err(Error::Invalid(rule));
        }
        Ok(Program {
            argv: [vec![program], args].concat(),
            cwd: Some(cwd),
            data: self.pack_data(&env),
            variables: env,
            hosts: self.hosts(),
            read_only: read_only || self.scope.read_only,
        })
    }
}

impl programs::Host for Guest {
    async fn spawn(&mut self, launch: Launch) -> Result<programs::Program, Error> {
        self.check_room_for_pipes(3)?;
        let link = self.link()?.clone();
        let program = link.program(launch)?;
        let place = link.shares.programs.clone().try_acquire_owned();
        let place =
            place.map_err(|_| link.over_limit(&format!("programs, which is {PROGRAMS}")))?;
        let stop = CancellationToken::new();
        let unless_kept = stop.clone().drop_guard();
        let spawned = link.services.toolbox.spawn(link.session(), program, stop.clone()).await;
        let (Pipes { stdin, stdout, stderr }, mut status) =
            spawned.map_err(|error| Error::Failed(error.into()))?;
        // Its place is free once it is gone, not once the plugin has lost interest.
        let mut ended = status.clone();
        tokio::spawn(async move {
            ended.wait_for(Option::is_some).await.ok();
            drop(place);
        });
        let exit = self.start(Task::Idle, 0, |_| async move {
            let _kept = unless_kept;
            let code = status.wait_for(Option::is_some).await.ok().and_then(|code| *code);
            code.ok_or(Error::Cancelled)
        })?;
        self.tasks.stop_with(exit, stop);
        Ok(programs::Program {
            stdin: self.pipes.add(Pipe::input(stdin)),
            stdout: self.pipes.add(Pipe::output(stdout)),
            stderr: self.pipes.add(Pipe::output(stderr)),
            exit,
        })
    }

    fn kill(&mut self, exit: u32) {
        self.tasks.stop(exit);
    }

    async fn finish_exit(&mut self, exit: u32) -> Result<i32, Error> {
        self.finish(exit).await
    }
}
