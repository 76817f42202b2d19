//! Reads and writes paths that are already resolved and judged. No link is followed, so a process
//! that swaps one in after the judgement gains nothing.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

use crate::leftovers::Temporary;

#[cfg(target_os = "linux")]
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

/// A name in an open folder.
struct Entry<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> Entry<'a> {
    fn at(path: &'a Path, create_folders: bool) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        #[cfg(target_os = "linux")]
        if parent.is_absolute() {
            // One call for the whole way. Where it fails, the steps below create or tell why.
            let (flags, no_links) =
                (FOLDER | OFlags::CLOEXEC, rustix::fs::ResolveFlags::NO_SYMLINKS);
            if let Ok(folder) =
                rustix::fs::openat2(rustix::fs::CWD, parent, flags, Mode::empty(), no_links)
            {
                return Ok(Self { folder, name });
            }
        }
        let mut folder = rustix::fs::open("/", FOLDER | OFlags::CLOEXEC, Mode::empty())?;
        for name in parent.strip_prefix("/").map_err(|_| ErrorKind::InvalidInput)? {
            let entry = Entry { folder, name };
            folder = match entry.open(FOLDER) {
                Err(Errno::NOENT) if create_folders => {
                    rustix::fs::mkdirat(&entry.folder, name, Mode::from_raw_mode(0o777))?;
                    entry.open(FOLDER)?
                }
                opened => opened?,
            };
        }
        Ok(Self { folder, name })
    }

    fn open(&self, flags: OFlags) -> Result<OwnedFd, Errno> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        rustix::fs::openat(&self.folder, self.name, flags, Mode::empty())
    }

    /// Opening a FIFO can hang and opening a device can act on it, so the kind is checked first.
    fn open_regular(&self, access: OFlags) -> io::Result<File> {
        let stat = rustix::fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW)?;
        require_regular(&stat)?;
        let file = self.open(access | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        require_regular(&rustix::fs::fstat(&file)?)?;
        Ok(file.into())
    }

    /// Writes a new file beside the entry, like `original` if there is one, and renames it over.
    fn replace(&self, path: &Path, bytes: &[u8], original: Option<&File>) -> io::Result<()> {
        let temporary = Temporary::beside(path);
        let name = temporary.name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if original.is_some() { 0o600 } else { 0o666 });
        let mut file = File::from(rustix::fs::openat(&self.folder, name, flags, mode)?);
        let mut finish = || {
            file.write_all(bytes)?;
            if let Some(original) = original {
                copy_attributes(original, &file)?;
            }
            file.sync_data()?;
            Ok(rustix::fs::renameat(&self.folder, name, &self.folder, self.name)?)
        };
        finish().inspect_err(|_| {
            rustix::fs::unlinkat(&self.folder, name, AtFlags::empty()).ok();
        })
    }
}

fn require_regular(stat: &rustix::fs::Stat) -> io::Result<()> {
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => return Ok(()),
        FileType::Directory => {
            return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder"));
        }
        FileType::Symlink => "a link",
        FileType::Fifo => "a FIFO (named pipe)",
        FileType::Socket => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {kind}, not a regular file")))
}

/// Gives `to` the owner, the extended attributes and the mode of `from`.
pub fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let (old, new) = (from.metadata()?, to.metadata()?);
    if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
        fchown(to, Some(old.uid()), Some(old.gid()))?;
    }
    // Access lists are extended attributes. Not every file system has them, or lets us set each.
    let (mut names, mut value) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty()).ok();
        }
    }
    to.set_permissions(old.permissions())
}

/// For a file that must keep its inode. Growth comes first, so a full disk fails before any old
/// byte is lost.
fn overwrite(file: &File, metadata: &Metadata, bytes: &[u8]) -> io::Result<()> {
    let old_length = metadata.len();
    let (front, growth) = bytes.split_at(old_length.min(bytes.len() as u64) as usize);
    let mut old_front = vec![0; front.len()];
    file.read_exact_at(&mut old_front, 0)?;
    let written = file.write_all_at(growth, old_length).and_then(|()| file.write_all_at(front, 0));
    if written.is_err() {
        file.set_len(old_length)?;
        file.write_all_at(&old_front, 0)?;
        return written;
    }
    file.set_len(bytes.len() as u64)?;
    file.sync_data()
}

