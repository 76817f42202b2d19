//! Which paths the agent may read and write. The file tools and the sandbox both follow it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use tellin_base::path::{expand_home, resolve, resolve_below};
use tellin_base::{CLOCK_LAG, Stamp, last_change};

use crate::git::Repository;
use crate::{Protected, Restriction, Restrictions, SandboxSettings, scratch};

/// Credentials, relative to the home folder.
pub const HOME_SECRETS: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".claude/settings.json",
    ".codex/auth.json",
    ".config/chromium",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/op",
    ".config/rclone",
    ".docker/config.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".mozilla",
    ".netrc",
    ".npmrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pi/agent/auth.json",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".zsh_history",
    "Library/Keychains",
];

const SYSTEM_SECRETS: &[&str] =
    &["/etc/gshadow", "/etc/gshadow-", "/etc/shadow", "/etc/shadow-", "/run/secrets"];

pub(crate) type Unreadable = Arc<BTreeSet<PathBuf>>;

/// Every path in here is resolved.
#[derive(Debug)]
pub struct Policy {
    pub workspace: PathBuf,
    pub(crate) repository: Repository,
    /// What `workspace` mode may write to, apart from the private temporary folder.
    pub writable: Vec<PathBuf>,
    pub secrets: Vec<PathBuf>,
    /// tellin's own folders.
    pub own: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    /// This run's scratch folder, if it is in the usual place. The others there are secret.
    pub(crate) scratch: PathBuf,
    /// `~/.npmrc`, unless the user has made all of it secret.
    pub(crate) npmrc: Option<PathBuf>,
    pub restrictions: Option<Arc<dyn Restrictions>>,
    /// What those close to commands, with the secrets.
    unreadable: Mutex<Option<Unreadable>>,
    /// The files that those would close, as the commands that wrote them left them.
    commands_own: Mutex<HashMap<PathBuf, Stamp>>,
}

impl Policy {
    pub(crate) fn new(
        workspace: &Path,
        home: Option<PathBuf>,
        settings: &SandboxSettings,
        protected: &Protected,
    ) -> Self {
        let settled = |path: &Path| resolve(path).unwrap_or_else(|_| path.to_owned());
        let workspace = settled(workspace);
        let home = home.as_deref().map(settled);
        let full = |path: &PathBuf| {
            let path = workspace.join(expand_home(path, home.as_deref()));
            let in_home =
                home.as_ref().and_then(|home| Some((home, path.strip_prefix(home).ok()?)));
            let quickly = in_home.and_then(|(home, rest)| resolve_below(home.clone(), rest).ok());
            quickly.unwrap_or_else(|| settled(&path))
        };

        let repository = Repository::around(&workspace, home.as_deref());
        let mut writable = vec![workspace.clone()];
        writable.extend(settings.writable.iter().map(full));
        writable.extend(repository.tree.iter().chain(&repository.store).cloned());

        let in_home = home.iter().flat_map(|home| HOME_SECRETS.iter().map(|name| home.join(name)));
        let scratches = scratch::usual_place();
        let name = RandomState::new().hash_one(std::process::id()) >> 16;
        let scratch = scratches.join(format!("{name:012x}"));
        let npmrc = home.as_ref().map(|home| full(&home.join(".npmrc")));
        let npmrc = npmrc.filter(|npmrc| !settings.secrets.iter().any(|path| full(path) == *npmrc));
        let secrets = in_home
            .chain(SYSTEM_SECRETS.iter().map(PathBuf::from))
            .chain(protected.secrets.iter().chain(&settings.secrets).cloned())
            .map(|path| full(&path))
            // A tellin that another has started may be at work in that one's `TMPDIR`.
            .chain(Some(scratches).filter(|scratches| !workspace.starts_with(scratches)))
            .collect();
        let own = protected.folders.iter().map(full).collect();
        Self {
            workspace,
            repository,
            writable,
            secrets,
            own,
            home,
            scratch,
            npmrc,
            restrictions: protected.restrictions.clone(),
            unreadable: Mutex::default(),
            commands_own: Mutex::default(),
        }
    }

