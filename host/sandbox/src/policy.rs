//! Which paths the agent may read and write. The file tools and the sandbox both follow it.

use std::io;
use std::path::{Path, PathBuf};

use tellin_base::path::{expand_home, resolve};
use tellin_events::Mode;

use crate::git::Repository;
use crate::{Protected, SandboxSettings};

/// Credentials, relative to the home folder.
pub const HOME_SECRETS: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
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

/// Every path in here is resolved.
#[derive(Debug)]
pub struct Policy {
    pub workspace: PathBuf,
    pub(crate) repository: Repository,
    /// What `workspace` mode may write to, apart from the private temporary folder.
    pub writable: Vec<PathBuf>,
    pub secrets: Vec<PathBuf>,
    own: Vec<PathBuf>,
    pub home: Option<PathBuf>,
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
        let full = |path: &PathBuf| settled(&workspace.join(expand_home(path, home.as_deref())));

        let repository = Repository::around(&workspace, home.as_deref());
        let mut writable = vec![workspace.clone()];
        writable.extend(settings.writable.iter().map(full));
        writable.extend(repository.store.clone());

        let in_home = home.iter().flat_map(|home| HOME_SECRETS.iter().map(|name| home.join(name)));
        let secrets = in_home
            .chain(SYSTEM_SECRETS.iter().map(PathBuf::from))
            .chain(protected.secrets.iter().chain(&settings.secrets).cloned())
            .map(|path| full(&path))
            .collect();
        let own = protected.folders.iter().map(full).collect();
        Self { workspace, repository, writable, secrets, own, home }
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
        is_process_entry(path) || self.secrets.iter().any(|secret| within(path, secret))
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

    pub(crate) fn overlaps_protected(&self, folder: &Path) -> bool {
        let mut protected = self.own.iter().chain(&self.secrets);
        protected.any(|path| within(path, folder) || within(folder, path))
    }

    /// A protected path that confined commands could reach in this mode, because Landlock cannot
    /// subtract from a folder that it allows.
    pub fn exposed(&self, mode: Mode) -> Option<&Path> {
        let overlaps = |path: &&PathBuf| {
            self.writable.iter().any(|folder| within(path, folder) || within(folder, path))
        };
        let found = self.own.iter().chain(&self.secrets).find(overlaps);
        found.filter(|_| mode == Mode::Workspace).map(PathBuf::as_path)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_that_holds_secrets_exposes_them_only_where_it_is_writable() {
        let policy = |workspace: &str| {
            let settings = SandboxSettings::default();
            Policy::new(workspace.as_ref(), Some("/no/home".into()), &settings, &<_>::default())
        };
        assert_eq!(policy("/no/home").exposed(Mode::Workspace), Some("/no/home/.aws".as_ref()));
        assert_eq!(policy("/no/home").exposed(Mode::ReadOnly), None);
        assert_eq!(policy("/no/home/project").exposed(Mode::Workspace), None);
    }
}