pub fn open_resolved(path: &Path) -> io::Result<File> {
    Entry::at(path, false)?.open_regular(OFlags::RDONLY)
}

/// The bytes of a regular file of at most `limit` bytes.
pub fn read_resolved(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_resolved(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve_exact(size as usize + 1);
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        let message = format!("it is larger than the limit of {limit} bytes");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Fills `buffer` from the start of a file, as far as one read does. It takes a third of the system
/// calls of [`read_resolved`], and its errors say less.
pub fn read_start_resolved(path: &Path, buffer: &mut [u8]) -> io::Result<usize> {
    // A FIFO opens at once, and then fails to be read at an offset.
    #[cfg(target_os = "linux")]
    let file = File::from(rustix::fs::openat2(
        rustix::fs::CWD,
        path,
        OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC,
        Mode::empty(),
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    )?);
    #[cfg(not(target_os = "linux"))]
    let file = open_resolved(path)?;
    file.read_at(buffer, 0)
}

/// Creates a file and its folders, or replaces its bytes, keeping its mode, owner and hard links.
/// A failure leaves the old bytes.
pub fn write_resolved(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let entry = Entry::at(path, true)?;
    let original = match entry.open_regular(OFlags::RDWR) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return entry.replace(path, bytes, None);
        }
        opened => opened?,
    };
    let metadata = original.metadata()?;
    if metadata.nlink() == 1 {
        match entry.replace(path, bytes, Some(&original)) {
            // Another user's file, a closed folder or a file that is a mount point.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
                ) => {}
            replaced => return replaced,
        }
    }
    overwrite(&original, &metadata, bytes)
}

pub fn remove_resolved(path: &Path) -> io::Result<()> {
    let entry = Entry::at(path, false)?;
    Ok(rustix::fs::unlinkat(&entry.folder, entry.name, AtFlags::empty())?)
}

/// Removes a folder that is empty.
pub fn remove_folder_resolved(path: &Path) -> io::Result<()> {
    let entry = Entry::at(path, false)?;
    Ok(rustix::fs::unlinkat(&entry.folder, entry.name, AtFlags::REMOVEDIR)?)
}

pub fn make_folder_resolved(path: &Path, with_parents: bool) -> io::Result<()> {
    let entry = Entry::at(path, with_parents)?;
    Ok(rustix::fs::mkdirat(&entry.folder, entry.name, Mode::from_raw_mode(0o777))?)
}

/// Takes from a file or a folder the permissions of group and others that `mode` lacks.
pub fn narrow_mode_resolved(path: &Path, mode: u32) -> io::Result<()> {
    let entry = Entry::at(path, false)?;
    let file = match entry.open_regular(OFlags::RDONLY) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            entry.open(OFlags::RDONLY | OFlags::DIRECTORY)?.into()
        }
        opened => opened?,
    };
    file.set_permissions(Permissions::from_mode(file.metadata()?.mode() & (mode | 0o7700)))
}

pub fn rename_resolved(from: &Path, to: &Path) -> io::Result<()> {
    let from = Entry::at(from, false)?;
    let to = Entry::at(to, false)?;
    Ok(rustix::fs::renameat(&from.folder, from.name, &to.folder, to.name)?)
}

/// Creates a file and its folders, unless the name is taken, and opens it for appending.
pub fn create_resolved(path: &Path) -> io::Result<File> {
    let entry = Entry::at(path, true)?;
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(&entry.folder, entry.name, flags, Mode::from_raw_mode(0o666))?.into())
}

/// Adds to the end of a file, which is created, with its folders, if need be.
pub fn append_resolved(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = match create_resolved(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Entry::at(path, false)?.open_regular(OFlags::WRONLY | OFlags::APPEND)?
        }
        created => created?,
    };
    file.write_all(bytes)
}
