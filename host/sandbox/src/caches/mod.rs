//! Tools' caches. A command that could write the user's own could leave code there for the user to
//! run, so each project has its own, which only confined commands are told of.

mod npmrc;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub(crate) use npmrc::Npmrc;
use tellin_base::private::create_folder;

use crate::Environment;
use crate::ledger::Ledger;
use crate::process::find_program;
use crate::reach::Reach;
use crate::scratch::remove_tree;

/// A project's caches are removed once no run has used them for this long.
const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Each variable, and the folder in the home folder that its tool uses without it.
const CACHES: [(&str, &str); 9] = [
    ("BLACK_CACHE_DIR", ".cache/black"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("CCACHE_DIR", ".cache/ccache"),
    ("GOCACHE", ".cache/go-build"),
    ("GOLANGCI_LINT_CACHE", ".cache/golangci-lint"),
    ("PIP_CACHE_DIR", ".cache/pip"),
    ("PRE_COMMIT_HOME", ".cache/pre-commit"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("npm_config_cache", ".npm"),
];

/// Tools that build from what they have downloaded. While the user's own downloads suffice, those
/// are used, so that nothing is fetched or built twice. A script in front of the tool decides.
const WRAPPED: [Wrapped; 2] = [
    Wrapped {
        tool: "cargo",
        home: ("CARGO_HOME", ".cargo"),
        downloads: "registry",
        script: include_str!("cargo.sh"),
    },
    Wrapped {
        tool: "go",
        home: ("GOPATH", "go"),
        downloads: "pkg/mod",
        script: include_str!("go.sh"),
    },
];

struct Wrapped {
    tool: &'static str,
    home: (&'static str, &'static str),
    downloads: &'static str,
    script: &'static str,
}

/// What lasts between one project's runs.
pub(crate) struct Lasting {
    folder: PathBuf,
    /// The only part that commands can write to.
    pub caches: PathBuf,
    pub ledger: Arc<Ledger>,
}

impl Lasting {
    /// It touches no file.
    pub(crate) fn of(project: &Path, cache_folder: &Path) -> Self {
        let name = short_hash(project.as_os_str().as_encoded_bytes());
        let folder = cache_folder.join("projects-v1").join(name);
        let ledger = Arc::new(Ledger::at(folder.join("entries")));
        Self { caches: folder.join("tools"), ledger, folder }
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        create_folder(&self.caches)?;
        create_folder(&self.ledger.folder)?;
        File::open(&self.folder)?.set_modified(SystemTime::now())
    }

    /// Makes the folder for one server's caches.
    pub(crate) fn caches_of(&self, server: &str) -> io::Result<PathBuf> {
        let folder = self.folder.join("servers").join(short_hash(server.as_bytes()));
        create_folder(&folder).map(|()| folder)
    }

    /// Whether commands can write at a resolved path because of this.
    pub(crate) fn holds(&self, place: &Path) -> bool {
        place.starts_with(&self.caches) || self.ledger.owns(place)
    }

    /// Removes what is of no more use, here and for other projects.
    pub(crate) fn prune(&self) {
        self.ledger.prune();
        let projects = self.folder.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        for project in projects {
            let used = project.metadata().and_then(|metadata| metadata.modified());
            if used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused > KEPT)) {
                remove_tree(&project.path());
            }
        }
    }
}

pub(crate) fn short_hash(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes the script of each wrapped tool that is installed, as `TOOL/TOOL` in `folder`.
pub(crate) fn write_scripts(folder: &Path, env: &Environment) -> io::Result<Vec<PathBuf>> {
    let mut scripts = Vec::new();
    for Wrapped { tool, script, .. } in WRAPPED {
        if find_program(tool, env, folder).is_ok() {
            let path = folder.join(tool).join(tool);
            fs::create_dir(folder.join(tool))?;
            let mut file = File::options().write(true).create_new(true).mode(0o700).open(&path)?;
            file.write_all([include_str!("prelude.sh"), script].concat().as_bytes())?;
            scripts.push(path);
        }
    }
    Ok(scripts)
}

/// Points each tool at `caches`, unless the user has made its usual folder writable.
pub(crate) fn redirect(env: &mut Environment, reach: &Reach, caches: &Path, scripts: &[PathBuf]) {
    let can_write = |env: &Environment, (name, usual): (&str, &str), inner: &str| {
        let chosen = env.iter().find(|(set, _)| set.eq_ignore_ascii_case(name));
        let chosen = chosen.map(|(_, folder)| reach.policy.workspace.join(folder));
        let folder = chosen.or_else(|| Some(reach.policy.home.as_ref()?.join(usual)));
        folder.is_some_and(|folder| {
            let folder = folder.join(inner);
            reach.folders.iter().any(|granted| reach.policy.grants(granted, &folder))
        })
    };
    for (name, usual) in CACHES {
        if !can_write(env, (name, usual), "") {
            env.retain(|set, _| !set.eq_ignore_ascii_case(name));
            env.insert(name.into(), caches.join(usual.trim_start_matches('.')).into());
        }
    }
    for Wrapped { tool, home, downloads, .. } in WRAPPED {
        let script = scripts.iter().find(|script| script.ends_with(tool));
        if let Some(folder) = script.and_then(|script| script.parent())
            && !can_write(env, home, downloads)
            && let Some(path) = env.get_mut(OsStr::new("PATH"))
        {
            *path = [folder.as_os_str(), path].join(OsStr::new(":"));
        }
    }
    env.insert("TELLIN_CACHES".into(), caches.into());
}
