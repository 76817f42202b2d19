//! Makes changes to the workspace from the store.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Gid, Mode, Uid};
use tellin_base::disk::copy_attributes;

use crate::folder::Folder;
use crate::listing::Node;
use crate::roots::Roots;
use crate::store::Store;
use crate::tree::Change;
use crate::workspace::{Moment, Workspace};

/// A file is written under this name and then renamed. Checkpoints pass over it, and a restore that
/// follows one that was killed clears it away.
pub(crate) const TEMPORARY_NAME: &str = ".tellin-restoring";

const OWNER_RIGHTS: u32 = 0o700;

impl Workspace {
    /// Takes each path from `before` to `after`, and returns those that it left alone, with the
    /// reason. The changes are sorted by path, as a plan gives them.
    pub fn restore(&mut self, changes: &[Change]) -> io::Result<BTreeMap<PathBuf, io::Error>> {
        let wanted = changes.iter().filter(|change| change.omission().is_none());
        let now = self.checkpoint_with(Moment::Restore, wanted.map(|change| &*change.path))?;
        self.store.sync()?;
        let mut failures = BTreeMap::new();
        for Change { path, before, .. } in changes {
            let found = self.node(now, path)?;
            if found != *before && !self.is_refreshed(path, *before, found) {
                failures.insert(path.clone(), io::Error::other("it has changed since the preview"));
            }
        }
        // Half a repository would be a broken one.
        let busy = failures.keys().filter_map(|path| self.roots.git_folder(path));
        for git in busy.map(Path::to_owned).collect::<Vec<_>>() {
            for change in changes.iter().filter(|change| change.path.starts_with(&git)) {
                let error = io::Error::other("the repository has changed since the preview");
                failures.insert(change.path.clone(), error);
            }
        }

        let mut writer = Writer {
            store: &mut self.store,
            roots: &self.roots,
            open: None,
            modes: BTreeMap::new(),
        };
        for change in changes.iter().rev() {
            if !failures.contains_key(&change.path)
                && let Err(error) = writer.clear(change)
            {
                failures.insert(change.path.clone(), error);
            }
        }
        for change in changes {
            if !failures.contains_key(&change.path)
                && let Err(error) = writer.make(change)
            {
                failures.insert(change.path.clone(), error);
            }
        }
        failures.extend(writer.close_folders());
        Ok(failures)
    }
}

struct Writer<'a> {
    store: &'a mut Store,
    roots: &'a Roots,
    /// The folder of the last change, which the next is likely to share.
    open: Option<(PathBuf, Folder)>,
    /// The folders that must stay writable until the end, and the mode that each then gets.
    modes: BTreeMap<PathBuf, u32>,
}