    /// Where a path from the model or a plugin really leads.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        resolve(&self.workspace.join(expand_home(path, self.home.as_deref())))
    }

    /// A resolved path as people and the model are shown it.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.workspace) {
            Ok(inner) if inner.as_os_str().is_empty() => ".".into(),
            Ok(inner) => inner.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        // Each file that is read or searched comes here, and a secret's last name rules most out.
        let names: Vec<_> = path.iter().collect();
        let occurs = |last: &OsStr| names.iter().any(|name| name.eq_ignore_ascii_case(last));
        let is_listed =
            self.secrets.iter().any(|it| it.file_name().is_none_or(occurs) && within(path, it));
        is_process_entry(path)
            || is_listed && !path.starts_with(&self.scratch)
            || self.on_reading(path) == Some(Restriction::Deny)
    }

    pub fn on_reading(&self, path: &Path) -> Option<Restriction> {
        self.restrictions.as_ref()?.on_reading(path)
    }

    pub fn on_writing(&self, path: &Path) -> Option<Restriction> {
        self.restrictions.as_ref()?.on_writing(path)
    }

    /// All that a confined command cannot read, as of the last look.
    fn unreadable(&self) -> Unreadable {
        let known = self.unreadable.lock().clone();
        known.unwrap_or_else(|| self.look_for_unreadable())
    }

    /// The same as of now. It is the same `Arc` unless that differs.
    pub(crate) fn look_for_unreadable(&self) -> Unreadable {
        let found = self.ruled_out();
        let mut known = self.unreadable.lock();
        let known = known.get_or_insert_with(|| Arc::new(self.secrets.iter().cloned().collect()));
        let Some(mut now) = found else { return known.clone() };
        now.retain(|path| !self.workspace.starts_with(path) && !self.is_commands_own(path));
        // One that was not found may only be hidden, as behind a folder's mode.
        let is_gone = |path: &Path| {
            path.symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
        };
        let kept = known.iter().filter(|path| self.secrets.contains(path) || !is_gone(path));
        let now: BTreeSet<_> = kept.cloned().chain(now).collect();
        if now != **known {
            *known = Arc::new(now);
        }
        known.clone()
    }

    fn ruled_out(&self) -> Option<Vec<PathBuf>> {
        let top = self.repository.tree.as_ref().unwrap_or(&self.workspace);
        Some(self.restrictions.as_ref()?.unreadable(top))
    }

    /// Notes what a confined command wrote, which began then and has just ended. Files' times are
    /// too coarse to tell that later from what the user wrote right after it.
    pub async fn note_command(self: Arc<Self>, began: SystemTime) {
        if self.restrictions.is_none() {
            return;
        }
        let is_new = move |file: Metadata| {
            file.is_file() && UNIX_EPOCH + last_change(&file) + CLOCK_LAG >= began
        };
        let note = move || {
            let own = self.ruled_out().into_iter().flatten().filter_map(|path| {
                let (stamp, _) = Stamp::of(&path)?;
                let is_own = self.is_commands_own(&path) || path.metadata().is_ok_and(is_new);
                is_own.then_some((path, stamp))
            });
            let own = own.collect();
            *self.commands_own.lock() = own;
        };
        tokio::task::spawn_blocking(note).await.ok();
    }

    /// A file that a command wrote last is no secret from the next, which may have to remove it.
    fn is_commands_own(&self, path: &Path) -> bool {
        let left = self.commands_own.lock().get(path).copied();
        left.is_some_and(|left| Stamp::of(path).is_some_and(|(now, _)| now == left))
    }

    /// Whether the path, or anything below it, is secret.
    pub fn holds_secret(&self, path: &Path) -> bool {
        let length = path.iter().map(OsStr::len).sum();
        let is_below =
            |secret: &PathBuf| secret.as_os_str().len() >= length && within(secret, path);
        self.is_secret(path) || self.secrets.iter().any(is_below)
    }

    /// Why a path needs approval even inside a writable folder.
    pub fn protection(&self, path: &Path) -> Option<&'static str> {
        if self.own.iter().any(|folder| within(path, folder)) {
            Some("It is one of tellin's own files.")
        } else if self.is_secret(path) {
            Some("It may hold credentials.")
        } else if path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
            || self.repository.store.as_ref().is_some_and(|store| within(path, store))
        {
            Some("It is git's own data, which can name programs that git runs outside the sandbox.")
        } else {
            None
        }
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether no command may write at a path, whatever folder it has been granted.
    pub(crate) fn is_barred(&self, path: &Path) -> bool {
        self.own.iter().chain(&*self.unreadable()).any(|barred| within(path, barred))
    }

    /// Whether a folder holds something barred, or the home folder.
    pub(crate) fn holds_barred(&self, folder: &Path) -> bool {
        let unreadable = self.unreadable();
        let mut held = self.own.iter().chain(&*unreadable).chain(&self.home);
        !self.is_barred(folder) && held.any(|path| within(path, folder))
    }

    /// Whether granting `folder` to commands covers `place`. The home folder never comes along,
    /// since shells and much else run what is in it.
    pub(crate) fn grants(&self, folder: &Path, place: &Path) -> bool {
        let home = self.home.as_ref().filter(|home| within(home, folder));
        place.starts_with(folder) && !home.is_some_and(|home| within(place, home))
    }

    /// Whether commands get nothing of a folder that is granted: `/`, the home folder, or one that
    /// is protected.
    pub fn is_withheld(&self, folder: &Path) -> bool {
        folder.parent().is_none() || self.is_barred(folder) || !self.grants(folder, folder)
    }
}

/// Like `starts_with`, but blind to ASCII case, as some file systems are.
fn within(path: &Path, folder: &Path) -> bool {
    let mut names = path.iter();
    folder.iter().all(|name| names.next().is_some_and(|own| own.eq_ignore_ascii_case(name)))
}

/// `/proc/PID` holds a process's environment and memory, and ours has the provider keys.
fn is_process_entry(path: &Path) -> bool {
    let name = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
    name.is_some_and(|name| name == "kcore" || name.as_encoded_bytes()[0].is_ascii_digit())
}
