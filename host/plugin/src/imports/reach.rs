//! Which files a grant covers. A path is resolved first, and the grant and the agent's own policy
//! then judge where it really leads.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_sandbox::{Restriction, Sandbox};

use crate::contract::limits::label;
use crate::contract::manifest::Manifest;
use crate::contract::permission::Permission;
use crate::contract::wit::{Error, Extension};
use crate::live::Services;
use crate::live::plugin::Plugin;
use crate::store::walk::tree;

/// What a plugin has been granted, apart from any session or call.
#[derive(Clone)]
pub(crate) struct Granted {
    pub services: Arc<Services>,
    pub plugin: Arc<Plugin>,
    pub manifest: Arc<Manifest>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Learning what is at a path. Either grant allows it, and for the folders on its way too.
    Look,
    Read,
    Write,
    /// As `Write`, and for the folders on the grant's way too, which a write would make.
    MakeFolder,
}

impl Access {
    pub(super) fn changes(self) -> bool {
        matches!(self, Access::Write | Access::MakeFolder)
    }
}

/// What a path stands for when its last name is a link.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Followed,
    Itself,
}

impl Granted {
    pub(super) fn sandbox(&self) -> &Sandbox {
        &self.services.toolbox.sandbox
    }

    /// The resolved path, if the plugin may use it so.
    pub(super) fn reach(
        &self,
        path: &str,
        access: Access,
        link: LastLink,
    ) -> Result<PathBuf, Error> {
        let real = self.resolve(path.as_ref(), link).map_err(|error| failure(path, error))?;
        if !self.is_within(&real, access) {
            let shown = self.sandbox().policy().show(&real);
            let needed =
                if access.changes() { Permission::Write(shown) } else { Permission::Read(shown) };
            return Err(self.plugin.ungranted(&self.action(&real, access), &needed));
        }
        self.check_unprotected(&real, access)?;
        Ok(real)
    }

    pub(super) fn covers(&self, path: &str, access: Access, link: LastLink) -> bool {
        self.resolve(path.as_ref(), link).is_ok_and(|real| self.is_within(&real, access))
    }

    fn is_within(&self, real: &Path, access: Access) -> bool {
        let covers_the_way = matches!(access, Access::Look | Access::MakeFolder);
        self.roots(access)
            .any(|root| real.starts_with(&root) || covers_the_way && root.starts_with(real))
    }

    fn resolve(&self, path: &Path, link: LastLink) -> io::Result<PathBuf> {
        let real = match path.parent().zip(path.file_name()) {
            // Alone, `~` and `$HOME` are no names.
            Some((folder, name)) if link == LastLink::Itself && !is_shorthand(path) => {
                self.sandbox().resolve(folder)?.join(name)
            }
            _ => self.sandbox().resolve(path)?,
        };
        self.sandbox().check_present(&real)?;
        Ok(real)
    }

    fn roots(&self, access: Access) -> impl Iterator<Item = PathBuf> {
        let agent_can_write = self.services.toolbox.writable_test();
        self.manifest.permissions.iter().filter_map(move |permission| {
            let granted = match permission {
                Permission::Read(root) if !access.changes() => root,
                Permission::Write(root) if access != Access::Read => root,
                _ => return None,
            };
            root_of(granted, self.sandbox(), &agent_can_write).ok()
        })
    }

    fn action(&self, real: &Path, access: Access) -> String {
        let verb = if access.changes() { "write" } else { "read" };
        format!("{verb} {}", self.sandbox().policy().show(real))
    }

    fn check_unprotected(&self, real: &Path, access: Access) -> Result<(), Error> {
        let in_settings = || real.iter().any(|name| name.eq_ignore_ascii_case(".tellin"));
        let why = if self.sandbox().is_secret(real) {
            "It may hold credentials, and no grant covers those."
        } else if access.changes() && (in_settings() || self.sandbox().is_protected(real)) {
            "No grant covers git's or tellin's own files."
        } else if access.changes()
            && self.sandbox().policy().on_writing(real) == Some(Restriction::Deny)
        {
            "A rule of the user's denies it."
        } else {
            return Ok(());
        };
        Err(self.plugin.denied(&self.action(real, access), why))
    }

    /// All that goes when `real` does, each folder before what it holds, if all of it may go.
    pub(super) fn removable(&self, real: &Path) -> Result<Vec<(PathBuf, Metadata)>, Error> {
        if self.sandbox().policy().workspace.starts_with(real) {
            let action = format!("move or remove {}", real.display());
            return Err(self.plugin.denied(&action, "The workspace would go with it."));
        }
        let entries = tree(real).map_err(|error| failure(real, error))?;
        for (path, _) in &entries {
            self.check_unprotected(path, Access::Write)?;
        }
        Ok(entries)
    }

    /// A move must not do what reading and writing each file could not.
    pub(super) fn check_move(&self, from: &Path, to: &Path) -> Result<(), Error> {
        let shows =
            self.roots(Access::Read).any(|root| to.starts_with(&root) || root.starts_with(to));
        if shows {
            self.reach(&from.to_string_lossy(), Access::Read, LastLink::Itself)?;
        }
        let links_are_trusted = !self.services.toolbox.agent_can_write(to);
        for (path, metadata) in self.removable(from)? {
            if metadata.is_symlink() && links_are_trusted {
                let action = format!("move the link {} out of the workspace", path.display());
                return Err(self.plugin.denied(&action, "It could change what a grant covers."));
            }
            let inner = path.strip_prefix(from).unwrap_or(&path);
            self.check_unprotected(&to.join(inner), Access::Write)?;
        }
        Ok(())
    }
}

fn is_shorthand(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.starts_with(['~', '$'])) && path.iter().count() == 1
}

/// Where a grant's path leads. A link that the agent could have made is not followed: otherwise
/// a grant of `docs` would cover wherever a project points that name.
fn root_of(
    granted: &str,
    sandbox: &Sandbox,
    agent_can_write: &impl Fn(&Path) -> bool,
) -> io::Result<PathBuf> {
    let (start, rest) = match Path::new(granted) {
        path if path.is_absolute() => ("/", path),
        path => path.strip_prefix("~").map_or((".", path), |rest| ("~", rest)),
    };
    let mut root = sandbox.resolve(Path::new(start))?;
    for name in rest.components() {
        let agent_could_link = agent_can_write(&root);
        root.push(name);
        if !agent_could_link {
            root = sandbox.resolve(&root)?;
        }
    }
    Ok(root)
}

pub(super) fn failure(path: impl AsRef<Path>, error: io::Error) -> Error {
    let text = format!("{}: {error}.", label(path.as_ref().display().to_string()));
    let kind = match error.kind() {
        io::ErrorKind::NotFound => return Error::NotFound(text),
        io::ErrorKind::FileTooLarge => return Error::Limit(text),
        io::ErrorKind::InvalidInput => return Error::Invalid(text),
        io::ErrorKind::AlreadyExists => "exists",
        io::ErrorKind::IsADirectory => "is-folder",
        io::ErrorKind::NotADirectory => "not-folder",
        io::ErrorKind::DirectoryNotEmpty => "not-empty",
        io::ErrorKind::CrossesDevices => "cannot-move",
        _ => return Error::Failed(text),
    };
    Error::Other(Extension { kind: kind.into(), text, data: "null".into() })
}