impl Writer<'_> {
    /// Removes what cannot be replaced in one step. A folder goes only if it is empty by now.
    fn clear(&mut self, Change { path, before, after }: &Change) -> io::Result<()> {
        let Some(before) = before else { return Ok(()) };
        if after.is_some_and(|after| after.is_folder() == before.is_folder()) {
            return Ok(());
        }
        let (folder, name) = self.enter(path, false)?;
        if !before.is_folder() {
            return Ok(rustix::fs::unlinkat(&folder.0, name, AtFlags::empty())?);
        }
        if let Ok(inner) = folder.enter(name) {
            remove_temporary(&inner);
        }
        match rustix::fs::unlinkat(&folder.0, name, AtFlags::REMOVEDIR).map_err(io::Error::from) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                Err(io::Error::new(error.kind(), "it still holds other files"))
            }
            Err(error) => Err(error),
            Ok(()) => {
                self.modes.remove(path);
                Ok(())
            }
        }
    }

    fn make(&mut self, Change { path, before, after }: &Change) -> io::Result<()> {
        let Some(node) = *after else { return Ok(()) };
        self.enter(path, true)?;
        let (Some((_, folder)), Some(name)) = (&self.open, path.file_name()) else {
            return Err(ErrorKind::InvalidInput.into());
        };
        if let Node::Folder { mode } = node {
            if !before.is_some_and(|before| before.is_folder()) {
                make_folder(folder, name, mode | OWNER_RIGHTS)?;
            }
            if mode & OWNER_RIGHTS == OWNER_RIGHTS {
                self.modes.remove(path);
            } else {
                self.modes.insert(path.clone(), mode);
            }
            return folder.set_mode(name, mode | OWNER_RIGHTS);
        }
        let temporary = OsStr::new(TEMPORARY_NAME);
        remove_temporary(folder);
        write_temporary(self.store, folder, name, node)
            .and_then(|()| Ok(rustix::fs::renameat(&folder.0, temporary, &folder.0, name)?))
            .inspect_err(|_| remove_temporary(folder))
    }

    /// Opens the folder that holds `path`, and gives the name in it.
    fn enter<'p>(&mut self, path: &'p Path, creates: bool) -> io::Result<(&Folder, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let open = match self.open.take().filter(|(open, _)| open == parent) {
            Some(open) => open,
            None => (parent.to_owned(), self.walk_to(path, creates)?),
        };
        Ok((&self.open.insert(open).1, name))
    }

    fn walk_to(&mut self, path: &Path, creates: bool) -> io::Result<Folder> {
        let (_, root, _) = self.roots.split(path).ok_or(ErrorKind::InvalidInput)?;
        let mut folder = Folder::above(root)?.0;
        let steps = path.ancestors().skip(1).take_while(|step| step.starts_with(root));
        for step in steps.collect::<Vec<_>>().into_iter().rev() {
            let name = step.file_name().unwrap_or(".".as_ref());
            match folder.status(name) {
                Err(error) if error.kind() == ErrorKind::NotFound && creates => {
                    make_folder(&folder, name, 0o777)?;
                }
                Err(error) => return Err(error),
                Ok(status) if status.kind() != FileType::Directory => {
                    return Err(io::Error::other("its folder is now a file or a link"));
                }
                Ok(status) if status.shuts_out_owner(OWNER_RIGHTS) => {
                    folder.set_mode(name, status.mode() | OWNER_RIGHTS)?;
                    self.modes.entry(step.into()).or_insert(status.mode());
                }
                Ok(_) => {}
            }
            folder = folder.enter(name)?;
        }
        Ok(folder)
    }

    /// The innermost first, while the way to it is still open.
    fn close_folders(mut self) -> Vec<(PathBuf, io::Error)> {
        let mut failures = Vec::new();
        while let Some((path, mode)) = self.modes.pop_last() {
            let closed = self.enter(&path, false).and_then(|(at, name)| at.set_mode(name, mode));
            failures.extend(closed.err().map(|error| (path, error)));
        }
        failures
    }
}

fn remove_temporary(folder: &Folder) {
    rustix::fs::unlinkat(&folder.0, TEMPORARY_NAME, AtFlags::empty()).ok();
}

fn make_folder(parent: &Folder, name: &OsStr, mode: u32) -> io::Result<()> {
    rustix::fs::mkdirat(&parent.0, name, Mode::from_bits_truncate(mode as _))?;
    give_to_folders_owner(parent, name);
    Ok(())
}

/// A new file is never written in place of the old, which may have other names elsewhere.
fn write_temporary(store: &mut Store, folder: &Folder, name: &OsStr, node: Node) -> io::Result<()> {
    let temporary = OsStr::new(TEMPORARY_NAME);
    match node {
        Node::File { mode, content } => {
            let mut file = folder.create(temporary)?;
            store.copy(content, &mut file)?;
            give_to_folders_owner(folder, temporary);
            // Checkpoints have no owners or access lists, so those of the present file stay.
            if folder.status(name).is_ok_and(|old| old.kind() == FileType::RegularFile) {
                folder.open(name).and_then(|old| copy_attributes(&old, &file)).ok();
            }
            file.set_permissions(Permissions::from_mode(mode))
        }
        Node::Link(target) => {
            rustix::fs::symlinkat(OsStr::from_bytes(&store.read(target)?), &folder.0, temporary)?;
            give_to_folders_owner(folder, temporary);
            Ok(())
        }
        Node::Folder { .. } | Node::Omitted { .. } => {
            Err(io::Error::other("there is no copy of it"))
        }
    }
}

/// Root, as in a container, must not leave files that the project's owner cannot change.
fn give_to_folders_owner(folder: &Folder, name: &OsStr) {
    if rustix::process::geteuid().is_root()
        && let Ok(status) = folder.own_status()
    {
        let owner = Some(Uid::from_raw(status.0.st_uid));
        let group = Some(Gid::from_raw(status.0.st_gid));
        rustix::fs::chownat(&folder.0, name, owner, group, AtFlags::SYMLINK_NOFOLLOW).ok();
    }
}
