//! `files`: a path is resolved first, and the grant and the agent's own policy then judge where
//! it really leads.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tellin_base::disk::read_resolved;
use tellin_base::disk::write_resolved;
use tellin_events::{Answer, Approval, Card, Mode};
use tellin_tools::Toolbox;

use super::{Guest, Link};
use crate::contract::api::files::{self, Entry, EntryKind};
use crate::contract::limits::{BODY_BYTES, FOLDER_ENTRIES, label};
use crate::contract::permission::Permission;
use crate::contract::wit::Error;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

/// Where a grant's path leads. A link that the agent could have made is not followed: otherwise
/// a grant of `docs` would cover wherever a project points that name.
fn root_of(granted: &str, toolbox: &Toolbox) -> io::Result<PathBuf> {
    let (start, rest) = match Path::new(granted) {
        path if path.is_absolute() => ("/", path),
        path => path.strip_prefix("~").map_or((".", path), |rest| ("~", rest)),
    };
    let mut root = toolbox.sandbox.resolve(Path::new(start))?;
    for name in rest.components() {
        let agent_could_link = toolbox.sandbox.agent_can_write(&root);
        root.push(name);
        if !agent_could_link {
            root = toolbox.sandbox.resolve(&root)?;
        }
    }
    Ok(root)
}

fn failure(path: &Path, error: io::Error) -> Error {
    let message = format!("{}: {error}.", label(path.display().to_string()));
    match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound(message),
        io::ErrorKind::FileTooLarge => Error::Limit(message),
        _ => Error::Failed(message),
    }
}

impl Link {
    fn reach(&self, path: &str, access: Access) -> Result<PathBuf, Error> {
        let toolbox = &self.services.toolbox;
        let real = toolbox
            .sandbox
            .resolve(Path::new(path))
            .and_then(|real| toolbox.sandbox.check_present(&real).map(|()| real))
            .map_err(|error| failure(path.as_ref(), error))?;
        let mut granted =
            self.manifest.permissions.iter().filter_map(|grant| match (grant, access) {
                (Permission::Read(root), Access::Read)
                | (Permission::Write(root), Access::Write) => root_of(root, toolbox).ok(),
                _ => None,
            });
        let shown = real.strip_prefix(self.session().cwd()).unwrap_or(&real).display().to_string();
        let shown = if shown.is_empty() { ".".into() } else { shown };
        let (action, needed) = match access {
            Access::Read => (format!("read {shown}"), Permission::Read(shown)),
            Access::Write => (format!("write {shown}"), Permission::Write(shown)),
        };
        if !granted.any(|root| real.starts_with(root)) {
            return Err(self.ungranted(&action, &needed));
        }
        if toolbox.sandbox.is_secret(&real) {
            return Err(self.denied(&action, "It may hold credentials, and no grant covers those."));
        }
        if access == Access::Write {
            self.refuse_if_read_only(&action)?;
            let in_settings = real.iter().any(|name| name.eq_ignore_ascii_case(".tellin"));
            if in_settings || toolbox.sandbox.is_protected(&real) {
                return Err(self.denied(&action, "No grant covers git's or tellin's own files."));
            }
        }
        Ok(real)
    }

    /// In read-only mode a plugin's write asks, as the agent's own does.
    async fn clear_write(&self, path: &Path) -> Result<(), Error> {
        if self.session().mode() != Mode::ReadOnly {
            return Ok(());
        }
        let name = self.plugin.name();
        let approval = self.session().approve(Approval {
            title: format!("Let the plugin {name} write this file?"),
            reason: "The mode is read-only.".into(),
            detail: vec![Card::Text(path.display().to_string())],
            scope: Some(format!("files that the plugin {name} writes within its grant")),
            call: self.scope.tool_call.clone(),
            ..Approval::default()
        });
        let answer = async { approval.await.map_or(Answer::No(None), |()| Answer::Yes) };
        if self.dialog(answer).await? != Answer::Yes {
            let action = format!("write {}", path.display());
            return Err(self.denied(&action, "The mode is read-only; use --mode workspace."));
        }
        Ok(())
    }
}

async fn on_disk<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let work = move || work(&path).map_err(|error| failure(&path, error));
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))?
}

fn entries(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(metadata) = entry.metadata() else { continue };
        let kind = match metadata.file_type() {
            kind if kind.is_file() => EntryKind::File,
            kind if kind.is_dir() => EntryKind::Folder,
            kind if kind.is_symlink() => EntryKind::Link,
            _ => EntryKind::Other,
        };
        let name = entry.file_name().to_string_lossy().into();
        entries.push(Entry { name, kind, size: metadata.len() });
        if entries.len() > FOLDER_ENTRIES {
            let limit = format!("it has more than {FOLDER_ENTRIES} entries");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

impl files::Host for Guest {
    async fn read(&mut self, path: String) -> Result<Vec<u8>, Error> {
        let path = self.link()?.reach(&path, Access::Read)?;
        on_disk(path, |path| read_resolved(path, BODY_BYTES as u64)).await
    }

    async fn write(&mut self, path: String, data: Vec<u8>) -> Result<(), Error> {
        let link = self.link()?;
        let path = link.reach(&path, Access::Write)?;
        link.clear_write(&path).await?;
        if link.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let write = on_disk(path, move |path| write_resolved(path, &data));
        link.services.toolbox.undoably(link.session(), write).await
    }

    async fn list(&mut self, path: String) -> Result<Vec<Entry>, Error> {
        on_disk(self.link()?.reach(&path, Access::Read)?, entries).await
    }
}
