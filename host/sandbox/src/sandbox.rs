//! The handle through which paths are judged and processes are started.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::Allowed;
use crate::caches::{Lasting, Npmrc};
use crate::confine::{self, Confinement, Servers, Supervisors};
use crate::git::{GitGuard, History};
use crate::policy::Policy;
use crate::process::{Environment, Supervisor};
use crate::scratch::{self, Scratch};
use crate::{Protected, SandboxSettings, SandboxState, Secrets};

/// A cheap handle to one workspace's rules and processes. Everything is set up on first use.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Arc<Workspace>);

pub(crate) struct Workspace {
    workspace: PathBuf,
    pub settings: SandboxSettings,
    protected: Protected,
    environment: OnceLock<Environment>,
    policy: OnceLock<Arc<Policy>>,
    state: OnceLock<SandboxState>,
    pub git: OnceLock<Arc<GitGuard>>,
    pub history: History,
    scratch: Mutex<Option<Arc<Scratch>>>,
    pub supervisor: Supervisor,
    /// For `read-only` and for `workspace` mode.
    pub confinements: Mutex<[Option<Arc<Confinement>>; 2]>,
    pub servers: Arc<Servers>,
    pub supervisors: Supervisors,
    lasting: OnceLock<Option<Arc<Lasting>>>,
    /// Set up for the first confined command.
    pub provisions: OnceLock<crate::start::Provisions>,
    pub npmrc: Npmrc,
    secrets: OnceLock<Secrets>,
    /// Each folder that a grant may have opened in this run, for however short a time.
    pub opened: Mutex<BTreeSet<PathBuf>>,
}

impl Sandbox {
    pub fn new(workspace: &Path, settings: SandboxSettings, protected: Protected) -> Self {
        Self(Arc::new(Workspace {
            workspace: workspace.to_owned(),
            settings,
            protected,
            environment: OnceLock::new(),
            policy: OnceLock::new(),
            state: OnceLock::new(),
            git: OnceLock::new(),
            history: History::default(),
            scratch: Mutex::default(),
            supervisor: Supervisor::default(),
            confinements: Mutex::default(),
            servers: Arc::default(),
            supervisors: <_>::default(),
            lasting: OnceLock::new(),
            provisions: OnceLock::new(),
            npmrc: Npmrc::default(),
            secrets: OnceLock::new(),
            opened: Mutex::default(),
        }))
    }

