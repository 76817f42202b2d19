//! Starts a command, confined as far as it is not trusted.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tellin_events::Mode;

use crate::caches::{self, Lasting};
use crate::confine::{Confined, Confinement, Rules};
use crate::process::{Environment, Launch, Process, find_program};
use crate::reach::Reach;
use crate::scratch::Scratch;
use crate::{Allowance, Sandbox, SandboxState, environment};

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

pub(crate) struct Provisions {
    lasting: Option<Arc<Lasting>>,
    scripts: Vec<PathBuf>,
}

impl Sandbox {
    /// The one way to start a command. It never falls back to less confinement than was asked.
    pub fn start(
        &self,
        argv: &[&str],
        cwd: &Path,
        stdio: [OwnedFd; 3],
        trust: Trust,
        allowance: Allowance,
    ) -> io::Result<Process> {
        let (name, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        self.check_present(cwd)?;
        let mut env = self.child_environment();
        if allowance.server.is_some() {
            environment::keep_only_plain(&mut env);
        }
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
                let (reach, caches) = self.reach(mode, &allowance)?;
                self.confine_environment(&mut env, &reach, &caches)?;
                if allowance.server.is_some() {
                    // `uvx` locks this folder even to run a tool that it does not install.
                    env.insert("UV_TOOL_DIR".into(), caches.join("uv-tools").into());
                }
                let confinement = self.confinement(mode, reach)?;
                let watch =
                    (mode == Mode::Workspace).then(|| self.git().watch(&allowance.writable));
                (
                    Some(Confined {
                        confinement,
                        gate: allowance.gate,
                        supervisors: &self.0.supervisors,
                    }),
                    watch,
                )
            }
        };
        let program = find_program(name, &env, cwd)?;
        env.extend(
            allowance.variables.into_iter().map(|(name, value)| (name.into(), value.into())),
        );
        let confinement = confinement.as_ref();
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
        static TELLIN: LazyLock<io::Result<PathBuf>> = LazyLock::new(std::env::current_exe);
        if let Ok(tellin) = &*TELLIN
            && let Some(folder) = tellin.parent()
            && (trust != Trust::Unconfined || !self.is_writable(folder))
            && let Some(path) = env.get_mut(OsStr::new("PATH"))
            && !std::env::split_paths(path).any(|entry| entry == folder)
        {
            path.extend([":".as_ref(), folder.as_os_str()]);
        }
    }

    fn confine_environment(
        &self,
        env: &mut Environment,
        reach: &Reach,
        caches: &Path,
    ) -> io::Result<()> {
        let is_kept = |name: &OsStr| self.0.settings.keep_env.iter().any(|kept| name == &**kept);
        env.retain(|name, _| {
            let upper = name.to_string_lossy().to_ascii_uppercase();
            is_kept(name) || !CREDENTIAL_ENDINGS.iter().any(|ending| upper.ends_with(ending))
        });
        // Git's housekeeping would detach, and so be stopped halfway when the command ends.
        environment::append(env, "GIT_CONFIG_PARAMETERS", "'gc.autodetach=false'");
        let has_proxy = matches!(self.state(), SandboxState::Active { sockets: true, .. });
        if has_proxy && !self.0.settings.network {
            environment::use_proxy(env);
        }
        let scratch = self.scratch()?;
        // These would otherwise go to folders that the user's own tmux and ccache have made.
        env.retain(|name, _| name != "TMUX" && name != "TMUX_PANE");
        env.extend(
            ["TMUX_TMPDIR", "CCACHE_TEMPDIR"].map(|name| (name.into(), (&scratch.tmp).into())),
        );
        caches::redirect(env, reach, caches, &self.provisions(&scratch).scripts);
        match &self.policy().npmrc {
            Some(npmrc) => self.0.npmrc.offer(npmrc, scratch.root.join("npmrc"), env),
            None => Ok(()),
        }
    }

    /// Without these, tools still work with what the user has downloaded and within `TMPDIR`.
    fn provisions(&self, scratch: &Scratch) -> &Provisions {
        self.0.provisions.get_or_init(|| {
            let lasting = self.lasting().filter(|lasting| lasting.create().is_ok()).cloned();
            if let Some(lasting) = lasting.clone() {
                std::thread::Builder::new().spawn(move || lasting.prune()).ok();
            }
            let scripts = caches::write_scripts(&scratch.root, self.inherited());
            Provisions { lasting, scripts: scripts.unwrap_or_default() }
        })
    }

    /// Where it may write, and the one of those folders that holds its tools' caches.
    fn reach(&self, mode: Mode, allowance: &Allowance) -> io::Result<(Reach, PathBuf)> {
        let scratch = self.scratch()?;
        let policy = self.policy().clone();
        let mut provided = vec![scratch.tmp.clone()];
        provided.extend_from_slice(&allowance.own);
        let unreadable = policy.look_for_unreadable();
        let mut reach = Reach { policy, unreadable, provided, folders: Vec::new(), ledger: None };
        let lasting = || self.provisions(&scratch).lasting.as_ref();
        let mut caches = None;
        if mode != Mode::ReadOnly {
            reach.folders = [&reach.policy.writable[..], &allowance.writable].concat();
            reach.folders.retain(|folder| !reach.policy.is_withheld(folder));
            reach.ledger = lasting().map(|lasting| lasting.ledger.clone());
            caches = lasting().map(|lasting| lasting.caches.clone());
        }
        if let Some(server) = &allowance.server {
            caches = lasting().map(|lasting| lasting.caches_of(server)).transpose()?;
        }
        reach.provided.extend(caches.clone());
        Ok((reach, caches.unwrap_or_else(|| scratch.tmp.clone())))
    }

    fn confinement(&self, mode: Mode, reach: Reach) -> io::Result<Arc<Confinement>> {
        let SandboxState::Active { abi, metadata, sockets } = *self.state() else {
            return Err(io::Error::other("there is no sandbox"));
        };
        let writes = mode != Mode::ReadOnly;
        let mut confinements = self.0.confinements.lock();
        let cached = &mut confinements[usize::from(writes)];
        if let Some(current) = cached.as_ref().filter(|cached| cached.is_current(&reach)) {
            return Ok(current.clone());
        }
        let scratch = self.scratch()?;
        let confinement = Confinement::new(&Rules {
            abi,
            metadata,
            sockets,
            writes,
            tmp: &scratch.tmp,
            scratch: &scratch.root,
            reach,
            network: self.0.settings.network,
            servers: self.0.servers.clone(),
            environment: self.inherited(),
        })?;
        Ok(cached.insert(Arc::new(confinement)).clone())
    }
}
