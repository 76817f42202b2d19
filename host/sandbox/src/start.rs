//! Starts a command, confined as far as it is not trusted.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use tellin_events::Mode;

use crate::confine::{Confinement, Rules};
use crate::process::{Environment, Launch, Process, find_program};
use crate::{Sandbox, SandboxState};

/// Nobody is there to page, edit or type a password.
const NON_INTERACTIVE: [(&str, &str); 11] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("MANPAGER", "cat"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("PYTHONUNBUFFERED", "1"),
    ("TERM", "dumb"),
    ("VISUAL", "false"),
];

/// Unless these are set, npm, Yarn and tsx load compiled code from `TMPDIR`, where a confined
/// command could have left it.
const CODE_CACHE_SWITCHES: [&str; 3] =
    ["DISABLE_V8_COMPILE_CACHE", "NODE_DISABLE_COMPILE_CACHE", "TSX_DISABLE_CACHE"];

/// Last words of variable names, as in `GITHUB_TOKEN` and `AWS_SECRET_ACCESS_KEY`.
const CREDENTIAL_ENDINGS: [&str; 9] = [
    "ACCESS_KEY",
    "APIKEY",
    "API_KEY",
    "CREDENTIALS",
    "PASSWORD",
    "PRIVATE_KEY",
    "SECRET",
    "SECRET_KEY",
    "TOKEN",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    /// In the sandbox, under this mode's rules.
    Confined(Mode),
    Unconfined,
}

impl Sandbox {
    /// The one way to start a command. It never falls back to less confinement than was asked.
    pub fn start(
        &self,
        argv: &[&str],
        cwd: &Path,
        stdio: [OwnedFd; 3],
        trust: Trust,
    ) -> io::Result<Process> {
        let (name, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        self.check_present(cwd)?;
        let mut env = self.child_environment();
        env.extend(NON_INTERACTIVE.map(|(name, value)| (name.into(), value.into())));
        env.insert("PWD".into(), cwd.into());
        let tmp = &self.scratch()?.tmp;
        env.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), tmp.into())));
        self.add_tellin_to_path(&mut env, trust);
        let (confinement, watch) = match trust {
            Trust::Unconfined => {
                env.extend(CODE_CACHE_SWITCHES.map(|name| (name.into(), "1".into())));
                (None, None)
            }
            Trust::Confined(mode) => {
                self.confine_environment(&mut env)?;
                (
                    Some(self.confinement(mode)?),
                    (mode == Mode::Workspace).then(|| self.git().watch()),
                )
            }
        };
        let program = find_program(name, &env, cwd)?;
        let confinement = confinement.as_deref();
        let launch = Launch { program: &program, args, env: &env, cwd, stdio, confinement };
        self.0.supervisor.spawn(launch, watch)
    }

    /// Starts a program of the user's own choosing, with exactly this environment and no sandbox.
    pub fn start_server(
        &self,
        name: &str,
        args: &[&str],
        env: &Environment,
        cwd: &Path,
        stdio: [OwnedFd; 3],
    ) -> io::Result<Process> {
        let program = &find_program(name, env, cwd)?;
        self.0.supervisor.spawn(Launch { program, args, env, cwd, stdio, confinement: None }, None)
    }

    /// The model is told to run `tellin plugin guide`, wherever tellin was started from. A folder
    /// that the agent can write to is not offered to a command that is not confined.
    fn add_tellin_to_path(&self, env: &mut Environment, trust: Trust) {
        if let Ok(tellin) = std::env::current_exe()
            && let Some(folder) = tellin.parent()
            && (trust != Trust::Unconfined || !self.is_writable(folder))
            && let Some(path) = env.get_mut(OsStr::new("PATH"))
            && !std::env::split_paths(path).any(|entry| entry == folder)
        {
            path.extend([":".as_ref(), folder.as_os_str()]);
        }
    }

    fn confine_environment(&self, env: &mut Environment) -> io::Result<()> {
        let is_kept = |name: &OsStr| self.0.settings.keep_env.iter().any(|kept| name == &**kept);
        env.retain(|name, _| {
            let upper = name.to_string_lossy().to_ascii_uppercase();
            is_kept(name) || !CREDENTIAL_ENDINGS.iter().any(|ending| upper.ends_with(ending))
        });
        let tmp = &self.scratch()?.tmp;
        // Git's housekeeping would detach, and so be stopped halfway when the command ends.
        let git = env.entry("GIT_CONFIG_PARAMETERS".into()).or_default();
        git.extend(
            [if git.is_empty() { "" } else { " " }, "'gc.autodetach=false'"].map(OsStr::new),
        );
        // Go refuses to build at all without a writable cache.
        env.entry("GOCACHE".into()).or_insert_with(|| tmp.join("go-build").into());
        Ok(())
    }

    fn confinement(&self, mode: Mode) -> io::Result<Arc<Confinement>> {
        let SandboxState::Active { abi, metadata } = *self.state() else {
            return Err(io::Error::other("there is no sandbox"));
        };
        let writes = mode != Mode::ReadOnly;
        let mut confinements = self.0.confinements.lock();
        let cached = &mut confinements[usize::from(writes)];
        if let Some(current) = cached.as_ref().filter(|cached| cached.is_current()) {
            return Ok(current.clone());
        }
        let (policy, scratch) = (self.policy(), self.scratch()?);
        let folders = policy.writable.iter().filter(|_| writes).chain([&scratch.tmp]);
        // One folder inside another could have been swapped for a link to anywhere.
        let folders =
            folders.filter(|folder| self.resolve(folder).is_ok_and(|real| real == **folder));
        let confinement = Confinement::new(&Rules {
            abi,
            metadata,
            writable: folders.map(|folder| folder.as_path()).collect(),
            secrets: &policy.secrets,
            network: self.0.settings.network,
        })?;
        Ok(cached.insert(Arc::new(confinement)).clone())
    }
}