    /// Stands in for the process's environment, `HOME` included. Call it before any other method.
    pub fn with_environment<'a>(
        self,
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.0.environment.get_or_init(|| variables.collect());
        self
    }

    /// Ends every command, job and MCP server, and removes the private temporary folder.
    pub async fn shutdown(&self) {
        self.0.supervisor.shutdown().await;
        self.0.scratch.lock().take();
    }

    pub fn settings(&self) -> &SandboxSettings {
        &self.0.settings
    }

    pub fn supervisor(&self) -> &Supervisor {
        &self.0.supervisor
    }

    /// What confines commands here. It is probed once.
    pub fn state(&self) -> &SandboxState {
        self.0.state.get_or_init(|| match self.0.settings.enabled {
            true => {
                let forced = self.inherited().get(std::ffi::OsStr::new("TELLIN_LANDLOCK_ABI"));
                confine::probe(forced.and_then(|abi| abi.to_str()?.parse().ok()))
            }
            false => SandboxState::Unavailable("sandbox.enabled is false in the settings".into()),
        })
    }

    /// Where a path really leads: from the workspace, through `~`, `$TMPDIR`, `..` and every
    /// link. It need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        self.policy().resolve(&self.expand_variables(path.as_ref())?)
    }

    /// Fails where `resolved` is in a workspace that is no longer there, and says so.
    pub fn check_present(&self, resolved: &Path) -> io::Result<()> {
        let workspace = &self.policy().workspace;
        if !resolved.starts_with(workspace) || workspace.is_dir() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the workspace {} is gone. It was renamed or deleted: the user can put it back, or \
             start tellin where it is now",
            workspace.display()
        )))
    }

    /// Whether a resolved path may hold credentials, so that reading it needs approval.
    pub fn is_secret(&self, resolved: &Path) -> bool {
        self.policy().is_secret(resolved)
    }

    /// Whether a resolved path is a secret, one of tellin's own files or one of git's, so that
    /// writing it needs approval wherever it is.
    pub fn is_protected(&self, resolved: &Path) -> bool {
        self.protection(resolved).is_some()
    }

    /// Why a resolved path needs approval even inside a writable folder.
    pub fn protection(&self, resolved: &Path) -> Option<&'static str> {
        self.policy().protection(resolved).or_else(|| {
            let reason = "Git uses it as a hook or as configuration, outside the sandbox.";
            self.git().covers(resolved).then_some(reason)
        })
    }

    /// Whether a confined command could change what `path` holds, or where it leads, in
    /// `workspace` mode and with the folders that the user has `allowed`.
    pub fn agent_can_write(&self, path: &Path, allowed: &Allowed) -> bool {
        self.writable_test(allowed)(path)
    }

    /// [`Sandbox::agent_can_write`] for many paths. It asks for the allowed folders only once.
    pub fn writable_test(&self, allowed: &Allowed) -> impl Fn(&Path) -> bool + use<'_> {
        let granted = self.granted_folders(allowed);
        move |path| {
            let is_writable = |step: &Path| {
                self.is_writable(step) || granted.iter().any(|folder| step.starts_with(folder))
            };
            let workspace = &self.policy().workspace;
            let path = workspace.join(path);
            // No command can change where the workspace's own `..` leads.
            let leaves_at_once = path.starts_with(workspace.join(".."));
            let steps = path.ancestors().filter(|step| !(leaves_at_once && step == workspace));
            let mut steps = steps.map(|step| self.resolve(step));
            steps.any(|step| step.map_or(true, |step| is_writable(&step)))
        }
    }

    /// Whether a folder that commands can write lies below a resolved path.
    pub fn holds_writable(&self, resolved: &Path, allowed: &Allowed) -> bool {
        let granted = self.granted_folders(allowed);
        granted.iter().chain(&self.policy().writable).any(|folder| folder.starts_with(resolved))
    }

    fn granted_folders(&self, allowed: &Allowed) -> Vec<PathBuf> {
        let mut folders = allowed.folders();
        folders.extend(self.0.opened.lock().iter().cloned());
        folders
    }

    pub fn is_writable(&self, resolved: &Path) -> bool {
        self.policy().is_writable(resolved)
            || self.is_temporary(resolved)
            || self.lasting().is_some_and(|lasting| lasting.holds(resolved))
    }

    /// Whether a resolved path is in the commands' private `TMPDIR`.
    pub fn is_temporary(&self, resolved: &Path) -> bool {
        self.0.scratch.lock().as_ref().is_some_and(|scratch| resolved.starts_with(&scratch.tmp))
    }

    pub fn policy(&self) -> &Arc<Policy> {
        self.0.policy.get_or_init(|| {
            let home = self.inherited().get(std::ffi::OsStr::new("HOME")).map(PathBuf::from);
            let home = home.filter(|home| home.is_absolute()).or_else(std::env::home_dir);
            Arc::new(Policy::new(&self.0.workspace, home, &self.0.settings, &self.0.protected))
        })
    }

    pub fn secrets(&self) -> &Secrets {
        self.0.secrets.get_or_init(|| {
            let policy = self.policy();
            let home = policy.home.as_deref();
            Secrets::new(&policy.workspace, home, self.inherited(), &self.0.settings.reveal)
        })
    }

    /// Takes the names and values of secrets that only tellin has seen, such as a provider's
    /// token, and has them masked. It does not keep the sandbox alive.
    pub fn secret_sink(&self) -> impl Fn(&str, &str) + Send + Sync + use<> {
        let workspace = Arc::downgrade(&self.0);
        move |name, value| {
            if let Some(workspace) = workspace.upgrade() {
                Sandbox(workspace).secrets().add(name, value);
            }
        }
    }

    pub fn git(&self) -> &Arc<GitGuard> {
        self.0.git.get_or_init(|| {
            let config_home = self.inherited().get(std::ffi::OsStr::new("XDG_CONFIG_HOME"));
            let tmp = self.scratch().ok().map(|scratch| scratch.tmp.clone());
            let policy = self.policy().clone();
            let lasting = self.lasting().cloned();
            GitGuard::new(self.policy(), config_home.map(PathBuf::from), move |path| {
                policy.is_writable(path)
                    || tmp.as_ref().is_some_and(|tmp| path.starts_with(tmp))
                    || lasting.as_ref().is_some_and(|lasting| lasting.holds(path))
            })
        })
    }

    pub(crate) fn lasting(&self) -> Option<&Arc<Lasting>> {
        let find = || {
            let policy = self.policy();
            let cache = policy.resolve(self.0.protected.cache.as_ref()?).ok()?;
            let project = policy.repository.tree.as_ref().unwrap_or(&policy.workspace);
            Some(Arc::new(Lasting::of(project, &cache)))
        };
        self.0.lasting.get_or_init(find).as_ref()
    }

    pub(crate) fn scratch(&self) -> io::Result<Arc<Scratch>> {
        let mut scratch = self.0.scratch.lock();
        if let Some(scratch) = &*scratch {
            return Ok(scratch.clone());
        }
        let created = Scratch::create(self.policy().scratch.file_name().unwrap_or_default())?;
        let place = created.root.parent().map(Path::to_owned).unwrap_or_default();
        std::thread::Builder::new().spawn(move || scratch::clear_abandoned(&place)).ok();
        Ok(scratch.insert(Arc::new(created)).clone())
    }

    pub fn inherited(&self) -> &Environment {
        self.0.environment.get_or_init(|| std::env::vars_os().collect())
    }

    /// Our environment without the provider keys.
    pub fn child_environment(&self) -> Environment {
        let mut environment = self.inherited().clone();
        for name in &self.0.protected.key_variables {
            environment.remove(std::ffi::OsStr::new(name));
        }
        environment
    }
}
